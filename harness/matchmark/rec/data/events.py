"""Events, and the ratings that they collapse to."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from matchmark._util.arrays import (
    Array,
    Flags,
    Floats,
    Indexes,
    Integers,
    compute_digest,
    freeze_fields,
    read_only,
)
from matchmark.rec.data.columns import order_within_users
from matchmark.rec.data.features import Features
from matchmark.rec.data.interactions import Interactions
from matchmark.rec.data.sequences import Sequences

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Summary:
    """What a model may know of the data before it is split. It holds no rating."""

    n_users: int
    n_items: int
    n_ratings: int
    scale: tuple[float, float]
    implicit: bool
    times: Literal[True] | None
    """None where the data has no times, as in `Ratings`."""
    item_features: Features | None
    user_features: Features | None
    ordered: bool = False
    """Whether there will be `sequences`: the data has times, or an order."""

    def __len__(self) -> int:
        return self.n_ratings


@dataclass(frozen=True, eq=False)
class Events(Interactions):
    """Events sorted by user, item and time. A pair may have several, and times keep fractions."""

    _COLUMNS = (*Interactions._COLUMNS, "kinds", "sequence_numbers", "prices")

    kinds: Indexes | None = None
    """Each event's index in `kind_names`, where the log distinguishes views from purchases."""
    kind_names: tuple[str, ...] = ()
    undated: bool = False
    """Whether `times` are only positions in each user's sequence."""
    sequence_numbers: Floats | None = None
    """They order a user's events of equal time."""
    prices: Floats | None = None
    """The unit price of each event; NaN where it is missing."""
    _user_keys: Indexes | None = field(default=None, repr=False)
    """What stands for each user index in the hash that orders a basket, if not the index."""
    _baskets: Indexes | None = field(default=None, repr=False)
    """`baskets`, where they are known without a sort."""

    def __post_init__(self) -> None:
        times = np.float64 if np.asarray(self.times).dtype.kind == "f" else np.int64
        freeze_fields(self, users=np.int32, items=np.int32, values=np.float64)
        freeze_fields(self, times=times, kinds=np.int32)
        freeze_fields(self, sequence_numbers=np.float64, prices=np.float64)

    def select(self, keep: Array) -> Self:
        return (
            super().select(keep)
            if self._baskets is None
            else replace(self, _baskets=None).select(keep)
        )

    def renumber(self, users: Array, items: Array) -> Self:
        """With only `users` and `items`, numbered in the order given. Rows keep their order."""
        new_users, new_items = np.zeros(self.n_users, np.int32), np.zeros(self.n_items, np.int32)
        new_users[users], new_items[items] = np.arange(len(users)), np.arange(len(items))
        return self._derive(
            users=new_users[self.users],
            items=new_items[self.items],
            n_users=len(users),
            n_items=len(items),
            user_ids=[self.user_ids[user] for user in users.tolist()],
            item_ids=[self.item_ids[item] for item in items.tolist()],
            user_features=self.user_features and self.user_features.take(users),
            item_features=self.item_features and self.item_features.take(items),
        )

    @cached_property
    def is_last_of_pair(self) -> Flags:
        """Which events are the last of their pair."""
        ends = np.ones(len(self), bool)
        ends[:-1] = (self.items[1:] != self.items[:-1]) | (self.users[1:] != self.users[:-1])
        return ends

    def expand_to_events(self, per_pair: Array) -> Array:
        """Each pair's value in `per_pair`, repeated for each of its events."""
        if len(per_pair) == len(self):
            return per_pair
        return per_pair[np.cumsum(self.is_last_of_pair) - self.is_last_of_pair]

    def reduce_to_pairs(self, per_event: Array, combine: np.ufunc) -> Array:
        """The values in `per_event`, reduced over each pair by `combine`."""
        if self.is_last_of_pair.all():
            return per_event
        return combine.reduceat(per_event, np.flatnonzero(np.roll(self.is_last_of_pair, 1)))

    def collapse_pairs(self) -> Ratings:
        """One value for each pair: the sum of its counts, or its latest rating."""
        latest = self if self.is_last_of_pair.all() else self.select(self.is_last_of_pair)
        columns = latest._get_fields(Interactions)
        if self.implicit:
            columns["values"] = self.reduce_to_pairs(self.values, np.add)
        if self.undated:
            columns["times"] = None
        has_fractions = np.asarray(self.times).dtype.kind == "f"
        optional_columns = self.kinds, self.sequence_numbers, self.prices, self._user_keys
        has_more_columns = any(column is not None for column in optional_columns)
        is_lossy = len(latest) < len(self) or has_more_columns or self.undated or has_fractions
        return Ratings(**columns, _events=replace(self) if is_lossy else None)

    @cached_property
    def sequences(self) -> Sequences | None:
        """Each user's events in time order, repeats included; None if the data has no order."""
        if self.times is None:
            return None
        order = self._time_order
        items, baskets = (
            read_only(column[order], np.int32) for column in (self.items, self.baskets)
        )
        times = read_only(self.times[order], self.times.dtype.type)
        kinds = None if self.kinds is None else read_only(self.kinds[order], np.int32)
        return Sequences(self.by_user.starts, items, times, baskets, kinds, self.kind_names)

    @property
    def _order_columns(self) -> list[Array]:
        return [column for column in (self.times, self.sequence_numbers) if column is not None]

    @cached_property
    def _time_order(self) -> Integers:
        """A hash orders the events of a basket, since ids would suggest a rule."""
        users = self.users if self._user_keys is None else self._user_keys[self.users]
        ties = (
            (users.astype(np.uint64) << 32 | self.items.astype(np.uint64)) + 1
        ) * _HASH_MULTIPLIER
        return order_within_users(
            self.users, *self._order_columns, (ties ^ ties >> 32) * _HASH_MULTIPLIER
        )

    @cached_property
    def baskets(self) -> Indexes:
        """The number of each event's basket among its user's, from 0.

        A basket is the events of one user that have equal times and sequence numbers.
        """
        if self._baskets is not None:
            return self._baskets
        order, starts_basket = self._time_order, np.zeros(len(self), bool)
        for column in self._order_columns:
            starts_basket[1:] |= np.diff(column[order]) != 0
        numbers, baskets = np.cumsum(starts_basket), np.empty(len(self), np.int32)
        baskets[order] = numbers - numbers[self.by_user.starts[self.users]]
        return read_only(baskets, np.int32)

    @cached_property
    def basket_counts(self) -> Integers:
        """The number of baskets of each user."""
        counts, is_active = np.zeros(self.n_users, np.int64), self.user_counts > 0
        counts[is_active] = (
            np.maximum.reduceat(self.baskets, self.by_user.starts[:-1][is_active]) + 1
        )
        return read_only(counts, np.int64)

    def is_kind(self, names: Collection[str]) -> Flags:
        """Which events are of a kind in `names`."""
        return np.array([name in names for name in self.kind_names])[self.kinds]

    @cached_property
    def digest(self) -> str:
        """A hash of the columns, without the features."""
        columns = self.users, self.items, self.values, self.times
        kinds: Any = () if self.kinds is None else (self.kinds, *self.kind_names)
        order: Any = ("undated",) * self.undated
        order += () if self.sequence_numbers is None else (self.sequence_numbers,)
        return compute_digest(*columns, self.n_users, self.n_items, self.implicit, *kinds, *order)


@dataclass(frozen=True, eq=False)
class Ratings(Interactions):
    """One row for each pair, with its latest time in whole seconds."""

    _events: Events | None = field(default=None, repr=False)
    """What it was collapsed from, if that has repeats, kinds or a finer order."""

    def __post_init__(self) -> None:
        freeze_fields(self, users=np.int32, items=np.int32, values=np.float64, times=np.int64)

    @cached_property
    def source_events(self) -> Events:
        """The events, with their order, their kinds and their repeats."""
        return Events(**self._get_fields(Interactions)) if self._events is None else self._events

    @property
    def sequences(self) -> Sequences | None:
        """Each user's events in time order, repeats included; None if the data has no order."""
        return self.source_events.sequences

    @cached_property
    def digest(self) -> str:
        """A hash of the columns and of the source events, without the features."""
        own = Events(**self._get_fields(Interactions))
        return compute_digest(own.digest, None if self._events is None else self._events.digest)

    @property
    def summary(self) -> Summary:
        """The sizes and the kind of the data."""
        sizes = self.n_users, self.n_items, len(self)
        features = self.item_features, self.user_features
        is_ordered = self.source_events.times is not None
        has_times = self.times is not None or None
        return Summary(*sizes, self.scale, self.implicit, has_times, *features, is_ordered)

    def select(self, keep: Array) -> Self:
        if (events := self._events) is None:
            return super().select(keep)
        is_kept = np.zeros(len(self), bool)
        is_kept[keep] = True
        return replace(
            super().select(keep), _events=events.select(events.expand_to_events(is_kept))
        )

    def with_values(self, values: Array) -> Self:
        if (events := self._events) is None:
            return super().with_values(values)
        event_values = events.expand_to_events(np.asarray(values))
        if self.implicit:  # a pair's events must still add up to its value
            event_values = event_values * events.is_last_of_pair
        return self._derive(values=values, _events=events.with_values(event_values))

    def shallow_copy(self) -> Ratings:
        """The same arrays in a new object, so that a change to its matrices reaches no other."""
        return self._derive(_events=self._events and replace(self._events))

    # Outside a run there is no `TrainingSet`, and a model reads these.
    validation = property(lambda _: None)
    fold = property(lambda _: None)
    for_validation = property(lambda _: False)
