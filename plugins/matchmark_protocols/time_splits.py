"""Train/test splits that test on later events. Only basket completion separates a basket."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from itertools import pairwise
from typing import Annotated

import numpy as np
from annotated_types import Ge, Interval

import matchmark as mm
from matchmark_protocols.random_splits import Holdout, rank_from_end

_DEFAULT_FRACTION = 0.2
_MIN_RETURNING_FRACTION = 0.5


class _TimeSplit(mm.Split):
    cacheable = needs_times = True


def _get_times(events: mm.Events) -> mm.Array:
    assert events.times is not None
    return events.times


def _to_timestamp(moment: date) -> float:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _mark_later_events(events: mm.Events, fraction: float | None, at: date | None) -> mm.Flags:
    times = _get_times(events)
    if at:
        return times >= _to_timestamp(at)
    n_training = len(events) - max(1, round((fraction or _DEFAULT_FRACTION) * len(events)))
    return times >= np.partition(times, n_training)[n_training]


@dataclass
class Last(_TimeSplit):
    """Each user's last n baskets, or last fraction of events.

    A user who would have no training basket left is not tested. Explicit ratings have no baskets:
    equal times are in random order, and every user keeps a training rating.
    """

    name = "last"
    order_suffices = True

    n: mm.Count | None = None
    share: mm.Share | None = None
    valid: Annotated[int, Ge(0)] = 0
    """So many baskets before the test are kept from `fit`, for tuning and as test-time history."""

    def __post_init__(self) -> None:
        if self.n and self.share:
            raise mm.SpecError("n and share are exclusive; give one")

    def parts(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Parts]:
        users, counts = events.users, events.user_counts
        test_counts = self.n or np.ceil(np.round((self.share or _DEFAULT_FRACTION) * counts, 9))
        if events.implicit:
            counts = events.basket_counts
            ranks = counts[users] - 1 - events.baskets
            if not self.n:  # round up to whole baskets
                is_late = rank_from_end(events, events.baskets) < np.asarray(test_counts)[users]
                test_counts = np.zeros(events.n_users, np.int64)
                np.maximum.at(test_counts, users[is_late], ranks[is_late] + 1)
        else:
            keys = [key for key in (events.times, events.sequence_numbers) if key is not None]
            ranks = rank_from_end(events, *keys, rng.random(len(events), np.float32))
        max_counts = counts - 1
        if events.implicit:
            max_counts[test_counts + self.valid > max_counts] = 0
        test = ranks < np.minimum(test_counts, max_counts)[users]
        train = ranks >= np.minimum(test_counts + self.valid, max_counts)[users]
        valid = ~train & ~test if self.valid else None
        yield mm.Parts(train, test, valid, history=valid)


@dataclass
class Temporal(_TimeSplit):
    """One cut in time: the latest fraction, or from a date or time on."""

    name = "temporal"

    test: mm.Share | None = None
    at: date | datetime | None = None

    def __post_init__(self) -> None:
        if self.test and self.at:
            raise mm.SpecError("test and at are exclusive; give one")

    def test_masks(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Flags]:
        yield _mark_later_events(events, self.test, self.at)

    def for_validation(self) -> mm.Split:
        return replace(self, at=None)


@dataclass
class Next(Temporal):
    """One fit, then a query for each later basket or click, given all that came before it."""

    name = "next"
    asks_queries = True

    min_history: Annotated[int, Ge(0)] = 1
    max_queries: mm.Count = 200
    reveal_fraction: Annotated[float, Interval(ge=0, lt=1)] = 0
    """The fraction of a basket's items that joins its history: basket completion."""

    def parts(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Parts]:
        if events.undated:  # the validation set of a given training file
            is_later = next(Last(share=self.test).parts(events, rng)).test
        else:
            is_later = _mark_later_events(events, self.test, self.at)
        yield replace(self, at=None).split_at(events, is_later, rng)

    def split_at(self, events: mm.Events, is_later: mm.Flags, rng: np.random.Generator) -> mm.Parts:
        if self.at:
            raise mm.SpecError(f"at={self.at} does not apply, as the test file follows the cut")
        first_baskets = np.cumulative_sum(events.basket_counts, include_initial=True)
        baskets = first_baskets[events.users] + events.baskets
        history_sizes = np.cumulative_sum(np.bincount(baskets), include_initial=True)[baskets]
        history_sizes -= events.by_user.starts[events.users]
        test = is_later.copy()
        if self.reveal_fraction:
            is_revealed, has_several = self._reveal_items(baskets[test], events.items[test], rng)
            history_sizes[test] += np.bincount(baskets[test], is_revealed).astype(int)[
                baskets[test]
            ]
            test[is_later] = has_several & ~is_revealed
        test &= history_sizes >= self.min_history
        return mm.Parts(~is_later, test, history=is_later & ~test)

    def _reveal_items(
        self, baskets: mm.Array, items: mm.Array, rng: np.random.Generator
    ) -> tuple[mm.Flags, mm.Flags]:
        """For each event, whether its item is revealed, and whether its basket has other items."""
        entries, entry_of_event = np.unique(baskets << 32 | items, return_inverse=True)
        entry_baskets = entries >> 32
        sizes, ranks = np.bincount(entry_baskets)[entry_baskets], np.empty(len(entries), np.int64)
        order = np.lexsort((rng.random(len(entries)), entry_baskets))
        ranks[order] = np.arange(len(entries)) - np.searchsorted(entry_baskets, entry_baskets)
        revealed_counts = np.maximum(np.floor(np.round(self.reveal_fraction * sizes, 9)), 1)
        return (ranks < revealed_counts)[entry_of_event], (sizes > 1)[entry_of_event]


@dataclass
class Rolling(_TimeSplit):
    """A backtest: each fold tests on a window of time, and trains on all before it."""

    name = "rolling"
    pools_folds = True

    every: str = "7d"
    """A window's length: a number, and h, d or w."""
    folds: Annotated[int, Interval(ge=1, le=1000)] = 4
    start: date | datetime | None = None
    """Of the first window. By default the last window ends with the data."""

    def __post_init__(self) -> None:
        mm.parse_duration(self.every, "every")

    def parts(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Parts]:
        times, length = _get_times(events), mm.parse_duration(self.every, "every")
        if self.start:
            windows = (times - _to_timestamp(self.start)) // length
        else:
            windows = self.folds - 1 - (times.max() - times) // length
        return (mm.Parts(windows < fold, windows == fold) for fold in range(self.folds))

    def name_folds(self, events: mm.Events) -> list[str]:
        length = mm.parse_duration(self.every, "every")
        start = (
            _to_timestamp(self.start)
            if self.start
            else _get_times(events).max() - self.folds * length
        )
        edges = (
            (start + length * np.arange(self.folds + 1)).astype(np.int64).astype("datetime64[s]")
        )
        texts = np.datetime_as_string(edges, "D" if length >= 86400 else "m")
        return [f"{first} to {last}" for first, last in pairwise(texts)]

    def for_validation(self) -> mm.Split:
        return Rolling(self.every, folds=1)


@dataclass
class Auto(mm.Split):
    """The split that suits the data. Dated data is never split at random."""

    name = "auto"
    cacheable = parts_events = True

    def resolve(self, events: mm.Events) -> tuple[mm.Split, str]:
        if events.times is None or not (np.ptp(events.times) or events.baskets.any()):
            return Holdout(), "the data has no order"
        if events.undated or not np.ptp(events.times):
            return Last(n=1, valid=1), "the data has an order but no dates"
        is_later = _mark_later_events(events, None, None)
        if is_later.all():
            return Last(share=_DEFAULT_FRACTION), "most events have the same time"
        has_earlier = np.bincount(events.users[~is_later], minlength=events.n_users) > 0
        returning = has_earlier[events.users[is_later]].mean()
        if returning >= _MIN_RETURNING_FRACTION:
            return Temporal(), f"{returning:.0%} of the latest events are by returning users"
        reason = f"{1 - returning:.0%} of the latest events are by new users"
        if not events.implicit:
            return Last(share=_DEFAULT_FRACTION), reason
        if events.baskets.any():
            return Next(), reason
        return Next(reveal_fraction=0.5), "no user has two baskets"

    def parts(self, events: mm.Events, rng: np.random.Generator) -> Iterable[mm.Parts]:
        return self.resolve(events)[0].parts(events, rng)
