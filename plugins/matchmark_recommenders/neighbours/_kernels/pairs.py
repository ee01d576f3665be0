"""Sums over the k most similar rows that have a column, for single cells."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

import matchmark as mm
from matchmark_recommenders.simd import LANES, count_bits, fill_lanes, load_lanes, to_bitmask

_Batch = tuple[mm.Rows, mm.Indexes, mm.Integers, mm.Rows]
_Pairs = tuple[mm.Rows, mm.Integers]  # the result of `group_pairs`
_Scratch = tuple[mm.Array, mm.Array, mm.Array]


@mm.kernel(_nrt=False)
def sum_pairs(
    batch: _Batch, pairs: _Pairs, k: int, weighted: bool, scratch: _Scratch, out: mm.Floats
) -> None:
    """For each of `pairs` in the rows of `batch`, sum weight x value, and sum the weights."""
    (starts, others, values), rows, diagonal, similar = batch
    (requested, order), (dense, weights, nearest) = pairs, scratch
    for index in range(len(rows)):
        row = rows[index]
        first, last = np.uint64(similar.starts[index]), np.uint64(similar.starts[index + 1])
        if first == last and weighted:
            continue
        for entry in range(first, last):
            dense[np.uint32(similar.columns[entry])] = similar.values[entry]
        dense[diagonal[index]] = -1  # excludes the row from its own neighbours
        for pair in range(requested.starts[row], requested.starts[row + 1]):
            start, end = starts[requested.columns[pair]], starts[requested.columns[pair] + 1]
            for j in range(np.uint64(end - start)):
                weights[j] = dense[np.uint32(others[np.uint64(start) + j])]
            total = weight_sum = 0.0
            for j in range(select_top_k(weights, end - start, k, not weighted, nearest)):
                weight = np.float64(weights[nearest[j]]) if weighted else 1.0
                total += weight * values[start + nearest[j]]
                weight_sum += weight
            out[0, order[pair]], out[1, order[pair]] = total, weight_sum
        dense[diagonal[index]] = 0
        for entry in range(first, last):
            dense[np.uint32(similar.columns[entry])] = 0


@mm.kernel(_nrt=False)
def select_top_k(weights: mm.Array, n: int, k: int, with_zeros: bool, selected: mm.Array) -> int:
    """Write the indexes of the `k` largest positive `weights[:n]`. The lower index wins ties.

    Bisecting for a threshold takes a few vectorised counts. A heap would mispredict branches.
    `weights` must have LANES elements of padding.
    """
    low, high = np.float32(0), np.float32(2)
    threshold, blocks = low, range(n // LANES + 1)
    for j in range(LANES):
        weights[np.uint64(n + j)] = -1
    while True:
        above = 0
        for b in blocks:
            above += count_bits(to_bitmask(fill_lanes(threshold, weights) < load_lanes(weights, b)))
        if above == k or (above < k and not threshold):
            break
        low, high = (threshold, high) if above > k else (low, threshold)
        # Most similarities are near 0, so the first bisections are biased towards it.
        threshold = (low + high) * np.float32(0.5 if low else 0.25)
        if not low < threshold < high:
            threshold = high
            break
    count = 0
    for b in blocks:
        bits = to_bitmask(fill_lanes(threshold, weights) < load_lanes(weights, b))
        while bits:
            selected[count] = LANES * b + trailing_zeros(bits)
            count, bits = count + 1, bits & (bits - 1)
    if count < k and (threshold or with_zeros):
        for b in blocks:
            bits = to_bitmask(fill_lanes(threshold, weights) == load_lanes(weights, b))
            while bits and count < k:
                selected[count] = LANES * b + trailing_zeros(bits)
                count, bits = count + 1, bits & (bits - 1)
    return count
