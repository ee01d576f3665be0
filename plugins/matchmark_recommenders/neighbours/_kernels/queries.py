"""Kernels for rounds of queries, which have too few users to amortise a pass over all ratings."""

import numpy as np

import matchmark as mm


@mm.kernel
def filter_rows(
    matrix: mm.Rows, rows: mm.Integers, is_kept: mm.Flags
) -> tuple[mm.Integers, mm.Indexes, mm.Array]:
    """Return `matrix[rows]` with only the columns in `is_kept`, in their original order."""
    capacity = 1
    for row in rows:
        capacity += matrix.starts[row + 1] - matrix.starts[row]
    starts, end = np.zeros(len(rows) + 1, np.int64), np.uint64(0)
    columns, values = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    for index, row in enumerate(rows):
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1])):
            column = matrix.columns[entry]
            columns[end], values[end] = column, matrix.values[entry]
            end += np.uint64(is_kept[np.uint32(column)])
        starts[index + 1] = end
    return starts, columns[: starts[-1]], values[: starts[-1]]


@mm.kernel
def average_neighbour_rows(
    by_row: mm.Rows,
    n_columns: int,
    ranked: mm.Rows,
    formula: tuple[int, float, bool, float],
    cells: tuple[mm.Integers, mm.Indexes],
    out: mm.Floats,
) -> None:
    """Add the averages of a `GridTask` to `out`, reading only the neighbours' rows of `by_row`.

    `cells` has the row of `out` for each row of `ranked`, and the columns that `out` holds.
    """
    (starts, columns, values), (k, damping, summed, unit) = by_row, formula
    counts, sums = np.zeros(n_columns, np.int32), np.empty((n_columns, 2))
    for index, row in enumerate(cells[0]):
        for rank in range(ranked.starts[index], ranked.starts[index + 1]):
            neighbour, weight = ranked.columns[rank], np.float64(ranked.values[rank])
            for entry in range(np.uint64(starts[neighbour]), np.uint64(starts[neighbour + 1])):
                column = np.uint32(columns[entry])
                if not counts[column]:
                    sums[column, 0] = sums[column, 1] = 0.0
                if counts[column] < k:
                    counts[column] += 1
                    sums[column, 0] += weight * values[entry]
                    sums[column, 1] += weight
        for j in range(len(cells[1])):
            column = np.uint32(cells[1][j])
            if counts[column]:
                divisor = 1.0 if summed else sums[column, 1] + damping
                out[row, j] += unit * (sums[column, 0] / divisor)
        counts[:] = 0
