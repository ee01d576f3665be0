"""The global mean plus user and item biases, which other models use as their baseline."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.averages import compute_means
from matchmark_recommenders.history import bind_by_fold_in, copy_with, merge_history, take_users

USER_DAMPING = 15.0


class Biases(NamedTuple):
    """b_xi = mean + users[x] + items[i]. A user or item with no rating has a bias of 0."""

    mean: float
    users: mm.Floats
    items: mm.Floats

    def predict(self, pairs: mm.Pairs) -> mm.Floats:
        return (self.mean + self.users)[pairs.users] + self.items[pairs.items]

    def score_all(self, grid: mm.Grid) -> mm.Floats:
        return (self.mean + self.users[grid.users, None]) + self.items[grid.items]

    def fold_in(self, history: mm.Ratings, damping: float = USER_DAMPING) -> Biases:
        """Return a copy with the user biases refitted to `history`, item biases fixed."""
        counts = history.user_counts
        residuals = history.values - self.mean - self.items[history.items]
        fitted = mm.sum_by(history.users, residuals, len(counts)) / np.maximum(counts + damping, 1)
        return self._replace(users=np.where(counts > 0, fitted, self.users))

    def select_users(self, users: mm.Indexes) -> Biases:
        return self._replace(users=self.users[users])

    def to_factors(self) -> tuple[mm.Floats, mm.Floats]:
        """Return two-column user and item matrices whose product is b_xi."""
        left = np.column_stack([self.mean + self.users, np.ones(len(self.users))])
        return left, np.column_stack([np.ones(len(self.items)), self.items])

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return [
            mm.Reason("global mean", self.mean),
            mm.Reason("user bias", float(self.users[user])),
            mm.Reason("item bias", float(self.items[item])),
        ]


def fit_biases(
    train: mm.Ratings, rounds: int = 10, item_damping: float = 10.0, damping: float = USER_DAMPING
) -> Biases:
    """Run ALS, items first. `item_damping` and the users' `damping` count as pseudo-ratings."""
    item_weights = np.maximum(train.item_counts + item_damping, 1.0)
    user_weights = np.maximum(train.user_counts + damping, 1.0)
    users, items = _run_als(train.by_user, train.mean, user_weights, item_weights, rounds)
    return Biases(train.mean, users, items)


def is_cold_start(train: mm.Ratings, known: mm.Ratings, pairs: mm.Pairs) -> mm.Flags:
    return (known.user_counts == 0)[pairs.users] | (train.item_counts == 0)[pairs.items]


@mm.kernel
def _run_als(
    ratings: mm.Rows, mean: float, user_weights: mm.Floats, item_weights: mm.Floats, rounds: int
) -> tuple[mm.Floats, mm.Floats]:
    starts, rated, values = ratings
    users, items = np.zeros(len(user_weights)), np.zeros(len(item_weights))
    item_sums = np.zeros(len(items))
    for entry in range(len(values)):
        item_sums[rated[entry]] += values[entry] - mean
    for _ in range(rounds):
        for item in range(len(items)):
            items[item] = item_sums[item] / item_weights[item]
            item_sums[item] = 0.0
        # A user's new bias goes into the next round's item sums while the row is still in cache.
        for user in range(len(users)):
            total = 0.0
            for entry in range(starts[user], starts[user + 1]):
                total += values[entry] - mean - items[rated[entry]]
            users[user] = bias = total / user_weights[user]
            for entry in range(starts[user], starts[user + 1]):
                item_sums[rated[entry]] += values[entry] - mean - bias
    return users, items


@dataclass
class Baseline(mm.Recommender):
    """The global mean plus user and item biases."""

    name = "baseline"
    baseline_for = "ratings"
    cacheable = True
    handles_implicit = False
    thread_safe = True
    search_space: ClassVar = {"item_damping": (1, 3, 10, 25), "user_damping": (1, 3, 15, 25)}

    method: Literal["als", "means"] = "als"
    """Alternating least squares, or each mean minus the global mean."""
    rounds: mm.Count = 10
    """The number of alternating least squares iterations."""
    item_damping: mm.NonNegative = 10.0
    """The regularisation of an item bias, as a number of pseudo-ratings at the mean."""
    user_damping: mm.NonNegative = USER_DAMPING
    """The regularisation of a user bias, in the same unit."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.train = self.known = train
        if self.method == "als":
            self.biases = fit_biases(train, self.rounds, self.item_damping, self.user_damping)
        else:
            users, items = compute_means(train, "users"), compute_means(train, "items")
            self.biases = Biases(train.mean, users - train.mean, items - train.mean)

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        known, biases = take_users(self.known, users), self.biases.select_users(users)
        return copy_with(self, known=known, biases=biases)

    def fold_in(self, history: mm.Ratings) -> None:
        self.known, items = merge_history(self.known, history), self.biases.items
        if self.method == "als":
            self.biases = self.biases.fold_in(history, self.user_damping)
        else:
            user_only = self.biases._replace(items=np.zeros_like(items))
            self.biases = user_only.fold_in(history, damping=0)._replace(items=items)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        fallback = is_cold_start(self.train, self.known, pairs)
        return mm.Predictions(self.biases.predict(pairs), fallback)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self.biases.score_all(grid)

    def sparse_scores(self) -> mm.SparseScores:
        return mm.SparseScores.additive(self.biases.mean + self.biases.users, self.biases.items)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return self.biases.explain(user, item)
