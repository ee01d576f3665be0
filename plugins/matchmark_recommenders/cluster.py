"""Co-clustering: users and items are clustered, and each block of the matrix has one value."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.baseline import fit_biases, is_cold_start
from matchmark_recommenders.embedding import embed_rows, fit_k_means
from matchmark_recommenders.factors.base import dot_pairs
from matchmark_recommenders.history import bind_by_fold_in, copy_with, merge_history, take_users
from matchmark_recommenders.linalg import matmul, matmul_tn, sparse_matmul, to_binary, with_values
from matchmark_recommenders.matrices import get_deviations
from matchmark_recommenders.reasons import select_reasons

_EMBEDDING_RANK = 8


@dataclass
class Cluster(mm.Recommender):
    """Biases plus the mean of a user x item cluster block.

    r_xi = b_xi + sum over clusters g, h of membership_xg membership_ih block_gh
    """

    name = "cluster"
    cacheable = True
    slow = True
    handles_implicit = False
    thread_safe = True
    search_space: ClassVar = {"user_clusters": (4, 8, 24), "item_clusters": (4, 8, 24)}

    user_clusters: mm.Count = 8
    """The maximum number of user clusters."""
    item_clusters: mm.Count = 8
    """The maximum number of item clusters."""
    rounds: mm.Count = 10
    """The number of iterations that refit the memberships and the block means."""
    damping: mm.Positive = 20.0
    """Added to the count in each block's mean."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.train, self.known, self.biases = train, train, fit_biases(train)
        by_user, by_item, unit, _ = get_deviations(train, self.biases, "users")
        variance = float(np.square(by_user.values).mean(dtype=np.float64)) or 1.0
        users = _init_clusters(by_user, train.n_items, self.user_clusters, rng)
        items = _init_clusters(by_item, train.n_users, self.item_clusters, rng)
        for _ in mm.progress(range(self.rounds)):
            users, _ = self._run_em_step(by_user, users, items, variance)
            items, blocks = self._run_em_step(by_item, items, users, variance)
        self.users, self.blocks = users.astype(np.float64), unit * blocks.T
        self.users[train.user_counts == 0] = 0
        self.items = items * (is_trained := (train.item_counts > 0)[:, None])
        self.item_values = items @ self.blocks.T * is_trained
        self.variance = variance * unit**2 or 1.0

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        known, biases = take_users(self.known, users), self.biases.select_users(users)
        return copy_with(self, known=known, biases=biases, users=self.users[users])

    def fold_in(self, history: mm.Ratings) -> None:
        self.known, self.biases = merge_history(self.known, history), self.biases.fold_in(history)
        std, mask = self.variance**0.5, history.user_counts > 0
        residuals = (history.values - self.biases.predict(history.pairs)) / std
        sums, counts = _sum_by_cluster(with_values(history.by_user, residuals), self.items)
        self.users[mask] = _run_e_step(sums[mask], counts[mask], self.blocks / std, 1.0)

    def _run_em_step(
        self, matrix: mm.Rows, rows: mm.Array, columns: mm.Array, variance: float
    ) -> tuple[mm.Array, mm.Floats]:
        sums, counts = _sum_by_cluster(matrix, columns)

        def average_blocks(rows: mm.Array) -> mm.Floats:
            return matmul_tn(rows, sums) / (matmul_tn(rows, counts) + self.damping)

        rows = _run_e_step(sums, counts, average_blocks(rows), variance)
        return rows, average_blocks(rows)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        values = self.biases.predict(pairs) + dot_pairs(self.users, self.item_values, pairs)
        return mm.Predictions(values, is_cold_start(self.train, self.known, pairs))

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self.biases.score_all(grid) + self.users[grid.users] @ self.item_values[grid.items].T

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        clusters = np.flatnonzero(self.users[user])
        terms = (self.users[user] * self.item_values[item])[clusters]

        def format_reason(j: int) -> str:
            return f"the user is {self.users[user, clusters[j]]:.0%} in cluster {clusters[j] + 1}"

        return self.biases.explain(user, item) + select_reasons(terms, format_reason, "clusters")


def _sum_by_cluster(matrix: mm.Rows, columns: mm.Array) -> tuple[mm.Array, mm.Array]:
    return sparse_matmul(matrix, columns), sparse_matmul(to_binary(matrix), columns)


def _run_e_step(sums: mm.Array, counts: mm.Array, blocks: mm.Floats, variance: float) -> mm.Array:
    """Return memberships proportional to each row's likelihood under each cluster's blocks."""
    logits = (matmul(sums, blocks.T) - matmul(counts, blocks.T**2 / 2)) / variance
    rows = np.exp(logits - logits.max(axis=1, keepdims=True))
    rows /= rows.sum(axis=1, keepdims=True)
    rows[rows < 1e-6] = 0  # avoids subnormal float32 products, which are slow
    return rows


def _init_clusters(matrix: mm.Rows, n_columns: int, k: int, rng: np.random.Generator) -> mm.Array:
    centres, labels = fit_k_means(embed_rows(matrix, n_columns, _EMBEDDING_RANK, rng), k, rng)
    return np.eye(len(centres), dtype=np.float32)[labels]
