"""Properties of a column's first cells, for schema inference."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from matchmark._util.arrays import Floats
from matchmark.readers.formats.header import normalize_name
from matchmark.readers.formats.numbers import get_decimal_marks, is_missing, is_number, parse_number
from matchmark.readers.interactions.feedback import BOOLEAN_VALUES, is_known_kind
from matchmark.readers.table.roles import LABEL_ALIASES
from matchmark.readers.table.table import Table

_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d.*)?|\d\d?[-/.]\d\d?[-/.]\d{4}([T ]\d.*)?")
_AMAZON_USER = re.compile(r"A(?=.*[A-Z])[0-9A-Z]{8,20}")
_UNIX_TIMES = (8 * 10**8, 2 * 10**9)  # 1995 to 2033
_MAX_LEVELS = 21


@dataclass
class ColumnSample:
    """One column of a table's first rows, without its missing cells."""

    name: str
    cells: list[str]

    @classmethod
    def from_table(cls, table: Table) -> list[ColumnSample]:
        return [
            cls(name, [c for row in table.head for c in row.cells[n : n + 1] if not is_missing(c)])
            for n, name in enumerate(table.column_names)
        ]

    @property
    def normalized_name(self) -> str:
        return normalize_name(self.name)

    @cached_property
    def numbers(self) -> Floats:
        """The distinct numbers, if most cells are numbers."""
        texts = {cell for cell in self.cells if is_number(cell)}
        if 2 * sum(cell in texts for cell in self.cells) < len(self.cells):
            return np.empty(0)
        marks = {min(get_decimal_marks(texts), default=".")}
        return np.array(sorted({parse_number(t, marks) for t in texts if "e" not in t.lower()}))

    @property
    def is_text(self) -> bool:
        return bool(self.cells) and not any(map(is_number, self.cells))

    @property
    def has_amazon_users(self) -> bool:
        """Amazon's rating files had the user first in 2014, and second in 2018."""
        return bool(self.cells) and all(_AMAZON_USER.fullmatch(cell) for cell in self.cells)

    @property
    def has_dates(self) -> bool:
        return bool(self.cells) and all(_DATE.fullmatch(cell) for cell in self.cells)

    @property
    def has_times(self) -> bool:
        """Dates, or recent seconds or milliseconds since 1970."""
        numbers, (earliest, latest) = self.numbers, _UNIX_TIMES
        return self.has_dates or any(
            len(numbers) and earliest * unit <= numbers[0] and numbers[-1] <= latest * unit
            for unit in (1, 1000)
        )

    @property
    def has_ratings(self) -> bool:
        """Whether there are few distinct values, all small multiples of 0.5."""
        numbers = self.numbers
        has_half_steps = np.all(numbers * 2 == np.round(numbers * 2))
        return bool(0 < len(numbers) <= _MAX_LEVELS and abs(numbers).max() <= 10 and has_half_steps)

    @property
    def is_row_number(self) -> bool:
        return any(self.cells == [str(n + k) for n in range(len(self.cells))] for k in (0, 1))

    @property
    def is_boolean(self) -> bool:
        return bool(self.cells) and all(cell.casefold() in BOOLEAN_VALUES for cell in self.cells)

    @property
    def is_label(self) -> bool:
        return self.is_boolean and self.normalized_name.removeprefix("is") in LABEL_ALIASES.split()

    @property
    def is_binary(self) -> bool:
        return self.numbers.tolist() in ([0, 1], [-1, 1])

    @property
    def has_kinds(self) -> bool:
        """Whether most cells are event kinds such as view and purchase."""
        return 2 * sum(map(is_known_kind, self.cells)) > len(self.cells) and not self.is_boolean

    def describe_column(self, index: int) -> str:
        """Return a description such as "2 sku (A7, B2)"."""
        cells = ", ".join(cell[:25] for cell in list(dict.fromkeys(self.cells))[:2])
        return f"{index + 1} {self.name[:40]}".strip() + f" ({cells})"
