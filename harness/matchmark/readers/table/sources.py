"""Open a path, a directory of shards or a DataFrame as a `Table`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from matchmark._util.arrow import to_arrow_strings
from matchmark._util.text import format_count, get_basename
from matchmark.errors import InputError
from matchmark.readers.formats import detection
from matchmark.readers.formats.detection import TableShape
from matchmark.readers.formats.header import Roles, count_roles
from matchmark.readers.formats.sheet import Chunk, EmptyTableError, Sheet, SheetRow
from matchmark.readers.storage.files import list_data_files
from matchmark.readers.storage.shards import Shard, StoredTable, format_table_names, group_shards
from matchmark.readers.table.column import Column
from matchmark.readers.table.table import Table


def read_table(source: Any, roles: Roles, shape: TableShape = "table") -> Table:
    """Open `source`, a path or a DataFrame, and detect its header.

    `roles` maps each role to groups of space-separated column aliases, by priority, as `ROLES`
    does. `shape` is the expected layout: `table`, `keyed`, `lists`, `either` or `lines`.
    """
    return Table.from_sheet(_open_sheet(source, roles, shape), roles)


def read_lines(source: Any, aliases: Sequence[str] = (), label: str = "line") -> Column:
    """Read each line as one text. If a header has one of `aliases`, read only that column."""
    roles = {label: aliases}
    sheet = _open_sheet(source, roles, "lines")
    if sheet.width > 1:
        table = Table.from_sheet(sheet, roles)
        column = table.require(label) if table.header else 0
    else:
        cells = sheet.head[0].cells if sheet.head and not sheet.header else []
        table, column = Table(sheet, roles, 0, starts_with_header=count_roles(cells, roles) > 0), 0
    return table.read([column], [label])[0]


def _open_sheet(source: Any, roles: Roles, shape: TableShape) -> Sheet:
    if detection.is_dataframe(source):
        return detection.open_frame_source(source, roles, shape)
    if isinstance(source, StoredTable):
        if len(source.shards) == 1 and not source.shards[0].keys:
            return detection.open_file(source.file, roles, shape)
        return _concatenate_shards(source, roles, shape)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path or a pandas DataFrame, not {type(source).__name__}")
    path = Path(source).expanduser()
    with ExitStack() as open_stack:
        tables = group_shards(path, list_data_files(path, open_stack))
        if len(tables) != 1:
            raise InputError(f"{source}: expected one table, found {format_table_names(tables)}")
        sheet = _open_sheet(tables[0], roles, shape)
        stack = open_stack.pop_all()

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        with stack:
            yield from sheet.read_chunks(first_row, columns)

    return sheet._replace(read_chunks=read_chunks)


def _concatenate_shards(stored: StoredTable, roles: Roles, shape: TableShape) -> Sheet:
    """Open the shards one at a time, and match their columns by name."""
    shards = iter(stored.shards)

    def open_next_shard(shape: TableShape) -> tuple[Table, Shard] | None:
        for shard in shards:
            with suppress(EmptyTableError):
                table = Table.from_sheet(detection.open_file(shard.file, roles, shape), roles)
                if table.head or not table.starts_with_header:
                    return table, shard
        return None

    def get_names(table: Table, shard: Shard) -> list[str]:
        return table.column_names + [key for key in shard.keys if key not in table.column_names]

    name = os.path.commonpath([Path(str(shard.file)).parent for shard in stored.shards])
    if (first_shard := open_next_shard(shape)) is None:
        raise InputError(f"{name}: every shard is empty")
    first, keys = first_shard[0], first_shard[1].keys
    names = get_names(*first_shard)
    next_shape = "lists" if first.sheet.from_lists else "table" if shape == "either" else shape

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        current: tuple[Table, Shard] | None = first_shard
        while current:
            table, shard = current
            shard_names = get_names(table, shard)
            has_duplicates = len(set(shard_names)) < len(shard_names)
            if shard_names != names and (sorted(shard_names) != sorted(names) or has_duplicates):
                raise InputError(
                    f"{table.name}: its columns ({_format_header(shard_names)}) differ from those "
                    f"of {first.name} ({_format_header(names)}); all shards must have the same"
                )
            if table.start > first.start:
                raise InputError(f"{table.name}: expected a header or data in the first row")
            indexes = [c if shard_names == names else shard_names.index(names[c]) for c in columns]
            stored_indexes = [index for index in indexes if index < table.width] or [0]
            start = max(table.first_row, first_row if table is first else 1)
            for chunk in table.sheet.read_chunks(start, stored_indexes):
                arrays = dict(zip(stored_indexes, chunk.columns, strict=True))
                for index in set(indexes) - set(stored_indexes):
                    value = to_arrow_strings([shard.keys[shard_names[index]]])[0]
                    arrays[index] = pa.repeat(value, len(chunk.row_numbers))
                yield chunk._replace(columns=[arrays[index] for index in indexes])
            current = open_next_shard(next_shape)

    values = [keys[key] for key in names[first.width :]]
    head = [SheetRow(row.number, row.cells[: first.width] + values) for row in first.head]
    shard_count = format_count(len(stored.shards), "shard")
    notes = (*first.notes, f"{get_basename(name)}: read {shard_count} as one table.")
    header = names if any(names) else None
    return Sheet(name, len(names), head, read_chunks, header, notes, first.sheet.from_lists)


def _format_header(names: Sequence[str]) -> str:
    return ", ".join(names) if any(names) else f"{len(names)}, with no header"
