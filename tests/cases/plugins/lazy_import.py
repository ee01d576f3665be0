"""TYPE_CHECKING imports with unquoted annotations, and lazy imports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING
lazy import math

import numpy as np

import matchmark as mm

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Damping = float


@mm.kernel
def compute_root(number):
    return math.sqrt(number)


@dataclass
class Annotated314(mm.Recommender):
    """The global mean."""

    name = "annotated"
    damping: Damping = 1.0
    count: int | None = None

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.mean = train.mean

    def predict(self, pairs: mm.Pairs) -> NDArray:
        return np.full(len(pairs), self.mean)


@dataclass
class LazyKernel(mm.Recommender):
    """The global mean, through a kernel that reads a lazily imported module."""

    name = "lazy-kernel"

    def fit(self, train, rng):
        self.mean = compute_root(float(train.mean) ** 2)

    def predict(self, pairs):
        return np.full(len(pairs), self.mean)


@mm.hookimpl
def matchmark_recommenders():
    return [Annotated314, LazyKernel]
