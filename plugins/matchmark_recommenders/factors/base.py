"""The base class of models whose score is the dot product of a user and an item vector."""

from typing import NamedTuple, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.baseline import Biases
from matchmark_recommenders.history import bind_by_fold_in, copy_with, merge_history, take_users
from matchmark_recommenders.linalg import VECTORISE, decompose_gram, solve_by_row, with_values
from matchmark_recommenders.matrices import get_row, take_rows


class Factors(NamedTuple):
    """score_xi = b_xi + users[x] . items[i], with float32 vectors."""

    users: mm.Array
    items: mm.Array
    biases: Biases | None = None
    imputed: bool = False  # whether cold-start vectors are predicted from features, if any


class FactorModel(mm.Recommender):
    """Implements prediction from the `Factors` that `fit` passes to `set_factors`."""

    cacheable = True
    thread_safe = True
    batch_by = "blocks"

    def set_factors(self, train: mm.Ratings, factors: Factors) -> None:
        """Store the biases as two more columns, so that scoring is one matrix product."""
        users, items, self.biases, imputed = factors
        self.known, self.rank = train, users.shape[1]
        self.serves_new_users = imputed and train.user_features is not None
        self.new_users = (train.user_counts == 0) & (not self.serves_new_users)
        self.new_items = (train.item_counts == 0) & (not imputed or train.item_features is None)
        if self.biases is not None:
            left, right = self.biases.to_factors()
            users = np.hstack([users, left], dtype=np.float32)
            items = np.hstack([items, right], dtype=np.float32)
        self.user_vectors = np.ascontiguousarray(users, np.float32)
        self.item_vectors = np.ascontiguousarray(items, np.float32)
        self._cached_items = (np.empty(0, np.int32), self.item_vectors[:0])
        self._prior: tuple[mm.Floats, mm.Floats, float] | None = None

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(
            self,
            known=take_users(self.known, users),
            biases=self.biases and self.biases.select_users(users),
            user_vectors=self.user_vectors[users],
            new_users=self.new_users[users],
            _get_prior=self._get_prior,  # estimated once, from all users
        )

    def fold_in(self, history: mm.Ratings) -> None:
        """Update each user vector by Bayes' rule, with what `history` adds to the known ratings.

        With vector = fitted + L z for a standard normal z, and a = L' q for each rated item,
        (noise I + sum of a a') z = sum of a error - the same sum before the history.
        """
        users, (root, a, noise) = np.flatnonzero(history.user_counts), self._get_prior()

        def project_errors(rated: mm.Ratings) -> mm.Floats:
            return (rated.with_values(self._compute_errors(rated)).csr[users]) @ a

        previous = self.known.select(history.user_counts[self.known.users] > 0)
        innovation = project_errors(history) - project_errors(previous)
        rated = take_rows(with_values(history.by_user, np.ones(len(history))), users)
        updates = solve_by_row(rated, a, noise * np.eye(a.shape[1]), innovation) @ root.T
        self.set_users(history, self.user_vectors[users] + updates)
        if self.biases is not None:
            self.biases.users[users] += updates[:, self.rank]

    def set_users(self, history: mm.Ratings, vectors: mm.Array) -> None:
        has_history = history.user_counts > 0
        self.known = merge_history(self.known, history)
        self.user_vectors[has_history], self.new_users[has_history] = vectors, False

    def _get_prior(self) -> tuple[mm.Floats, mm.Floats, float]:
        self._prior = self._prior or self._estimate_prior()
        return self._prior

    def _estimate_prior(self) -> tuple[mm.Floats, mm.Floats, float]:
        """Return L, where L L' is the user vectors' covariance; each a; and the error variance."""
        # Weight by rating count: vectors of users with few ratings are shrunk and understate it.
        covariance = np.cov(self.user_vectors.T, fweights=self.known.user_counts, bias=True)
        scales, axes = decompose_gram(np.atleast_2d(covariance))
        noise = float(np.square(self._compute_errors(self.known)).mean())
        root = axes * scales
        return root, self.item_vectors @ root, max(noise, 1e-3 * compute_std(self.known) ** 2)

    def _compute_errors(self, rated: mm.Ratings) -> mm.Floats:
        return rated.values - mm.predict_pairs(self, rated.pairs, np.nan).values

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        values = dot_pairs(self.user_vectors, self.item_vectors, pairs)
        return mm.Predictions(values, self.new_users[pairs.users] | self.new_items[pairs.items])

    def score_all(self, grid: mm.Grid) -> mm.Array:
        # For large k every call requests all items, and gathering costs as much as the product.
        items, vectors = self._cached_items
        if not np.array_equal(items, grid.items):
            vectors = self.item_vectors.take(grid.items, axis=0)
            self._cached_items = (grid.items.copy(), vectors)
        return self.user_vectors[grid.users] @ vectors.T

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        """Return the biases, and the factor term attributed to the most similar rated item."""
        items = self.item_factors()
        factor_score = float(self.user_vectors[user, : self.rank] @ items[item])
        reasons = [] if self.biases is None else self.biases.explain(user, item)
        rated, _ = get_row(self.known.by_user, user)
        rated = rated[rated != item]
        norms = np.linalg.norm(items[rated], axis=1) * np.linalg.norm(items[item])
        if not norms.any():
            return [*reasons, mm.Reason("latent factors", factor_score)]
        cosines = items[rated] @ items[item] / np.where(norms > 0, norms, np.inf)
        nearest = int(rated[cosines.argmax()])
        return [*reasons, mm.Reason("latent factors, most similar to", factor_score, nearest)]

    def item_factors(self) -> mm.Array:
        return self.item_vectors[:, : self.rank]


def dot_pairs(users: mm.Array, items: mm.Array, pairs: mm.Pairs) -> mm.Floats:
    if len(pairs) and (pairs.users.max() >= len(users) or pairs.items.max() >= len(items)):
        raise IndexError(
            f"pairs must be within the fitted shape {len(users), len(items)}, got a maximum user "
            f"index of {pairs.users.max()} and a maximum item index of {pairs.items.max()}"
        )
    dots, chunks = np.empty(len(pairs)), mm.spans(len(pairs), 1 << 16)
    mm.parallel(lambda s: _fill_dots(users, items, pairs.users[s], pairs.items[s], dots[s]), chunks)
    return dots


def impute_mean(vectors: mm.Array, counts: mm.Integers) -> None:
    vectors[counts == 0] = vectors.mean(axis=0, where=counts[:, None] > 0, dtype=float)


def compute_std(train: mm.Ratings) -> float:
    """Return the standard deviation of the ratings, or a tiny positive value if it is 0."""
    low, high = train.scale
    if low == high:
        return 1e-9 * (abs(low) or 1.0)
    residuals = (train.values[chunk] - train.mean for chunk in mm.spans(len(train), 1 << 16))
    return float(np.sqrt(sum(np.square(residual).sum() for residual in residuals) / len(train)))


@mm.kernel(fastmath=VECTORISE)
def _fill_dots(
    p: mm.Array, q: mm.Array, users: mm.Indexes, items: mm.Indexes, dots: mm.Floats
) -> None:
    for n in range(len(users)):
        x, i, total = users[n], items[n], 0.0
        for f in range(p.shape[1]):
            total += np.float64(p[x, f]) * q[i, f]
        dots[n] = total
