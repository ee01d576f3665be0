"""Row selection and sorting of long columns, in parallel batches that fit the CPU cache."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from matchmark._util.arrays import Array, Indexes, Integers
from matchmark._util.threads import parallel, spans

_SELECT_BATCH_SIZE, _SORT_BATCH_SIZE = 2**16, 2**13


def select_rows(columns: Sequence[Array], mask: Array) -> list[Array]:
    """Compute `[column[mask] for column in columns]`."""
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != columns[0].shape:
        return [column[mask] for column in columns]
    batches = spans(len(mask), _SELECT_BATCH_SIZE)
    starts = np.cumsum([0, *(np.count_nonzero(mask[batch]) for batch in batches)])
    selected = [np.empty(starts[-1], column.dtype) for column in columns]

    def copy_batch(index: int) -> None:
        rows, destination = np.flatnonzero(mask[batches[index]]), slice(*starts[index : index + 2])
        for column, out in zip(columns, selected, strict=True):
            column[batches[index]].take(rows, out=out[destination], mode="clip")

    parallel(copy_batch, range(len(batches)))
    return selected


def order_within_users(users: Indexes, *keys: Array) -> Integers:
    """Return the stable argsort by `users`, which must be ascending, then by each of `keys`."""
    order = np.empty(len(users), np.int64)

    def sort_batch(bounds: tuple[int, int]) -> None:
        batch = slice(*bounds)
        ranks = [_compute_dense_ranks(key[batch]) for key in (*reversed(keys), users)]
        order[batch] = batch.start + np.lexsort(ranks)

    boundaries = {*np.searchsorted(users, users[::_SORT_BATCH_SIZE]).tolist(), len(users)}
    parallel(sort_batch, [*pairwise(sorted(boundaries))])
    return order


def _compute_dense_ranks(key: Array) -> Array:
    """Use the smallest integer dtype, because numpy radix-sorts up to 16 bits in linear time."""
    levels, ranks = np.unique(key, return_inverse=True)
    return ranks.astype(np.min_scalar_type(len(levels)))
