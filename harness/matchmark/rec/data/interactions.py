"""The columns that events and ratings share, and the views derived from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
lazy from scipy import sparse

from matchmark._util.arrays import Array, Floats, Indexes, Integers, read_only
from matchmark.rec.data.columns import select_rows
from matchmark.rec.data.features import Features
from matchmark.rec.data.pairs import Grid, Pairs
from matchmark.rec.data.sparse import Rows
lazy from matchmark.rec.data.grouping import count_by_group, transpose


@dataclass(frozen=True, eq=False)
class Interactions:
    """Read-only rows, sorted by user and then item. Some users and items may have none."""

    _COLUMNS: ClassVar[tuple[str, ...]] = ("users", "items", "values", "times")
    """The fields that have an entry for each row."""

    users: Indexes
    items: Indexes
    values: Floats
    n_users: int
    n_items: int
    times: Array | None = None
    """Seconds since 1970."""
    item_features: Features | None = field(default=None, repr=False)
    user_features: Features | None = field(default=None, repr=False)
    implicit: bool = False
    """Whether the values are counts of plays or clicks (1 where none were given), not ratings."""
    user_ids: Sequence[str] = field(default=(), repr=False)
    item_ids: Sequence[str] = field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def from_unsorted(
        cls, users: Any, items: Any, values: Any, times: Any = None, **others: Any
    ) -> Self:
        """Sort the rows given by `users`, `items`, `values` and `times`.

        `others` are the remaining fields. `n_users` and `n_items` default to the highest index + 1.
        """
        keys = () if times is None else (values, others.get("sequence_numbers"), times)
        order = np.lexsort([key for key in (*keys, items, users) if key is not None])
        others |= {"users": users, "items": items, "values": values, "times": times}
        for side in ("user", "item"):
            count = others.setdefault(f"n_{side}s", int(np.max(others[f"{side}s"])) + 1)
            others.setdefault(f"{side}_ids", [*map(str, range(count))])
        columns = (name for name in cls._COLUMNS if others.get(name) is not None)
        others |= {name: np.asarray(others[name])[order] for name in columns}
        return cls(**others)

    def select(self, keep: Array) -> Self:
        """The rows that `keep` selects (a mask or indexes). Indexes keep their meaning."""
        names = [name for name in self._COLUMNS if getattr(self, name) is not None]
        columns = select_rows([getattr(self, name) for name in names], keep)
        return self._derive(**dict(zip(names, columns, strict=True)))

    def with_values(self, values: Array) -> Self:
        """The same rows with other `values`, such as residuals."""
        return self._derive(values=values)

    def _derive(self, **changes: Any) -> Self:
        return type(self)(**self._get_fields(type(self)) | changes)

    def _get_fields(self, cls: type[Interactions]) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(cls)}

    @property
    def pairs(self) -> Pairs:
        """The rated pairs, without their values."""
        return Pairs(self.users, self.items, self.times)

    @cached_property
    def mean(self) -> float:
        """The global mean."""
        return float(self.values.mean())

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        return float(self.values.min()), float(self.values.max())

    @cached_property
    def user_counts(self) -> Integers:
        """The number of ratings by each user."""
        return read_only(np.diff(self.by_user.starts), np.int64)

    @cached_property
    def item_counts(self) -> Integers:
        """The number of ratings of each item."""

        return read_only(count_by_group(self.items, self.n_items), np.int64)

    @cached_property
    def by_user(self) -> Rows:
        """A row for each user, items ascending. It shares this object's arrays."""
        return Rows.from_sorted(self.users, self.items, self.values, self.n_users)

    @cached_property
    def by_item(self) -> Rows:
        """A row for each item, users ascending."""

        return transpose(self.by_user, self.n_items)

    @cached_property
    def csr(self) -> sparse.csr_array:
        """The users x items matrix, stored by row."""
        return self.by_user.to_scipy(self.n_items)

    @cached_property
    def csc(self) -> sparse.csc_array:
        """The users x items matrix, stored by column."""
        return self.by_item.to_scipy(self.n_users).T

    @cached_property
    def last_times(self) -> Integers | None:
        """Each user's latest time; for a user with no rating, the latest of all."""
        if self.times is None:
            return None
        latest = np.full(self.n_users, self.times.max() if len(self.times) else 0)
        active = self.user_counts > 0
        latest[active] = np.maximum.reduceat(self.times, self.by_user.starts[:-1][active])
        return read_only(latest, np.int64)

    def grid(self, users: Array, items: Array) -> Grid:
        """The grid of `users` x `items`, at each user's latest time."""
        return Grid(users, items, None if self.last_times is None else self.last_times[users])
