"""The implicit library's models as matchmark recommenders, with its names and defaults."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from implicit.cpu.als import AlternatingLeastSquares
lazy from implicit.cpu.bpr import BayesianPersonalizedRanking
lazy from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
lazy from scipy import sparse

import matchmark as mm


@dataclass
class _Adapter(mm.Recommender):
    cacheable = True
    rank_only = thread_safe = slow = True
    binary: bool = True
    """Whether every rating or count is passed to the library as 1."""

    @abstractmethod
    def build_model(self, seed: int) -> Any:
        """Return the library's unfitted model."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self._interactions = self._to_csr(train)
        self._fitted = self.build_model(int(rng.integers(2**31)))
        self._fitted.fit(self._interactions, show_progress=False)

    def _to_csr(self, ratings: mm.Ratings) -> Any:
        matrix = sparse.csr_matrix(ratings.csr, dtype=np.float32, copy=True)
        if self.binary:
            matrix.data[:] = 1
        return matrix


class _FactorAdapter(_Adapter):
    def predict(self, pairs: mm.Pairs) -> mm.Array:
        p, q = self._fitted.user_factors, self._fitted.item_factors
        return np.einsum("ij,ij->i", p[pairs.users], q[pairs.items])

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self._fitted.user_factors[grid.users] @ self._fitted.item_factors[grid.items].T

    def item_factors(self) -> mm.Array:
        return self._fitted.item_factors


@dataclass
class Als(_FactorAdapter):
    """implicit's AlternatingLeastSquares."""

    name = "implicit-als"
    slow = False
    search_space = {"factors": [16, 32, 64], "regularization": [0.01, 1.0, 10.0]}
    factors: mm.Count = 100
    regularization: mm.NonNegative = 0.01
    alpha: mm.Positive = 1.0
    iterations: mm.Count = 15

    def build_model(self, seed: int) -> Any:
        return AlternatingLeastSquares(
            self.factors,
            self.regularization,
            self.alpha,
            iterations=self.iterations,
            num_threads=mm.threads(),
            random_state=seed,
        )

    def fold_in(self, history: mm.Ratings) -> None:
        users = np.flatnonzero(history.user_counts)
        self._fitted.partial_fit_users(users, self._to_csr(history)[users])


@dataclass
class Bpr(_FactorAdapter):
    """implicit's BayesianPersonalizedRanking."""

    name = "implicit-bpr"
    factors: mm.Count = 100
    learning_rate: mm.Positive = 0.01
    regularization: mm.NonNegative = 0.01
    iterations: mm.Count = 100

    def build_model(self, seed: int) -> Any:
        return BayesianPersonalizedRanking(
            self.factors,
            self.learning_rate,
            self.regularization,
            iterations=self.iterations,
            num_threads=1,  # its threads race, so with more the seed would not determine the result
            random_state=seed,
        )


@dataclass
class Cosine(_Adapter):
    """implicit's CosineRecommender."""

    name = "implicit-cosine"
    search_space = {"k": [20, 100, 400]}
    k: mm.Count = 20

    def build_model(self, seed: int) -> Any:
        return CosineRecommender(self.k, num_threads=mm.threads())

    def fold_in(self, history: mm.Ratings) -> None:
        kept = self._interactions.multiply(history.user_counts[:, None] == 0)
        self._interactions = (kept + self._to_csr(history)).tocsr()

    def predict(self, pairs: mm.Pairs) -> mm.Array:
        weights = self._fitted.similarity.T.tocsr()[pairs.items]
        return np.asarray(self._interactions[pairs.users].multiply(weights).sum(axis=1)).ravel()

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return (self._interactions[grid.users] @ self._fitted.similarity).toarray()[:, grid.items]


@dataclass
class Bm25(Cosine):
    """implicit's BM25Recommender."""

    name = "implicit-bm25"
    k1: mm.NonNegative = 1.2
    b: mm.NonNegative = 0.75

    def build_model(self, seed: int) -> Any:
        return BM25Recommender(self.k, self.k1, self.b, num_threads=mm.threads())


@mm.hookimpl
def matchmark_recommenders() -> list[type[mm.Recommender]]:
    return [Als, Bpr, Cosine, Bm25]
