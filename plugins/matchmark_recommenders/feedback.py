"""Conversion of ratings and counts to preference strengths, for the top-k models."""

from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

import matchmark as mm

Strength = Literal["auto", "binary", "raw"]
_curve_means: WeakKeyDictionary[mm.Ratings, float] = WeakKeyDictionary()
"""Cached for each training set, since every round of queries needs it."""


def to_strengths(train: mm.Ratings, kind: Strength, ratings: mm.Ratings | None = None) -> mm.Floats:
    """Return the strengths of `ratings`, by default `train`, whose mean is 1 unless `raw`."""
    (low, high), values = train.scale, (train if ratings is None else ratings).values
    if kind == "raw":
        if (value := values.min(initial=0)) < 0:
            raise mm.ModelError(f"strength=raw needs values >= 0, got {value:g}: use strength=auto")
        return values
    if kind == "binary" or low == high:
        return np.ones(len(values))

    def apply_curve(values: mm.Floats) -> mm.Floats:
        if train.implicit:
            return np.log1p(np.maximum(values - min(low, 0.0), 0))
        return (0.2 + 0.8 * (values.clip(low, high) - low) / (high - low)) ** 3

    raw = apply_curve(values)
    if train not in _curve_means:
        _curve_means[train] = (raw if ratings is None else apply_curve(train.values)).mean()
    return raw / _curve_means[train]
