"""Sparse matrices times blocks: dense matrices of `WIDTH` columns, which stay in the cache."""

import numpy as np

import matchmark as mm
from matchmark_recommenders.simd import SIMD_WIDTH, broadcast, load, store

WIDTH = 2 * SIMD_WIDTH


@mm.kernel
def multiply_block(rows: mm.Rows, block: mm.Array, out: mm.Array) -> None:
    for row in range(len(out)):
        left, right = _multiply_row(rows, row, block)
        store(out, row, 0, left)
        store(out, row, SIMD_WIDTH, right)


@mm.kernel
def run_chebyshev(rows: mm.Rows, x: mm.Array, a: float, b: float, y: mm.Array, z: mm.Array) -> None:
    """z = a y + b rows @ x - z, which is a step of Chebyshev's recurrence."""
    y_scale, product_scale = broadcast(a), broadcast(b)
    for row in range(len(z)):
        left, right = _multiply_row(rows, row, x)
        for f, half in ((0, left), (SIMD_WIDTH, right)):
            store(z, row, f, y_scale * load(y, row, f) + product_scale * half - load(z, row, f))


@mm.kernel
def scatter_product(h: mm.Rows, rows: mm.Rows, out: mm.Array) -> None:
    """out += (h @ rows).T."""
    for row in range(len(h.starts) - 1):
        for entry in range(h.starts[row], h.starts[row + 1]):
            source, value = h.columns[entry], h.values[entry]
            for j in range(np.uint64(rows.starts[source]), np.uint64(rows.starts[source + 1])):
                out[np.uint32(rows.columns[j]), row] += value * rows.values[j]


@mm.kernel
def combine_blocks(
    a: mm.Array, x: mm.Array, b: mm.Array, y: mm.Array, items: mm.Indexes, out: mm.Array
) -> None:
    """out = (a * x.T + b * y)[:, items], in blocks of 128 so that `x` stays in the cache."""
    for first in range(0, len(items), 128):
        batch = items[first : first + 128]
        for row in range(len(out)):
            sums = out[row, first : first + 128]
            for index in range(len(batch)):
                item = np.uint32(batch[index])
                sums[index] = a[item] * x[item, row] + b[item] * y[row, item]


@mm.kernel(inline="always")
def _multiply_row(rows: mm.Rows, row: int, block: mm.Array):  # type: ignore[no-untyped-def]
    left = right = broadcast(0)
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        column, value = rows.columns[entry], broadcast(rows.values[entry])
        left += value * load(block, column, 0)
        right += value * load(block, column, SIMD_WIDTH)
    return left, right
