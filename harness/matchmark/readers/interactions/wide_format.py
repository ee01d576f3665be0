"""Read a wide-format utility matrix: one row per user, one column per item."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Floats
from matchmark.errors import InputError
from matchmark.readers.config import ReadConfig
from matchmark.readers.formats.header import normalize_name
from matchmark.readers.formats.numbers import is_missing, is_number
from matchmark.readers.interactions.event_log import EventLog
from matchmark.readers.interactions.feedback import is_sentinel
from matchmark.readers.interactions.rating_validation import detect_sentinel, reject_sentinel
from matchmark.readers.table.column import TOTALS_LABEL, Column, normalize_text, renumber_codes
from matchmark.readers.table.roles import USER_ALIASES
from matchmark.readers.table.table import Table

_BLANK_VALUES = (".", "-", "?")
_CORNER_LABELS = {"", "id", "name", "index", "unnamed0", *" ".join(USER_ALIASES).split()}


def read_matrix(table: Table, config: ReadConfig) -> EventLog:
    sentinels, implicit = ((config.wide or "").casefold(), *config.unrated), config.implicit
    if table.sheet.header is None:
        table = _detect_header(table, sentinels)
    header = table.header
    columns = table.read(range(table.width), ["rating"] * table.width)
    notes = list(table.notes)
    first, n_rows = replace(columns[0], label="user"), len(columns[0])
    cells = [_parse_entries(column, sentinels, implicit) for column in columns[1:]]

    user_ids = [str(row + 1) for row in range(n_rows)]
    is_numeric = all(is_number(text) or _is_blank(text, sentinels) for text in first.texts)
    rating_counts = sum((~np.isnan(values) for values in cells), np.zeros(n_rows))
    may_be_counts = is_numeric and header is None
    if may_be_counts and first.to_list() == [f"{count:.0f}" for count in rating_counts]:
        notes.append("Ignored the first column, which counts each row's ratings.")
    elif is_numeric and not _has_ids(first, header, sentinels):
        cells.insert(0, _parse_entries(columns[0], sentinels, implicit))
        notes.append("No column of user ids: numbered the rows.")
    else:
        first.reject_totals_row()
        codes, user_ids = first.to_ids()
        reason = "already has a row; --wide expects one row per user"
        first.reject_rows(codes != np.arange(n_rows), reason)
        if header is None:
            notes.append("No header: assumed that the first column is the user.")

    item_ids = header[-len(cells) :] if header else [str(n + 1) for n in range(len(cells))]
    matrix = np.stack(cells, axis=1) if cells else np.empty((0, 0))
    rows, item_indexes = np.nonzero(~np.isnan(matrix))
    if not len(rows):
        raise InputError(f"{table.name}: the matrix has no ratings")
    values = matrix[rows, item_indexes]
    if not implicit and "none" not in sentinels:
        _reject_undeclared_sentinel(table.name, values, is_dense=len(values) == matrix.size)
    users, kept_users = renumber_codes(rows, n_rows)
    items, kept_items = renumber_codes(item_indexes, len(cells))
    item_ids = [normalize_text(item_ids[item]) for item in kept_items]
    _validate_item_ids(table.name, item_ids)
    log = EventLog(
        table.name, users, items, values, [user_ids[user] for user in kept_users], item_ids,
        lambda rating: first.locate_row(int(rows[rating])), notes, implicit,
    )  # fmt: skip
    log.columns = (("user", "rows"), ("item", "columns"), ("rating", "cells"))
    return log


def _is_blank(text: str, sentinels: Sequence[str]) -> bool:
    return text in _BLANK_VALUES or is_missing(text) or is_sentinel(text, sentinels)


def _parse_entries(column: Column, sentinels: Sequence[str], implicit: bool) -> Floats:
    texts = ["" if _is_blank(text, sentinels) else text for text in column.texts]
    values = replace(column, texts=texts).numbers()
    if implicit:
        column.reject_rows(values < 0, "is negative")
        values[values == 0] = np.nan
    return values


def _detect_header(table: Table, sentinels: Sequence[str]) -> Table:
    """Item ids may be numbers, so the first row is a header if it cannot be ratings."""
    head = table.sheet.head
    wide_rows = ((i, row.cells) for i, row in enumerate(head) if len(row.cells) >= table.width - 1)
    start = next((i for i, cells in wide_rows if any(cells[1:]) or is_number(cells[0])), 0)

    corner, *names = head[start].cells
    names = [name for name in names if name]
    first_cells = [row.cells[0] for row in head[start + 1 :]]
    body_cells = {cell for row in head[start + 1 :] for cell in row.cells[1:]}

    has_words = any(not is_number(name) and not _is_blank(name, sentinels) for name in names)
    if corner:
        is_labelled = normalize_name(corner) in _CORNER_LABELS - {""} or "\\" in corner
    else:
        is_labelled = all(first_cells) and len(set(first_cells)) == len(first_cells)
    ranges = [[str(first + index) for index in range(len(names))] for first in (0, 1, 2)]
    is_sequential = len(names) > 2 and names in ranges
    has_few_levels = len(head) > 10 and len(body_cells) < 30
    unlike_ratings = has_few_levels and len(set(names) - body_cells) > len(names) / 2
    is_distinct = len(set(names)) == len(names)
    is_header = has_words or (is_distinct and (is_labelled or is_sequential or unlike_ratings))
    return replace(table, start=start, starts_with_header=is_header, has_row_names=True)


def _has_ids(first: Column, header: list[str] | None, sentinels: Sequence[str]) -> bool:
    """Whether a numeric first column has ids, not another item's ratings."""
    if header is not None and normalize_name(header[0]) in _CORNER_LABELS:
        return True
    if len(first.texts) < len(first) or not all(text.isdecimal() for text in first.texts):
        return False
    return set(sentinels).isdisjoint(first.texts) or first.texts == sorted(first.texts, key=float)


def _validate_item_ids(name: str, item_ids: list[str]) -> None:
    item, count = Counter(item_ids).most_common(1)[0]
    if "" in item_ids:
        raise InputError(f"{name}: a column of ratings has no item in the header")
    if count > 1:
        raise InputError(f"{name}: the header has the item {item!r} {count} times")
    if total := next(filter(TOTALS_LABEL.fullmatch, item_ids), None):
        raise InputError(f"{name}: the column {total!r} contains totals; delete it")


def _reject_undeclared_sentinel(name: str, values: Floats, is_dense: bool) -> None:
    """Otherwise Jester's 99, or the zeros of a dense matrix, would be read as ratings."""
    levels, counts = np.unique(values, return_counts=True)
    sentinel = detect_sentinel(levels, counts)
    if sentinel is None and is_dense and 0 in levels:
        sentinel = 0.0
    if sentinel is not None:
        reject_sentinel(name, sentinel, float(np.mean(values == sentinel)), "--wide")
