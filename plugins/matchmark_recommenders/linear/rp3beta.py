"""RP3beta (Paudel et al., 2016): a walk from the user's items, through users, to other items."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import matchmark as mm
from matchmark_recommenders.linear._kernels.top_k import compute_top_k
from matchmark_recommenders.linear.item_to_item import ItemToItem, Power

_TIE_BREAK = 1e-35


@dataclass
class Rp3beta(ItemToItem):
    """A three-step random walk with a popularity penalty.

    W = D^-alpha X' U^-alpha X D^-beta, with the items' counts in D and the users' in U
    score = x W, where W has a zero diagonal and each row keeps its k largest
    """

    name = "rp3beta"
    search_space: ClassVar = {
        "alpha": (0.3, 0.5, 0.7, 1.0),
        "beta": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
        "k": (100, 500, 1000),
    }

    alpha: Power = 0.5
    """The exponent of each transition probability."""
    beta: Power = 0.4
    """The exponent of the popularity penalty on candidates."""
    k: mm.Count = 500
    """The number of entries kept in each row of W."""

    def fit_weights(self, train: mm.Ratings) -> tuple[mm.Rows, mm.Array]:
        d, u = np.maximum(train.item_counts, 1.0), np.maximum(train.user_counts, 1.0)
        w = compute_top_k(train, self.k, d**-self.alpha, u**-self.alpha, d**-self.beta)
        # The base is small enough to affect only the order of items that no walk reaches.
        return w, (_TIE_BREAK * train.item_counts).astype(np.float32)
