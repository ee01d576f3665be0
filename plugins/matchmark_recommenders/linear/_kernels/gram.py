"""Gram matrices of sparse rows, their inverses, and single entries of products with those."""

import numpy as np

import matchmark as mm
from matchmark_recommenders.linalg import chunk_rows
from matchmark_recommenders.simd import SIMD_WIDTH, alloc_padded

_BLOCK_SIZE = 192  # rows; larger blocks waste arithmetic, and smaller ones need more passes
_PREFETCH_DISTANCE = 4


def compute_gram(rows: mm.Rows, columns: mm.Rows) -> mm.Array:
    """Return the padded lower triangle of A A', given A as `rows` and as `columns`.

    scipy's sparse product takes 11 times as long at the size of MovieLens 1M.
    """
    lower = alloc_padded(len(rows.starts) - 1, len(rows.starts) - 1)
    mm.parallel(lambda s: _add_gram(rows, columns, s.start, s.stop, lower), chunk_rows(rows))
    return lower


def invert_gram(lower: mm.Array, reg: float) -> mm.Array:
    """Return (G + reg I)^-1, overwriting `lower`, the lower triangle of G. NaN if singular.

    LAPACK takes 0.8 of the CPU time, but is single-threaded or depends on the thread count.
    """
    lower[np.diag_indices(len(lower))] += reg
    blocks = mm.spans(len(lower), _BLOCK_SIZE)
    try:
        for pivot in blocks:
            _sweep_block(lower, pivot, blocks)
    except np.linalg.LinAlgError:
        lower.fill(np.nan)

    def negate_and_mirror(block: slice) -> None:
        left, corner = lower[block, : block.start], lower[block, block]
        corner[:] = -np.tril(corner) - np.tril(corner, -1).T
        lower[: block.start, block] = np.negative(left, out=left).T

    mm.parallel(negate_and_mirror, blocks)
    return lower


def _sweep_block(a: mm.Array, k: slice, blocks: list[slice]) -> None:
    """Apply the sweep operator (Goodnight, 1979) to a lower triangle. All blocks give -A^-1.

    A_ij -= A_ik A_kk^-1 A_kj,   A_ik = A_ik A_kk^-1,   A_kk = -A_kk^-1,   for i and j other than k.
    """
    root = np.linalg.inv(np.linalg.cholesky(a[k, k].astype(float)))  # A_kk^-1 = root' root
    a[k, k], root = -root.T @ root, root.astype(np.float32)
    w, others = np.zeros((len(a), len(root)), np.float32), [i for i in blocks if i != k]

    def scale_block(i: slice) -> None:
        column = a[k, i].T if i.start < k.start else a[i, k]
        w[i] = column @ root.T
        column[:] = w[i] @ root

    def update_block(i: slice) -> None:
        a[i, : i.stop] -= w[i] @ w[: i.stop].T

    mm.parallel(scale_block, others)
    mm.parallel(update_block, others[::-1])  # longest first, for load balancing


def dot_rows(sparse: mm.Rows, a: mm.Indexes, dense: mm.Array, b: mm.Indexes) -> mm.Floats:
    """Return sparse[a[n]] . dense[b[n]] for each n."""
    dots, order = np.empty(len(a)), np.argsort(b)  # so that a dense row is fetched once
    chunks = mm.spans(len(a), 1 << 13)
    mm.parallel(lambda chunk: _fill_dots(sparse, a, dense, b, order[chunk], dots), chunks)
    return dots


@mm.kernel
def _add_gram(rows: mm.Rows, columns: mm.Rows, first: int, last: int, lower: mm.Array) -> None:
    starts, others, values = columns
    for row in range(first, last):
        sums = lower[row]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            column, value = rows.columns[entry], rows.values[entry]
            upcoming = starts[rows.columns[min(entry + _PREFETCH_DISTANCE, len(rows.columns) - 1)]]
            for ahead in range(upcoming, upcoming + 8 * SIMD_WIDTH, SIMD_WIDTH):
                mm.prefetch(others, ahead)
                mm.prefetch(values, ahead)
            for j in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                if others[j] > row:
                    break
                sums[np.uint32(others[j])] += value * values[j]


@mm.kernel
def _fill_dots(
    rows: mm.Rows, a: mm.Indexes, dense: mm.Array, b: mm.Indexes, order: mm.Integers, out: mm.Floats
) -> None:
    starts, columns, values = rows
    for n in order:
        row, total = dense[b[n]], 0.0
        for entry in range(np.uint64(starts[a[n]]), np.uint64(starts[a[n] + 1])):
            total += values[entry] * row[np.uint32(columns[entry])]
        out[n] = total
