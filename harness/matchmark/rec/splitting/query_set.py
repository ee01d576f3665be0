"""The queries of a fold: each is a test basket, with all that its user did before it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matchmark._util.arrays import Array, Flags, Indexes, Integers, read_only
from matchmark.rec.contracts.split import Parts
from matchmark.rec.data.columns import order_within_users
from matchmark.rec.data.events import Events, Ratings
from matchmark.rec.data.queries import Queries, get_user_rows, reindex_users


@dataclass(frozen=True, eq=False)
class QuerySet:
    """Queries sorted by user and time. An event is in a query's history if its step is lower."""

    events: Events
    """All events of the users who have a query."""
    event_steps: Integers
    """The user in the high bits, then the basket, then whether the event is a test event."""
    steps: Integers
    """That of each query's test events, ascending."""

    @classmethod
    def from_parts(
        cls,
        events: Events,
        parts: Parts,
        is_relevant: Flags,
        max_queries: int | None,
        rng: np.random.Generator,
    ) -> QuerySet:
        """A query for each test basket with a relevant event, up to `max_queries` for a user."""
        event_steps = events.users.astype(np.int64) << 32 | 2 * events.baskets | parts.test
        steps = np.unique(event_steps[parts.test & is_relevant])
        users = (steps >> 32).astype(np.int32)
        if max_queries and len(steps):
            order = order_within_users(users, rng.random(len(steps)))
            steps = np.sort(steps[order[_number_within_users(users) < max_queries]])
        keep = (parts.known | parts.test) & np.isin(events.users, users)
        return cls(events.select(keep), event_steps[keep], steps)

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def users(self) -> Indexes:
        return (self.steps >> 32).astype(np.int32)

    @cached_property
    def next_queries(self) -> Integers:
        """For each event, the index of the query that it is tested in, or else of the next one."""
        return np.searchsorted(self.steps, self.event_steps)

    @cached_property
    def is_target(self) -> Flags:
        """Which events are the test events of a query."""
        return self.steps.take(self.next_queries, mode="clip") == self.event_steps

    @cached_property
    def targets(self) -> Events:
        """The test events, with query q as user q."""
        rows = np.flatnonzero(self.is_target)
        rows = rows[np.argsort(self.next_queries[rows], kind="stable")]
        targets, queries = self.events.select(rows), self.next_queries[rows].astype(np.int32)
        return replace(targets, users=queries, n_users=len(self), user_ids=(), user_features=None)

    @cached_property
    def times(self) -> Array | None:
        times = None if self.events.undated else self.targets.times
        return None if times is None else times[self.targets.by_user.starts[:-1]]

    @cached_property
    def _first_steps(self) -> Integers:
        return self.events.reduce_to_pairs(self.event_steps, np.minimum)

    def count_history_items(self) -> Integers:
        first_steps = np.sort(self._first_steps)
        before_user = np.searchsorted(first_steps, self.steps >> 32 << 32)
        return np.searchsorted(first_steps, self.steps) - before_user

    def is_seen(self, queries: Array, items: Array) -> Flags:
        """Whether each of `items` is in the history of its query in `queries`."""
        events, is_last = self.events, self.events.is_last_of_pair
        pairs = events.users[is_last].astype(np.int64) << 32 | events.items[is_last]
        requested = self.users[queries].astype(np.int64) << 32 | items
        rows = np.searchsorted(pairs[:-1], requested)
        return (pairs[rows] == requested) & (self._first_steps[rows] < self.steps[queries])

    def iterate_rounds(self) -> Iterator[Integers]:
        """The indexes of each user's first query, then of each user's second, and so on."""
        rounds = _number_within_users(self.users)
        yield from np.split(np.argsort(rounds, kind="stable"), np.cumsum(np.bincount(rounds))[:-1])

    def get_last_queries(self) -> Integers:
        return np.flatnonzero(np.diff(self.users, append=-1))

    def get_histories(self, indexes: Integers) -> Events:
        """The events before the queries at `indexes`, which are of distinct users."""
        users = self.users[indexes]
        rows = get_user_rows(self.events, users)
        limits = np.repeat(self.steps[indexes], self.events.user_counts[users])
        rows = rows[self.event_steps[rows] < limits]
        return replace(
            self.events.select(rows), _baskets=read_only(self.events.baskets[rows], np.int32)
        )

    def get_queries(self, indexes: Integers) -> Queries:
        users, times = self.users[indexes], None if self.times is None else self.times[indexes]
        histories = reindex_users(self.get_histories(indexes), users, users)
        return Queries(users, times, (indexes + 1).astype(np.int32), histories)

    def get_targets(self, indexes: Integers) -> Ratings:
        """The test pairs of the queries at `indexes`, under their users' own indexes."""
        is_selected = np.zeros(len(self) + 1, bool)
        is_selected[indexes] = True
        return self.events.select(self.is_target & is_selected[self.next_queries]).collapse_pairs()


def _number_within_users(users: Indexes) -> Integers:
    return np.arange(len(users)) - np.searchsorted(users, users)
