"""The least-squares step of `ials`."""

from typing import Any

import numpy as np

import matchmark as mm
from matchmark_recommenders import simd
from matchmark_recommenders.conjugate_gradients import solve_cg
from matchmark_recommenders.linalg import VECTORISE, chunk_rows

_MAX_STEPS, _TOLERANCE = 4, 0.01
_PREFETCH_DISTANCE = 16


def solve_rows(rows: mm.Rows, x: mm.Array, y: mm.Array) -> None:
    """Update each x towards the solution of (I + sum w y y') x = sum (1 + w) y, over its row."""
    width, chunks = y.shape[1], chunk_rows(rows)
    shape = tuple(range(0, width, simd.SIMD_WIDTH))  # its length is a compile-time constant
    mm.parallel(lambda s: _solve_chunk(rows, s, x, y, shape, simd.alloc_padded(3, width)), chunks)


# Reference counting would cost more than solving a short row, so the caller allocates.
@mm.kernel(fastmath=VECTORISE, _nrt=False)
def _solve_chunk(
    rows: mm.Rows, chunk: slice, x: mm.Array, y: mm.Array, shape: tuple[int, ...], buffers: mm.Array
) -> None:
    residual, direction, product = buffers[0], buffers[1], buffers[2]
    for row in range(chunk.start, chunk.stop):
        _apply_system((rows, row, y, shape, np.float32(1)), x[row], product)
        for f in range(len(product)):
            residual[f] = -product[f]
        system, vectors = (rows, row, y, shape, np.float32(0)), (residual, direction, product)
        solve_cg(_apply_system, system, x[row], vectors, _MAX_STEPS, _TOLERANCE)


@mm.kernel(_nrt=False, forceinline=True)
def _apply_system(system: Any, vector: mm.Array, result: mm.Array) -> None:
    """result = (I + sum w y y') vector - target * sum (1 + w) y."""
    (starts, columns, w), row, ys, shape, target = system
    total = v = simd.load_row(vector[None], 0, shape)
    last = np.uint64(len(columns) - 1)
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        upcoming = columns[min(entry + np.uint64(_PREFETCH_DISTANCE), last)]
        for block in range(len(shape)):
            mm.prefetch(ys, (upcoming, block * simd.SIMD_WIDTH))
        y = simd.load_row(ys, columns[entry], shape)
        total += (w[entry] * (simd.reduce_sum(y * v) - target) - target) * y
    simd.store(result[None], 0, 0, total)
