"""Memoizing work between fits of one model with different hyperparameters."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from matchmark._util.activity import register_run_cleanup
from matchmark.rec.data.events import Ratings

_cache: dict[Hashable, Any] = {}
_model_class: type | None = None
register_run_cleanup(_cache.clear)


def reuse[Value](train: Ratings, key: Hashable, make: Callable[[], Value]) -> Value:
    """`make()`, or its value from the last call if that had the same `train` and `key`.

    `make` may depend on nothing else, so not on `rng`. Its value must not be changed.
    """
    if (key := (train.digest, key)) not in _cache:
        _cache.clear()  # first, so that two are never held
        _cache[key] = value = make()
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    return _cache[key]


def begin_fit(model_class: type) -> None:
    """Drop another model's value, which would count against this one's memory."""
    global _model_class
    if model_class is not _model_class:
        _cache.clear()
    _model_class = model_class
