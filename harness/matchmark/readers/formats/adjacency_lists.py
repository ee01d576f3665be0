"""Adjacency lists (a user and their items per line), read as a table of users and items."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from matchmark._util.arrow import to_arrow_strings
from matchmark.errors import InputError
from matchmark.readers.formats.delimited import SEPARATORS, Dialect
from matchmark.readers.formats.header import Roles, count_max_roles, count_roles, match_aliases
from matchmark.readers.formats.sheet import HEAD_ROWS, Chunk, Sheet, SheetRow, drop_blank_rows
from matchmark.readers.storage.text import decode_lines, enumerate_blocks

_ENCLOSING_CHARACTERS = " \"'[]"
_QUOTED_LIST = re.compile(r"\[.*\]|\S+")  # not a title with a comma
_DIGIT = re.compile(r"\d")
_INVALID_ID = re.compile(r"[\t;|,]|\d[:.]\d")  # indicates a wrong separator, or a rating
_MAX_MODAL_FRACTION = 0.8


class _Separators(NamedTuple):
    after_user: str
    between_items: str

    @classmethod
    def from_lines(cls, lines: Sequence[str]) -> _Separators:
        """Detect two separators, as in `user<TAB>a,b,c`, or one for both positions."""
        text = "\n".join(lines)
        present = [separator for separator in SEPARATORS if separator in text] or [" "]
        if present == ["\t", " "] and not re.search(r"[^\d\s]", text):
            return cls(" ", " ")
        for outer in (": ", *present, ":"):
            users, _, item_lists = zip(*(line.partition(outer) for line in lines), strict=True)
            left, right = "\n".join(users), "\n".join(item_lists)
            inner = next((s for s in present if s != outer and s in right), None)
            if inner and inner not in left and outer not in right:
                # Names and titles also contain spaces.
                spaced = {outer: users, inner: right.split()}.get(" ", ())
                if all(map(_DIGIT.search, spaced)):
                    return cls(outer, inner)
        return cls(present[0], present[0])

    def parse_rows(self, number: int, block: bytes) -> Iterator[SheetRow]:
        """Parse each line that is neither blank nor a comment. The first has row `number`."""
        dialect = Dialect(self.after_user)
        for row, line in enumerate(decode_lines(dialect.normalize_block(block)), number):
            if not line.strip() or line.startswith("# "):
                continue
            if self.after_user != self.between_items:
                user, _, rest = line.partition(dialect.delimiter)
                cells = [user, *rest.split(self.between_items)]
                cells = [cell.strip(_ENCLOSING_CHARACTERS) for cell in cells]
            elif '"' in line:
                cells = next(dialect.parse_records([line], strict=False))[1].cells
                if len(cells) == 2 and _QUOTED_LIST.fullmatch(cells[1]):
                    cells[1:] = [cell.strip(_ENCLOSING_CHARACTERS) for cell in cells[1].split(",")]
            else:
                cells = line.split(None if self.after_user == " " else dialect.delimiter)
            yield SheetRow(row, cells)


def open_text_lists(
    name: str, first_block: bytes, rest: Iterator[bytes], roles: Roles, force: bool
) -> Sheet | None:
    """Unless `force` is set, return None if the lines could be another format."""
    sample = b"\n".join(first_block.split(b"\n", HEAD_ROWS)[:-1][:HEAD_ROWS]) + b"\n"
    lines = [line.strip() for line in decode_lines(sample) if line.strip() and line[:2] != "# "]
    if not lines:
        return None
    names = re.split(r"[\t;|, ]+", lines[0])
    has_header = len(lines) > 1 and count_roles(names[:1], roles) > 0
    separators = _Separators.from_lines(lines[has_header:])
    head = drop_blank_rows(list(separators.parse_rows(1, sample)))[has_header:]
    is_table = has_header and len(names) != 2
    if not head or not (force or (not is_table and _is_adjacency_list(head, roles))):
        return None
    if has_header:
        _reject_other_roles(name, names, roles)
    blocks = (
        (row for row in separators.parse_rows(number, block) if row.number >= head[0].number)
        for number, block in enumerate_blocks(chain([first_block], rest))
    )
    return _explode_rows(name, head, blocks)


def _is_adjacency_list(head: Sequence[SheetRow], roles: Roles) -> bool:
    """Whether row lengths vary as in lists, not as in a table with malformed rows."""
    rows = [row.cells for row in head]
    lengths, users = Counter(map(len, rows)), {cells[0] for cells in rows}
    max_modal_count = min(_MAX_MODAL_FRACTION * len(rows), len(rows) - 2)
    if max(lengths.values()) > max_modal_count or count_max_roles(head, roles) > 1:
        return False
    if max(lengths) <= 4 and (len(lengths) < 3 or len(users) < len(rows)):
        return False  # ratings, some without a timestamp
    items = {item for cells in rows for item in cells[1:] if item}
    firsts, seconds = ([cells[n] for cells in rows if len(cells) > n] for n in (1, 2))
    has_ratings = len(set(seconds)) <= len(seconds) / 2 and all(len(s) < 3 for s in seconds)
    has_prose = all(map(_DIGIT.search, firsts)) and not all(map(_DIGIT.search, items))
    are_baskets = any(not _DIGIT.search(user) for user in users & items)
    has_valid_ids = not any(map(_INVALID_ID.search, users | items))
    return has_valid_ids and not (has_ratings or has_prose or are_baskets)


def has_list_column(sheet: Sheet) -> bool:
    """Whether the second of two columns contains lists, which typed formats join with `|`."""
    joined = sum("|" in row.cells[-1] for row in sheet.head)
    return sheet.width == 2 and 2 * joined > len(sheet.head)


def explode_list_cells(sheet: Sheet, roles: Roles) -> Sheet:
    def split_row(number: int, cells: Sequence[str | None]) -> SheetRow:
        user, *items = (cell or "" for cell in cells)
        return SheetRow(number, [user, *"|".join(items).split("|")])

    def split_chunk(chunk: Chunk) -> Iterator[SheetRow]:
        rows = zip(*(column.to_pylist() for column in chunk.columns), strict=True)
        return map(split_row, chunk.row_numbers, rows, strict=True)

    top = sheet.head[0].cells if sheet.head else []
    has_header = sheet.header is None and count_roles(top[:1], roles) > 0
    _reject_other_roles(sheet.name, top if has_header else sheet.header or (), roles)
    chunks = sheet.read_chunks(sheet.head[0].number + 1 if has_header else 1, range(sheet.width))
    head = [split_row(*row) for row in sheet.head[has_header:]]
    return _explode_rows(sheet.name, head, map(split_chunk, chunks))


def _reject_other_roles(name: str, header: Sequence[str], roles: Roles) -> None:
    for role, groups in roles.items():
        columns = match_aliases(header, " ".join(groups))
        if role != "item" and any(columns):
            raise InputError(
                f"{name}: --layout expects only a user and their items, got the column "
                f"{header[max(columns)]!r}; read the file as a table, without --layout"
            )


def _explode_rows(name: str, head: list[SheetRow], blocks: Iterable[Iterable[SheetRow]]) -> Sheet:
    """Emit one row per item. A user with no item keeps one row, which is counted as skipped."""

    def get_items(row: SheetRow) -> list[str]:
        return [*filter(str.strip, row.cells[1:])] or [""]

    def read_chunks(_: int, columns: Sequence[int]) -> Iterator[Chunk]:
        for rows in blocks:
            row_numbers, users, items = array("q"), list[str](), list[str]()
            for row in rows:
                items += (row_items := get_items(row))
                users += row.cells[:1] * len(row_items)
                row_numbers += array("q", [row.number]) * len(row_items)
            arrays = [to_arrow_strings((users, items)[column]) for column in columns]
            yield Chunk(name, row_numbers, arrays)

    pairs = [SheetRow(row.number, [row.cells[0], item]) for row in head for item in get_items(row)]
    return Sheet(name, 2, pairs[:HEAD_ROWS], read_chunks, ["user", "item"], from_lists=True)
