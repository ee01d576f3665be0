"""Baselines that recommend a user's own items again, and then the most popular items."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from annotated_types import Interval

import matchmark as mm
from matchmark_recommenders.baskets import (
    MIN_SCORE,
    break_ties,
    mark_first_in_basket,
    rank_popularity,
)


class _RepeatBaseline(mm.Recommender):
    cacheable = rank_only = thread_safe = repeats_only = True
    _reason: ClassVar[str]

    def unsuited(self, data: mm.Summary) -> str | None:
        return None if data.ordered else "requires timestamps or sequences"

    def in_quick_suite(self, data: mm.Summary) -> bool:
        return data.ordered

    @abstractmethod
    def _score_pairs(self, events: mm.Events) -> mm.Floats:
        """A positive score for each pair of `events`."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.popularity_ranks, self.is_new_item = rank_popularity(train), train.item_counts == 0
        self.base = self.popularity_ranks * (
            MIN_SCORE / 2**100
        )  # lost in any sum with a pair's score
        items = np.arange(train.n_items, dtype=np.int32)
        self.identity = mm.Rows.from_sorted(items, items, np.ones(train.n_items), train.n_items)
        self._set_pairs(*self._encode_pairs(train), train.n_users)

    def _encode_pairs(self, ratings: mm.Ratings) -> tuple[mm.Integers, mm.Floats]:
        scores = self._score_pairs(ratings.source_events)
        keys = ratings.users.astype(np.int64) << 32 | ratings.items
        return keys, break_ties(scores, self.popularity_ranks[ratings.items])

    def _set_pairs(self, keys: mm.Integers, scores: mm.Floats, n_users: int) -> None:
        self.keys, self.profiles = keys, mm.Rows.from_sorted(keys >> 32, keys, scores, n_users)

    def fold_in(self, history: mm.Ratings) -> None:
        keys, scores = self._encode_pairs(history)
        is_kept = history.user_counts[self.keys >> 32] == 0
        keys, scores = np.r_[self.keys[is_kept], keys], np.r_[self.profiles.values[is_kept], scores]
        order = np.argsort(keys, kind="stable")
        self._set_pairs(keys[order], scores[order], history.n_users)

    def bind_queries(self, queries: mm.Queries) -> Self:
        bound = copy.copy(self)
        bound._set_pairs(*self._encode_pairs(queries.ratings), len(queries))
        return bound

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        scores, keys = self.base[pairs.items], pairs.users.astype(np.int64) << 32 | pairs.items
        rows = np.searchsorted(self.keys, keys)
        is_own = np.searchsorted(self.keys, keys, "right") > rows
        scores[is_own] = self.profiles.values[rows[is_own]]
        return mm.Predictions(scores, self.is_new_item[pairs.items] & ~is_own)

    def sparse_scores(self) -> mm.SparseScores:
        return mm.SparseScores(self.base, self.profiles, self.identity)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        score = float(self.predict(mm.Pairs(np.array([user]), np.array([item]))).values[0])
        return [mm.Reason(self._reason if score >= MIN_SCORE / 2 else "a popular item", score)]


@dataclass
class PersonalFrequency(_RepeatBaseline):
    """The items that the user takes most often, with recent baskets counting more.

    score(u, i) = the sum, over u's baskets that hold i, of decay^(u's later baskets)
    """

    name = "personal-frequency"
    baseline_for = "lists"
    search_space = {"decay": [0.7, 0.85, 0.95, 1.0]}
    _reason = "the user's baskets with the item, weighted by recency"

    decay: Annotated[float, Interval(gt=0, le=1)] = 0.95

    def _score_pairs(self, events: mm.Events) -> mm.Floats:
        later_baskets = events.basket_counts[events.users] - 1 - events.baskets
        return events.reduce_to_pairs(
            mark_first_in_basket(events) * self.decay**later_baskets, np.add
        )


@dataclass
class RecentItems(_RepeatBaseline):
    """The user's own items, the latest first.

    score(u, i) = 1 / (1 + u's baskets after the last that holds i)
    """

    name = "recent-items"
    baseline_for = "lists"
    _reason = "recency of the user's last basket with the item"

    def _score_pairs(self, events: mm.Events) -> mm.Floats:
        return events.reduce_to_pairs(
            1 / (events.basket_counts[events.users] - events.baskets), np.maximum
        )
