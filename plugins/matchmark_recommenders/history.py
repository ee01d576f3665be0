"""Replacement of users' rows by the histories passed to `fold_in` or `bind_queries`."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

import matchmark as mm
from matchmark_recommenders.linalg import locate_rows


def bind_by_fold_in(model: Any, queries: mm.Queries) -> mm.Recommender:
    """Implement `bind_queries` as `fold_in` on `model.select_users(queries.users)`.

    `select_users(users)` returns a shallow copy whose user q is `users[q]`. The copy must have its
    own instance of every object that `fold_in` modifies in place.
    """
    bound: mm.Recommender = model.select_users(queries.users)
    bound.fold_in(queries.ratings)
    return bound


def copy_with[T](original: T, /, **attributes: Any) -> T:
    """Return a shallow copy of `original`, with `attributes` replaced."""
    vars(result := copy.copy(original)).update(attributes)
    return result


def take_users(ratings: mm.Ratings, users: mm.Indexes) -> mm.Ratings:
    """Return the ratings of `users`, with `users[q]` renumbered to q."""
    starts, entries = locate_rows(ratings.by_user, users)
    rows = np.repeat(np.arange(len(users), dtype=np.int32), np.diff(starts))
    columns = rows, ratings.items[entries], ratings.values[entries]
    times = None if ratings.times is None else ratings.times[entries]
    return mm.Ratings(*columns, len(users), ratings.n_items, times, implicit=ratings.implicit)


def merge_history(known: mm.Ratings, history: mm.Ratings) -> mm.Ratings:
    kept = known.select(history.user_counts[known.users] == 0)
    indexes = np.searchsorted(kept.users, history.users)
    has_times = kept.times is not None and history.times is not None
    columns: dict[str, Any] = {
        name: np.insert(getattr(kept, name), indexes, getattr(history, name))
        for name in ("users", "items", "values", *["times"] * has_times)
    }
    return replace(kept, times=columns.pop("times", None), **columns)


def replace_rows(old: mm.Rows, new: mm.Rows) -> mm.Rows:
    old_lengths, new_lengths = np.diff(old.starts), np.diff(new.starts)
    kept = np.repeat(new_lengths == 0, old_lengths)
    lengths = np.where(new_lengths > 0, new_lengths, old_lengths)
    is_new = np.repeat(new_lengths > 0, lengths)

    def merge_entries(old_entries: mm.Array, new_entries: mm.Array) -> mm.Array:
        entries = np.empty(len(is_new), old_entries.dtype)
        entries[is_new], entries[~is_new] = new_entries, old_entries[kept]
        return mm.read_only(entries, old_entries.dtype.type)

    starts = mm.read_only(np.append(0, np.cumsum(lengths)), np.int64)
    values = merge_entries(old.values, new.values)
    return mm.Rows(starts, merge_entries(old.columns, new.columns), values)


def drop_cold_items(history: mm.Ratings, train: mm.Ratings) -> mm.Ratings:
    return history.select(train.item_counts[history.items] > 0)
