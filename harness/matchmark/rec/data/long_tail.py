"""The cumulative distribution of a quantity over the items, by descending popularity."""

from typing import NamedTuple

import numpy as np

from matchmark._util.arrays import Integers

_MAX_POINTS = 60


class ChartPoints(NamedTuple):
    """The coordinates of a chart's points, and optionally the item index of each."""

    x: list[float]
    y: list[float]
    items: list[int] = []


def compute_long_tail_curve(amounts: Integers, popularity: Integers) -> ChartPoints | None:
    """Compute the fraction `y` of `amounts` in the most popular fraction `x` of the items."""
    cumulative = np.cumsum(amounts[np.argsort(-popularity, kind="stable")])
    if not cumulative[-1]:
        return None
    ranks = np.unique(np.geomspace(1, len(cumulative), _MAX_POINTS).round().astype(int))
    fractions = cumulative[ranks - 1] / cumulative[-1]
    return ChartPoints((ranks / len(cumulative)).round(7).tolist(), fractions.round(4).tolist())
