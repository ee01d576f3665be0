"""A compressed sparse row (CSR) matrix as three arrays."""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from matchmark._util.arrays import Array, Indexes, Integers, read_only


class Rows(NamedTuple):
    """A CSR matrix that a kernel accepts: row r has the entries `starts[r]:starts[r + 1]`."""

    starts: Integers
    columns: Indexes
    values: Array

    @classmethod
    def from_sorted(cls, rows: Array, columns: Array, values: Array, n_rows: int) -> Rows:
        """Build `n_rows` rows from the entries `rows`, `columns` and `values`, sorted by row."""
        starts = np.searchsorted(rows, np.arange(n_rows + 1, dtype=rows.dtype))
        return create_read_only_rows(starts, columns, values)

    def to_scipy(self, n_columns: int) -> sparse.csr_array:
        """Return a writable copy as a scipy matrix with `n_columns` columns."""
        fits_int32 = len(self.columns) <= np.iinfo(np.int32).max
        starts = self.starts.astype(np.int32) if fits_int32 else self.starts
        shape = (len(starts) - 1, n_columns)
        return sparse.csr_array((self.values, self.columns, starts), shape=shape, copy=True)


def create_read_only_rows(starts: Array, columns: Array, values: Array) -> Rows:
    starts, columns = read_only(starts, np.int64), read_only(columns, np.int32)
    return Rows(starts, columns, read_only(values, values.dtype.type))
