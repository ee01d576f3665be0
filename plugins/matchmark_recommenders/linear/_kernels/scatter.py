"""base + h W, for sparse h and W."""

from typing import NamedTuple

import numpy as np

import matchmark as mm
from matchmark_recommenders.simd import SIMD_WIDTH, alloc_padded, load, store

_SCATTER_COST = 6  # dense cells that are added in the time of one scattered link
_Queries = tuple[mm.Array, mm.Array, mm.Array]  # users, ranges, items


class SplitMatrix(NamedTuple):
    """A matrix with its densest columns first. Each row is a dense head, then a sparse tail."""

    positions: mm.Indexes  # the permuted position of each column
    head_starts: mm.Integers
    heads: mm.Array  # concatenated into a matrix of one row
    tails: mm.Rows


def wrap_matrix(w: mm.Rows) -> SplitMatrix:
    positions = np.arange(len(w.starts) - 1, dtype=np.int32)
    return _freeze_arrays(positions, np.zeros_like(w.starts), alloc_padded(1, 0), w)


def split_matrix(w: mm.Rows) -> SplitMatrix:
    """Split the square matrix `w`, with the head lengths that minimise the cost of adding a row."""
    n = len(w.starts) - 1
    order = np.argsort(-np.bincount(w.columns, minlength=n), kind="stable")
    positions, lengths = np.argsort(order).astype(np.int32), np.zeros((2, n + 1), np.int64)
    _compute_lengths(w, positions, lengths[0, 1:], lengths[1, 1:])
    head_starts, starts = lengths.cumsum(axis=1)
    heads = alloc_padded(1, head_starts[-1])
    tails = mm.Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    _fill_matrix(w, SplitMatrix(positions, head_starts, heads, tails))
    return _freeze_arrays(positions, head_starts, heads, tails)


def _freeze_arrays(
    positions: mm.Array, head_starts: mm.Array, heads: mm.Array, tails: mm.Rows
) -> SplitMatrix:
    """Make all arrays read-only, so that the kernels compile for one signature only."""
    arrays: list[mm.Array] = [positions, head_starts, heads, *tails]
    arrays = [mm.read_only(array, array.dtype.type) for array in arrays]
    return SplitMatrix(arrays[0], arrays[1], arrays[2], mm.Rows(*arrays[3:]))


@mm.kernel
def _compute_lengths(w: mm.Rows, positions: mm.Indexes, heads: mm.Array, tails: mm.Array) -> None:
    counts = np.zeros(len(positions) // SIMD_WIDTH + 1, np.int64)
    for row in range(len(positions)):
        for j in range(w.starts[row], w.starts[row + 1]):
            counts[positions[w.columns[j]] // SIMD_WIDTH] += 1
        n_tail = tails[row] = w.starts[row + 1] - w.starts[row]
        for block in range(min(len(counts), _SCATTER_COST * n_tail // SIMD_WIDTH)):
            n_tail, length = n_tail - counts[block], SIMD_WIDTH * (block + 1)
            if length + _SCATTER_COST * n_tail < heads[row] + _SCATTER_COST * tails[row]:
                heads[row], tails[row] = length, n_tail
        for j in range(w.starts[row], w.starts[row + 1]):
            counts[positions[w.columns[j]] // SIMD_WIDTH] = 0


@mm.kernel
def _fill_matrix(w: mm.Rows, matrix: SplitMatrix) -> None:
    positions, head_starts, heads, (_, columns, values) = matrix
    end = 0
    for row in range(len(positions)):
        head = heads[0, head_starts[row] : head_starts[row + 1]]
        for j in range(w.starts[row], w.starts[row + 1]):
            index = positions[w.columns[j]]
            if index < len(head):
                head[index] += w.values[j]
            else:
                columns[end], values[end] = index, w.values[j]
                end += 1


def score_ranges(
    h: mm.Rows, w: SplitMatrix, base: mm.Array, users: mm.Array, ranges: mm.Array, items: mm.Array
) -> mm.Array:
    """Return the concatenated scores of items[first:last], for each user's row of `ranges`."""
    scores, sums = np.empty(np.diff(ranges).sum(), base.dtype), alloc_padded(1, len(base))
    users, items = mm.read_only(users, np.int32), mm.read_only(items, np.int32)
    _fill_scores(h, w, base, (users, mm.read_only(ranges, np.int64), items), sums, scores)
    return scores


@mm.kernel(_nrt=False)
def _fill_scores(
    h: mm.Rows, w: SplitMatrix, base: mm.Array, queries: _Queries, sums: mm.Array, scores: mm.Array
) -> None:
    """Only the requested entries of `sums` must be reset: the others are never read."""
    positions, head_starts, heads, (starts, columns, values) = w
    (users, ranges, items), end = queries, 0
    for k, user in enumerate(users):
        requested, out = items[ranges[k, 0] : ranges[k, 1]], scores[end:]
        if SIMD_WIDTH * len(requested) > len(base):
            sums[0, :] = 0
        else:
            for item in requested:
                sums[0, positions[item]] = 0
        for entry in range(h.starts[user], h.starts[user + 1]):
            source, strength = h.columns[entry], h.values[entry]
            first = head_starts[source]
            for f in range(0, head_starts[source + 1] - first, SIMD_WIDTH):
                store(sums, 0, f, load(sums, 0, f) + strength * load(heads, 0, first + f))
            for j in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
                sums[0, np.uint32(columns[j])] += strength * values[j]
        for index in range(len(requested)):
            item = np.uint32(requested[index])
            out[index] = base[item] + sums[0, np.uint32(positions[item])]
        end += len(requested)
