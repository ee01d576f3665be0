"""Top-k selection with a binary heap for each user, updated one tile of scores at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from matchmark._util.arrays import Array, Floats, Indexes
from matchmark._util.jit.kernel import kernel
from matchmark._util.jit.prefetch import prefetch
from matchmark.rec.data.sparse import Rows

_BLOCK_SIZE = 32  # scores compared with a heap's root in one vector operation
_RANDOM_ACCESS_COST = 8  # in sequential accesses
_PREFETCH_ROWS, _PREFETCH_ENTRIES, _ENTRIES_PER_LINE = 2, 256, 16
_HASH_MULTIPLIER, _MIN_HASH = np.uint64(0x9E3779B97F4A7C15), np.uint64(0)
type _Heap = tuple[Indexes, Floats, Array]


class Heaps(NamedTuple):
    """A row for each user, as a binary min-heap: the root, at index 0, is the worst entry."""

    items: Indexes
    scores: Floats
    hashes: Array
    """Of two entries with equal scores, the one with the greater hash ranks higher."""

    @classmethod
    def create_empty(cls, n_users: int, k: int) -> Heaps:
        """Create heaps of padding entries, which rank below every item."""
        items = np.full((n_users, k), -1, np.int32)
        return cls(items, np.full(items.shape, -np.inf), np.zeros(items.shape, np.uint64))

    def select_rows(self, rows: slice) -> Heaps:
        return Heaps._make(array[rows] for array in self)


def generate_tie_keys(seed: int, users: Array, items: Array) -> list[Array]:
    """Draw a key for each of `users` and `items` that depends only on `seed` and its index."""
    streams = (np.random.default_rng([side, seed]).bit_generator for side in range(2))
    sides = zip(streams, (users, items), strict=True)
    return [stream.random_raw(int(indexes.max()) + 1)[indexes] for stream, indexes in sides]


@kernel
def compute_tie_hash(user_key: Any, item_key: Any) -> Any:
    """Compute the tie-breaking hash of a (user, item) pair."""
    return (user_key ^ item_key) * _HASH_MULTIPLIER


@kernel
def push_dense_scores(
    scores: Array,
    users: Indexes,
    items: Indexes,
    user_keys: Array,
    item_keys: Array,
    excluded: Rows,
    missing_score: float,
    heaps: Heaps,
) -> int:
    """Merge the tile `scores` into `heaps`, and return the number of non-finite scores."""
    n_non_finite, k = 0, heaps.items.shape[1]
    for row in range(len(users)):
        top_items, top_scores, hashes = heaps.items[row], heaps.scores[row], heaps.hashes[row]
        seen = excluded.columns[excluded.starts[users[row]] : excluded.starts[users[row] + 1]]
        cursor, user_key = -1, user_keys[row]
        for start in range(0, len(items), _BLOCK_SIZE):
            block = scores[row, start : start + _BLOCK_SIZE]
            mask = _filter_scores(block, scores.dtype.type(top_scores[0]))
            while mask:
                column = trailing_zeros(mask)
                mask = np.uint32(mask & (mask - 1))
                score, index = np.float64(block[column]), np.uint64(start + column)
                if not np.isfinite(score):
                    n_non_finite += 1
                    score = np.float64(missing_score)
                tie_hash = compute_tie_hash(user_key, item_keys[index])
                if not _is_better(score, tie_hash, top_scores[0], hashes[0]):
                    continue
                if cursor < 0:  # deferred: most rows of a narrow tile never need it
                    cursor = _bisect_left(seen, items[index])
                while cursor < len(seen) and seen[cursor] < items[index]:
                    cursor += 1
                if cursor == len(seen) or seen[cursor] != items[index]:
                    _replace_root(top_items, top_scores, hashes, k, items[index], score, tie_hash)
    return n_non_finite


@kernel(_nrt=False)
def _bisect_left(ascending: Indexes, value: int) -> int:
    """Replace `np.searchsorted`, which takes ten times as long to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@kernel(inline="always")
def _filter_scores(block: Array, threshold: float) -> np.uint32:
    """Set a bit for each score that is at least `threshold`, or is not finite."""
    bits = np.uint32(0)
    for column in range(len(block)):
        is_below = (block[column] < threshold) & (block[column] > -np.inf)
        bits = np.uint32(bits | np.uint32(not is_below) << np.uint32(column))
    return bits


@kernel
def push_sparse_scores(
    base: Array,
    profiles: Rows,
    weights: Rows,
    users: Indexes,
    candidates: Indexes,
    user_keys: Array,
    item_keys: Array,
    excluded: Rows,
    heaps: Heaps,
) -> None:
    """Fill `heaps` from `candidates`, which are sorted by descending `base`.

    An item with no weight from a user's profile scores its `base`, so few of those are visited.
    """
    (starts, targets, _), candidate_keys = weights, np.empty(len(candidates), np.uint64)
    sums, skip_until = base.copy(), np.full(len(base), len(users), np.int32)
    for index, item in enumerate(candidates):
        skip_until[item] = -1  # the last row for which the item is excluded or already pushed
        candidate_keys[index] = item_keys[item]
    for row, user in enumerate(users):
        heap = heaps.items[row], heaps.scores[row], heaps.hashes[row]
        top_scores, user_key = heaps.scores[row], user_keys[row]
        n_weights = add_profile(sums, profiles, weights, user)
        for item in excluded.columns[excluded.starts[user] : excluded.starts[user + 1]]:
            skip_until[item] = max(skip_until[item], row)
        for start in range(0, len(candidates), _BLOCK_SIZE):
            max_base = base[candidates[start]]
            if max_base < top_scores[0]:
                break
            min_hash = heaps.hashes[row, 0] if max_base == top_scores[0] else _MIN_HASH
            mask = _filter_hashes(user_key, candidate_keys[start : start + _BLOCK_SIZE], min_hash)
            while mask:
                item = candidates[start + trailing_zeros(mask)]
                mask = np.uint32(mask & (mask - 1))
                if base[item] < top_scores[0]:
                    break
                _push_item(heap, skip_until, row, item, sums[item], user_key, item_keys)
        # An item not yet pushed has a base below the root, so revisiting it after a reset is safe.
        threshold = base.dtype.type(top_scores[0])
        if n_weights * _RANDOM_ACCESS_COST < len(base):
            for entry in range(profiles.starts[user], profiles.starts[user + 1]):
                source = profiles.columns[entry]
                for edge in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
                    target = np.uint32(targets[edge])
                    score, sums[target] = sums[target], base[target]
                    if score >= threshold:
                        _push_item(heap, skip_until, row, targets[edge], score, user_key, item_keys)
                        threshold = base.dtype.type(top_scores[0])
        else:
            for start in range(0, len(base), _BLOCK_SIZE):
                mask = _filter_scores(sums[start : start + _BLOCK_SIZE], threshold)
                while mask:
                    item = np.int32(start + trailing_zeros(mask))
                    mask = np.uint32(mask & (mask - 1))
                    _push_item(heap, skip_until, row, item, sums[item], user_key, item_keys)
                    threshold = base.dtype.type(top_scores[0])
            for column in range(len(base)):
                sums[column] = base[column]


@kernel(_nrt=False)
def add_profile(sums: Array, profiles: Rows, weights: Rows, user: int) -> int:
    """Add row `user` of `profiles @ weights` to `sums`, and return the number of weights read."""
    (starts, targets, values), n_weights = weights, 0
    for entry in range(profiles.starts[user], profiles.starts[user + 1]):
        source, strength = profiles.columns[entry], profiles.values[entry]
        # Rows are short and scattered, so without prefetching memory latency dominates.
        upcoming = profiles.columns[min(entry + _PREFETCH_ROWS, len(profiles.columns) - 1)]
        end = min(starts[upcoming + 1], starts[upcoming] + _PREFETCH_ENTRIES)
        for index in range(starts[upcoming], end + _ENTRIES_PER_LINE - 1, _ENTRIES_PER_LINE):
            prefetch(targets, index)
            prefetch(values, index)
        n_weights += starts[source + 1] - starts[source]
        for edge in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
            sums[np.uint32(targets[edge])] += strength * values[edge]
    return n_weights


@kernel(inline="always")
def _filter_hashes(user_key: Any, item_keys: Array, min_hash: Any) -> np.uint32:
    """Set a bit for each item whose hash is at least `min_hash`."""
    bits = np.uint32(0)
    for column in range(len(item_keys)):
        passes = compute_tie_hash(user_key, item_keys[column]) >= min_hash
        bits = np.uint32(bits | np.uint32(passes) << np.uint32(column))
    return bits


@kernel(_nrt=False)
def _push_item(
    heap: _Heap, skip_until: Array, row: int, item: Any, score: Any, user_key: Any, item_keys: Array
) -> None:
    if skip_until[item] < row:
        skip_until[item], (items, scores, hashes) = row, heap
        tie_hash = compute_tie_hash(user_key, item_keys[item])
        if _is_better(np.float64(score), tie_hash, scores[0], hashes[0]):
            _replace_root(items, scores, hashes, len(items), item, np.float64(score), tie_hash)


@kernel
def push_candidate_scores(
    scores: Floats, candidates: Indexes, user_keys: Array, item_keys: Array, heaps: Heaps
) -> None:
    """Fill each heap from its row of `candidates`, in which -1 is padding."""
    for row in range(len(candidates)):
        items, top_scores, hashes = heaps.items[row], heaps.scores[row], heaps.hashes[row]
        for column, item in enumerate(candidates[row]):
            score, tie_hash = scores[row, column], compute_tie_hash(user_keys[row], item_keys[item])
            if item >= 0 and _is_better(score, tie_hash, top_scores[0], hashes[0]):
                _replace_root(items, top_scores, hashes, len(items), item, score, tie_hash)


@kernel
def sort_heaps(heaps: Heaps) -> None:
    """Sort each heap in place, best entry first."""
    for row in range(len(heaps.items)):
        items, scores, hashes = heaps.items[row], heaps.scores[row], heaps.hashes[row]
        for end in range(len(items) - 1, 0, -1):
            item, score, tie_hash = items[end], scores[end], hashes[end]
            items[end], scores[end] = items[0], scores[0]
            _replace_root(items, scores, hashes, end, item, score, tie_hash)


@kernel(_nrt=False)  # reference counting of the arrays would dominate the run time
def _replace_root(
    items: Indexes, scores: Floats, hashes: Array, size: int, item: int, score: float, tie_hash: int
) -> None:
    index, one = np.uint64(0), np.uint64(1)
    while index + index + one < size:
        left, right = index + index + one, np.uint64(min(2 * int(np.int64(index)) + 2, size - 1))
        is_left_better = _is_better(scores[left], hashes[left], scores[right], hashes[right])
        child = right if is_left_better else left
        if not _is_better(score, tie_hash, scores[child], hashes[child]):
            break
        items[index], scores[index], hashes[index] = items[child], scores[child], hashes[child]
        index = child
    items[index], scores[index], hashes[index] = item, score, tie_hash


@kernel
def _is_better(score: float, tie_hash: int, other_score: float, other_hash: int) -> bool:
    return (score > other_score) | ((score == other_score) & (tie_hash > other_hash))
