"""Matrix Market and scipy's `.npz`, read as a table of row, column and value."""

import io
import re
from collections.abc import Sequence

import numpy as np
lazy from scipy.io import mmread
lazy from scipy.sparse import load_npz

from matchmark._util.arrays import Array
from matchmark.errors import InputError
from matchmark.readers.formats.sheet import Sheet
from matchmark.readers.formats.typed_sources import open_arrays


def open_matrix_market(name: str, content: bytes) -> Sheet:
    """Row and column ids start at 1, as in the file."""
    try:
        matrix = mmread(io.BytesIO(content + b"\n"), spmatrix=False)
    except (ValueError, OverflowError, MemoryError) as error:
        raise InputError(f"{name}: the Matrix Market file cannot be read ({error})") from None
    if isinstance(matrix, np.ndarray):  # dense files are in column-major order
        columns, rows = np.indices(matrix.T.shape).reshape(2, -1)
        values = matrix.T.ravel()
    else:
        rows, columns, values = matrix.row, matrix.col, matrix.data
    comments = re.match(rb"(%.*\n|\s*\n)*", content)
    first_row = (comments[0].count(b"\n") if comments else 0) + 2
    return _open_entries(name, [rows + 1, columns + 1, values], first_row)


def open_npz(name: str, content: bytes) -> Sheet:
    """Row and column ids start at 0. scipy does not unpickle."""
    try:
        matrix = load_npz(io.BytesIO(content))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        entries = matrix.tocoo()
        rows, columns = entries.coords
    except (ValueError, KeyError, NotImplementedError) as error:
        raise InputError(f"{name}: not a scipy.sparse.save_npz matrix ({error})") from None
    return _open_entries(name, [rows, columns, entries.data], 1)


def _open_entries(name: str, arrays: Sequence[Array], first_row: int) -> Sheet:
    """A matrix whose values are all 1 has no rating column."""
    rows, columns, values = arrays
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected real numbers, got dtype {values.dtype}")
    if not len(values):
        raise InputError(f"{name}: the matrix has no entries")
    if values.dtype.kind == "b":
        values = values.astype(np.int8)
    selected = [rows, columns] if (values == 1).all() else [rows, columns, values]
    return open_arrays(name, ["user", "item", "rating"][: len(selected)], selected, first_row)
