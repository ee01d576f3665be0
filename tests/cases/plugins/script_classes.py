"""Classes defined in __main__ reach the workers through cloudpickle."""

from dataclasses import dataclass
from typing import TYPE_CHECKING
lazy import statistics

import numpy as np

import matchmark as mm

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass
class Plain(mm.Recommender):
    damping: float = 1.0

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.mean = train.mean

    def predict(self, pairs: mm.Pairs) -> np.ndarray:
        return np.full(len(pairs), self.mean)


class DeferredAnnotation(mm.Recommender):
    def fit(self, train, rng):
        self.mean = train.mean

    def predict(self, pairs) -> NDArray:
        return np.full(len(pairs), self.mean)


class LazyImport(mm.Recommender):
    def fit(self, train, rng):
        self.mean = statistics.fmean(train.values.tolist())

    def predict(self, pairs):
        return np.full(len(pairs), self.mean)


for model in (Plain, DeferredAnnotation, LazyImport):
    try:
        result = mm.run_rec(
            data="synthetic:users=50,items=30,ratings=600", model=[model], metric=["rmse"], jobs=1
        )
        print(model.__name__, [(row.status, row.message) for row in result.rows])
    except Exception as error:
        print(model.__name__, "RAISED", type(error).__name__, str(error)[:300])
