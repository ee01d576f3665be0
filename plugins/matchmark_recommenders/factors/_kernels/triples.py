"""Negative sampling and stochastic gradient ascent for `bpr`.

A triple is a user x, a positive item i and a negative item j. As in `sgd`, users and items are
sharded so that blocks run in parallel. j is sampled from the shard of i, and items are reassigned
to shards in each epoch, so that any pair of items can be sampled.
"""

from typing import Any

import numpy as np

import matchmark as mm
from matchmark_recommenders import simd

_PREFETCH_DISTANCE = 8  # in triples


@mm.kernel
def draw_triples(
    rows: mm.Rows, users: slice, members: mm.Indexes, shards: mm.Array, bits: mm.Array
) -> list[mm.Indexes]:
    """Return, for each item shard, shuffled rows of (x, i, j) for `users`.

    `members` has a row of items for each shard, padded with -1, and `shards` each item's row. Each
    pair (x, i) consumes two words of `bits` to sample j, and is skipped if j is a positive.
    """
    (starts, items, _), first, last = rows, users.start, users.stop
    capacities = np.zeros(len(members) + 1, np.int64)
    for i in items[starts[first] : starts[last]]:
        capacities[shards[np.uint32(i)] + 1] += 1
    begins = np.cumsum(capacities)
    ends, triples = begins.copy(), np.empty((begins[-1], 3), np.int32)
    last_user, n = np.full(len(shards), -1, np.int32), 0
    for x in range(first, last):
        for entry in range(starts[x], starts[x + 1]):
            last_user[np.uint32(items[entry])] = x
        for entry in range(starts[x], starts[x + 1]):
            i = np.uint32(items[entry])
            shard = shards[i]
            j = members[shard, _map_to_range(members.shape[1], bits[n])]
            if j >= 0 and last_user[np.uint32(j)] != x:
                # Inside-out Fisher-Yates shuffle
                end = np.uint64(ends[shard])
                offset = _map_to_range(ends[shard] - begins[shard] + 1, bits[n + 1])
                slot = np.uint64(begins[shard]) + offset
                for column in range(3):
                    triples[end, column] = triples[slot, column]
                triples[slot, 0], triples[slot, 1], triples[slot, 2] = x, i, j
                ends[shard] += 1
            n += 2
    return [triples[begins[shard] : ends[shard]] for shard in range(len(members))]


@mm.kernel
def update_factors(
    p: mm.Array, q: mm.Array, lr: np.float32, reg: np.float32, triples: mm.Indexes
) -> None:
    decay = simd.broadcast(1 - lr * reg)
    for n in range(len(triples)):
        ahead = np.uint64(min(n + _PREFETCH_DISTANCE, len(triples) - 1))
        for f in range(0, p.shape[1], simd.SIMD_WIDTH):
            mm.prefetch(p, (triples[ahead, 0], f))
            mm.prefetch(q, (triples[ahead, 1], f))
            mm.prefetch(q, (triples[ahead, 2], f))
        x, i, j = triples[n, 0], triples[n, 1], triples[n, 2]
        step = simd.broadcast(lr * _compute_error(p, x, q, i, j))
        for f in range(0, p.shape[1], simd.SIMD_WIDTH):
            p_x, q_i, q_j = simd.load(p, x, f), simd.load(q, i, f), simd.load(q, j, f)
            simd.store(p, x, f, decay * p_x + step * (q_i - q_j))
            simd.store(q, i, f, decay * q_i + step * p_x)
            simd.store(q, j, f, decay * q_j - step * p_x)


@mm.kernel
def update_users(
    p: mm.Array, q: mm.Array, lrs: mm.Array, reg: Any, rows: mm.Rows, items: mm.Array, seed: int
) -> None:
    """Run an epoch for each of `lrs`, updating only `p`. Negatives are sampled from `items`."""
    last_user = np.full(len(q), -1, np.int32)
    for x in range(len(p)):
        np.random.seed(seed)  # noqa: NPY002  (per user, so that users are independent)
        positives = rows.columns[rows.starts[x] : rows.starts[x + 1]]
        last_user[positives] = x
        for lr in lrs:
            for i in positives:
                j = items[np.random.randint(len(items))]  # noqa: NPY002
                if last_user[j] == x:
                    continue
                decay = simd.broadcast(1 - lr * reg)
                step = simd.broadcast(lr * _compute_error(p, x, q, i, j))
                for f in range(0, p.shape[1], simd.SIMD_WIDTH):
                    difference = simd.load(q, i, f) - simd.load(q, j, f)
                    simd.store(p, x, f, decay * simd.load(p, x, f) + step * difference)


@mm.kernel(inline="always")
def _compute_error(p: mm.Array, x: Any, q: mm.Array, i: Any, j: Any) -> Any:
    """Return 1 - sigmoid(p_x . (q_i - q_j)), the model's probability that j ranks above i."""
    sums = simd.broadcast(0)
    for f in range(0, p.shape[1], simd.SIMD_WIDTH):
        sums += simd.load(p, x, f) * (simd.load(q, i, f) - simd.load(q, j, f))
    return np.float32(1) / (np.float32(1) + np.exp(simd.reduce_sum(sums)))


@mm.kernel(inline="always")
def _map_to_range(limit: int, word: np.uint32) -> np.uint64:
    return np.uint64(limit) * np.uint64(word) >> np.uint64(32)
