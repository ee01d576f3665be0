"""Item kNN with interpolation weights that are fitted to the ratings.

    prediction = b_xi + sum of w_ij (r_xj - b_xj) / (sum of s_ij^2 + damping)

The sums are over those of item i's k most similar items that user x rated.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders import matrices
from matchmark_recommenders.baseline import fit_biases
from matchmark_recommenders.history import bind_by_fold_in, copy_with, merge_history, take_users
from matchmark_recommenders.matrices import get_deviations, get_row
from matchmark_recommenders.neighbours._kernels.learned import fit_weights, sum_grid, sum_pairs
from matchmark_recommenders.neighbours.search import NeighbourModel
from matchmark_recommenders.neighbours.similarity import Similarities
from matchmark_recommenders.reasons import select_reasons

_ITEM_BATCH_SIZE = 64


@dataclass
class ItemKnnLearned(NeighbourModel):
    """Item neighbours with weights fitted by least squares."""

    name = "item-knn-learned"
    slow = True
    handles_implicit = False
    compares = batch_by = "items"
    search_space: ClassVar = {"k": (200, 800), "reg": (30, 100, 300), "damping": (0.02, 0.05, 0.1)}

    k: mm.Count = 400
    """The number of neighbours kept for each item."""
    reg: mm.Positive = 100.0
    """The penalty on ((w_ij - s_ij^2) / s_ij)^2, in variances of r - b."""
    shrinkage: mm.NonNegative = 5.0
    """Multiplies s by (n - 1) / (n - 1 + shrinkage), for n co-ratings."""
    damping: mm.Positive = 0.05
    """Shrinks a prediction with few or weakly similar neighbours towards b."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.known, self.b = train, fit_biases(train)
        matrix = get_deviations(train, self.b, "items")
        self.by_item, self.by_user, self.unit, _ = matrix
        self.apply_search(s := Similarities(matrix, "centered-cosine", self.shrinkage), train, rng)
        nearest, damping = s.find_nearest(self.k), float(self.damping)
        # Scaling by the residual variance makes the penalty independent of the rating scale.
        penalty = self.reg * float(np.sum(s.norms.astype(float) ** 2)) / len(train)

        def fit_chunk(chunk: slice) -> mm.Floats:
            rows = matrices.take_rows(nearest, np.arange(chunk.start, chunk.stop))
            return fit_weights(self.by_item, self.by_user, chunk.start, rows, penalty, damping)

        w = np.concatenate(mm.parallel(fit_chunk, _chunk_items(train.n_items)))
        self.weights = nearest._replace(values=np.column_stack((w, nearest.values**2)))  # w, s^2

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(self, known=take_users(self.known, users), b=self.b.select_users(users))

    def fold_in(self, history: mm.Ratings) -> None:
        self.known, self.b = merge_history(self.known, history), self.b.fold_in(history)
        self.by_item, self.by_user, self.unit, _ = get_deviations(self.known, self.b, "items")

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        requested, order = matrices.group_pairs(pairs.items, pairs.users, self.known.n_items)
        items, sums = np.flatnonzero(np.diff(requested.starts)), np.zeros((2, len(pairs)))
        sum_chunk = partial(sum_pairs, self.weights, self.by_user)
        mm.parallel(lambda s: sum_chunk(items[s], requested, sums), _chunk_items(len(items)))
        sums[:, order] = sums.copy()
        return mm.Predictions(self.b.predict(pairs) + self._compute_correction(*sums), sums[1] == 0)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        sums = sum_grid(self.weights, self.by_item, self.known.n_users, grid.items, grid.users)
        return self.b.score_all(grid) + self._compute_correction(*sums).T

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        neighbours, values = get_row(self.weights, item)
        rated, residuals = get_row(self.by_user, user)
        common, in_weights, in_rated = np.intersect1d(neighbours, rated, return_indices=True)
        weights, squares = values[in_weights].T
        contributions = self._compute_correction(weights * residuals[in_rated], squares.sum())

        def format_reason(j: int) -> str:
            return f"the user gave {matrices.get_rating(self.known, user, common[j]):g} to"

        reasons = select_reasons(contributions, format_reason, "neighbours", common)
        return self.b.explain(user, item) + reasons

    def _compute_correction(self, totals: mm.Array, squares: mm.Array) -> mm.Floats:
        return self.unit * totals / (squares + self.damping)


def _chunk_items(n_items: int) -> list[slice]:
    return mm.spans(n_items, max(_ITEM_BATCH_SIZE, n_items // 64))
