"""A paired test between two results, from anonymous aggregates over groups of users."""

import base64
import math
from collections.abc import Sequence

import numpy as np

from matchmark.errors import InputError
from matchmark.results.analysis import student
from matchmark.results.analysis.statistics import SIGNIFICANCE, GroupSums

_GROUP_COUNT = 128
"""Enough to estimate a standard error to 6%, in 684 characters."""
_STORAGE_DTYPE = "<f4"


def pack_pseudo_values(fold_sums: Sequence[GroupSums]) -> str:
    """Each group's pseudo-value, as base64; NaN for a group with no term.

    Their mean and standard error are those of the metric value. Where each group is one user
    with one term, they are those terms.
    """
    group = np.arange(len(fold_sums[0].totals)) % _GROUP_COUNT
    values, influences = [], []
    for totals, counts, root in fold_sums:
        mean = totals.sum() / counts.sum()
        value = math.sqrt(mean) if root else mean
        slope = 1 / (2 * value) if root and value else 1
        values.append(value)
        influences.append(slope * (totals - mean * counts) / counts.sum())
    present = np.bincount(group, np.any([sums.counts for sums in fold_sums], axis=0)) > 0
    influence = np.bincount(group, np.mean(influences, axis=0))
    pseudo_values = np.where(present, np.mean(values) + present.sum() * influence, np.nan)
    return base64.urlsafe_b64encode(pseudo_values.astype(_STORAGE_DTYPE).tobytes()).decode()


def compute_paired_margin(before: str, after: str) -> float:
    """The smallest mean loss that is significant in a one-sided paired t-test over the groups."""
    try:
        buffers = map(base64.urlsafe_b64decode, (before, after))
        old, new = (np.frombuffer(buffer, _STORAGE_DTYPE) for buffer in buffers)
    except ValueError:
        raise InputError("invalid result: tallies must be base64-encoded float32 values") from None
    if len(old) != len(new):  # different data, which the comparability check rejects
        return math.inf
    differences = new.astype(float) - old
    differences = differences[np.isfinite(differences)]
    if (n := len(differences)) < 2:
        return math.inf
    t = student.compute_quantile(1 - SIGNIFICANCE, n - 1)
    return t * float(differences.std(ddof=1)) / math.sqrt(n)
