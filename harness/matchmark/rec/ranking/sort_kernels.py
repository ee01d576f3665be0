"""Top-k selection by bucket sort, which is faster than a heap when k is large."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from matchmark._util.arrays import Array, Floats, Indexes
from matchmark._util.jit.kernel import kernel
from matchmark.rec.data.sparse import Rows
from matchmark.rec.ranking.heap_kernels import add_profile, compute_tie_hash

_MAX_INSERTION_SORT_SIZE = 12
_SIGN_BIT = np.uint64(1 << 63)


def compute_score_thresholds(scores: Array, rank: int) -> Array:
    """Return a lower bound on the `rank` highest scores of each row. NaN ranks lowest."""
    if 2 * rank > scores.shape[1]:
        return np.full(len(scores), -np.inf, scores.dtype)
    partitioned = np.fmax(scores, -np.inf)
    partitioned.partition(-rank)
    return partitioned[:, -rank].copy()


@kernel
def sort_top_k(
    scores: Array,
    thresholds: Array,
    users: Indexes,
    items: Indexes,
    user_keys: Array,
    item_keys: Array,
    excluded: Rows,
    missing_score: float,
    best_items: Indexes,
    last_scores: Floats,
) -> None:
    """Fill `best_items` and `last_scores` from the scores not below each row's threshold."""
    n, k = len(items), best_items.shape[1]
    values, columns, order = np.empty(n), np.empty(n, np.uint32), np.empty(n, np.uint32)
    keys, hashes, bits = np.empty(n, np.uint64), np.empty(n, np.uint64), values.view(np.uint64)
    excluded_in = np.full(items[-1] + 1, -1, np.int32)
    for row, user in enumerate(users):
        for item in excluded.columns[excluded.starts[user] : excluded.starts[user + 1]]:
            if item < len(excluded_in):
                excluded_in[item] = row
        count = 0
        for column in range(n):
            columns[np.uint32(count)] = column
            is_allowed = excluded_in[np.uint32(items[column])] != row
            count += (not scores[row, column] < thresholds[row]) & is_allowed
        for entry in range(count):
            score = np.float64(scores[row, columns[entry]])
            values[entry] = missing_score if np.isnan(score) else score + 0.0  # -0.0 becomes 0.0
            keys[entry] = ~bits[entry] if bits[entry] & _SIGN_BIT else bits[entry] | _SIGN_BIT
            hashes[entry], order[entry] = (
                compute_tie_hash(user_keys[row], item_keys[columns[entry]]),
                entry,
            )
        _sort_by_buckets(order[:count], keys, hashes, k)
        for index in range(k):
            best_items[row, index] = items[columns[order[index]]] if index < count else -1
        for column in range(last_scores.shape[1]):
            index = k - last_scores.shape[1] + column
            last_scores[row, column] = values[order[index]] if index < count else -np.inf


@kernel
def _sort_by_buckets(order: Array, keys: Array, hashes: Array, k: int) -> None:
    """Sort `order` in place by descending key, then hash. Only the first `k` are guaranteed."""
    end, pending = len(order), [(0, len(order))]
    buffer, offsets = np.empty_like(order), np.empty(2 * len(order) + 2, np.uint32)
    while pending:
        start, stop = pending.pop()
        entries, sort_keys = order[start:stop], keys
        highest, spread = _compute_range(sort_keys, entries)
        if not spread:
            sort_keys = hashes
            highest, spread = _compute_range(sort_keys, entries)
        if not spread:
            continue
        shift = np.uint64(64 - leading_zeros(spread // np.uint64(2 * len(entries))))
        n_buckets = np.int64(spread >> shift) + 1
        offsets[: n_buckets + 1] = 0
        for entry in entries:
            offsets[(highest - sort_keys[entry]) >> shift] += 1
        first = start
        for bucket in range(n_buckets):
            size, offsets[bucket] = int(np.int64(offsets[bucket])), first
            if first >= k:
                end = min(end, first)
            elif size > _MAX_INSERTION_SORT_SIZE:
                pending.append((first, first + size))
            first += size
        for entry in entries:
            bucket_index = (highest - sort_keys[entry]) >> shift
            buffer[offsets[bucket_index]] = entry
            offsets[bucket_index] += 1
        for index in range(start, stop):
            order[index] = buffer[index]
    for index in range(1, end):
        entry = order[index]
        while index:
            previous = order[index - 1]
            wins_tie = (keys[entry] == keys[previous]) & (hashes[entry] > hashes[previous])
            if not (keys[entry] > keys[previous]) | wins_tie:
                break
            order[index] = previous
            index -= 1
        order[index] = entry


@kernel(inline="always")
def _compute_range(sort_keys: Array, entries: Array) -> tuple[np.uint64, np.uint64]:
    """Return the maximum of `sort_keys[entries]`, and its distance from the minimum."""
    lowest, highest = ~np.uint64(0), np.uint64(0)
    for entry in entries:
        lowest, highest = min(lowest, sort_keys[entry]), max(highest, sort_keys[entry])
    return highest, highest - min(lowest, highest)


@kernel
def compute_dense_scores(base: Array, profiles: Rows, weights: Rows, users: Indexes) -> Array:
    """Compute the rows `users` of `base + profiles @ weights` as a dense matrix."""
    scores = np.empty((len(users), len(base)), base.dtype)
    for row, user in enumerate(users):
        for item in range(len(base)):
            scores[row, item] = base[item]
        add_profile(scores[row], profiles, weights, user)
    return scores
