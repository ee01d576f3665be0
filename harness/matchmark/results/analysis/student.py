"""Student's t distribution. Importing scipy.special for it would slow every small run."""

import math
from functools import lru_cache
from itertools import count

_TOLERANCE = 1e-10


def compute_survival(t: float, degrees: float) -> float:
    """The probability of a value above `t`, for t >= 0."""
    x, complement = degrees / (degrees + t * t), t * t / (degrees + t * t)
    a, b = degrees / 2, 1 / 2
    # The tail is I_x(a, b) / 2. Its fraction converges quickly on one side of the mean only.
    if x < (a + 1) / (a + b + 2):
        return _compute_incomplete_beta(x, complement, a, b) / 2
    return (1 - _compute_incomplete_beta(complement, x, b, a)) / 2


@lru_cache(maxsize=64)  # most rows of a leaderboard have the same degrees of freedom
def compute_quantile(probability: float, degrees: float) -> float:
    """The inverse CDF, for `probability` >= 0.5."""
    peak = math.exp(-_compute_log_beta(degrees / 2, 1 / 2)) / math.sqrt(degrees)
    t, step = 0.0, math.inf
    # The tail is convex, so Newton's steps rise to the root and never pass it.
    while step > _TOLERANCE * t:
        density = peak * (1 + t * t / degrees) ** (-(degrees + 1) / 2)
        step = (compute_survival(t, degrees) - (1 - probability)) / density
        t += step
    return t


def _compute_log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _compute_incomplete_beta(x: float, complement: float, a: float, b: float) -> float:
    """I_x(a, b), with `complement` = 1 - x: DLMF 8.17.22, evaluated by Lentz's method."""
    if x == 0:
        return 0.0
    fraction, c, d = 1.0, 1.0, 0.0
    for n in count(1):
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        c, d = 1 + term / c, 1 / (1 + term * d)
        fraction *= c * d
        if n % 2 and not abs(c * d - 1) > _TOLERANCE / 1000:
            break
    log_prefactor = a * math.log(x) + b * math.log(complement) - _compute_log_beta(a, b)
    return math.exp(log_prefactor) / (a * fraction)
