"""Outlier-robust estimates of the rating scale, and the default relevance threshold."""

import numpy as np

from matchmark._util.arrays import Floats

_MIN_TRIM_SIZE, _RATINGS_PER_OUTLIER = 100, 10_000
_MIN_DETECTION_SIZE, _MIN_LEVELS, _MAX_LEVELS = 20, 4, 101


def estimate_scale(values: Floats) -> tuple[float, float]:
    """Return the minimum and maximum of `values`, after trimming outliers at both ends."""
    n_trimmed = 1 + len(values) // _RATINGS_PER_OUTLIER if len(values) >= _MIN_TRIM_SIZE else 0
    low, high = np.sort(values)[[n_trimmed, -1 - n_trimmed]].tolist()  # faster than two partitions
    is_one_star_rare = low == 2 and (values == 1).any()
    return (1.0 if is_one_star_rare else low), high


def compute_default_threshold(values: Floats, scale: tuple[float, float]) -> float:
    """Return the point at 75% of `scale`, rounded up to a rating that occurs in `values`."""
    low, high = scale
    return float(values.min(where=values >= low + (0.75 - 1e-9) * (high - low), initial=high))


def find_scale_without_outliers(values: Floats, levels: Floats) -> tuple[float, float] | None:
    """Return the inliers' range, if a gap wider than it separates them from a few outliers."""
    if len(values) < _MIN_DETECTION_SIZE or len(levels) > _MAX_LEVELS:
        return None
    levels = np.array(sorted({*levels[~np.isnan(levels)]}))  # np.unique would import numpy.ma
    max_count = max(1, len(values) // 100)
    for index, gap in enumerate(np.diff(levels), start=1):
        below, above = levels[:index], levels[index:]
        for scale in (below, above) if below[-1] < 0 else (below,):  # an isolated 0 can be valid
            low, high = scale[0], scale[-1]
            has_gap = len(scale) >= _MIN_LEVELS and gap > high - low
            if has_gap and np.count_nonzero((values < low) | (values > high)) <= max_count:
                return low, high
    return None
