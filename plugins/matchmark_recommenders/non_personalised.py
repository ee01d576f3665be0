"""Non-personalised rankings: random, by popularity, and by recent popularity."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.baskets import break_ties, mark_first_in_basket, rank_popularity

_HALF_LIVES_IN_SPAN = 50


@dataclass
class Random(mm.Recommender):
    """Ranks items in a random order for each user."""

    name = "random"
    cacheable = True
    rank_only = True
    thread_safe = serves_new_users = True

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.user_keys = rng.integers(2**64, size=train.n_users, dtype=np.uint64)
        self.item_keys = rng.integers(2**64, size=train.n_items, dtype=np.uint64)
        self.new_items = train.item_counts == 0

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        draws = _hash_keys(self.user_keys[pairs.users] ^ self.item_keys[pairs.items])
        return mm.Predictions(draws, self.new_items[pairs.items])

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return _hash_keys(self.user_keys[grid.users, None] ^ self.item_keys[grid.items])

    def bind_queries(self, queries: mm.Queries) -> Self:
        bound = copy.copy(self)
        bound.user_keys = self.user_keys[queries.users]
        return bound

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        draw = _hash_keys(self.user_keys[[user]] ^ self.item_keys[item])
        return [mm.Reason("a random draw", float(draw[0]))]


def _hash_keys(keys: mm.Array) -> mm.Array:
    """Hash `keys` to [0, 1), overwriting them. Unlike a draw, a hash is independent of batching."""
    keys *= np.uint64(0x9E3779B97F4A7C15)
    keys >>= np.uint64(11)
    return keys.view(np.int64) * 2.0**-53


class _ItemRanking(mm.Recommender):
    """One score for each item, whoever the user is."""

    cacheable = rank_only = thread_safe = serves_new_users = True

    def _set_scores(self, scores: mm.Floats, train: mm.Ratings) -> None:
        self.scores, self.counts, self.n_users = scores, train.item_counts, train.n_users

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        return mm.Predictions(self.scores[pairs.items], fallback=self.counts[pairs.items] == 0)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return np.tile(self.scores[grid.items], (len(grid.users), 1))

    def sparse_scores(self) -> mm.SparseScores:
        return mm.SparseScores.additive(np.zeros(self.n_users), self.scores)

    def bind_queries(self, queries: mm.Queries) -> Self:
        bound = copy.copy(self)
        bound.n_users = len(queries)
        return bound


@dataclass
class Popularity(_ItemRanking):
    """Ranks items by their number of training users."""

    name = "popularity"
    baseline_for = "lists"

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self._set_scores(train.item_counts.astype(np.float64), train)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return [mm.Reason("training ratings of the item", float(self.scores[item]))]


@dataclass
class Trending(_ItemRanking):
    """Ranks items by their recent popularity.

    score(i) = the sum, over the training baskets that hold i, of 0.5^(age / half-life)
    """

    name = "trending"
    baseline_for = "lists"
    search_space = {"half_life": ["1d", "3d", "7d", "28d", "91d", "365d"]}

    half_life: str | None = None
    """Such as 12h, 7d or 2w. By default, a fiftieth of the training set's time span."""

    def __post_init__(self) -> None:
        self._seconds = self.half_life and mm.parse_duration(self.half_life, "half-life")

    def unsuited(self, data: mm.Summary) -> str | None:
        return None if data.times else "requires timestamps"

    def in_quick_suite(self, data: mm.Summary) -> bool:
        return bool(data.times)

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        events = train.source_events
        assert events.times is not None
        is_counted, ages = mark_first_in_basket(events), events.times.max() - events.times
        half_life = self._seconds or max(float(ages.max()), 1) / _HALF_LIVES_IN_SPAN
        scores = mm.sum_by(events.items, is_counted * np.exp2(-ages / half_life), train.n_items)
        self._set_scores(break_ties(scores, rank_popularity(train)), train)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return [mm.Reason("baskets with the item, weighted by recency", float(self.scores[item]))]
