"""Detect a source's format from its content, not from its file name."""

import io
import re
import sys
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from matchmark.errors import InputError
from matchmark.readers.formats import adjacency_lists, line_formats, matrices, typed_sources
from matchmark.readers.formats.delimited import open_delimited
from matchmark.readers.formats.header import Roles, count_max_roles
from matchmark.readers.formats.json_formats import open_json_document, open_json_lines
from matchmark.readers.formats.sheet import EmptyTableError, Sheet, SheetRow, build_sheet
from matchmark.readers.storage import files, limits, text

TableShape = Literal["table", "keyed", "lists", "either", "lines"]
"""The expected layout. `keyed` is a table with one row per id, which may be pandas' index.
`either` is a table or lists. `lines` are split only if a header names one of the roles."""

_PARQUET_MAGIC = b"PAR1"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_HEAD_LINES = 50
# An array, an indented object, or a single-line object of containers.
_JSON_DOCUMENT = re.compile(rb'\s*(\[\s*[{\[\]]|\{\s*\n\s*"|\{\s*"[^"]*":\s*[{\[].*\s*\Z)')


def is_dataframe(source: Any) -> bool:
    """Test for a pandas DataFrame without importing pandas."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def open_frame_source(frame: Any, roles: Roles, shape: TableShape) -> Sheet:
    sheet = typed_sources.open_dataframe(frame, _get_key_aliases(roles, shape))
    return _apply_shape(sheet, roles, shape)


def _get_key_aliases(roles: Roles, shape: TableShape) -> str | None:
    """The id of a keyed table is its first role."""
    return " ".join(["id", *next(iter(roles.values()))]) if shape == "keyed" else None


def _apply_shape(sheet: Sheet, roles: Roles, shape: TableShape) -> Sheet:
    are_lists = shape == "lists" or (shape == "either" and adjacency_lists.has_list_column(sheet))
    return adjacency_lists.explode_list_cells(sheet, roles) if are_lists else sheet


def open_split_lines(file: files.File, width: int) -> Sheet:
    """Open a small comma-separated file whose last column has unquoted commas."""
    split = (line.split(",", width - 1) for line in text.decode_lines(text.read_text(file)))
    rows = [SheetRow(n, cells + [""] * (width - len(cells))) for n, cells in enumerate(split, 1)]
    return build_sheet(str(file), rows)


def open_file(file: files.File, roles: Roles, shape: TableShape) -> Sheet:
    name, raw = str(file), text.read_blocks(file)
    start = next(raw, b"")
    raw = chain([start], raw)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name}: a Git LFS pointer, not the data; fetch it with `git lfs pull`")
    if start[:14].lower() == b"%%matrixmarket":
        sheet = matrices.open_matrix_market(name, b"".join(raw))
    elif start.startswith(_PARQUET_MAGIC):
        source = name if _is_plain_parquet(file) else b"".join(raw)
        sheet = typed_sources.open_parquet(name, source, _get_key_aliases(roles, shape))
    elif start.startswith((files.ZIP_MAGIC, _XLS_MAGIC)):
        sheet = _open_container(file, b"".join(raw), roles)
    else:
        blocks = text.transcode_to_utf8(name, raw)
        start = next(blocks)
        blocks = chain([start], blocks)
        if not _JSON_DOCUMENT.match(start):
            return _open_text(name, text.align_to_lines(name, blocks), roles, shape)
        sheet = open_json_document(name, b"".join(blocks), roles)
    return _apply_shape(sheet, roles, shape)


def _is_plain_parquet(file: files.File) -> bool:
    if not (isinstance(file, Path) and file.is_file()):
        return False
    with file.open("rb") as stream:
        return stream.read(4) == _PARQUET_MAGIC


def _open_container(file: files.File, content: bytes, roles: Roles) -> Sheet:
    name = str(file)
    if content.startswith(files.ZIP_MAGIC):
        with files.translate_read_errors(file), zipfile.ZipFile(io.BytesIO(content)) as archive:
            if files.is_npz(archive):
                files.validate_archive(name, archive)
                return matrices.open_npz(name, content)
            if not files.is_workbook(archive):
                raise InputError(f"{name}: nested archives are not supported; extract it first")
            files.validate_archive(name, archive, limits.MAX_WORKBOOK_BYTES)
    return typed_sources.open_workbook(name, content, roles)


def _open_text(name: str, blocks: Iterator[bytes], roles: Roles, shape: TableShape) -> Sheet:
    first_block = b""
    for block in blocks:
        first_block += block
        if first_block.count(b"\n") >= _HEAD_LINES or len(first_block) > limits.MAX_LINE_BYTES:
            break
    prefix = first_block.lstrip()
    if not prefix:
        raise EmptyTableError(f"{name}: the file is empty")
    if b"\0\0" in prefix[:1024] or prefix.startswith(b"%PDF"):
        raise InputError(f"{name}: not a table in any known format")
    if re.match(rb"<(!doctype|html|\?xml)", prefix, re.IGNORECASE):
        raise InputError(f"{name}: expected a table, got HTML or XML")
    if re.match(rb'(?:.*\n){0,2}\{\s*"[^"]', prefix):
        return _apply_shape(open_json_lines(name, first_block, blocks, roles), roles, shape)
    keep_lines = shape == "lines"
    if not keep_lines and line_formats.SECTION_HEADER.match(b"\n" + prefix):
        return line_formats.open_sections(name, chain([first_block], blocks))
    if shape in ("lists", "either"):
        force = shape == "lists"
        if lists := adjacency_lists.open_text_lists(name, first_block, blocks, roles, force):
            return lists
    table = open_delimited(name, first_block, blocks, roles, allow_spaces=not keep_lines)
    if table is None or (keep_lines and not _has_role_header(table, roles)):
        return line_formats.open_plain_lines(name, first_block, blocks)
    return table


def _has_role_header(sheet: Sheet, roles: Roles) -> bool:
    """Whether the first full-width row names a role, and 90% of the rows have its width."""
    widths = [len(row.cells) for row in sheet.head]
    start = widths.index(sheet.width)
    is_consistent = widths[start:].count(sheet.width) >= 0.9 * len(widths[start:])
    return is_consistent and count_max_roles(sheet.head[start : start + 1], roles) > 0
