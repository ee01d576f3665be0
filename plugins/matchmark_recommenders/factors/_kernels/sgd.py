"""Stratified SGD (Gemulla et al., 2011), whose result is independent of the thread count.

Users and items are each partitioned into shards, which partitions the ratings into blocks. The
blocks of a stratum have disjoint users and items, so they run in parallel. Strata run in sequence.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

import matchmark as mm
from matchmark_recommenders import simd

_SHUFFLE_WINDOW = 1 << 12  # ratings: few enough that their user vectors stay in the cache
_MIN_BLOCK_SIZE = 40_000
_MAX_SHARDS = 16
_PREFETCH_DISTANCE = 12  # in ratings


class Block(NamedTuple):
    """Ratings in the order in which SGD visits them."""

    users: mm.Indexes
    items: mm.Indexes
    targets: mm.Array


Strata = list[list[Block]]


class Targets(NamedTuple):
    """(rating - offset) / std, so that hyperparameters are independent of the rating scale."""

    train: mm.Ratings
    offset: float
    std: float

    def take(self, entries: mm.Integers) -> Block:
        targets = ((self.train.values[entries] - self.offset) / self.std).astype(np.float32)
        return Block(self.train.users[entries], self.train.items[entries], targets)


class Side(NamedTuple):
    """The padded vectors and float32 biases of all users, or of all items."""

    vectors: mm.Array
    biases: mm.Array
    reg: np.float32
    bias_reg: np.float32


def build_strata(targets: Targets, rng: np.random.Generator, mask: mm.Flags | None) -> Strata:
    train = targets.train
    users, starts = shard_users(train), train.by_user.starts
    item_shards = _assign_shards(train.item_counts, len(users))
    shuffle = rng.permutation(_SHUFFLE_WINDOW)

    def build_blocks(shard: slice) -> list[Block]:
        entries = np.arange(starts[shard.start], starts[shard.stop])
        entries = entries if mask is None else entries[mask[entries]]
        order = np.add.outer(np.arange(0, len(entries), len(shuffle)), shuffle)
        entries = entries[order[order < len(entries)]]
        shards = item_shards.take(train.items[entries])
        return [targets.take(entries.compress(shards == b)) for b in range(len(users))]

    return to_strata(mm.parallel(build_blocks, users))


def shard_users(train: mm.Ratings) -> list[slice]:
    """Return user ranges with about equal rating counts. The shard count grows with `train`."""
    n_shards = min(2 ** max(int(np.log2(len(train) / _MIN_BLOCK_SIZE) / 2), 0), _MAX_SHARDS)
    firsts = np.searchsorted(_assign_shards(train.user_counts, n_shards), np.arange(n_shards + 1))
    return [slice(*ends) for ends in pairwise(firsts.tolist())]


def to_strata[T](blocks: list[list[T]]) -> list[list[T]]:
    """Return the cyclic diagonals of `blocks[user_shard][item_shard]`."""
    n = len(blocks)
    return [[row[(b + shift) % n] for b, row in enumerate(blocks)] for shift in range(n)]


def _assign_shards(counts: mm.Integers, n_shards: int) -> mm.Array:
    """Return each index's shard. Shards are contiguous, with about equal sums of `counts`."""
    middles = np.cumsum(counts) - counts / 2
    return np.minimum(middles * n_shards / counts.sum(), n_shards - 1).astype(np.uint8)


@mm.kernel
def run_sgd_steps(
    users: Side, items: Side, lr: np.float32, bias_lr: np.float32, block: Block
) -> float:
    """Take one SGD step for each rating in `block`. Return the sum of squared errors."""
    (p, b_x, reg_p, reg_b_x), (q, b_i, reg_q, reg_b_i), loss = users, items, 0.0
    p_decay, q_decay = simd.broadcast(1 - lr * reg_p), simd.broadcast(1 - lr * reg_q)
    for n in range(len(block.targets)):
        ahead = np.uint64(min(n + _PREFETCH_DISTANCE, len(block.targets) - 1))
        for f in range(0, p.shape[1], simd.SIMD_WIDTH):
            mm.prefetch(p, (block.users[ahead], f))
            mm.prefetch(q, (block.items[ahead], f))
        x, i = np.uint32(block.users[n]), np.uint32(block.items[n])
        error = block.targets[n] - b_x[x] - b_i[i] - simd.dot(p, x, q, i)
        b_x[x] += bias_lr * (error - reg_b_x * b_x[x])
        b_i[i] += bias_lr * (error - reg_b_i * b_i[i])
        # Simultaneously, p_x += lr (error q_i - reg_p p_x) and q_i += lr (error p_x - reg_q q_i)
        for f in range(0, p.shape[1], simd.SIMD_WIDTH):
            p_f, q_f, step = simd.load(p, x, f), simd.load(q, i, f), simd.broadcast(lr * error)
            simd.store(p, x, f, p_decay * p_f + step * q_f)
            simd.store(q, i, f, q_decay * q_f + step * p_f)
        loss += error * error
    return loss
