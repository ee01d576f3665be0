"""The base class of models whose scores are a sparse linear map of the user's items."""

from abc import abstractmethod
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

import matchmark as mm
from matchmark_recommenders.history import bind_by_fold_in, copy_with, replace_rows
from matchmark_recommenders.linalg import to_binary
from matchmark_recommenders.linear._kernels.scatter import score_ranges, split_matrix, wrap_matrix
from matchmark_recommenders.matrices import get_row, take_rows
from matchmark_recommenders.reasons import select_reasons

Power = Annotated[float, Interval(ge=0, le=2)]
_DENSE_THRESHOLD = 4  # entries of W read by the average profile, per catalogue item


class ItemToItem(mm.Recommender):
    """score = base + h W, for a user's profile h and a sparse items x items matrix W."""

    cacheable = True
    rank_only = True
    thread_safe = True

    def in_quick_suite(self, data: mm.Summary) -> bool:
        return data.implicit

    @abstractmethod
    def fit_weights(self, train: mm.Ratings) -> tuple[mm.Rows, mm.Array]:
        """Return W in float32, and the base scores, which set the dtype of the result."""

    def build_profiles(self, ratings: mm.Ratings) -> mm.Rows:
        """Return h for each user, in float32. By default it is 1 for each of the user's items."""
        return to_binary(ratings.by_user)

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.w, self.base = self.fit_weights(train)
        self.h, self.new_items = self.build_profiles(train), train.item_counts == 0
        n_reads = np.bincount(self.h.columns, minlength=train.n_items) @ np.diff(self.w.starts)
        self.is_dense = n_reads > _DENSE_THRESHOLD * train.n_users * train.n_items
        self.layout = split_matrix(self.w) if self.is_dense else wrap_matrix(self.w)

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(self, h=take_rows(self.h, users))

    def fold_in(self, history: mm.Ratings) -> None:
        self.h = replace_rows(self.h, self.build_profiles(history))

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        order = np.argsort(pairs.users, kind="stable")
        users, firsts, counts = np.unique(pairs.users[order], return_index=True, return_counts=True)
        ranges, scores = np.c_[firsts, firsts + counts], np.empty(len(pairs), self.base.dtype)
        items = pairs.items[order]
        scores[order] = score_ranges(self.h, self.layout, self.base, users, ranges, items)
        new_users = np.diff(self.h.starts)[pairs.users] == 0
        return mm.Predictions(scores, new_users | self.new_items[pairs.items])

    def score_all(self, grid: mm.Grid) -> mm.Array:
        ranges = np.tile([0, len(grid.items)], (len(grid.users), 1))
        scores = score_ranges(self.h, self.layout, self.base, grid.users, ranges, grid.items)
        return scores.reshape(grid.shape)

    def sparse_scores(self) -> mm.SparseScores | None:
        return None if self.is_dense else mm.SparseScores(self.base, self.h, self.w)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        """Return the contribution h_i W[i, item] of each of the user's items i."""
        items, h = get_row(self.h, user)
        rows = (get_row(self.w, i) for i in items)
        terms = h * np.array([weights[columns == item].sum() for columns, weights in rows])
        items, terms = items[terms != 0], terms[terms != 0]
        reasons = select_reasons(terms, lambda _: "the user has", "items", items)
        base = float(self.base[item])
        if not reasons or abs(base) > 1e-6 * np.abs(terms).sum():  # above the tie-breaking term
            reasons.append(mm.Reason("base score of the item", base))
        return reasons
