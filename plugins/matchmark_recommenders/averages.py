"""Global, user and item mean predictors: the minimal reference models."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.history import bind_by_fold_in, copy_with

Side = Literal["users", "items"]


class _MeanModel(mm.Recommender):
    cacheable = True
    handles_implicit = False
    thread_safe = True


@dataclass
class GlobalMean(_MeanModel):
    """The mean of all training ratings."""

    name = "global-mean"

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.mean, self.n_users, self.n_items = train.mean, train.n_users, train.n_items

    def bind_queries(self, queries: mm.Queries) -> Self:
        return copy_with(self, n_users=len(queries))

    def predict(self, pairs: mm.Pairs) -> mm.Array:
        return np.full(len(pairs), self.mean)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return np.full(grid.shape, self.mean)

    def sparse_scores(self) -> mm.SparseScores:
        return mm.SparseScores.additive(np.zeros(self.n_users), np.full(self.n_items, self.mean))

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return [mm.Reason("global mean", self.mean)]


@dataclass
class UserMean(_MeanModel):
    """The mean of the user's training ratings."""

    name = "user-mean"

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.counts, self.means = train.user_counts, compute_means(train, "users")
        self.n_items = train.n_items

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(self, counts=self.counts[users], means=self.means[users])

    def fold_in(self, history: mm.Ratings) -> None:
        has_history = history.user_counts > 0
        self.counts = np.where(has_history, history.user_counts, self.counts)
        self.means = np.where(has_history, compute_means(history, "users"), self.means)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        return mm.Predictions(self.means[pairs.users], self.counts[pairs.users] == 0)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return np.repeat(self.means[grid.users, None], len(grid.items), axis=1)

    def sparse_scores(self) -> mm.SparseScores:
        return mm.SparseScores.additive(self.means, np.zeros(self.n_items))

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return [explain_mean("user", self.counts[user], self.means[user])]


@dataclass
class ItemMean(_MeanModel):
    """The mean of the item's training ratings."""

    name = "item-mean"

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.counts, self.means = train.item_counts, compute_means(train, "items")
        self.n_users = train.n_users

    def bind_queries(self, queries: mm.Queries) -> Self:
        return copy_with(self, n_users=len(queries))

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        return mm.Predictions(self.means[pairs.items], self.counts[pairs.items] == 0)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return np.tile(self.means[grid.items], (len(grid.users), 1))

    def sparse_scores(self) -> mm.SparseScores:
        return mm.SparseScores.additive(np.zeros(self.n_users), self.means)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return [explain_mean("item", self.counts[item], self.means[item])]


def compute_means(train: mm.Ratings, side: Side, damping: float = 0.0) -> mm.Floats:
    """Return per-`side` means with `damping` pseudo-ratings, or the global mean if unrated."""
    groups = train.users if side == "users" else train.items
    counts = train.user_counts if side == "users" else train.item_counts
    mean = train.mean if len(train) else 0.0
    sums = mm.sum_by(groups, train.values, len(counts)) + damping * mean
    return np.where(counts > 0, sums / np.maximum(counts + damping, 1), mean)


def explain_mean(owner: str, count: int, mean: float) -> mm.Reason:
    text = f"{owner} mean" if count else f"global mean (the {owner} has no rating)"
    return mm.Reason(text, float(mean))
