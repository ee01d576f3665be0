"""Averages over the k most similar rows that have a column, for every cell of a grid."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

import matchmark as mm
from matchmark_recommenders import simd
from matchmark_recommenders.simd import LANES, fill_lanes, load_lanes, store_lanes, where

_Formula = tuple[int, float, bool, float]  # k, damping, whether to sum instead of average, unit
_STRIDE = 16  # neighbours between two checks of the counts
_MARGIN = 0.999  # a margin far larger than float32 rounding error


class GridTask(NamedTuple):
    """Add the average of `ranked`'s row r and `columns[c]` to `out[cells[0][r] + cells[1][c]]`."""

    by_column: mm.Rows
    columns: mm.Indexes
    ranked: mm.Rows  # each row's neighbours, by descending similarity
    formula: _Formula
    cells: tuple[mm.Integers, mm.Integers]
    out: mm.Floats


@mm.kernel(_nrt=False)
def average_dense_columns(task: GridTask, dense: mm.Array, averages: mm.Floats) -> None:
    """Use a lane for each column, and scan a row's neighbours until every lane has `k`."""
    by_column, columns, (starts, neighbours, similarities), formula, cells, out = task
    zero, one, k = fill_lanes(0, dense), fill_lanes(1, dense), fill_lanes(formula[0], dense)
    for first in range(0, len(columns), LANES):
        simd.scatter_rows(by_column, columns, first, dense, np.bool_(False))
        for row in range(len(starts) - 1):
            total = weight_sum = fill_lanes(0, averages)
            count = zero
            for start in range(starts[row], starts[row + 1], _STRIDE):
                stop = min(start + _STRIDE, starts[row + 1])
                for entry in range(np.uint64(start), np.uint64(stop)):
                    value = load_lanes(dense, np.uint32(neighbours[entry]))
                    present = value == value
                    is_near = present & (count < k)
                    weight = fill_lanes(similarities[entry], averages)
                    updated = simd.multiply_add(weight, simd.to_float64(value), total)
                    total = where(is_near, updated, total)
                    weight_sum = where(is_near, weight_sum + weight, weight_sum)
                    count += where(present, one, zero)
                if not simd.to_bitmask(count < k):
                    break
            store_lanes(averages, 0, _finish_average(total, weight_sum, formula, averages))
            for lane in range(min(LANES, len(columns) - first)):
                out[np.uint64(cells[0][row] + cells[1][first + lane])] += averages[0, lane]
        simd.scatter_rows(by_column, columns, first, dense, np.bool_(True))


@mm.kernel(_nrt=False)
def average_sparse_columns(task: GridTask, gaps: mm.Floats, panels: tuple[mm.Array, ...]) -> None:
    """Use a lane for each row, and select the k lowest ranks among a column's entries.

    `panels` holds each other row's neighbour rank, its similarity (0 for a non-neighbour), and two
    scratch buffers. A column is skipped if no average can reach its value in `gaps`.
    """
    by_column, columns, ranked, formula, cells, out = task
    (starts, others, values), k, n_rows = by_column, formula[0], len(ranked.starts) - 1
    ranks, similarities, gathered, averages = panels
    unranked, zero, no_weight = ranks[0, 0], fill_lanes(0, averages), fill_lanes(0, similarities)
    for first in range(0, n_rows, LANES):
        n_lanes, max_length = min(LANES, n_rows - first), 0
        for lane in range(n_lanes):
            start, end = ranked.starts[first + lane], ranked.starts[first + lane + 1]
            max_length = max(max_length, end - start)
            for entry in range(np.uint64(start), np.uint64(end)):
                other = np.uint32(ranked.columns[entry])
                ranks[other, lane] = np.int64(entry) - start
                similarities[other, lane] = ranked.values[entry]
        for index in range(len(columns) if max_length else 0):
            start, end = starts[columns[index]], starts[columns[index] + 1]
            gap = gaps[index]
            if gap > 0 and _is_below_gap(by_column, start, end, gap, formula, panels):
                end = start
            limit = fill_lanes(unranked, ranks)
            if min(end - start, max_length) > k:
                limit = _find_rank_limit(ranks, others, (start, end), k, max_length, gathered)
            total = weight_sum = zero
            for entry in range(np.uint64(start), np.uint64(end)):
                other = np.uint32(others[entry])
                is_near = load_lanes(ranks, other) < limit
                weight = simd.to_float64(where(is_near, load_lanes(similarities, other), no_weight))
                total = simd.multiply_add(weight, fill_lanes(values[entry], averages), total)
                weight_sum += weight
            slot = index % len(averages)
            store_lanes(averages, slot, _finish_average(total, weight_sum, formula, averages))
            # Consecutive rows are far apart in memory, so writes are batched by row.
            if slot + 1 == len(averages) or index + 1 == len(columns):
                for lane in range(n_lanes):
                    row_cell = cells[0][first + lane]
                    for j in range(np.uint64(slot + 1)):
                        cell = row_cell + cells[1][np.uint64(index - slot) + j]
                        out[np.uint64(cell)] += averages[j, lane]
        for entry in range(ranked.starts[first], ranked.starts[first + n_lanes]):
            store_lanes(ranks, ranked.columns[entry], fill_lanes(unranked, ranks))
            store_lanes(similarities, ranked.columns[entry], no_weight)


@mm.kernel(inline="always")
def _finish_average(total: Any, weight_sum: Any, formula: _Formula, averages: mm.Floats) -> Any:
    (_, damping, summed, unit), zero = formula, fill_lanes(0, averages)
    average = total if summed else total / (weight_sum + fill_lanes(damping, averages))
    return where(zero < weight_sum, fill_lanes(unit, averages) * average, zero)


@mm.kernel(inline="always")
def _is_below_gap(
    by_column: mm.Rows, start: int, end: int, gap: float, formula: _Formula, panels: Any
) -> bool:
    """Return whether, in every lane, the average of these entries is certainly below `gap`.

    An average above t has sum of s (value - t) > t * damping. For any k entries, that sum is at
    most the sum over all values above t, which are few.
    """
    (_, others, values), similarities = by_column, panels[1]
    if end + LANES > len(values):  # the last load would be out of bounds
        return False
    t, excess = np.float32(gap / formula[3] * _MARGIN), fill_lanes(0, values)
    for first in range(start, end, LANES):
        above = simd.to_bitmask(fill_lanes(t, values) < load_lanes(values[first:], 0))
        above &= (1 << min(end - first, LANES)) - 1
        while above:
            entry, above = np.uint64(first + trailing_zeros(above)), above & (above - 1)
            similarity = load_lanes(similarities, np.uint32(others[entry]))
            excess += similarity * fill_lanes(values[entry] - t, values)
    return not simd.to_bitmask(fill_lanes(t * formula[1] * _MARGIN, values) < excess)


@mm.kernel(inline="always")
def _find_rank_limit(
    ranks: mm.Array, others: mm.Indexes, bounds: Any, k: int, max_length: int, gathered: mm.Array
) -> Any:
    """Return, per lane, the largest limit with at most `k` of `others[start:end]` ranked below."""
    start, end = bounds
    # A 1 that is not a compile-time constant keeps each count to a single masked addition.
    n, zero, one = end - start, fill_lanes(0, ranks), fill_lanes(min(k, 1), ranks)
    for j in range(np.uint64(n)):
        store_lanes(gathered, j, load_lanes(ranks, np.uint32(others[np.uint64(start) + j])))
    for j in range(n, n + 3):
        store_lanes(gathered, j, fill_lanes(np.iinfo(ranks.dtype).max, ranks))
    limit, bit = zero, 1
    while 2 * bit <= max_length:
        bit *= 2
    while bit:
        trial = limit + fill_lanes(bit, ranks)
        a = b = c = d = zero  # four accumulators break the dependency chain
        for j in range(0, n, 4):
            a = where(load_lanes(gathered, j) < trial, a + one, a)
            b = where(load_lanes(gathered, j + 1) < trial, b + one, b)
            c = where(load_lanes(gathered, j + 2) < trial, c + one, c)
            d = where(load_lanes(gathered, j + 3) < trial, d + one, d)
        limit = where(a + b + c + d < fill_lanes(k + 1, ranks), trial, limit)
        bit //= 2
    return limit
