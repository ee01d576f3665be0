"""Cosine similarity between items represented as sets, such as their genres or their raters."""

from functools import partial

import numpy as np

import matchmark as mm

_MAX_CACHED_ITEMS, _LIST_BATCH_SIZE = 2048, 1024


def sum_cosines(lists: mm.Lists, sets: mm.Rows, n_members: int) -> mm.Floats:
    """Sum the cosines of all item pairs within each list. An empty set has cosine 0."""
    sizes, counts, n_words = np.diff(sets.starts), lists.times_listed, -(-n_members // 64)
    # Estimated operation counts. Summing by members is faster for small sets and long lists.
    n_pairs = float(counts.sum()) * lists.items.shape[1] / 2
    intersect_cost = counts @ np.minimum(sizes, n_words / 4) / max(int(counts.sum()), 1)
    pairs_cost = 4 * n_pairs + min(n_pairs, np.count_nonzero(counts) ** 2 / 2) * intersect_cost
    if n_words <= 4 or 2 * (counts @ sizes) < pairs_cost:
        sum_batch = partial(_sum_by_members, sets.starts, sets.columns, n_members)
    else:
        sum_batch = _prepare_sum_by_pairs(sets, counts, n_words)
    batches = mm.spans(len(lists.items), _LIST_BATCH_SIZE)
    return np.concatenate(mm.parallel(lambda rows: sum_batch(np.array(lists.items[rows])), batches))


@mm.kernel
def _sum_by_members(
    starts: mm.Integers, members: mm.Indexes, n_members: int, lists: mm.Indexes
) -> mm.Floats:
    """Sum the dot products of each item's unit vector with the sum of the preceding ones."""
    totals, prefix_sum = np.zeros(len(lists)), np.zeros(n_members)
    for row in range(len(lists)):
        for item in lists[row]:
            if item >= 0:
                weight, product = 1 / np.sqrt(max(starts[item + 1] - starts[item], 1)), 0.0
                for index in range(starts[item], starts[item + 1]):
                    product += prefix_sum[members[index]]
                    prefix_sum[members[index]] += weight
                totals[row] += weight * product
        for item in lists[row]:
            if item >= 0:
                for index in range(starts[item], starts[item + 1]):
                    prefix_sum[members[index]] = 0
    return totals


def _prepare_sum_by_pairs(sets: mm.Rows, counts: mm.Integers, n_words: int) -> partial[mm.Floats]:
    # A set with more than 1/64 of the members is faster to intersect as a bitset.
    is_dense = (counts > 0) & (np.diff(sets.starts) >= n_words)
    slots = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    bits = np.zeros((int(is_dense.sum()), n_words), np.uint64)
    _set_bits(sets.starts, sets.columns, slots, bits)
    # Most pairs are of frequently recommended items. Racing threads write the same value.
    ranks = np.argsort(np.argsort(-counts))
    n_cached = min(int(np.count_nonzero(counts)), _MAX_CACHED_ITEMS)
    cache = np.full((n_cached, n_cached), -1, np.int32)
    return partial(_sum_by_pairs, sets.starts, sets.columns, slots, bits, ranks, cache)


@mm.kernel(inline="always")
def _get_bit(member: int) -> np.uint64:
    return np.uint64(1) << np.uint64(member & 63)


@mm.kernel(inline="always")
def _count_bits(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM compiles this loop to a popcount instruction
        word &= word - np.uint64(1)
        count += 1
    return count


@mm.kernel
def _set_bits(starts: mm.Integers, members: mm.Indexes, slots: mm.Array, bits: mm.Array) -> None:
    for item in range(len(slots)):
        if slots[item] >= 0:
            for member in members[starts[item] : starts[item + 1]]:
                bits[slots[item], member >> 6] |= _get_bit(member)


@mm.kernel
def _sum_by_pairs(
    starts: mm.Integers,
    members: mm.Indexes,
    slots: mm.Array,
    bits: mm.Array,
    ranks: mm.Integers,
    cache: mm.Indexes,
    lists: mm.Indexes,
) -> mm.Floats:
    totals, scratch = np.zeros(len(lists)), np.zeros(bits.shape[1], np.uint64)
    for row in range(len(lists)):
        for a in lists[row]:
            if a < 0:
                break
            members_a = members[starts[a] : starts[a + 1]]
            bits_a = bits[slots[a]] if slots[a] >= 0 else scratch
            in_scratch = False
            for b in lists[row]:
                # Visit each pair once, with the smaller set as b.
                size = starts[b + 1] - starts[b] if b >= 0 else 0
                if size == 0 or size > len(members_a) or (size == len(members_a) and b >= a):
                    continue
                is_cacheable = max(ranks[a], ranks[b]) < len(cache)
                overlap = cache[ranks[a], ranks[b]] if is_cacheable else -1
                if overlap < 0:
                    if slots[a] < 0 and not in_scratch:
                        in_scratch = True
                        for member in members_a:
                            scratch[member >> 6] |= _get_bit(member)
                    overlap = 0
                    if slots[b] >= 0:
                        for word in range(len(scratch)):
                            overlap += _count_bits(bits_a[word] & bits[slots[b], word])
                    else:
                        for member in members[starts[b] : starts[b + 1]]:
                            overlap += (bits_a[member >> 6] & _get_bit(member)) != 0
                    if is_cacheable:
                        cache[ranks[a], ranks[b]] = overlap
                totals[row] += overlap / np.sqrt(size * len(members_a))
            if in_scratch:
                for member in members_a:
                    scratch[member >> 6] = 0
    return totals
