"""What is to be ranked, and the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchmark._util.activity import progress
from matchmark._util.arrays import Array, Floats, Indexes, freeze_fields, read_only
from matchmark._util.threads import parallel, spans
from matchmark.rec.contracts.recommender import Recommender
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.sparse import Rows
lazy from matchmark.rec.ranking import heap_kernels

MISSING_SCORE = float(np.finfo(np.float64).min)
"""The score, in a ranking, of an item that the model scored NaN."""
BATCH_CELLS = {"users": 2**20, "items": 2**21}
_MAX_HEAP_SIZE, _MAX_HEAP_FRACTION = 64, 1 / 64
"""A list longer than both, the second as a fraction of the candidates, is sorted instead."""


class RankingConfig(NamedTuple):
    """Which items a list may hold, and how its ties are broken."""

    candidates: Indexes
    """Ascending."""
    allow_seen: bool
    tie_seed: int
    new_items: Indexes | None = None
    """The candidates with no training event, which only a model that scores them may recommend."""
    sampled_items: Indexes | None = None
    """With negative sampling, the candidates of each list, padded with -1."""
    all_scores: bool = True
    """If false, only the last two scores of each list are kept, in a third of the memory."""


class Ranking(NamedTuple):
    """A row for each list, best first, padded with item -1."""

    items: Indexes
    scores: Floats
    """Of the last columns of `items`: see `RankingConfig.all_scores`."""

    @classmethod
    def from_heaps(cls, heaps: heap_kernels.Heaps) -> Ranking:
        batches = split_rows(*heaps.items.shape)
        parallel(lambda rows: heap_kernels.sort_heaps(heaps.select_rows(rows)), batches)
        return cls(heaps.items, heaps.scores)


@dataclass(frozen=True, eq=False)
class RankingRequest:
    """A top-`k` list for each of `users`, whose own items are those in `known`."""

    known: Ratings
    users: Indexes
    config: RankingConfig
    k: int
    tie_users: Indexes | None = None
    """The user whose hash breaks each list's ties, where `users` are indexes of queries."""
    needs_scores: bool = True
    """Whether it is an error if every score is NaN."""

    def __post_init__(self) -> None:
        freeze_fields(self, users=np.int32)  # kernels are compiled for one type

    def select(self, rows: Array) -> RankingRequest:
        sampled = self.config.sampled_items
        config = self.config._replace(sampled_items=None if sampled is None else sampled[rows])
        tie_users = None if self.tie_users is None else self.tie_users[rows]
        return replace(self, users=self.users[rows], config=config, tie_users=tie_users)

    def with_candidates(self, candidates: Array) -> RankingRequest:
        config = self.config._replace(candidates=read_only(candidates, np.int32))
        return replace(self, config=config)

    @property
    def list_length(self) -> int:
        sampled = self.config.sampled_items
        return min(self.k, len(self.config.candidates) if sampled is None else sampled.shape[1])

    @property
    def is_long(self) -> bool:
        return self.k > max(_MAX_HEAP_SIZE, _MAX_HEAP_FRACTION * len(self.config.candidates))

    @cached_property
    def excluded(self) -> Rows:
        seen = self.known.by_user
        if self.config.allow_seen:
            return seen._replace(starts=read_only(np.zeros_like(seen.starts), np.int64))
        return seen

    @cached_property
    def tie_keys(self) -> list[Array]:
        """Those of each list, and those of each item of the catalogue."""
        users = self.users if self.tie_users is None else self.tie_users
        return heap_kernels.generate_tie_keys(
            self.config.tie_seed, users, np.arange(self.known.n_items)
        )


def split_axis(model: Recommender, length: int, width: int, axis: str) -> list[slice]:
    """Batches along `axis` of a `length` x `width` grid, in multiples of `model.least_batch`."""
    multiple = model.least_batch
    return spans(length, multiple * max(BATCH_CELLS[axis] // width // multiple, 1))


def split_rows(height: int, width: int) -> list[slice]:
    return spans(height, 1 + BATCH_CELLS["users"] // 4 // max(width, 1))


def process_batches[Batch](
    process: Callable[[Batch], None], batches: Sequence[Batch], threaded: bool
) -> None:
    if threaded:
        parallel(process, batches)
    else:
        for batch in progress(batches):
            process(batch)
