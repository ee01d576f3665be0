"""Gibbs sampling of each user or item vector from its Gaussian posterior."""

from typing import NamedTuple

import numpy as np

import matchmark as mm
from matchmark_recommenders.simd import SIMD_WIDTH, broadcast, dot, load, store

_BATCH_SIZE = 96  # vectors gathered per batch: few enough to stay in the L1 cache


class State(NamedTuple):
    """The chain's state for users or for items. A padded vector holds the factors, then a bias."""

    rows: mm.Rows
    rank: int
    draws: mm.Array
    means: mm.Array
    weights: mm.Array  # the noise precision of r_xi is the user's weight times the item's


@mm.kernel
def draw_vectors(side: State, other: State, prior: mm.Array, shift: mm.Array, chunk: slice) -> None:
    """Regress each row's ratings, minus the biases of `other`, on its factors and a constant.

    `prior` is a precision matrix, and `shift` is its product with each row's prior mean.
    `side.draws` holds standard normal noise on entry, and the samples on return.
    """
    (rows, rank, draws, means, weights), vectors = side, other.draws
    width, target = draws.shape[1], rank + 1
    scratch = np.empty((width + _BATCH_SIZE, width), np.float32)
    system, design = scratch[:width], scratch[width:]
    for row in range(chunk.start, chunk.stop):
        for a in range(width):
            for f in range(0, width, SIMD_WIDTH):
                store(system, a, f, load(prior, a, f))
            system[a, target] = shift[row, a]
        for start in range(rows.starts[row], rows.starts[row + 1], _BATCH_SIZE):
            count = min(_BATCH_SIZE, rows.starts[row + 1] - start)
            for n in range(count):
                column = rows.columns[start + n]
                root = np.sqrt(weights[row] * other.weights[column])
                for f in range(0, width, SIMD_WIDTH):
                    store(design, n, f, broadcast(root) * load(vectors, column, f))
                design[n, rank] = root
                design[n, target] = root * (rows.values[start + n] - vectors[column, rank])
            _add_gram(design, count, system)
        _factorise_cholesky(system, target)
        for a in range(target):
            means[row, a] = system[a, target]
            draws[row, a] += system[a, target]
        _back_solve(system, target, row, means, draws)


@mm.kernel
def _add_gram(design: mm.Array, count: int, system: mm.Array) -> None:
    """Add design.T @ design to the upper triangle, eight rows of sums at a time in registers."""
    for a in range(0, len(system), 8):
        for f in range(a - a % SIMD_WIDTH, len(system), SIMD_WIDTH):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast(0)
            for n in range(count):
                segment = load(design, n, f)
                s0 += segment * broadcast(design[n, a])
                s1 += segment * broadcast(design[n, a + 1])
                s2 += segment * broadcast(design[n, a + 2])
                s3 += segment * broadcast(design[n, a + 3])
                s4 += segment * broadcast(design[n, a + 4])
                s5 += segment * broadcast(design[n, a + 5])
                s6 += segment * broadcast(design[n, a + 6])
                s7 += segment * broadcast(design[n, a + 7])
            for step, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(system, a + step, f, load(system, a + step, f) + sums)


@mm.kernel
def _factorise_cholesky(system: mm.Array, size: int) -> None:
    """Factorise in place: [A | b] becomes [R | R'^-1 b] with R'R = A, in the upper triangle."""
    width = len(system)
    for a in range(size):
        scale = broadcast(1 / np.sqrt(system[a, a]))
        for f in range(a - a % SIMD_WIDTH, width, SIMD_WIDTH):
            store(system, a, f, scale * load(system, a, f))
        for f in range(a - a % SIMD_WIDTH, width, SIMD_WIDTH):
            pivot = load(system, a, f)
            for b in range(a + 1, min(f + SIMD_WIDTH, size)):
                store(system, b, f, load(system, b, f) - broadcast(system[a, b]) * pivot)


@mm.kernel
def _back_solve(system: mm.Array, size: int, row: int, means: mm.Array, draws: mm.Array) -> None:
    """Multiply the row of `means`, and of `draws`, by R^-1."""
    for a in range(size - 1, -1, -1):
        mean = means[row, a] = means[row, a] / system[a, a]
        draw = draws[row, a] = draws[row, a] / system[a, a]
        for b in range(a):
            means[row, b] -= system[b, a] * mean
            draws[row, b] -= system[b, a] * draw


@mm.kernel
def sum_squared_errors(side: State, other: State, chunk: slice) -> mm.Floats:
    (starts, columns, values), p, q = side.rows, side.draws, other.draws
    first, sums = chunk.start, np.zeros(chunk.stop - chunk.start)
    for x in range(first, chunk.stop):
        b_x = p[x, side.rank]
        for entry in range(starts[x], starts[x + 1]):
            i = columns[entry]
            # The full dot product includes the product of the two biases; replace it by their sum.
            estimate = dot(p, x, q, i) - b_x * q[i, side.rank] + b_x + q[i, side.rank]
            sums[x - first] += other.weights[i] * (values[entry] - estimate) ** 2
    return sums
