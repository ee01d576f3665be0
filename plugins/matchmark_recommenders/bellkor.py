"""BellKor's three stages: global effects, latent factors, then item kNN on the residuals.

    prediction = mf_xi + confidence^2 * sum of s_ij (r_xj - mf_xj) / (sum of s_ij + damping)

`mf-bias` and `item-knn-baseline` document the parameters.
"""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.history import bind_by_fold_in, copy_with
from matchmark_recommenders.matrices import get_deviations, make_constant
from matchmark_recommenders.neighbours.knn import ItemKnnBaseline
from matchmark_recommenders.neighbours.search import NeighbourModel
from matchmark_recommenders.neighbours.similarity import Measure


@dataclass
class Bellkor(NeighbourModel):
    """Biases and latent factors, then item kNN on the residuals."""

    name = "bellkor"
    slow = True
    handles_implicit = False
    compares = batch_by = "items"
    search_space: ClassVar = {"k": (20, 40), "damping": (0.3, 1), "reg": (0.05, 0.06, 0.08)}

    k: mm.Count = ItemKnnBaseline.k
    similarity: Measure = ItemKnnBaseline.similarity
    shrinkage: mm.NonNegative = ItemKnnBaseline.shrinkage
    weighted: bool = ItemKnnBaseline.weighted
    damping: mm.NonNegative = 0.5
    factors: mm.Count = MfBias.factors
    epochs: mm.Count | None = MfBias.epochs
    lr: mm.Positive = MfBias.lr
    reg: mm.NonNegative = MfBias.reg

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.mf = MfBias(self.factors, self.epochs, self.lr, self.reg)
        self.mf.fit(train, rng)
        # Similarities use the baseline's residuals: the factor residuals have too little signal.
        parameters = {field.name: getattr(self, field.name) for field in fields(ItemKnnBaseline)}
        self.knn = ItemKnnBaseline(**parameters)
        self.knn.fit(train, rng)
        self.knn.b = make_constant(train, 0.0)
        self._average_residuals()

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(self, mf=self.mf.select_users(users), knn=self.knn.select_users(users))

    def fold_in(self, history: mm.Ratings) -> None:
        self.mf.fold_in(history)
        self._average_residuals()

    def _average_residuals(self) -> None:
        known = self.knn.known = self.mf.known
        # If the factors fitted mostly noise, kNN on their residuals is less reliable still.
        residuals = self.mf.confidence**2 * (known.values - self.mf.predict(known.pairs).values)
        matrix = get_deviations(known.with_values(residuals), self.knn.b, "items")
        self.knn.neighbours.set_deviations(matrix)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        values, fallback = self.mf.predict(pairs)
        return mm.Predictions(values + self.knn.predict(pairs).values, fallback)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self.knn.score_all(grid) + self.mf.score_all(grid)

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return self.mf.explain(user, item) + self.knn.explain(user, item)

    def item_factors(self) -> mm.Array:
        return self.mf.item_factors()
