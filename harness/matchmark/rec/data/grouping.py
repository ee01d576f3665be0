"""Counts, sums and transposition by index, without sorting or upcasting the indexes."""

import numpy as np

from matchmark._util.arrays import Array, Flags, Floats, Indexes, Integers
from matchmark._util.jit.kernel import kernel
from matchmark._util.jit.prefetch import prefetch
from matchmark._util.threads import parallel, spans
from matchmark.rec.data.sparse import Rows, create_read_only_rows


@kernel
def count_by_group(groups: Indexes, n_groups: int) -> Integers:
    counts = np.zeros(n_groups, np.int64)
    for group in groups:
        counts[group] += 1
    return counts


@kernel
def sum_by(groups: Indexes, values: Floats, n_groups: int) -> Floats:
    """Sum `values` by their index in `groups`, as `np.bincount(groups, values, n_groups)` does."""
    sums = np.zeros(n_groups)
    for entry in range(len(groups)):
        sums[groups[entry]] += values[entry]
    return sums


def contains_entries(rows: Rows, n_columns: int, indexes: Indexes, columns: Indexes) -> Flags:
    """Test whether row `indexes[r]` has an entry at each of `columns[r]`. Column -1 has none."""
    mask = np.empty(columns.shape, bool)

    def search_batch(batch: slice) -> None:
        marks = np.full(n_columns + 1, -1, np.int32)
        _search_rows(rows.starts, rows.columns, indexes[batch], columns[batch], marks, mask[batch])

    parallel(search_batch, spans(len(indexes), 1 + max(2**18, n_columns) // columns.shape[1]))
    return mask


@kernel(_nrt=False)
def _search_rows(
    starts: Integers, entries: Indexes, rows: Indexes, columns: Indexes, marks: Indexes, out: Flags
) -> None:
    for query in range(len(rows)):
        row = rows[query]
        if query == 0 or row != rows[query - 1]:
            for entry in range(starts[row], starts[row + 1]):
                marks[entries[entry]] = row
        for index in range(columns.shape[1]):
            out[query, index] = marks[columns[query, index]] == row


def transpose(rows: Rows, n_columns: int) -> Rows:
    """Transpose `rows`, a matrix with `n_columns` columns. The values keep their dtype."""
    starts = np.concatenate(([0], np.cumsum(count_by_group(rows.columns, n_columns))))
    columns, values = np.empty_like(rows.columns), np.empty_like(rows.values)
    _scatter_entries(rows, starts[:-1].copy(), columns, values)
    return create_read_only_rows(starts, columns, values)


@kernel
def _scatter_entries(rows: Rows, cursors: Integers, columns: Indexes, values: Array) -> None:
    for row in range(len(rows.starts) - 1):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            upcoming = cursors[rows.columns[min(entry + 24, len(columns) - 1)]]
            prefetch(columns, upcoming)
            prefetch(values, upcoming)
            column = rows.columns[entry]
            columns[cursors[column]] = row
            values[cursors[column]] = rows.values[entry]
            cursors[column] += 1
