"""Delimiter-separated text.

Arrow parses a block in which every line is one row of the table's width. Any other block goes
through the csv module, which tracks line numbers, and is validated row by row.
"""

import csv
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from matchmark._util.text import format_count
from matchmark._util.threads import threads
from matchmark.errors import InputError
from matchmark.readers.formats.header import Roles, count_max_roles, find_numeric_columns
from matchmark.readers.formats.numbers import is_number
from matchmark.readers.formats.sheet import HEAD_ROWS, Chunk, Sheet, SheetRow, drop_blank_rows
from matchmark.readers.storage import limits
from matchmark.readers.storage.text import decode_lines

SEPARATORS = ("\t", "::", ";", "|", ",", " ")
_DOUBLE_COLON = "\x1f"  # both parsers require a one-character delimiter


class IntegerColumnIndex(int):
    """The index of a column that Arrow may parse as integers, which is faster than text."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int = 1
    numeric_columns: Sequence[int] = ()

    @property
    def delimiter(self) -> str:
        return _DOUBLE_COLON if self.separator == "::" else self.separator

    @property
    def has_quoting(self) -> bool:
        """Quotation marks are literal in MovieLens's `::` files."""
        return self.separator != "::"

    def normalize_block(self, block: bytes) -> bytes:
        if self.separator == "::":
            return block.replace(b"::", _DOUBLE_COLON.encode())
        return block.replace(b"\t", b" ") if self.separator == " " else block

    def parse_records(self, lines: list[str], strict: bool) -> Iterator[tuple[int, SheetRow]]:
        """Yield each record's line count, and its row, numbered from 0."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_LINE_BYTES))
        reader = csv.reader(
            (f"{line.strip(' ')}\n" for line in lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        start = 0
        for cells in reader:
            yield reader.line_num - start, SheetRow(start, cells)
            start = reader.line_num

    def is_row(self, line: str) -> bool:
        cells = line.replace('"', "").split(self.delimiter)
        return len(cells) == self.width and all(is_number(cells[c]) for c in self.numeric_columns)


def open_delimited(
    name: str, first_block: bytes, blocks: Iterator[bytes], roles: Roles, allow_spaces: bool
) -> Sheet | None:
    """Return None if no separator gives a consistent width."""
    sample = b"\n".join(first_block.split(b"\n", HEAD_ROWS)[:HEAD_ROWS]) + b"\n"
    separators = [separator for separator in SEPARATORS if allow_spaces or separator != " "]
    probes = [_probe_separator(separator, sample) for separator in separators]
    consistent = [probe for probe in probes if probe[0].width > 1]
    if not consistent:
        return None

    def score_probe(probe: tuple[Dialect, list[SheetRow]]) -> tuple[bool, ...]:
        """Rank the separators: genres contain `|`, decimals commas, and titles spaces."""
        dialect, head = probe
        n_roles = count_max_roles([row for row in head if len(row.cells) == dialect.width], roles)
        n_numeric, is_space = len(dialect.numeric_columns), dialect.separator == " "
        return n_roles > 1, n_numeric == dialect.width, not is_space, n_roles > 0, n_numeric > 0

    dialect, head = max(consistent, key=score_probe)

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        body = first_block.split(b"\n", first_row - 1)[-1]
        return parse_chunks(name, dialect, chain([body], blocks), first_row, columns)

    return Sheet(name, dialect.width, head, read_chunks)


def _probe_separator(separator: str, sample: bytes) -> tuple[Dialect, list[SheetRow]]:
    """Parse the first rows with `separator`. The width is 1 unless most rows agree on more."""
    dialect = Dialect(separator)
    if separator.encode() not in sample:
        return dialect, []
    lines = decode_lines(dialect.normalize_block(sample))
    head: list[SheetRow] = []
    for count, (start, cells) in dialect.parse_records(lines, strict=False):
        rows = [line.split(dialect.delimiter) for line in lines[start : start + count]]
        widths = {len(row) for row in rows if row != [""]}
        # Lines that an unbalanced quote merges into one record still show the table's width.
        is_merged = count > 2 and len(rows[0]) > 1 and widths == {len(rows[0])}
        head += (SheetRow(*row) for row in enumerate(rows if is_merged else [cells], start + 1))
    head = drop_blank_rows(head)
    body = [row for row in head if not row.cells[0].startswith("#")] or head
    width_counts = Counter(len(row.cells) for row in reversed(body) if len(row.cells) > 1)
    width, count = width_counts.most_common(1)[0] if width_counts else (1, 0)
    # A short table may have more title rows than data rows, so its last rows also count.
    if 2 * count < len(body) and any(len(row.cells) != width for row in body[-3:]):
        return dialect, head
    return Dialect(separator, width, find_numeric_columns(body, width)), head


def parse_chunks(
    name: str, dialect: Dialect, blocks: Iterator[bytes], row_number: int, columns: Sequence[int]
) -> Iterator[Chunk]:
    unclosed: list[str] = []
    for block, arrays in _prefetch_blocks(dialect, blocks, columns):
        if arrays is None or unclosed:
            lines = unclosed + decode_lines(block)
            rows, unclosed = _parse_with_csv(name, dialect, lines, row_number)
            yield Chunk.from_rows(name, rows, columns)
            row_number += len(lines) - len(unclosed)
        else:
            yield Chunk(name, range(row_number, row_number + len(arrays[0])), arrays)
            row_number += len(arrays[0])
    if unclosed:
        raise InputError(f"{name}, row {row_number}: unbalanced quote, never closed")


def _prefetch_blocks(
    dialect: Dialect, blocks: Iterator[bytes], columns: Sequence[int]
) -> Iterator[tuple[bytes, list[pa.Array] | None]]:
    """Parse blocks on worker threads while this thread reads and decompresses the next."""
    pending: deque[tuple[bytes, Future[list[pa.Array] | None]]] = deque()
    read_error = None
    with ThreadPoolExecutor(threads()) as pool:
        try:
            for block in map(dialect.normalize_block, filter(None, blocks)):
                pending.append((block, pool.submit(_parse_with_arrow, dialect, block, columns)))
                if len(pending) > 2 * threads():
                    block, future = pending.popleft()
                    yield block, future.result()
        except InputError as error:  # raised after the pending rows, to keep errors in file order
            read_error = error
        for block, future in pending:
            yield block, future.result()
    if read_error:
        raise read_error


def _parse_with_arrow(
    dialect: Dialect, block: bytes, columns: Sequence[int]
) -> list[pa.Array] | None:
    """Return `columns`, or None unless each line is exactly one row."""
    quoted = dialect.has_quoting and b'"' in block
    if quoted and dialect.delimiter != " " and f'{dialect.delimiter} "'.encode() in block:
        return None
    names = [str(column) for column in columns]
    types = [pa.int64() if isinstance(i, IntegerColumnIndex) else pa.string() for i in columns]
    all_names = [str(column) for column in range(dialect.width)]
    # An unclosed quote on the last line absorbs this extra line, which changes num_rows.
    buffer = pa.py_buffer(block + b"\n" if quoted else block)
    reading = ReadOptions(use_threads=False, block_size=len(block) + 2, column_names=all_names)
    quote = '"' if quoted else False
    parsing = ParseOptions(delimiter=dialect.delimiter, quote_char=quote, ignore_empty_lines=False)
    conversion = ConvertOptions(
        check_utf8=False,
        column_types=dict(zip(names, types, strict=True)),
        include_columns=list(dict.fromkeys(names)),
        null_values=[""],
        strings_can_be_null=True,
    )
    try:
        table = read_csv(buffer, reading, parsing, conversion)
    except pa.ArrowInvalid:
        if pa.int64() not in types:
            return None
        return _parse_with_arrow(dialect, block, [*map(int, columns)])
    if quoted and table.num_rows != block.count(b"\n") + 1:
        return None
    table = table.slice(0, table.num_rows - quoted).combine_chunks()
    return [table[column].chunk(0) for column in names]


def _parse_with_csv(
    name: str, dialect: Dialect, lines: list[str], row_number: int
) -> tuple[list[SheetRow], list[str]]:
    """Return the rows, and the trailing lines if a quoted cell continues in the next block."""
    rows: list[SheetRow] = []
    is_numeric = len(dialect.numeric_columns) == dialect.width
    advice = ". If each line is a user and their items, add --layout lists" * is_numeric
    for count, (start, cells) in dialect.parse_records([*lines, ""], strict=False):
        number = row_number + start
        if count > 1:
            record_lines, is_closed = lines[start : start + count], start + count <= len(lines)
            if _has_unbalanced_quote(dialect, record_lines, is_closed):
                raise InputError(f"{name}, row {number}: unbalanced quote spans the next rows")
            if not is_closed:
                return rows, record_lines
        if len(cells) != dialect.width:
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < dialect.width or any(map(str.strip, cells[dialect.width :])):
                line = lines[start].replace(_DOUBLE_COLON, "::")[:60]
                widths = f"{format_count(len(cells), 'field')}, expected {dialect.width}"
                raise InputError(f"{name}, row {number}: ragged row, {widths}: {line!r}{advice}")
        rows.append(SheetRow(number, cells))
    return rows, []


def _has_unbalanced_quote(dialect: Dialect, lines: list[str], is_closed: bool) -> bool:
    """Whether a multi-line record is several rows, not a text with line breaks."""
    if sum(map(len, lines)) > limits.MAX_LINE_BYTES:
        return True
    is_row = [dialect.is_row(line) for line in lines[1:]]
    # Without a numeric column, a single line of the right width is weak evidence.
    combine = any if dialect.numeric_columns else all
    if is_row and dialect.is_row(lines[0]) and combine(is_row):
        return True
    if is_closed:
        try:
            list(dialect.parse_records(lines, strict=True))
        except csv.Error:
            return True
    return False
