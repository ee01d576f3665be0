"""`item-knn` on implicit feedback, where there are no ratings to average."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark_recommenders.linalg import with_values
from matchmark_recommenders.linear.item_to_item import ItemToItem


@dataclass
class ImplicitItemKnn(ItemToItem):
    """score_j = m_j + sum of s_ji (x_i - m_i), where m is the fraction of users with an item.

    The sum is over j's nearest items, whose similarities s_ji are normalised to sum to 1.
    """

    nearest: mm.Rows

    def fit_weights(self, train: mm.Ratings) -> tuple[mm.Rows, mm.Array]:
        m = train.item_counts / np.count_nonzero(train.user_counts)
        s, base = _normalise_similarities(self.nearest, m)
        return mm.transpose(with_values(self.nearest, s), train.n_items), base


@mm.kernel
def _normalise_similarities(nearest: mm.Rows, m: mm.Floats) -> tuple[mm.Array, mm.Array]:
    """Return the normalised similarities s, and each item's score for x = 0."""
    starts, neighbours, similarities = nearest
    s, base = np.empty_like(similarities), np.empty(len(m), np.float32)
    for j in range(len(m)):
        entries, total, expected = range(np.uint64(starts[j]), np.uint64(starts[j + 1])), 0.0, 0.0
        for entry in entries:
            total += similarities[entry]
            expected += similarities[entry] * m[np.uint32(neighbours[entry])]
        for entry in entries:
            s[entry] = similarities[entry] / total
        base[j] = m[j] - expected / total if total else m[j]
    return s, base
