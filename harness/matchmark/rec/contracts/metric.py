"""The Metric contract: what a metric receives, and what it returns."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from matchmark._util.arrays import Array, Flags, Floats, Indexes, Integers, read_only
from matchmark._util.threads import spans
from matchmark.plugin.component import Component, Count, get_summary_line
from matchmark.rec.data.events import Ratings


@dataclass(frozen=True, eq=False)
class Scored:
    """Rated pairs, sorted by user, each with its prediction."""

    users: Indexes
    items: Indexes
    truth: Floats
    predicted: Floats
    """Clipped to the training scale."""
    unclipped: Floats
    fallback: Flags
    relevant: float
    train: Ratings

    def select(self, keep: Array) -> Scored:
        """The pairs that the mask or indexes `keep` select."""
        arrays = ("users", "items", "truth", "predicted", "unclipped", "fallback")
        return replace(self, **{name: getattr(self, name)[keep] for name in arrays})


class _LazyItems:
    """A field that may be given a function, which is called when the value is first read."""

    def __set__(self, lists: Lists, items: Indexes | Callable[[], Indexes]) -> None:
        vars(lists)["items"] = items

    def __get__(self, lists: Lists, _: type) -> Indexes:
        if callable(items := vars(lists)["items"]):
            items = vars(lists)["items"] = items()
        return items


@dataclass(frozen=True, eq=False)
class Lists:
    """A top-k list for each user who has a relevant test item."""

    users: Indexes
    items: Indexes
    """A row for each user, best first. Where a user has too few candidates, the rest is -1."""
    hits: Flags
    """Which of `items` are relevant."""
    n_relevant: Integers
    candidates: Indexes
    train: Ratings

    @cached_property
    def times_listed(self) -> Integers:
        """For each item, the number of lists that contain it."""
        counts = np.zeros(self.train.n_items + 1, np.int64)  # the first is of the padding, -1
        for rows in self.blocks:
            counts += np.bincount((self.items[rows] + 1).ravel(), minlength=len(counts))
        return read_only(counts[1:], np.int64)

    @property
    def blocks(self) -> list[slice]:
        """Slices of the rows, so that an array with an entry for each rank need not be whole."""
        return spans(len(self.items), 1 + max(2**17, self.train.n_items) // self.items.shape[1])

    def top(self, k: int) -> Lists:
        """The first `k` of each list."""
        if k >= self.hits.shape[1]:
            return self
        return self._replace_fields(items=lambda: self.items[:, :k], hits=self.hits[:, :k])

    def select(self, keep: Array, **replaced: Array) -> Lists:
        """The lists that `keep` selects. `replaced` may give other `hits` and `n_relevant`."""
        names = {"users", "hits", "n_relevant"} - replaced.keys()
        columns = {name: getattr(self, name)[keep] for name in names}
        return self._replace_fields(items=lambda: self.items[keep], **columns, **replaced)

    def _replace_fields(self, **fields: Any) -> Lists:
        return replace(self, **fields)


# A copy of the items for each slice is large, and few metrics read it.
Lists.items = _LazyItems()  # type: ignore[assignment]


class Mean(NamedTuple):
    """A metric as the mean of terms, each of one user. This form gets an interval."""

    users: Array
    terms: Array
    root: bool = False
    """Whether the metric is the mean's square root."""


class Metric(Component, ABC):
    """Derive from `RatingMetric` or `ListMetric`.

    The first paragraph of your docstring tells a report's readers what the metric means.
    """

    _kind = "metric"
    table: ClassVar[str]
    """The leaderboard that shows it."""
    by_default: ClassVar[bool] = False
    """Whether a run that names no metric measures it."""
    sliced: ClassVar[bool] = False
    """Whether it is also reported by user activity and item popularity."""
    floor: ClassVar[float] = 0.008
    """The gate's regression tolerance; a fraction of the rating range if `in_rating_units`."""
    in_rating_units: ClassVar[bool] = False
    version: ClassVar[int] = 1
    """Raise it when the definition changes, and `compare` rejects a mix of versions."""

    @property
    @abstractmethod
    def higher_is_better(self) -> bool:
        """The metric's direction. Set it as a class attribute."""

    def basis(self, data: Ratings) -> str | None:
        """What the metric is computed from, if that depends on `data`. Reports print it."""
        return None


def get_metric_description(cls: type[Metric]) -> str:
    """The first paragraph of the class's own docstring, on one line."""
    paragraph = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
    return " ".join(paragraph.split()) if get_summary_line(cls) else ""


class RatingMetric(Metric):
    """A measure of predicted ratings."""

    table = "ratings"
    on_training: ClassVar[bool] = False
    """Whether it receives the training pairs, not the test pairs."""

    @abstractmethod
    def measure(self, scored: Scored) -> float | Mean:
        """The value for `scored`; NaN, or a mean of no terms, where it is not defined."""


@dataclass
class ListMetric(Metric):
    """A measure of top-k lists, written `name@10`."""

    name_suffix = "@k"
    table = "top-k accuracy"
    k: Count = 10

    @abstractmethod
    def measure(self, lists: Lists) -> float | Mean:
        """The value for `lists`, which have at most `k` items."""
