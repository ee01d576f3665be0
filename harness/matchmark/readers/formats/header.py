"""Detect the header among the first rows, and match column names to roles."""

import re
from collections.abc import Mapping, Sequence

from matchmark.readers.formats.numbers import is_missing, is_number
from matchmark.readers.formats.sheet import SheetRow

Roles = Mapping[str, Sequence[str]]
"""For each role, groups of aliases by priority. A group is space-separated normalized names."""

_MAX_TITLE_ROWS = 40


def normalize_name(name: str) -> str:
    """Remove case, punctuation, a unit in brackets and RecBole's `:type` from a column name."""
    name = re.sub(r":(token|float)(_seq)?$|(?<=\w)\s*[(\[].*[)\]]$", "", name.strip().casefold())
    return re.sub(r"[\W_]", "", name)


def match_aliases(header: Sequence[str], group: str) -> list[int]:
    aliases = {normalize_name(alias) for alias in group.split()} - {""}
    return [column for column, name in enumerate(header) if normalize_name(name) in aliases]


def count_roles(cells: Sequence[str], roles: Roles) -> int:
    names = {normalize_name(cell) for cell in cells}
    return sum(not names.isdisjoint(" ".join(groups).split()) for groups in roles.values())


def count_max_roles(head: Sequence[SheetRow], roles: Roles) -> int:
    return max((count_roles(row.cells, roles) for row in head[:_MAX_TITLE_ROWS]), default=0)


def find_numeric_columns(rows: Sequence[SheetRow], width: int) -> list[int]:
    """Return the columns in which at least half of the non-missing cells are numbers."""
    sample = [row.cells for row in rows if len(row.cells) >= width][-20:]
    columns = ([row[i] for row in sample if not is_missing(row[i])] for i in range(width))
    indexed = enumerate(columns)
    return [i for i, cells in indexed if cells and 2 * sum(map(is_number, cells)) >= len(cells)]


def find_table_start(head: Sequence[SheetRow], width: int, roles: Roles) -> tuple[int, bool]:
    """Return the index in `head` of the table's first row, and whether it is a header."""
    top = head[:_MAX_TITLE_ROWS]
    numeric = find_numeric_columns(head, width)
    if _has_positional_header(head):
        return 1, False

    def count_numbers(row: SheetRow) -> int:
        return sum(is_number(row.cells[column]) for column in numeric if column < len(row.cells))

    def is_title(row: SheetRow) -> bool:
        first = row.cells[0]
        if first.startswith("#") and not count_numbers(row):
            return True
        is_sparse = sum(map(bool, row.cells)) < 2 <= width or len(row.cells) < width - 1
        return not is_number(first) and (is_sparse or first.endswith(":"))

    def is_data(row: SheetRow) -> bool:
        return 0 < len(numeric) == count_numbers(row) and not is_title(row) and all(row.cells)

    # The first data row ends the search, so that a repeated header hides no data.
    data_rows = (index for index, row in enumerate(top) if is_data(row))
    scores = [count_roles(row.cells, roles) for row in top[: next(data_rows, len(top)) + 1]]
    if max(scores) >= 2:
        return scores.index(max(scores)), True
    start = next((index for index, row in enumerate(top) if not is_title(row)), 0)
    cells = top[start].cells
    if count_roles(cells, roles) and not count_numbers(top[start]):
        return start, True
    present = [c for c in numeric if c < len(cells) and not is_missing(cells[c])]
    return start, bool(present) and not count_numbers(top[start])


def _has_positional_header(head: Sequence[SheetRow]) -> bool:
    """pandas writes `0,1,2` above unnamed columns. A real user 0 implies a sorted file."""
    first, *below = (row.cells for row in head[:_MAX_TITLE_ROWS])
    names = first[not first[0] :]
    is_sequential = len(names) > 2 and names == [str(n) for n in range(len(names))]
    users = [cells[0] for cells in (first, *below[:3])]
    is_data = users[:2] == ["0", "0"] or users == [str(n) for n in range(len(users))]
    return is_sequential and len(below) > 1 and not is_data
