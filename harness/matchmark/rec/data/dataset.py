"""Events as loaded, with the ids of their indexes, and the contract for named data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from matchmark._util.arrays import Flags, Indexes
from matchmark.plugin.component import Component
from matchmark.rec.data.events import Events, Ratings
from matchmark.rec.data.interactions import Interactions


class _EventsField:
    """A field of `Dataset` that is stored in its `events`."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, dataset: Dataset, _: type) -> Sequence[str]:
        return getattr(dataset.events, self._name)

    def __set__(self, dataset: Dataset, ids: Sequence[str]) -> None:
        events = dataset.events
        if isinstance(events, Interactions):  # a plugin's wrong type is reported later
            events = events.source_events if isinstance(events, Ratings) else events
            object.__setattr__(dataset, "events", replace(events, **{self._name: ids}))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Dataset:
    """All events of one input, with the id of each user and item."""

    name: str
    events: Events
    """`Ratings` are accepted too."""
    user_ids: _EventsField = _EventsField()
    item_ids: _EventsField = _EventsField()
    titles: Sequence[str] | None = None
    """A title for each item, or its id where it has none."""
    given_test: Flags | None = None
    """Which events came from a test file."""
    notes: tuple[str, ...] = ()
    """What reading assumed, skipped or merged, a sentence each."""
    time_problem: str | None = None
    """Why a time column was left unread: the error of a run that needs times."""
    columns: tuple[tuple[str, str], ...] = ()
    """Each role, and the column of the file that was read for it."""
    given_valid: Flags | None = None
    """Which events came from a validation file."""
    given_negatives: Mapping[tuple[int, int], Indexes] | None = None
    """For each test pair of a file of negatives, the items to rank it among."""

    @cached_property
    def ratings(self) -> Ratings:
        """All the events, collapsed."""
        return self.events.collapse_pairs()

    def title(self, item: int) -> str:
        """The display name of `item`."""
        return (self.item_ids if self.titles is None else self.titles)[item]


def argsort_ids(ids: Sequence[str]) -> list[int]:
    """The indexes that sort `ids` by length and then as text, which sorts numbers numerically."""
    order = sorted(range(len(ids)), key=ids.__getitem__)
    order.sort(key=[*map(len, ids)].__getitem__)
    return order


class DataSource(Component, ABC):
    """Ratings that `--data` can name: bundled, downloaded or generated."""

    _kind = "dataset"

    @abstractmethod
    def load(self) -> Dataset:
        """Read or make the data. The same parameters must give the same data."""

    def fetch(self) -> Path | None:
        """Download the file that `load` needs, if missing, and return its path; else None."""
        return None

    def status(self) -> str:
        """A word or two for `matchmark data list`."""
        return "ready"
