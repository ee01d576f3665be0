"""The test of a policy's claimed competitive ratio."""

import math
from collections.abc import Sequence

import numpy as np

_SIGNIFICANCE_LEVEL = 1e-4


def is_guarantee_disproved(
    guarantee: float, revenues: Sequence[int], attainable: Sequence[int], randomised: bool
) -> bool:
    """Return whether `revenues`, in micros for each trial, reject `guarantee`.

    `attainable` is the revenue of a feasible allocation, for each trial or for all. One trial can
    disprove a deterministic policy's guarantee; if `randomised`, it is of the expectation.
    """
    actual, optima = np.broadcast_arrays(np.array(revenues, float) + 1, np.array(attainable, float))
    if not randomised:
        return bool((actual < guarantee * optima * (1 - 1e-12)).any())
    if actual.sum() >= guarantee * optima.sum():
        return False
    if guarantee >= 1:
        return True
    # The Chernoff bound needs no variance estimate, which would be 0 if a few trials were equal.
    ratio = actual.sum() / optima.sum()
    probabilities = (ratio, guarantee), (1 - ratio, 1 - guarantee)
    divergence = sum(p * math.log(p / q) for p, q in probabilities)
    return bool(math.exp(-len(actual) * divergence) < _SIGNIFICANCE_LEVEL)
