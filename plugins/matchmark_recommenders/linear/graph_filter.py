"""Low-pass filters on the item graph: GF-CF, Turbo-CF and ChebyCF are settings of one formula."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from annotated_types import Ge, Interval

import matchmark as mm
from matchmark_recommenders.history import bind_by_fold_in, copy_with, replace_rows
from matchmark_recommenders.linalg import sparse_matmul, to_binary, with_values
from matchmark_recommenders.linear import item_graph
from matchmark_recommenders.linear._kernels.blocks import WIDTH, combine_blocks
from matchmark_recommenders.linear._kernels.gram import dot_rows
from matchmark_recommenders.linear.item_graph import raise_counts
from matchmark_recommenders.matrices import get_row, take_rows
from matchmark_recommenders.reasons import select_reasons
from matchmark_recommenders.simd import alloc_padded

Exponent = Annotated[float, Interval(ge=0, le=1)]
_MAX_STORED_ITEMS = 20_000  # 1.6 GB


@dataclass
class GraphFilter(mm.Recommender):
    """Smooths the user's items over the item co-occurrence graph.

    X is the 0/1 matrix of users by items, and U and D hold the users' and the items' counts
    A = U^-user_power X D^(user_power - 1), and V holds its top right singular vectors
    P = A'A, each entry raised to `power`
    score = x D^-degree f(P) D^degree + ideal x D^-ideal_degree V V' D^ideal_degree
    """

    name = "graph-filter"
    cacheable = True
    rank_only = True
    thread_safe = True
    least_batch = 4 * WIDTH  # each batch reads all of V
    search_space: ClassVar = {
        "rank": (32, 128, 512),
        "order": (0, 4, 8),
        "ideal": (0.1, 0.3, 1),
        "degree": (0, 0.2, 0.4),
        "ideal_degree": (0.3, 0.5),
    }

    user_power: Exponent = 0.5
    """The exponent of the user degree normalisation. Items use 1 - `user_power`."""
    power: Annotated[float, Interval(gt=0, le=4)] = 1.0
    """Values below 1 increase weak edges. Unless it is 1, P is stored as a sparse matrix."""
    order: Annotated[int, Interval(ge=0, le=64)] = 0
    """The degree of the polynomial f. At 0, f(P) = P."""
    flatness: mm.NonNegative = 1.5
    """The width of the plateau in the middle of f, if `order` is above 0."""
    degree: Exponent = 0.0
    """The degree exponent of f(P). Larger values favour rare inputs and popular candidates."""
    rank: Annotated[int, Ge(0)] | None = None
    """The column count of V. If unset, one per 32 items, up to 512; 0 if `power` is not 1."""
    ideal: mm.NonNegative = 0.3
    """The weight of the ideal low-pass filter V V'."""
    ideal_degree: Exponent = 0.5
    """The degree exponent of the ideal filter."""

    def in_quick_suite(self, data: mm.Summary) -> bool:
        return data.implicit

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.is_bound = False
        self.counts, self.x = train.item_counts, to_binary(train.by_user)
        self.c = item_graph.fit_plateau(self.order, self.flatness) if self.order else None
        a = item_graph.normalise_graph(train, self.user_power)
        self.p = a if self.power == 1 else item_graph.raise_entries(a, self.power)
        self.v = np.zeros((train.n_items, 0), np.float32)
        if rank := self._resolve_rank(train):
            key = "eigenvectors", self.user_power, rank
            self.v = mm.reuse(train, key, lambda: item_graph.compute_eigenvectors(a, rank))
        self.weights = [raise_counts(self.counts, -e) for e in (self.degree, self.ideal_degree)]
        self.scale = raise_counts(self.counts, self.degree)
        self.ideal_scale = np.float32(self.ideal) * raise_counts(self.counts, self.ideal_degree)
        # Filtering one user reads all ratings. Scores are linear in x, so if users far outnumber
        # items, each item is filtered instead: score = x M.
        self.m: mm.Array | None = None
        if self.power == 1 and train.n_items <= min(train.n_users // 3, _MAX_STORED_ITEMS):
            self.m = self._filter_each_item(train.n_items)
            self.least_batch = train.n_items // 8 + 1  # each batch reads all of M

    def _filter_each_item(self, n_items: int) -> mm.Array:
        m, items = alloc_padded(n_items, n_items), mm.read_only(np.arange(n_items), np.int32)
        one_hot = mm.Rows.from_sorted(items, items, np.ones(n_items, np.float32), n_items)

        def fill_chunk(chunk: slice) -> None:
            m[chunk, :n_items] = self._score_rows(take_rows(one_hot, items[chunk]), items)

        mm.parallel(fill_chunk, mm.spans(n_items, 4 * WIDTH))
        return m

    def _resolve_rank(self, train: mm.Ratings) -> int:
        if not self.ideal or (self.rank is None and self.power != 1):
            return 0
        if self.rank is None:
            return max(min(train.n_items // 32, train.n_users // 4, 512), 1)
        return self.rank

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(self, x=take_rows(self.x, users), is_bound=True)

    def fold_in(self, history: mm.Ratings) -> None:
        self.x = replace_rows(self.x, to_binary(history.by_user))

    def _project_rows(self, x: mm.Rows) -> tuple[mm.Rows, mm.Array]:
        """Return x D^-degree, and x D^-ideal_degree V."""
        h, h_ideal = (with_values(x, weights[x.columns]) for weights in self.weights)
        return h, sparse_matmul(h_ideal, self.v)

    def _smooth_rows(self, h: mm.Rows) -> mm.Array:
        """Return f(P) h', for at most `WIDTH` rows `h`."""
        if self.c is None:
            return item_graph.propagate_rows(self.p, h, self.is_bound)
        return item_graph.filter_rows(self.p, self.c, h)

    def _score_rows(self, x: mm.Rows, items: mm.Indexes) -> mm.Array:
        h, projections = self._project_rows(x)
        ideal, scores = projections @ self.v.T, np.empty((len(projections), len(items)), np.float32)
        for chunk in mm.spans(len(scores), WIDTH):
            block = self._smooth_rows(take_rows(h, np.arange(chunk.start, chunk.stop)))
            combine_blocks(self.scale, block, self.ideal_scale, ideal[chunk], items, scores[chunk])
        return scores

    def score_all(self, grid: mm.Grid) -> mm.Array:
        x = take_rows(self.x, grid.users)
        if self.m is None:
            return self._score_rows(x, grid.items)
        return sparse_matmul(x, self.m).take(grid.items, axis=1)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        if self.m is None:
            scores = self._score_pairs(pairs)
        else:
            scores = dot_rows(self.x, pairs.users, self.m.T, pairs.items)
        new_users = np.diff(self.x.starts)[pairs.users] == 0
        return mm.Predictions(scores, new_users | (self.counts[pairs.items] == 0))

    def _score_pairs(self, pairs: mm.Pairs) -> mm.Array:
        order = np.argsort(pairs.users, kind="stable")
        users, firsts = np.unique(pairs.users[order], return_index=True)
        firsts, scores = np.append(firsts, len(pairs)), np.empty(len(pairs), np.float32)

        def score_chunk(chunk: slice) -> None:
            h, projections = self._project_rows(take_rows(self.x, users[chunk]))
            smoothed = self._smooth_rows(h)
            for index, user in enumerate(range(chunk.start, chunk.stop)):
                requested = order[firsts[user] : firsts[user + 1]]
                items = pairs.items[requested]
                ideal = self.v[items] @ projections[index] * self.ideal_scale[items]
                scores[requested] = smoothed[items, index] * self.scale[items] + ideal

        mm.parallel(score_chunk, mm.spans(len(users), WIDTH))
        return scores

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        """Return each user item's contribution, from the row of `item`, as f(P) is symmetric."""
        user_items, _ = get_row(self.x, user)
        h, h_ideal = (weights[user_items] for weights in self.weights)
        one_hot = mm.Rows.from_sorted(np.zeros(1, int), np.array([item]), self.scale[[item]], 1)
        contributions = h * self._smooth_rows(one_hot)[user_items, 0]
        contributions += h_ideal * (self.v[user_items] @ self.v[item]) * self.ideal_scale[item]
        return select_reasons(contributions, lambda _: "the user has", "items", user_items)

    def item_factors(self) -> mm.Array | None:
        return self.v if self.v.size else None
