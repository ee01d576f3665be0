"""Requests for a top-k list, each with the history that came before it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matchmark._util.arrays import Array, Indexes, Integers, freeze_fields
from matchmark.rec.data.events import Events, Ratings
from matchmark.rec.data.sequences import Sequences


@dataclass(frozen=True, eq=False)
class Queries:
    """A batch of queries, as columns. No user has two, and the users ascend."""

    users: Indexes
    times: Array | None
    """The time of the basket to predict; None if the data has no dates."""
    numbers: Indexes
    """Each query's number in its fold, from 1, as `split` and `--export` write it."""
    events: Events
    """The histories, with query q of this batch as user q."""

    def __post_init__(self) -> None:
        freeze_fields(self, users=np.int32, numbers=np.int32)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def histories(self) -> Sequences:
        """`histories[q]` is the items before query q, oldest first."""
        assert self.events.sequences is not None
        return self.events.sequences

    @cached_property
    def ratings(self) -> Ratings:
        """The histories with one value for each pair, and query q as user q."""
        return self.events.collapse_pairs()

    def select(self, indexes: Array) -> Queries:
        """The queries at the ascending `indexes`."""
        if len(indexes) == len(self):
            return self
        times = None if self.times is None else self.times[indexes]
        rows = get_user_rows(self.events, indexes)
        events = reindex_users(self.events.select(rows), indexes, self.users[indexes])
        return Queries(self.users[indexes], times, self.numbers[indexes], events)


def expand_ranges(starts: Array, stops: Array) -> Integers:
    """`range(start, stop)` for each pair of `starts` and `stops`, concatenated."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)


def get_user_rows(events: Events, users: Array) -> Integers:
    return expand_ranges(events.by_user.starts[users], events.by_user.starts[users + 1])


def reindex_users(events: Events, indexes: Array, users: Array) -> Events:
    """`events` with its users, the ascending `indexes`, numbered from 0 and hashed as `users`."""
    counts = np.diff(np.searchsorted(events.users, indexes.astype(np.int32)), append=len(events))
    return replace(
        events,
        users=np.repeat(np.arange(len(indexes), dtype=np.int32), counts),
        n_users=len(indexes),
        user_ids=[events.user_ids[index] for index in indexes.tolist()] if events.user_ids else (),
        user_features=events.user_features and events.user_features.take(indexes),
        _user_keys=users,
    )
