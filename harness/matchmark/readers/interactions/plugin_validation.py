"""Validate the `Dataset` that a plugin returns, and sort it as data from files is sorted."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from matchmark.errors import InputError
from matchmark.readers.interactions.assembly import reassemble_dataset
from matchmark.readers.interactions.sorting import sort_ids
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.events import Events


def validate_dataset(data: Any, source: str) -> Dataset:
    """Reject invalid `data`. Sort unsorted rows, and resolve repeated pairs."""
    if not isinstance(data, Dataset) or not isinstance(data.events, Events):
        raise InputError(f"{source} must load a matchmark.Dataset of Events or Ratings")
    data = replace(data, user_ids=[*map(str, data.user_ids)], item_ids=[*map(str, data.item_ids)])
    if violation := _find_violation(data):
        raise InputError(f"{source} loaded invalid data: {violation}")
    needs_order = data.events.times is None and data.events.sequence_numbers is not None
    if _is_sorted(data) and not needs_order:
        return data
    return reassemble_dataset(data, None, None, "refuse")


def _find_violation(data: Dataset) -> str | None:
    events = data.events
    columns: list[Any] = [events.users, events.items, events.values, events.times, data.given_test]
    columns += [data.given_valid, events.kinds, events.sequence_numbers, events.prices]
    if not len(events) or any(c is not None and np.shape(c) != (len(events),) for c in columns):
        return "its columns are empty, or differ in length"
    if not all(np.isfinite(c).all() for c in (events.values, events.times) if c is not None):
        return "a value or a time is NaN or infinite"
    if events.sequence_numbers is not None and not np.isfinite(events.sequence_numbers).all():
        return "a value of sequence_numbers is NaN or infinite"
    if events.prices is not None and np.isinf(events.prices).any():
        return "a value of prices is infinite; use NaN for a missing price"
    if events.implicit and events.values.min() <= 0:
        return "a count is 0 or less"
    for entity, indexes, count, ids, features in (
        ("user", events.users, events.n_users, data.user_ids, events.user_features),
        ("item", events.items, events.n_items, data.item_ids, events.item_features),
    ):
        if indexes.min() < 0 or indexes.max() >= count:
            return f"{entity} indexes must be from 0 to {count - 1}"
        if len(ids) != count:
            return f"it has {len(ids):,} {entity} ids for {count:,} {entity}s"
        if len(set(ids)) < count:
            return f"two {entity}s have the id {Counter(ids).most_common(1)[0][0]!r}"
        if features and {len(features.numbers), len(features.flags.starts) - 1} != {count}:
            return f"its {entity} features need a row for each of {count:,} {entity}s"
    if data.titles is not None and len(data.titles) != events.n_items:
        return f"it has {len(data.titles):,} titles for {events.n_items:,} items"
    return None


def _is_sorted(data: Dataset) -> bool:
    users, items = data.events.users, data.events.items
    is_ascending = (users[1:] > users[:-1]) | ((users[1:] == users[:-1]) & (items[1:] > items[:-1]))
    id_lists = (data.user_ids, data.item_ids)
    return bool(is_ascending.all()) and all(sort_ids(ids)[0] == ids for ids in id_lists)
