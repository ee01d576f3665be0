"""Prediction inputs: (user, item) pairs, or a users x items grid."""

from dataclasses import dataclass

import numpy as np

from matchmark._util.arrays import Indexes, Integers, freeze_fields


@dataclass(frozen=True, eq=False)
class _PredictionInput:
    users: Indexes
    items: Indexes
    times: Integers | None = None

    def __post_init__(self) -> None:
        freeze_fields(self, users=np.int32, items=np.int32, times=np.int64)


@dataclass(frozen=True, eq=False)
class Pairs(_PredictionInput):
    """The pairs to predict, as parallel `users`, `items` and `times` (None without timestamps)."""

    def __len__(self) -> int:
        return len(self.users)


@dataclass(frozen=True, eq=False)
class Grid(_PredictionInput):
    """The Cartesian product of `users` and `items`. `times` has each user's last training time."""

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the grid's scores."""
        return len(self.users), len(self.items)

    @property
    def pairs(self) -> Pairs:
        """The grid's cells in row-major order."""
        n_users, n_items = self.shape
        times = None if self.times is None else np.repeat(self.times, n_items)
        return Pairs(np.repeat(self.users, n_items), np.tile(self.items, n_users), times)
