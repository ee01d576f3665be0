"""Dataset filters, which are applied before splitting."""

from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Flags
from matchmark._util.text import format_count
from matchmark.errors import InputError
from matchmark.rec.data.dataset import Dataset


def filter_k_core(dataset: Dataset, k: int) -> Dataset:
    """Return the largest subset in which every user and every item has at least `k` ratings."""
    ratings, events = dataset.ratings, dataset.events
    while not (
        is_in_core := (ratings.user_counts >= k)[ratings.users]
        & (ratings.item_counts >= k)[ratings.items]
    ).all():
        ratings = ratings.select(is_in_core)
    if not len(ratings):
        raise InputError(f"{dataset.name}: --core {k} keeps no rating; use a smaller value")
    mask = (ratings.user_counts > 0)[events.users] & (ratings.item_counts > 0)[events.items]
    note = f"The {k}-core keeps {len(ratings):,} of {format_count(len(dataset.ratings), 'rating')}."
    return _select_events(dataset, mask, note)


def binarize_ratings(dataset: Dataset, min_rating: float) -> Dataset:
    """Convert each pair whose latest rating is at least `min_rating` to one implicit event.

    The event is the first of the pair's final run of such ratings: when the item became relevant.
    """
    events = dataset.events
    if events.implicit:
        raise InputError(f"--min-rating needs ratings, and {dataset.name} has none")
    is_high, indexes = events.values >= min_rating, np.arange(len(events))
    first_indexes = events.reduce_to_pairs(indexes, np.minimum)
    after_last_low = events.reduce_to_pairs(np.where(is_high, 0, indexes + 1), np.maximum)
    mask = indexes == events.expand_to_events(np.maximum(first_indexes, after_last_low))
    if not mask.any():
        scale = "the ratings are {:g} to {:g}".format(*events.scale)
        raise InputError(f"{dataset.name}: --min-rating {min_rating:g} keeps no rating; {scale}")
    counts = f"{mask.sum():,} of {format_count(len(first_indexes), 'rating')}"
    note = f"Kept the {counts} that are {min_rating:g} or more, as implicit feedback."
    implicit_events = replace(events, values=np.ones(len(events)), implicit=True)
    return _select_events(replace(dataset, events=implicit_events), mask, note)


def _select_events(dataset: Dataset, mask: Flags, note: str) -> Dataset:
    """Keep the events in `mask`, and drop the users and items that have no event left."""
    events = dataset.events.select(mask)
    users, items = (np.flatnonzero(np.bincount(column)) for column in (events.users, events.items))
    events = events.renumber(users, items)
    return replace(
        dataset,
        events=events,
        user_ids=events.user_ids,
        item_ids=events.item_ids,
        titles=None if dataset.titles is None else [dataset.titles[i] for i in items.tolist()],
        given_test=None if dataset.given_test is None else dataset.given_test[mask],
        given_valid=None if dataset.given_valid is None else dataset.given_valid[mask],
        notes=(*dataset.notes, note),
    )
