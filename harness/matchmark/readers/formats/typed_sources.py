"""Sources with typed cells (spreadsheets, Parquet, DataFrames), converted to text."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet
lazy import python_calamine as calamine

from matchmark._util.arrays import Array
from matchmark._util.arrow import to_arrow_array, to_arrow_strings
from matchmark._util.text import get_basename
from matchmark._util.threads import spans
from matchmark.errors import InputError
from matchmark.readers.formats.header import Roles, count_max_roles, match_aliases
from matchmark.readers.formats.sheet import (
    HEAD_ROWS,
    Chunk,
    EmptyTableError,
    Sheet,
    SheetRow,
    build_sheet,
    drop_blank_rows,
)
from matchmark.readers.storage import limits

_ROW_BATCH_SIZE = 1 << 20
_MAX_EXACT_INTEGER = 2**53


def open_workbook(name: str, content: bytes, roles: Roles) -> Sheet:
    """Open the sheet whose header names the most roles, or else the longest."""
    sheets = {}
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for metadata in workbook.sheets_metadata:
            if metadata.visible == calamine.SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                if sheet.start is not None:
                    numbered_rows = enumerate(sheet.to_python(), sheet.start[0] + 1)
                    rows = [SheetRow(n, [*map(_format_cell, row)]) for n, row in numbered_rows]
                    sheets[metadata.name] = drop_blank_rows(rows)
    except calamine.CalamineError as error:
        raise InputError(f"{name}: the spreadsheet cannot be read ({error})") from None
    if not any(sheets.values()):
        raise InputError(f"{name}: the spreadsheet is empty")
    title = max(sheets, key=lambda t: (count_max_roles(sheets[t], roles), len(sheets[t])))
    note = f"{get_basename(name)}: read the sheet '{title}', one of {len(sheets)}."
    return build_sheet(name, sheets[title])._replace(notes=(note,) if len(sheets) > 1 else ())


def open_parquet(name: str, source: str | bytes, key_aliases: str | None) -> Sheet:
    """`source` is a path or the file's content. pandas' index becomes the first columns."""

    @contextmanager
    def open_reader() -> Iterator[Any]:
        try:
            target = source if isinstance(source, str) else pa.BufferReader(source)
            with pyarrow.parquet.ParquetFile(target) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name}: truncated or corrupt Parquet file ({error})") from None

    with open_reader() as file:
        limits.validate_row_count(name, n_rows := file.metadata.num_rows)
        if not n_rows:
            raise EmptyTableError(f"{name}: the table has a header but no rows")
        stored = file.schema_arrow.names
        names, fields = _list_fields(file.schema_arrow, key_aliases)
    if any(isinstance(field, range) and len(field) != n_rows for field in fields):
        raise InputError(f"{name}: the pandas index does not match the {n_rows:,} rows")

    def read_batches(size: int, columns: Sequence[int]) -> Iterator[Chunk]:
        requested, offset = [fields[column] for column in columns], 0
        selected = [stored[field] for field in requested if isinstance(field, int)] or stored[:1]
        by_name = len(set(stored)) == len(stored)
        with open_reader() as file:
            for batch in file.iter_batches(size, columns=[*{*selected}] if by_name else None):
                rows = slice(offset, offset := offset + len(batch))
                arrays = [
                    batch[stored[field] if by_name else field]
                    if isinstance(field, int)
                    else to_arrow_array(np.array(field[rows]))
                    for field in requested
                ]
                yield Chunk(name, range(rows.start + 1, offset + 1), [*map(_format_array, arrays)])

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        for file, row_numbers, arrays in read_batches(_ROW_BATCH_SIZE, columns):
            skip = max(first_row - row_numbers[0], 0)
            yield Chunk(file, row_numbers[skip:], [array[skip:] for array in arrays])

    head = _build_head(next(read_batches(HEAD_ROWS, range(len(names)))).columns)
    return Sheet(name, len(names), head, read_chunks, get_explicit_header(names))


def _list_fields(schema: pa.Schema, key_aliases: str | None) -> tuple[list[str], list[int | range]]:
    """Return the column names, and each column's field index or the range of a RangeIndex."""
    metadata = schema.pandas_metadata or {}
    levels = metadata.get("index_columns", ())
    levels = [level for level in levels if isinstance(level, dict) or level in schema.names]
    columns = [(name, n) for n, name in enumerate(schema.names) if name not in levels]
    columns = [(name, n) for name, n in columns if not name.startswith("__index_level_")]
    names = [name for name, _ in columns]
    labels = {column.get("field_name"): column["name"] for column in metadata.get("columns", ())}
    index: list[tuple[str, int | range]] = []
    for level in levels:
        field: int | range
        if isinstance(level, dict):
            label, field = level["name"], range(level["start"], level["stop"], level["step"])
            is_integer, is_range = True, field == range(len(field))
        else:
            label, field = labels.get(level), schema.names.index(level)
            is_integer = pa.types.is_integer(schema.types[field]) and len(levels) == 1
            is_range = False
        if _is_data_index(label, is_integer, is_range, names, key_aliases):
            index.append((_format_cell(label), field))
    return [name for name, _ in index] + names, [field for _, field in (*index, *columns)]


def _is_data_index(
    label: Any, is_integer: bool, is_range: bool, names: list[str], key_aliases: str | None
) -> bool:
    """Whether a level of pandas' index is data.

    Unnamed integers are leftover row numbers, unless the table needs an id, has no column in
    `key_aliases`, and they are not the range from 0.
    """
    if label is not None:
        return _format_cell(label) not in names
    needs_id = key_aliases is not None and not match_aliases(names, key_aliases)
    return not is_integer or (needs_id and not is_range)


def open_arrays(name: str, names: list[str], arrays: Sequence[Array], first_row: int) -> Sheet:
    def read_chunks(_: int, columns: Sequence[int]) -> Iterator[Chunk]:
        row_numbers = range(first_row, first_row + len(arrays[0]))
        for rows in spans(len(row_numbers), _ROW_BATCH_SIZE):
            texts = [_format_array(to_arrow_array(arrays[column][rows])) for column in columns]
            yield Chunk(name, row_numbers[rows], texts)

    head = _build_head([_format_array(to_arrow_array(array[:HEAD_ROWS])) for array in arrays])
    return Sheet(name, len(names), head, read_chunks, names)


def open_dataframe(frame: Any, key_aliases: str | None) -> Sheet:
    """An index that is not just row numbers becomes the first columns."""
    names = [_format_cell(name[-1] if isinstance(name, tuple) else name) for name in frame.columns]
    index, data_names = frame.index, list(names)
    is_integer = index.dtype.kind in "iu"
    is_range = is_integer and np.array_equal(index, np.arange(len(index)))
    series = [frame.iloc[:, column] for column in range(len(names))]
    for level, label in reversed(list(enumerate(index.names))):
        if _is_data_index(label, is_integer, is_range, data_names, key_aliases):
            names.insert(0, _format_cell(label))
            series.insert(0, index.get_level_values(level).to_series())

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        for batch in spans(len(frame), _ROW_BATCH_SIZE):
            rows = slice(max(batch.start, first_row - 1), batch.stop)
            arrays = [_format_series(series[column].iloc[rows]) for column in columns]
            yield Chunk("DataFrame", range(rows.start + 1, rows.stop + 1), arrays)

    head = _build_head([_format_series(column.iloc[:HEAD_ROWS]) for column in series])
    return Sheet("DataFrame", len(names), head, read_chunks, get_explicit_header(names))


def get_explicit_header(names: list[str]) -> list[str] | None:
    """Return None for the positional names that pandas gives a table without a header."""
    return None if names == [str(column) for column in range(len(names))] else names


def _build_head(arrays: list[pa.Array]) -> list[SheetRow]:
    rows = enumerate(zip(*(array.to_pylist() for array in arrays), strict=True), 1)
    return drop_blank_rows([SheetRow(number, [cell or "" for cell in row]) for number, row in rows])


def _format_series(series: Any) -> pa.Array:
    try:
        array = pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError:  # mixed types, or integers past 64 bits
        cells = zip(series, series.isna(), strict=True)
        return to_arrow_strings(["" if missing else _format_cell(cell) for cell, missing in cells])
    return _format_array(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)


def _format_array(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_floating(array.type):
        with suppress(pa.ArrowException):  # integer ids become floats in a column with nulls
            pc.cast(array[:100], pa.int64())
            if (pc.max(pc.abs(array)).as_py() or 0) < _MAX_EXACT_INTEGER:
                array = pc.cast(array, pa.int64())
    elif pa.types.is_decimal(array.type):
        with suppress(pa.ArrowException):  # databases store integer ids as 7.0000000000
            array = pc.cast(array, pa.decimal256(76, 0))
    elif pa.types.is_timestamp(array.type):
        array = pc.cast(array, pa.timestamp(array.type.unit))
    try:
        return pc.cast(array, pa.string())
    except pa.ArrowException:  # lists, structs, and bytes that are not text
        return to_arrow_strings([_format_cell(cell) for cell in array.to_pylist()])


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _MAX_EXACT_INTEGER:
        return str(int(cell))
    if isinstance(cell, list):
        return "|".join(map(_format_cell, cell))
    return "" if cell is None else str(cell)
