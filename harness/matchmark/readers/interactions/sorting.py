"""Sort ids and events canonically, so that results do not depend on a file's row order."""

from collections.abc import Sequence

import numpy as np

from matchmark._util.arrays import Array, Indexes, Integers
from matchmark._util.threads import parallel, spans
from matchmark.readers.interactions.event_log import EventLog
from matchmark.rec.data.dataset import argsort_ids

_BATCH_SIZE = 1 << 16
_KEY_BITS = 64


def sort_ids(ids: Sequence[str]) -> tuple[list[str], Integers]:
    """Return the sorted ids, and the new index of each of `ids`."""
    order = argsort_ids(ids)
    ranks = np.empty(len(ids), np.int64)
    ranks[order] = np.arange(len(ids))
    return [*map(ids.__getitem__, order)], ranks


def sort_log(log: EventLog) -> tuple[Indexes, Integers]:
    """Sort `log` in place, one array at a time so that memory use never doubles.

    Return each event's original index, and the events that have the same pair as the next.
    """
    order = _sort_pairs(log)
    log.values = _take_parallel(log.values, order)
    log.times = None if log.times is None else _take_parallel(log.times, order)
    if log.sequence_numbers is not None:
        log.sequence_numbers = _take_parallel(log.sequence_numbers, order)
    log.prices = None if log.prices is None else _take_parallel(log.prices, order)
    if log.kinds is not None:
        log.kind_names, ranks = sort_ids(log.kind_names)
        log.kinds = ranks.astype(np.int32)[log.kinds[order]]
    repeats = np.flatnonzero((log.items[1:] == log.items[:-1]) & (log.users[1:] == log.users[:-1]))
    if log.times is not None or log.implicit:  # untimed ratings keep file order: the last is used
        keys = (log.prices, log.kinds, log.values, log.sequence_numbers, log.times)
        _sort_within_pairs(repeats, [key for key in keys if key is not None], order)
    log.subsets = None if log.subsets is None else log.subsets[order]
    return order, repeats


def _sort_pairs(log: EventLog) -> Indexes:
    log.user_ids, user_ranks = sort_ids(log.user_ids)
    log.item_ids, item_ranks = sort_ids(log.item_ids)
    n_rows = len(log.values)
    item_bits, row_bits = len(log.item_ids).bit_length(), n_rows.bit_length()
    # Sorting keys that embed the row is several times faster than argsort.
    fits = len(log.user_ids).bit_length() + item_bits + row_bits < _KEY_BITS
    keys, batches = np.empty(n_rows, np.int64), spans(n_rows, _BATCH_SIZE)

    def pack_keys(batch: slice) -> None:
        pairs = user_ranks.take(log.users[batch]) << item_bits | item_ranks.take(log.items[batch])
        keys[batch] = pairs << row_bits | np.arange(batch.start, batch.stop) if fits else pairs

    def unpack_keys(batch: slice) -> None:
        pairs = keys[batch]
        if fits:
            pairs, order[batch] = pairs >> row_bits, pairs & ((1 << row_bits) - 1)
        log.users[batch], log.items[batch] = pairs >> item_bits, pairs & ((1 << item_bits) - 1)

    parallel(pack_keys, batches)
    log.users, log.items = (np.require(array, requirements="W") for array in (log.users, log.items))
    order = np.empty(n_rows, np.int32) if fits else keys.argsort(stable=True).astype(np.int32)
    keys.sort()
    parallel(unpack_keys, batches)
    return order


def _sort_within_pairs(repeats: Integers, keys: list[Array], order: Indexes) -> None:
    """Sort each pair's events by the keys, last key first. Most logs have few out of order.

    Only the first key may have NaN, which sorts last.
    """
    is_descending = np.zeros(len(repeats), bool)
    for key in keys:
        current, following = key[repeats], key[repeats + 1]
        is_descending = (current > following) | ((current == following) & is_descending)
        if key is keys[0]:
            is_descending |= np.isnan(current) & ~np.isnan(following)
    if not is_descending.any():
        return
    pairs = np.ones(len(order), np.int32)
    pairs[repeats + 1] = 0
    pairs = pairs.cumsum(dtype=np.int32)
    unsorted = np.zeros(pairs[-1] + 1, bool)
    unsorted[pairs[repeats[is_descending]]] = True
    rows = np.flatnonzero(unsorted[pairs])
    sorted_rows = rows[np.lexsort([column[rows] for column in (*keys, pairs)])]
    for column in (*keys, order):
        column[rows] = column[sorted_rows]


def _take_parallel(array: Array, order: Indexes) -> Array:
    output = np.empty_like(array)
    batches = spans(len(order), _BATCH_SIZE)
    parallel(lambda batch: np.take(array, order[batch], out=output[batch], mode="clip"), batches)
    return output
