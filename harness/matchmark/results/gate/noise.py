"""The variation of a row's metric values that is due to seeds and rounding alone."""

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache

from matchmark.results.analysis import student
from matchmark.results.schema import Row

_FALSE_POSITIVE_RATE = 0.01
MIN_REPEATS = 5
ROUNDING_ERROR = 1e-6
"""The relative error that another machine's single-precision arithmetic may cause."""
_SAME_SEED_TOLERANCE = 0.1
"""In standard deviations over seeds, the change within which a seed reproduces its value."""

_compute_t_quantile = lru_cache(student.compute_quantile)


def has_variation(samples: Sequence[float]) -> bool:
    """Whether repeats differ by more than rounding."""
    return len(samples) > 1 and not math.isclose(min(samples), max(samples), rel_tol=ROUNDING_ERROR)


def get_samples(row: Row, name: str) -> Sequence[float]:
    """The value of metric `name` under each seed; one value if it is deterministic."""
    samples = row.samples.get(name, [])
    return samples if samples and not is_deterministic(row, name) else [row.metrics[name]]


def compute_stdev(samples: Sequence[float]) -> float:
    """The sample standard deviation; 0 for one value."""
    mean = statistics.fmean(samples)
    return math.hypot(*(value - mean for value in samples)) / math.sqrt(max(len(samples) - 1, 1))


def is_deterministic(row: Row, name: str) -> bool:
    """Whether metric `name` is known not to depend on the seed."""
    samples = row.samples.get(name, [])
    if row.track == "ads":
        return not samples
    return not has_variation(samples) if len(samples) > 1 else row.random is False


def compute_seed_margin(
    old: Row, new: Row, name: str, n_comparisons: int, n_current: int | None = None
) -> float | None:
    """The loss that reseeding exceeds with probability `_FALSE_POSITIVE_RATE / n_comparisons`.

    None if there are too few samples. `n_current` overrides the number of seeds of `new`.
    """
    before, after = get_samples(old, name), get_samples(new, name)
    # The baseline's variance has priority, so that a model cannot pass by becoming noisier.
    samples = before if len(before) >= MIN_REPEATS or old.track == "ads" else after
    if len(samples) < MIN_REPEATS:
        return None
    old_weight = 0 if is_deterministic(old, name) else 1 / len(before)
    t = _compute_t_quantile(1 - _FALSE_POSITIVE_RATE / n_comparisons, len(samples) - 1)
    return t * compute_stdev(samples) * math.sqrt(old_weight + 1 / (n_current or len(after)))


def reproduces_baseline(old: Row, new: Row) -> bool:
    """Whether each seed gave the same metric values as in the baseline."""
    for name in old.samples.keys() & new.samples.keys():
        before, after = old.samples[name], new.samples[name]
        if not 0 < len(after) <= len(before):
            return False
        tolerance = _SAME_SEED_TOLERANCE * compute_stdev(before)
        pairs = zip(before, after, strict=False)
        if not all(math.isclose(*p, rel_tol=ROUNDING_ERROR, abs_tol=tolerance) for p in pairs):
            return False
    return bool(old.samples.keys() & new.samples.keys())
