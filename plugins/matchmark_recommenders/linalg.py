"""Multithreaded float32 products and decompositions of large matrices."""

from itertools import pairwise

import numpy as np

import matchmark as mm
from matchmark_recommenders import simd

VECTORISE = {"reassoc", "contract"}
"""Allows reassociating sums, so that they vectorise. NaN and infinity keep their semantics."""
_ROW_BATCH_SIZE = 2048


def chunk_rows(rows: mm.Rows, entries: int = 1 << 16) -> list[slice]:
    """Return row slices of about `entries` entries each. A row's overhead counts as 16 entries."""
    costs = rows.starts + 16 * np.arange(len(rows.starts))
    bounds = np.unique([*np.searchsorted(costs, np.arange(0, costs[-1], entries)), len(costs) - 1])
    return [slice(*ends) for ends in pairwise(bounds.tolist())]


def locate_rows(matrix: mm.Rows, rows: mm.Array) -> tuple[mm.Integers, mm.Integers]:
    """Return the row starts of `matrix[rows]`, and the indexes of its entries in `matrix`."""
    firsts = matrix.starts[rows]
    lengths = matrix.starts[1:][rows] - firsts
    starts = mm.read_only(np.append(0, np.cumsum(lengths)), np.int64)
    entries = np.repeat(firsts - starts[:-1], lengths)
    entries += np.arange(len(entries))
    return starts, entries


def fill_uniform(values: mm.Array, std: float, rng: np.random.Generator) -> mm.Array:
    """Fill a float32 array with uniform noise, which is far cheaper to draw than Gaussian."""
    rng.random(dtype=np.float32, out=values)
    values -= 0.5
    values *= std * 12**0.5
    return values


def matmul(left: mm.Array, right: mm.Array, out: mm.Array | None = None) -> mm.Array:
    """Return left @ right for a tall `left`."""
    right = np.ascontiguousarray(right, np.float32)
    result = np.empty((len(left), right.shape[1]), np.float32) if out is None else out
    chunks = mm.spans(len(left), _ROW_BATCH_SIZE)
    mm.parallel(lambda chunk: np.matmul(left[chunk], right, out=result[chunk]), chunks)
    return result


def matmul_tn(left: mm.Array, right: mm.Array) -> mm.Floats:
    """Return left.T @ right for two tall matrices."""
    size = max(_ROW_BATCH_SIZE, len(left) // 32)
    partials = mm.parallel(lambda chunk: left[chunk].T @ right[chunk], mm.spans(len(left), size))
    return np.sum(partials, axis=0, dtype=np.float64)


def sparse_matmul(rows: mm.Rows, dense: mm.Array) -> mm.Array:
    """Return rows @ dense in float32. This dominates `ease` ranking; scipy is twice as slow."""
    dense = np.ascontiguousarray(dense, np.float32)
    result = np.zeros((len(rows.starts) - 1, dense.shape[1]), np.float32)
    # Each chunk reloads a column block of `dense` into the cache, so it should reuse it often.
    chunks = chunk_rows(rows, max(1 << 16, min(32 * len(dense), 1 << 19)))
    mm.parallel(lambda s: _add_rows(rows, s.start, s.stop, dense, result), chunks)
    return result


def with_values(rows: mm.Rows, values: mm.Array) -> mm.Rows:
    return rows._replace(values=mm.read_only(values, np.float32))


def to_binary(rows: mm.Rows) -> mm.Rows:
    return with_values(rows, np.ones(len(rows.columns), np.float32))


def solve_by_row(rows: mm.Rows, vectors: mm.Array, common: mm.Floats, sums: mm.Array) -> mm.Floats:
    """For each row, solve (common + sum of value v v') z = sums[row], over its columns' v."""
    solutions = np.empty(sums.shape)

    def solve_chunk(chunk: slice) -> None:
        for row in range(chunk.start, chunk.stop):
            entries = slice(rows.starts[row], rows.starts[row + 1])
            v = vectors[rows.columns[entries]].astype(float)
            solutions[row] = np.linalg.solve(common + v.T * rows.values[entries] @ v, sums[row])

    mm.parallel(solve_chunk, chunk_rows(rows))
    return solutions


def compute_svd(
    rows: mm.Rows, n_columns: int, rank: int, rng: np.random.Generator
) -> tuple[mm.Array, mm.Floats, mm.Array]:
    """Return U, s, V with rows ~ U diag(s) V.T, by randomised subspace iteration.

    A matrix of lower rank than `rank` gives fewer columns. At the size of MovieLens 1M
    this takes 0.11 s; scikit-learn's takes 0.15 s and 0.85 s to import, and scipy's `svds` 0.7 s.
    """
    columns = mm.transpose(rows, n_columns)
    right = fill_uniform(np.empty((n_columns, rank + 10), np.float32), 1.0, rng)
    for _ in range(4):
        left = _orthonormalise_columns(sparse_matmul(rows, right))
        right = _orthonormalise_columns(sparse_matmul(columns, left))
    scaled = sparse_matmul(rows, right)
    s, axes = decompose_gram(matmul_tn(scaled, scaled), rank)
    return matmul(scaled, axes / s), s, matmul(right, axes)


def decompose_gram(gram: mm.Floats, max_rank: int | None = None) -> tuple[mm.Floats, mm.Floats]:
    """Return A's significant singular values and right vectors from A.T @ A, largest first."""
    eigenvalues, axes = np.linalg.eigh(gram)
    nonzero = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues.max(initial=0.0))[::-1][:max_rank]
    return np.sqrt(eigenvalues[nonzero]), axes[:, nonzero]


def _orthonormalise_columns(tall: mm.Array) -> mm.Array:
    s, axes = decompose_gram(matmul_tn(tall, tall))
    return matmul(tall, axes / s)


@mm.kernel(fastmath=VECTORISE)
def _add_rows(rows: mm.Rows, first: int, last: int, dense: mm.Array, sums: mm.Array) -> None:
    """Process blocks of columns, so that `dense` stays in the cache and the sums in registers."""
    (starts, columns, values), w = rows, simd.SIMD_WIDTH
    tail_start = dense.shape[1] - dense.shape[1] % (4 * w)
    for f in range(0, tail_start, 4 * w):
        for row in range(first, last):
            a = b = c = d = simd.broadcast(0)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                column, weight = columns[entry], simd.broadcast(values[entry])
                a += weight * simd.load(dense, column, f)
                b += weight * simd.load(dense, column, f + w)
                c += weight * simd.load(dense, column, f + 2 * w)
                d += weight * simd.load(dense, column, f + 3 * w)
            simd.store(sums, row, f, a)
            simd.store(sums, row, f + w, b)
            simd.store(sums, row, f + 2 * w, c)
            simd.store(sums, row, f + 3 * w, d)
    for row in range(first, last):
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            for g in range(np.uint64(tail_start), np.uint64(dense.shape[1])):
                sums[row, g] += value * dense[column, g]


class ProductSum:
    """A sum of products left @ right.T, stored as one product of bounded rank."""

    def __init__(self, n_left: int, n_right: int, rank: int, step: int) -> None:
        """Allocate for addends of `step` columns."""
        self.rank, self.n_columns = rank, 0
        width = rank + max(rank, step)
        self.left = np.empty((n_left, width), np.float32)
        self.right = np.empty((n_right, width), np.float32)

    def add(self, left: mm.Array, right: mm.Array) -> None:
        if self.n_columns + left.shape[1] > self.left.shape[1]:
            self.compress()
        free = slice(self.n_columns, self.n_columns + left.shape[1])
        self.left[:, free], self.right[:, free], self.n_columns = left, right, free.stop

    def compress(self) -> tuple[mm.Array, mm.Array]:
        """Truncate the sum to `rank` by SVD, and return its left and right factors."""
        left, right = self.left[:, : self.n_columns], self.right[:, : self.n_columns]
        roots = [axes * s for s, axes in (decompose_gram(matmul_tn(m, m)) for m in (left, right))]
        middle = roots[0].T @ roots[1]
        s, axes = decompose_gram(middle.T @ middle, self.rank)
        self.n_columns = len(s)
        left[:, : self.n_columns] = matmul(left, roots[1] @ axes / s**0.5)
        right[:, : self.n_columns] = matmul(right, roots[0] @ middle @ axes / s**1.5)
        return left[:, : self.n_columns], right[:, : self.n_columns]
