"""A class-level annotation names a TYPE_CHECKING import, unquoted, as Python 3.14+ allows."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

import matchmark as mm

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass
class Typed(mm.Recommender):
    """Item means."""

    name = "typed"
    damping: float = 1.0
    means: NDArray = field(init=False, default=None, repr=False)

    def fit(self, train, rng):
        self.means = np.full(train.n_items, train.mean)

    def predict(self, pairs):
        return self.means[pairs.items]


@mm.hookimpl
def matchmark_recommenders():
    return [Typed]
