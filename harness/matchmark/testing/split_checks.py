"""Conformance checks for splits."""

import copy
from dataclasses import replace

import numpy as np

from matchmark.rec.contracts.split import Split
from matchmark.rec.data.events import Events
from matchmark.rec.splitting.folds import FoldPlan, get_validation_split, plan_folds
from matchmark.rec.splitting.targets import FoldConfig
from matchmark.testing.checks import require
from matchmark.testing.samples import sample_ratings

_END_OF_2029, _HOUR, _FORTY_YEARS = 1_893_456_000, 3600, 40 * 365 * 86400


def _make_events() -> Events:
    """Return events aged an hour to decades, so that any cutoff has events on both sides."""
    ratings = sample_ratings(n_users=200, n_items=100)
    ages = np.random.default_rng(0).permutation(np.geomspace(_HOUR, _FORTY_YEARS, len(ratings)))
    return replace(ratings.source_events, times=_END_OF_2029 - ages.astype(np.int64))


def _plan_folds(split: Split, events: Events) -> list[FoldPlan]:
    return plan_folds(events, split, type(split).__name__, FoldConfig())


def check_parts(split: Split) -> None:
    """Each fold has a training and a test mask, and its sets are disjoint."""
    _plan_folds(copy.deepcopy(split), _make_events())


def check_same_seed(split: Split) -> None:
    """The same data and generator give the same folds, also when the split is reused."""
    clone = copy.deepcopy(split)
    first, second = ([fold.digest for fold in _plan_folds(clone, _make_events())] for _ in range(2))
    require(first == second, "two calls with the same seed differ; draw all randomness from rng")


def check_validation(split: Split) -> None:
    """Tuning gets a validation set, from the `valid` mask or from `for_validation`."""
    clone = copy.deepcopy(split)
    fold = _plan_folds(clone, _make_events())[0]
    if fold.parts.valid is None:
        _plan_folds(get_validation_split(clone), fold.events.select(fold.parts.train))
