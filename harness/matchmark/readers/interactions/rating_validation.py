"""Detect rating columns that contain timestamps, counts, totals, outliers or sentinels."""

from collections.abc import Sequence

import numpy as np

from matchmark._util.arrays import Array, Floats
from matchmark.errors import InputError
from matchmark.readers.table.column import Column
from matchmark.rec.data.scale import find_scale_without_outliers

_MIN_TIMESTAMP = 10**8  # 1973
_MIN_RATINGS, _MIN_LEVELS = 20, 4


def reject_sum_row(column: Column, values: Floats) -> None:
    """Reject an unlabelled totals row: a last value that is the sum of all the others."""
    if len(values) > 10 and column.codes[-1] == len(column.texts) - 1:
        total = np.nansum(values[:-1])
        if np.isclose(values[-1], total) and np.count_nonzero(values[:-1] > 0) > 10:
            column.reject_row(len(values) - 1, "is the column's sum: a totals row; delete it")


def validate_ratings(
    column: Column, values: Floats, unrated: Sequence[str], is_headerless: bool
) -> None:
    distinct = column.parse_distinct_numbers()
    rated = ~np.isnan(distinct)
    levels, level_codes = np.unique(distinct[rated], return_inverse=True)
    if "none" in unrated or not len(levels):
        return
    counts = np.bincount(level_codes, np.bincount(column.codes, minlength=len(rated))[rated])
    name = column.locations.chunks[0][0]
    if levels[0] > _MIN_TIMESTAMP:
        reason = "looks like a time; name the columns with --columns, or add --unrated none"
        column.reject_row(0, reason)
    median = levels[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    sentinel = detect_sentinel(levels, counts)
    is_heavy_tailed = levels[0] >= 0 and levels[-1] > min(100, max(10, 5 * median))
    n_high_levels = np.count_nonzero(levels > 5)
    if is_headerless and is_heavy_tailed and n_high_levels > 5 + (sentinel is not None):
        raise InputError(
            f"{name}: no header, and the range {levels[0]:g} to {levels[-1]:g} looks like counts. "
            "To rank by plays or clicks, add --implicit; if they are ratings, add --unrated none"
        )
    if scale := find_scale_without_outliers(values, levels):
        reason = f"is an outlier on the scale {scale[0]:g} to {scale[1]:g}"
        advice = "correct it, or give it to --unrated if it means no rating"
        column.reject_rows((values < scale[0]) | (values > scale[1]), f"{reason}; {advice}")
    if sentinel is not None:
        reject_sentinel(name, sentinel, counts[levels == sentinel].sum() / counts.sum())


def detect_sentinel(levels: Floats, counts: Array) -> float | None:
    """Return an extreme level that probably means "unrated". `levels` are distinct and sorted."""
    if len(levels) < _MIN_LEVELS:
        return None
    lowest, second, next_highest, highest = levels[[0, 1, -2, -1]].tolist()
    is_large = counts.sum() >= _MIN_RATINGS
    gap_factor = 1 if is_large else 3  # minimum gap, as a multiple of the other levels' range
    if highest - next_highest >= gap_factor * (next_highest - lowest) and 9 <= highest != 10:
        return float(highest)
    is_isolated = second - lowest > gap_factor * (highest - second)
    if lowest < 0 and ((is_large and second >= 0) or is_isolated):
        return float(lowest)
    # A real rating of 0 is at most about as frequent as the next level.
    excess = counts[0] - 1.5 * counts[1]
    return 0.0 if lowest == 0 and excess > 2 * np.sqrt(counts[0]) + counts.sum() / 200 else None


def reject_sentinel(name: str, sentinel: float, fraction: float, option: str = "--unrated") -> None:
    raise InputError(
        f"{name}: {fraction:.1%} of the ratings are {sentinel:g}. If {sentinel:g} means unrated, "
        f"add {option} {sentinel:g}; if it is a rating, add --unrated none"
    )
