"""Events in source order, before ids and rows are sorted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from matchmark._util.arrays import Array, Floats, Indexes
from matchmark.rec.data.dataset import Dataset

TRAIN, VALID, TEST = np.arange(3, dtype=np.int8)


@dataclass(eq=False)
class EventLog:
    """`users` and `items` are indexes into `user_ids` and `item_ids`."""

    name: str
    users: Indexes
    items: Indexes
    values: Floats
    user_ids: Sequence[str]
    item_ids: Sequence[str]
    locate_event: Callable[[int], str]
    """Returns the file name and row number of an event."""
    notes: list[str]
    implicit: bool = False
    times: Array | None = None
    time_problem: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    subsets: Array | None = None
    """TRAIN, VALID or TEST for each event, if the sets came from separate files."""
    kinds: Indexes | None = None
    kind_names: Sequence[str] = ()
    undated: bool = False
    sequence_numbers: Floats | None = None
    """NaN for the events of a file that lacks the column, until `resolve_order` is applied."""
    prices: Floats | None = None
    baskets: Indexes | None = None
    """Each event's index in `basket_ids`, or -1 if it has no basket id."""
    basket_ids: Sequence[str] = ()

    @classmethod
    def from_dataset(cls, data: Dataset) -> EventLog:
        events, subsets = data.events, None
        if data.given_test is not None:
            valid = False if data.given_valid is None else data.given_valid
            subsets = np.select([data.given_test, valid], [TEST, VALID], TRAIN)
        return cls(
            data.name, events.users, events.items, events.values, data.user_ids, data.item_ids,
            lambda _: data.name, list(data.notes), events.implicit, events.times, data.time_problem,
            data.columns, subsets, events.kinds, events.kind_names, events.undated,
            events.sequence_numbers, events.prices,
        )  # fmt: skip

    def format_pair(self, event: int) -> str:
        user, item = self.user_ids[self.users[event]], self.item_ids[self.items[event]]
        return f"user {user!r} with item {item!r}"
