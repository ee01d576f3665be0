"""Truncation of an explanation to its largest terms."""

from collections.abc import Callable

import numpy as np

import matchmark as mm

_MAX_REASONS = 5


def select_reasons(
    weights: mm.Array, format_reason: Callable[[int], str], noun: str, items: mm.Array | None = None
) -> list[mm.Reason]:
    """Return reasons for the largest `weights`, and one for the remainder to preserve the sum."""
    order = np.argsort(-np.abs(weights), kind="stable")
    item_indexes = [None] * len(weights) if items is None else items.tolist()
    top, rest = order[:_MAX_REASONS], order[_MAX_REASONS:]
    reasons = [mm.Reason(format_reason(j), float(weights[j]), item_indexes[j]) for j in top]
    if len(rest):
        reasons.append(mm.Reason(f"other {noun} ({len(rest)})", float(weights[rest].sum())))
    return reasons
