"""Summary statistics of a dataset."""

from typing import Any

import numpy as np

from matchmark._util.arrays import Array
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.events import Events
from matchmark.rec.data.features import Features

_MAX_RATING_LEVELS = 12


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the columns, counts, scale, sparsity, long tail and features as JSON values."""
    ratings, events, is_test = dataset.ratings, dataset.events, dataset.given_test
    levels, counts = np.unique(ratings.values, return_counts=True)
    histogram = zip(levels, counts, strict=True) if len(levels) <= _MAX_RATING_LEVELS else ()
    is_test_pair = None if is_test is None else events.reduce_to_pairs(is_test, np.logical_or)
    dates = None if events.undated else events.times
    kind_counts = [] if events.kinds is None else np.bincount(events.kinds).tolist()
    return {
        "name": dataset.name,
        "columns": dict(dataset.columns),
        "users": ratings.n_users,
        "items": ratings.n_items,
        "events": len(events),
        "baskets": _count_baskets(events),
        "kinds": dict(zip(events.kind_names, kind_counts, strict=False)),
        "ratings": len(ratings),
        "test-ratings": None if is_test_pair is None else int(is_test_pair.sum()),
        "implicit": ratings.implicit,
        "scale": list(ratings.scale),
        "mean": ratings.mean,
        "levels": {f"{level:g}": int(count) for level, count in histogram},
        "sparsity": 1 - len(ratings) / (ratings.n_users * ratings.n_items),
        "per-user": _describe_counts(ratings.user_counts),
        "per-item": _describe_counts(np.bincount(ratings.items, minlength=ratings.n_items)),
        "times": None if dates is None else [int(dates.min()), int(dates.max())],
        "ordered": events.times is not None,
        "time-problem": dataset.time_problem,
        "item-features": _describe_features(ratings.item_features),
        "user-features": _describe_features(ratings.user_features),
        "notes": list(dataset.notes),
    }


def _count_baskets(events: Events) -> int | None:
    """Return None for explicit ratings and for unordered events, which have no baskets."""
    if not events.implicit or events.times is None:
        return None
    counts = np.zeros(events.n_users, np.int32)
    np.maximum.at(counts, events.users, events.baskets + 1)
    return int(counts.sum())


def _describe_counts(counts: Array) -> dict[str, float]:
    descending = np.sort(counts)[::-1]
    return {
        "min": int(descending[-1]),
        "median": float(np.median(descending)),
        "max": int(descending[0]),
        "single": float(np.mean(descending == 1)),
        "top-fifth": float(descending[: -(-len(descending) // 5)].sum() / descending.sum()),
    }


def _describe_features(features: Features | None) -> dict[str, Any] | None:
    if features is None:
        return None
    return {
        "flags": list(features.flag_names),
        "flag-columns": list(features.flag_columns),
        "numbers": list(features.number_names),
        "texts": sum(map(bool, features.texts)),
        "digest": features.digest,
    }
