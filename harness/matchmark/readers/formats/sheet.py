"""The interface of every format: a preview of the first rows, and columns in chunks."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from matchmark._util.arrays import Array
from matchmark._util.arrow import to_arrow_strings
from matchmark.errors import InputError

HEAD_ROWS = 200


class EmptyTableError(InputError):
    """A file with no rows. An empty shard of a table is skipped."""


class SheetRow(NamedTuple):
    """A row's cells, and its 1-based number as an editor or a spreadsheet displays it."""

    number: int
    cells: list[str]


class Chunk(NamedTuple):
    """A batch of rows of the requested columns, as Arrow strings. An empty cell may be null."""

    file: str
    row_numbers: Sequence[int]
    columns: list[pa.Array]

    @classmethod
    def from_rows(cls, file: str, rows: Sequence[SheetRow], columns: Sequence[int]) -> Chunk:
        arrays = [to_arrow_strings([row.cells[column] for row in rows]) for column in columns]
        return cls(file, [row.number for row in rows], arrays)


class Sheet(NamedTuple):
    """A source of cells, before header detection."""

    name: str
    width: int
    head: list[SheetRow]
    """The first rows that are not blank."""
    read_chunks: Callable[[int, Sequence[int]], Iterator[Chunk]]
    """Takes the first row's number and the column indexes. It may be called only once."""
    header: list[str] | None = None
    """The column names, if the format stores them separately from the rows."""
    notes: tuple[str, ...] = ()
    from_lists: bool = False
    """Whether the source has a user and their items in each row."""


def drop_blank_rows(rows: Sequence[SheetRow]) -> list[SheetRow]:
    stripped = (SheetRow(row.number, [cell.strip() for cell in row.cells]) for row in rows)
    return [row for row in stripped if any(row.cells)]


def build_sheet(name: str, rows: Sequence[SheetRow]) -> Sheet:
    """All `rows` must have the same width."""
    rows = drop_blank_rows(rows)

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        yield Chunk.from_rows(name, [row for row in rows if row.number >= first_row], columns)

    return Sheet(name, len(rows[0].cells) if rows else 0, rows[:HEAD_ROWS], read_chunks)


def view_as_numpy(array: pa.Array, dtype: type[np.generic]) -> Array:
    """Values at null positions are arbitrary. `to_numpy` would import pandas, which is slow."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
