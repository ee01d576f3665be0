"""EASE (Steck, 2019): each item is regressed on all the others, in closed form."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.baseline import is_cold_start
from matchmark_recommenders.feedback import Strength, to_strengths
from matchmark_recommenders.history import (
    bind_by_fold_in,
    copy_with,
    drop_cold_items,
    merge_history,
    replace_rows,
    take_users,
)
from matchmark_recommenders.linalg import matmul, sparse_matmul, with_values
from matchmark_recommenders.linear._kernels.gram import compute_gram, dot_rows, invert_gram
from matchmark_recommenders.matrices import get_row, take_rows
from matchmark_recommenders.reasons import select_reasons
from matchmark_recommenders.simd import SIMD_WIDTH, alloc_padded

_MAX_CACHED_ROWS = 8192  # 256 MB; above this, inversion dominates the cost anyway


@dataclass
class Ease(mm.Recommender):
    """A linear item-to-item model for top-k recommendation.

    X is users by items, P = (X'X + reg I)^-1 and B = I - P / diag(P), dividing column j by P_jj.
    B is never formed: the scores X B are X - X P / diag(P).
    With fewer users than items, the dual form is smaller: X P = K X for K = (X X' + reg I)^-1.
    For a row x that is not in X, x P = (x - x X' K X) / reg.
    """

    name = "ease"
    cacheable = True
    rank_only = True
    thread_safe = True
    search_space: ClassVar = {
        "strength": ("auto", "binary"),
        "reg": (3, 10, 30, 100, 300, 1000, 3000, 10_000),
    }

    reg: mm.Positive | None = None
    """The regularisation. If unset, sqrt(number of ratings) times the mean squared strength."""
    strength: Strength = "auto"
    """How a rating or a count becomes an entry of X. The paper's X is `binary`."""
    max_gb: mm.Positive = 4.0
    """The maximum size, in GB, of the matrix to invert."""

    def in_quick_suite(self, data: mm.Summary) -> bool:
        return min(data.n_users, data.n_items) <= _MAX_CACHED_ROWS

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        if reason := self.unsuited(train.summary):
            raise mm.ModelError(reason)
        self.train, self.known, self.dual = train, train, train.n_users < train.n_items
        self.x = x = with_values(train.by_user, to_strengths(train, self.strength))
        self.x_t, self.csr = mm.transpose(x, train.n_items), x.to_scipy(train.n_items)
        self.penalty = reg = self.reg or len(train) ** 0.5 * float(np.square(x.values).mean())
        # A batch reads all of P or X, so it must be large enough to reuse each cached block.
        self.least_batch = 4 * SIMD_WIDTH if self.dual else train.n_items // 8 + 1
        if self.dual:
            self.k = invert_gram(self._get_gram(x, self.x_t), reg)  # (X X' + reg I)^-1
            # A user's x P is mix[user] X + x_weights[user] x.
            self.mix, self.x_weights = self.k, np.zeros(train.n_users, np.float32)
            kx = dot_rows(self.x_t, train.items, self.k, train.users)
            leverages = mm.sum_by(train.items, x.values * kx, train.n_items)
            diagonal = (1 - leverages) / reg  # as P = (I - X' X P) / reg
        else:
            self.p = invert_gram(self._get_gram(self.x_t, x), reg)  # (X'X + reg I)^-1
            diagonal = self.p.diagonal()
        if not (diagonal > 0).all():
            raise mm.ModelError(f"reg={reg:g} leaves the matrix singular: increase reg")
        self.diagonal = diagonal.astype(np.float32)
        self.popularity = (train.item_counts / train.n_users).astype(np.float32)  # for new users

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        selected = copy_with(self, known=take_users(self.known, users), x=take_rows(self.x, users))
        if self.dual:
            selected.mix, selected.x_weights = self.mix[users], self.x_weights[users]
        return selected

    def fold_in(self, history: mm.Ratings) -> None:
        history = drop_cold_items(history, self.train)
        x = with_values(history.by_user, to_strengths(self.train, self.strength, history))
        self.known, self.x = merge_history(self.known, history), replace_rows(self.x, x)
        self.csr = self.x.to_scipy(history.n_items)
        if self.dual:
            users, items = np.flatnonzero(history.user_counts), np.flatnonzero(history.item_counts)
            x_t = take_rows(self.x_t, items).to_scipy(self.train.n_users)
            self.mix, self.x_weights[users] = self.mix.copy(), 1 / self.penalty
            for chunk in mm.spans(len(users), 4096):
                overlaps = (self.csr[users[chunk]][:, items] @ x_t).toarray()
                self.mix[users[chunk]] = matmul(overlaps, self.k) / -self.penalty

    def _get_gram(self, rows: mm.Rows, columns: mm.Rows) -> mm.Array:
        """Return the Gram matrix, cached across values of `reg` unless a copy is too large."""
        if len(rows.starts) > _MAX_CACHED_ROWS:
            return compute_gram(rows, columns)
        cached = mm.reuse(self.train, ("gram", self.strength), lambda: compute_gram(rows, columns))
        copy = alloc_padded(*cached.shape)
        copy[:] = cached
        return copy

    def ignored_parameters(self, data: mm.Summary) -> list[str]:
        return ["strength"] if data.scale[0] == data.scale[1] else []

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        x = self.csr[pairs.users, pairs.items] if len(pairs) else 0
        if self.dual:
            xp = dot_rows(self.x_t, pairs.items, self.mix, pairs.users)
            xp += self.x_weights[pairs.users] * x
        else:
            xp = dot_rows(self.x, pairs.users, self.p, pairs.items)
        scores = x - xp / self.diagonal[pairs.items]
        new_user = self.known.user_counts[pairs.users] == 0
        scores[new_user] = self.popularity[pairs.items[new_user]]
        return mm.Predictions(scores, is_cold_start(self.train, self.known, pairs))

    def score_all(self, grid: mm.Grid) -> mm.Array:
        if 16 * len(grid.items) < self.train.n_items:  # too few to justify full rows
            return super().score_all(grid)
        x = take_rows(self.x, grid.users)
        rows = np.repeat(np.arange(len(grid.users)), np.diff(x.starts))
        if self.dual:
            xp = sparse_matmul(self.x_t, self.mix[grid.users].T).T
            xp[rows, x.columns] += self.x_weights[grid.users][rows] * x.values
        else:
            xp = sparse_matmul(x, self.p)
        xp[rows, x.columns] -= x.values * self.diagonal[x.columns]
        scores = xp.take(grid.items, axis=1)
        scores *= -1 / self.diagonal[grid.items]
        scores[self.known.user_counts[grid.users] == 0] = self.popularity[grid.items]
        return scores

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        """Return the contribution X[user, j] B[j, item] of each of the user's items j."""
        rated, x = get_row(self.x, user)
        if not len(rated):
            return [mm.Reason("fraction of users with the item", float(self.popularity[item]))]
        if self.dual:
            users, column = get_row(self.x_t, item)
            p = take_rows(self.x_t, rated).to_scipy(self.k.shape[1]) @ (column @ self.k[users])
            p /= -self.penalty
        else:
            p = self.p[item, rated]
        contributions = np.where(rated == item, 0, -x * p / self.diagonal[item])
        return select_reasons(contributions, lambda _: "the user has", "items", rated)

    def unsuited(self, data: mm.Summary) -> str | None:
        required_gb = 4 * min(data.n_users, data.n_items) ** 2 / 2**30
        available_gb = mm.memory_limit() / 2**30
        if required_gb <= min(self.max_gb, available_gb):
            return None
        limit, remedy = f"max-gb={self.max_gb:g}", "raise max-gb"
        if required_gb > available_gb:
            limit, remedy = f"the {available_gb:.3g} GB available", "add memory"
        return (
            f"{data.n_items:,} items and {data.n_users:,} users need {required_gb:.3g} GB of "
            f"memory, more than {limit}: use ials, drop the rarest items, or {remedy}"
        )
