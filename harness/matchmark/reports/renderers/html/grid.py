"""How a table is laid out on the page."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len

from matchmark._util.text import escape_control_characters
from matchmark.reports.document import BEST_MARK, TIE_MARK, ReportTable

_MAX_ROWS = 200
_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
# In rem, for the widest of the usual fonts.
_CHARACTER_WIDTH, _PADDING, _WIDTH_STEP = 0.57, 1.3, 2
_MAX_TEXT_LENGTH, _MAX_HEADER_LENGTH, _CHARACTERS_PER_TRACK = 16, 14, 9


class GridCell(NamedTuple):
    """A cell's text and its significance mark."""

    text: str
    mark: str = ""
    value: str | None = None
    """The number that it sorts by, with times in seconds. None in a text column."""


@dataclass(frozen=True)
class Grid:
    """A table's cells, and their widths."""

    body: list[list[GridCell]]
    footer: list[list[GridCell]]
    omitted_count: int
    widths: list[float]
    spans: list[int]
    """The grid tracks that each column spans in a stacked row: 1, 2, or 3 for the whole line."""

    @property
    def width(self) -> int:
        """Below this width, in rem, each row is stacked: its name above its values."""
        return _WIDTH_STEP * math.ceil(sum(self.widths) / _WIDTH_STEP)


def build_grid(table: ReportTable) -> Grid:
    """The first `_MAX_ROWS` rows, and the footer."""
    count = len(table.rows) - table.footer_rows
    body = [_parse_row(table, row) for row in table.rows[: min(count, _MAX_ROWS)]]
    footer = [_parse_row(table, row) for row in table.rows[count:]]
    widths, spans = [], []
    for n, header in enumerate(table.headers):
        texts = (escape_control_characters(row[n].text) for row in body + footer)
        length = max(map(cell_len, texts), default=0)
        spans.append(min(math.ceil(length / _CHARACTERS_PER_TRACK), 3))
        if n in table.text_columns:
            length = min(length, _MAX_TEXT_LENGTH)
        longest_word = max(map(cell_len, re.split("(?<=[- ])", escape_control_characters(header))))
        length = max(length, min(longest_word, _MAX_HEADER_LENGTH))
        widths.append(round(length * _CHARACTER_WIDTH + _PADDING, 1))
    return Grid(body, footer, count - len(body), widths, spans)


def _parse_row(table: ReportTable, row: list[str]) -> list[GridCell]:
    return [GridCell(c) if n in table.text_columns else _parse_number(c) for n, c in enumerate(row)]


def _parse_number(text: str) -> GridCell:
    mark = text[-1] if text.endswith((BEST_MARK, TIE_MARK)) else ""
    number = _NUMBER.search(text)
    value = float(number[0].replace(",", "")) / (1000 if " ms" in text else 1) if number else ""
    return GridCell(text.removesuffix(mark).strip(), mark, str(value))
