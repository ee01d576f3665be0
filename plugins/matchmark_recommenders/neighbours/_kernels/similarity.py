"""Kernels for the similarities of a batch of sparse rows to the other rows."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

import matchmark as mm
from matchmark_recommenders import simd
from matchmark_recommenders.simd import LANES, fill_lanes, load_lanes, store_lanes, where

JACCARD, COSINE, PEARSON = range(3)
_Measure = tuple[int, np.float32]  # the formula and the shrinkage
_XY, _XX, _YY, _COUNT = range(4)
_EPSILON = np.float32(1e-6)  # smaller similarities are float32 rounding error


class Pool(NamedTuple):
    """The rows that are searched for neighbours. The kernels use indexes into `members`."""

    members: mm.Indexes
    norms: mm.Array
    by_column: mm.Rows


class Candidates(NamedTuple):
    """Row r is compared only with the members of the groups in `groups[r]`."""

    groups: mm.Rows
    members: mm.Rows


_Inputs = tuple[mm.Rows, Pool, tuple[mm.Rows, mm.Array], _Measure]  # matrix, pool, queries, measure


@mm.kernel(_nrt=False)
def sum_over_entries(matrix: mm.Rows, rows: mm.Array, amounts: mm.Array, sums: mm.Array) -> None:
    for index in range(len(rows)):
        for entry in range(matrix.starts[rows[index]], matrix.starts[rows[index] + 1]):
            sums[index] += amounts[matrix.columns[entry]]


@mm.kernel(_nrt=False)
def compare_densely(
    inputs: _Inputs, rows: mm.Indexes, panels: tuple[mm.Array, mm.Array], out: mm.Array
) -> None:
    """Compute the similarity of these query `rows` to each member, one member per lane.

    The first panel receives the members' values by column, and is NaN elsewhere. The sums are
    bitwise equal to those of `compare_sparsely`.
    """
    by_row, pool, ((starts, columns, values), query_norms), measure = inputs
    dense, sums = panels
    zero, one = fill_lanes(0, dense), fill_lanes(1, dense)
    needs_all_sums = (measure[0] != COSINE) | (measure[1] > 0)
    for first in range(0, len(pool.members), LANES):
        n_lanes = min(LANES, len(pool.members) - first)
        simd.scatter_rows(by_row, pool.members, first, dense, np.bool_(False))
        for index in range(len(rows)):
            row, xy, xx, yy, count = rows[index], zero, zero, zero, zero
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                x = fill_lanes(values[entry], dense)
                y = load_lanes(dense, np.uint32(columns[entry]))
                common = y == y
                xy = where(common, xy + x * y, xy)
                if needs_all_sums:
                    xx, yy = where(common, xx + x * x, xx), where(common, yy + y * y, yy)
                    count = where(common, count + one, count)
            store_lanes(sums, _XY, xy)
            store_lanes(sums, _XX, xx)
            store_lanes(sums, _YY, yy)
            store_lanes(sums, _COUNT, count)
            norm = query_norms[row]
            for j in range(np.uint64(n_lanes)):
                terms = sums[_XY, j], sums[_XX, j], sums[_YY, j], sums[_COUNT, j]
                other = np.uint64(first) + j
                out[index, other] = _compute_similarity(measure, terms, norm, pool.norms[other])
        simd.scatter_rows(by_row, pool.members, first, dense, np.bool_(True))


@mm.kernel(_nrt=False)
def compact_rows(
    dense: mm.Array, diagonal: mm.Integers, negatives: bool, starts: mm.Integers, out: mm.Indexes
) -> None:
    """Compact the retained similarities to the front of `dense`, a flattened matrix."""
    width, end = np.uint64(len(dense) // len(diagonal)), np.uint64(0)
    for index in range(len(diagonal)):
        first, self_index = np.uint64(index) * width, np.uint64(diagonal[index])
        for other in range(width):
            similarity = dense[first + other]
            out[end], dense[end] = other, similarity
            end += np.uint64(_is_retained(similarity, negatives) & (other != self_index))
        starts[index + 1] = end


@mm.kernel
def compare_sparsely(
    inputs: _Inputs,
    rows: mm.Indexes,
    diagonal: mm.Integers,
    negatives: bool,
    candidates: Candidates,
    restricted: bool,
    bounds: mm.Integers,
) -> tuple[mm.Integers, mm.Indexes, mm.Array]:
    """Return the similarities of these query `rows`, at most `bounds` for each row."""
    by_row, (members, norms, by_column), (query_rows, query_norms), measure = inputs
    capacity = bounds.sum() + 1
    n_rows = len(norms) if capacity > 1 else 0  # with nothing to compare, no scratch is needed
    starts = np.zeros(len(rows) + 1, np.int64)
    neighbours, similarities = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    sums, gathered = np.zeros(4 * n_rows, np.float32), np.empty(4 * n_rows, np.float32)
    dense = np.zeros(2 * (len(by_column.starts) - 1) * restricted, np.float32)
    seen_by, scores = np.zeros(n_rows, np.int32), np.empty(n_rows, np.float32)
    buffer, all_rows = np.empty(n_rows + 1, np.int32), np.arange(n_rows, dtype=np.int32)

    end = np.uint64(0)
    for i, row in enumerate(rows):
        if bounds[i]:
            is_subset = restricted or bounds[i] < n_rows
            others = _get_union(candidates, row, seen_by, i + 1, buffer) if is_subset else all_rows
            if restricted:
                row_sums = _sum_by_row(query_rows, by_row, row, members[others], dense, gathered)
            else:
                _sum_by_column(query_rows, by_column, row, sums)
                row_sums = _gather_sums(sums, others, gathered) if is_subset else sums
            _apply_formula(measure, norms, query_norms[row], others, row_sums, scores)
            for j, other in enumerate(others):
                neighbours[end], similarities[end] = other, scores[j]
                end += np.uint64(_is_retained(scores[j], negatives) & (other != diagonal[i]))
        starts[i + 1] = end
    return starts, neighbours[: starts[-1]], similarities[: starts[-1]]


@mm.kernel
def _get_union(
    candidates: Candidates, row: int, seen_by: mm.Indexes, mark: int, out: mm.Indexes
) -> mm.Indexes:
    (groups, members), count = candidates, 0
    for group in groups.columns[groups.starts[row] : groups.starts[row + 1]]:
        for member in members.columns[members.starts[group] : members.starts[group + 1]]:
            out[count] = member
            count += seen_by[member] != mark
            seen_by[member] = mark
    return out[:count]


@mm.kernel
def _sum_by_column(by_row: mm.Rows, by_column: mm.Rows, row: int, sums: mm.Array) -> None:
    """Accumulate xy, xx, yy and 1 over common columns, for every row that overlaps `row`."""
    starts, others, values = by_column
    for entry in range(by_row.starts[row], by_row.starts[row + 1]):
        column, x = by_row.columns[entry], by_row.values[entry]
        for common in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            _add_products(sums, others[common], x, values[common])


@mm.kernel
def _sum_by_row(
    queries: mm.Rows, by_row: mm.Rows, row: int, others: mm.Indexes, dense: mm.Array, sums: mm.Array
) -> mm.Array:
    """Return the sums of `_sum_by_column`, bitwise equal, for the rows `others` only."""
    starts, columns, values = by_row
    terms = slice(queries.starts[row], queries.starts[row + 1])
    for index, column in enumerate(queries.columns[terms]):
        dense[2 * column], dense[2 * column + 1] = queries.values[terms.start + index], 1
    for j, other in enumerate(others):
        xy = xx = yy = count = np.float32(0)
        for entry in range(np.uint64(starts[other]), np.uint64(starts[other + 1])):
            slot, y = np.uint64(2 * columns[entry]), values[entry]
            x, common = dense[slot], dense[slot + np.uint64(1)]
            xy, xx, yy, count = xy + x * y, xx + x * x, yy + common * y * y, count + common
        sums[4 * j + _XY], sums[4 * j + _XX] = xy, xx
        sums[4 * j + _YY], sums[4 * j + _COUNT] = yy, count
    for column in queries.columns[terms]:
        dense[2 * column] = dense[2 * column + 1] = 0
    return sums


@mm.kernel
def _gather_sums(sums: mm.Array, others: mm.Indexes, gathered: mm.Array) -> mm.Array:
    for j, other in enumerate(others):
        for index in range(4):
            gathered[4 * j + index], sums[4 * other + index] = sums[4 * other + index], 0
    return gathered


@mm.kernel
def _apply_formula(
    measure: _Measure, norms: mm.Array, norm: float, others: mm.Array, sums: mm.Array, out: mm.Array
) -> None:
    for j in range(len(others)):
        out[j] = norms[np.uint32(others[j])]
    for j in range(len(others)):
        terms = sums[4 * j + _XY], sums[4 * j + _XX], sums[4 * j + _YY], sums[4 * j + _COUNT]
        out[j] = _compute_similarity(measure, terms, norm, out[j])
    for j in range(4 * len(others)):
        sums[j] = 0  # reset for the next row


@mm.kernel(inline="always")
def _compute_similarity(measure: _Measure, sums: Any, norm: Any, other_norm: Any) -> Any:
    """Apply `measure` to `sums` over common columns. For Jaccard a norm is the row's length."""
    (formula, shrinkage), (xy, xx, yy, count), one = measure, sums, np.float32(1)
    if formula == PEARSON:
        similarity = xy / (np.sqrt(xx) * np.sqrt(yy))
    elif formula == COSINE:
        similarity = xy / (norm * other_norm)
    else:
        similarity = count / (norm + other_norm - count)
    shrunk = (count - one) / (count - one + shrinkage) if shrinkage else one
    return similarity * shrunk if abs(similarity) > _EPSILON else np.float32(0)


@mm.kernel(inline="always")
def _is_retained(similarity: Any, negatives: bool) -> Any:
    return (similarity > 0) | (negatives & (similarity < 0))


@intrinsic  # type: ignore[untyped-decorator]
def _add_products(_: Any, sums: Any, slot: Any, x: Any, y: Any) -> Any:
    """sums[4 * slot : 4 * slot + 4] += (x, x, y, 1) * (y, x, y, 1), as one vector operation.

    This is the innermost step of a sparse comparison, and numba would not vectorise it.
    """

    def emit_update(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, slot, x, y = arguments
        float4 = ir.VectorType(ir.FloatType(), 4)

        def pack_vector(*numbers: Any) -> Any:
            vector = ir.Constant(float4, [1.0] * 4)
            for index, value in enumerate(numbers):
                vector = builder.insert_element(vector, value, ir.IntType(32)(index))
            return vector

        data = context.make_array(signature.args[0])(context, builder, array).data
        address = builder.gep(builder.bitcast(data, float4.as_pointer()), [slot])
        products = builder.fmul(pack_vector(x, x, y), pack_vector(y, x, y))
        builder.store(builder.fadd(builder.load(address, align=4), products), address, align=4)

    return types.void(sums, slot, types.float32, types.float32), emit_update
