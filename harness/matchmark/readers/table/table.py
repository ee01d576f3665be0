"""A table with a detected header, whose columns can be read once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from matchmark._util.text import format_count, get_basename
from matchmark._util.threads import parallel
from matchmark.errors import InputError
from matchmark.readers.formats.delimited import IntegerColumnIndex
from matchmark.readers.formats.header import Roles, find_table_start, match_aliases
from matchmark.readers.formats.numbers import get_decimal_marks
from matchmark.readers.formats.sheet import EmptyTableError, Sheet, SheetRow
from matchmark.readers.storage import limits
from matchmark.readers.storage.files import CorruptArchiveError
from matchmark.readers.storage.text import LongLineError
from matchmark.readers.table.column import Column, DictionaryEncoder, RowLocations
from matchmark.readers.table.timestamps import TimeColumn, compact_times

_ENCODING_BATCH_SIZE = 1 << 24


@dataclass(frozen=True, eq=False)
class Table:
    """A source of text cells, as `read_table` returns it.

    table = read_table("bids.xlsx", {"advertiser": ("advertiser", "name"), "bid": ("bid",)})
    advertiser, bid = table.read([table.require("advertiser"), table.require("bid")])
    bid.refuse(bid.numbers() < 0, "is negative")  # "bids.xlsx, row 7: the bid '-1' is negative"
    """

    sheet: Sheet
    roles: Roles
    start: int
    """The index in `sheet.head` of the table's first row. Earlier rows are titles."""
    starts_with_header: bool
    has_row_names: bool = False
    """Whether the first column is known to contain row names."""

    @classmethod
    def from_sheet(cls, sheet: Sheet, roles: Roles) -> Table:
        if sheet.header is not None:
            return cls(sheet, roles, 0, False)
        if not sheet.head:
            raise EmptyTableError(f"{sheet.name}: the table is empty")
        return cls(sheet, roles, *find_table_start(sheet.head, sheet.width, roles))

    @property
    def name(self) -> str:
        """The source's name in error messages."""
        return self.sheet.name

    @property
    def width(self) -> int:
        return self.sheet.width

    @property
    def head(self) -> list[SheetRow]:
        """The first rows below the header."""
        return self.sheet.head[self.start + self.starts_with_header :]

    @property
    def first_row(self) -> int:
        """The number of the first row below the header."""
        return self.head[0].number if self.head else 1

    @cached_property
    def header(self) -> list[str] | None:
        if not self.starts_with_header:
            return self.sheet.header
        number, names = self.sheet.head[self.start]
        if not any(names[self.width :]) and not any(any(r.cells[len(names) :]) for r in self.head):
            return (names + [""] * self.width)[: self.width]  # rows may have a trailing separator
        # R and textbooks leave the column of row names unnamed.
        if len(names) == self.width - 1 and (self.has_row_names or _has_row_numbers(self.head)):
            return ["", *names]
        if len(names) == self.width:
            return names  # a longer row is rejected when it is read
        reason = f"the header has {len(names)} fields and the rows have {self.width}"
        raise InputError(f"{self.name}, row {number}: ragged table, {reason}")

    @property
    def column_names(self) -> list[str]:
        return self.header or [""] * self.width

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.start:
            return self.sheet.notes
        skipped = f"skipped {format_count(self.start, 'row')} above the table"
        return (*self.sheet.notes, f"{get_basename(self.name)}: {skipped}.")

    def find_candidates(self, role: str) -> list[int]:
        """Return the indexes of the columns that match the first matching alias group of `role`."""
        matches = (match_aliases(self.header or (), group) for group in self.roles[role])
        return next(filter(None, matches), [])

    def find(self, role: str) -> int | None:
        """Return the index of the column with `role`, or None. Reject several matches."""
        indexes = self.find_candidates(role)
        if len(indexes) > 1:
            names = " and ".join(repr(self.column_names[index]) for index in indexes)
            raise InputError(f"{self.name}: {names} could each be the {role}; rename one")
        return indexes[0] if indexes else None

    def require(self, role: str) -> int:
        """Return the index of the column with `role`. Raise an `InputError` if there is none."""
        if (column := self.find(role)) is None:
            header = ", ".join(self.header or ()) or "none"
            raise InputError(f"{self.name}: no column is named '{role}' (the header: {header})")
        return column

    def read(self, indexes: Sequence[int], labels: Sequence[str] = ()) -> list[Column]:
        """Read the columns at `indexes`, once, without blank rows. Errors call them `labels`."""
        return self.read_with_times(indexes, None, labels)[0]

    def read_with_times(
        self, indexes: Sequence[int], time_index: int | None, labels: Sequence[str] = ()
    ) -> tuple[list[Column], TimeColumn | None]:
        """`read` with `indexes` and `labels`, plus the time column at `time_index`, if any."""
        requested = [*indexes] if time_index is None else [*indexes, time_index]
        if (last := max(requested)) >= self.width:
            actual = format_count(self.width, "column")
            raise InputError(f"{self.name}: column {last + 1} is required, but it has {actual}")
        if time_index is not None and self.head:
            last_time = "".join(self.head[-1].cells[time_index:][:1])
            requested[-1] = IntegerColumnIndex(time_index) if last_time.isdecimal() else time_index
        encoders, time_chunks, locations = self._collect_chunks(requested, len(indexes))
        cells = (cell for row in self.head[:50] for cell in row.cells[:20])
        marks, names = frozenset(get_decimal_marks(cells)), labels or self._get_labels(indexes)
        encoded = zip(names, parallel(DictionaryEncoder.finish, encoders), strict=True)
        columns = [Column(name, *arrays, locations, marks) for name, arrays in encoded]
        del encoded  # so that filtering blank rows can free the unfiltered codes
        release_memory()
        times = None if time_index is None else TimeColumn(time_chunks, locations)
        if all("" in column.texts for column in columns):
            mask = ~np.logical_and.reduce([column.get_empty_mask() for column in columns])
            columns = parallel(lambda column: column.take(mask), columns)
            times = times and times.take(mask)
        if not len(columns[0]):
            raise InputError(f"{self.name}: the table has a header but no rows")
        self._reject_repeated_header(indexes, columns)
        return columns, times

    def _collect_chunks(
        self, requested: Sequence[int], n_texts: int
    ) -> tuple[list[DictionaryEncoder], list[pa.Array], RowLocations]:
        encoders = [DictionaryEncoder() for _ in range(n_texts)]
        time_chunks, locations, n_encoded = [], RowLocations(), 0
        if self.starts_with_header and not self.head:
            raise InputError(f"{self.name}: the table has a header but no rows")
        try:
            for chunk in self.sheet.read_chunks(self.first_row, requested):
                if not chunk.row_numbers:
                    continue
                locations.append(chunk)
                limits.validate_row_count(self.name, locations.starts[-1])
                for encoder, texts in zip(encoders, chunk.columns, strict=False):
                    encoder.append(texts)
                time_chunks += [compact_times(texts) for texts in chunk.columns[n_texts:]]
                if (locations.starts[-1] - n_encoded) * n_texts > _ENCODING_BATCH_SIZE:
                    parallel(DictionaryEncoder.compact, encoders)
                    n_encoded = locations.starts[-1]
        except (CorruptArchiveError, LongLineError) as error:
            last = locations.chunks[-1][1][-1] if locations.chunks else 0
            raise InputError(f"{error}, after row {last}") from None
        return encoders, time_chunks, locations

    def _get_labels(self, indexes: Sequence[int]) -> list[str]:
        roles = {column: role for role in self.roles for column in self.find_candidates(role)}
        return [roles.get(i) or self.column_names[i] or f"cell in column {i + 1}" for i in indexes]

    def _reject_repeated_header(self, indexes: Sequence[int], columns: Sequence[Column]) -> None:
        """Concatenated files repeat their header."""
        if self.header is None or len(columns) < 2:
            return
        pairs = [(self.header[i], column) for i, column in zip(indexes, columns, strict=True)]
        if all(name in column.texts for name, column in pairs):
            masks = [column.codes == column.texts.index(name) for name, column in pairs]
            columns[0].reject_rows(
                np.logical_and.reduce(masks), "repeats the header; delete that row"
            )


def release_memory() -> None:
    """Return the memory in Arrow's pool to the system, so that numpy can use it."""
    pa.default_memory_pool().release_unused()


def _has_row_numbers(rows: Sequence[SheetRow]) -> bool:
    cells = [row.cells[0] for row in rows]
    return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))
