"""A dictionary-encoded column of text cells, with the source location of each row."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from matchmark._util.arrays import Array, Flags, Floats, Indexes
from matchmark._util.text import escape_spreadsheet_formula
from matchmark.errors import InputError
from matchmark.readers.formats.numbers import get_decimal_marks, parse_number
from matchmark.readers.formats.sheet import Chunk, view_as_numpy
from matchmark.readers.table.id_lookup import lookup_indexes

TOTALS_LABEL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|average|mean):?")
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]?(\d*)[eE]\+(\d\d)")


@dataclass
class RowLocations:
    starts: list[int] = field(default_factory=lambda: [0])
    chunks: list[tuple[str, Sequence[int]]] = field(default_factory=list)
    masks: tuple[Flags, ...] = ()

    def append(self, chunk: Chunk) -> None:
        self.starts.append(self.starts[-1] + len(chunk.row_numbers))
        self.chunks.append((chunk.file, chunk.row_numbers))

    def take(self, mask: Flags) -> RowLocations:
        return replace(self, masks=(*self.masks, mask))

    def locate_row(self, row: int) -> str:
        for mask in reversed(self.masks):
            row = int(np.flatnonzero(mask)[row])
        index = bisect_right(self.starts, row) - 1
        file, row_numbers = self.chunks[index]
        return f"{file}, row {row_numbers[row - self.starts[index]]}"


@dataclass(frozen=True, eq=False)
class Column:
    """Row r has the text `texts[codes[r]]`. `texts` are stripped, in order of first appearance."""

    label: str
    """The name used in error messages: the column's role, or else its header."""
    codes: Indexes
    texts: list[str]
    locations: RowLocations
    decimal_marks: frozenset[str] = frozenset()
    """The decimal marks inferred from the table's first rows."""

    def __len__(self) -> int:
        return len(self.codes)

    def to_list(self) -> list[str]:
        return [self.texts[code] for code in self.codes.tolist()]

    def locate_row(self, row: int) -> str:
        """Return the file name and row number of the row at index `row`."""
        return self.locations.locate_row(row)

    def get_empty_mask(self) -> Flags:
        return self.codes == (self.texts.index("") if "" in self.texts else -1)

    def take(self, mask: Flags) -> Column:
        """Return the rows where `mask` is true, with renumbered codes."""
        codes, old_codes = renumber_codes(self.codes[mask], len(self.texts))
        texts = [self.texts[code] for code in old_codes.tolist()]
        return replace(self, codes=codes, texts=texts, locations=self.locations.take(mask))

    def map_texts(self, transform: Callable[[str], str]) -> Column:
        """Apply `transform` to each text, and merge the texts that become equal."""
        codes, texts = _merge_duplicates(self.codes, [*map(transform, self.texts)])
        return replace(self, codes=codes, texts=texts)

    def reject_row(self, row: int, reason: str) -> NoReturn:
        """Raise an `InputError` for the index `row`: "FILE, row N: the LABEL 'TEXT' `reason`"."""
        text = self.texts[self.codes[row]]
        quoted = f" {text[:60]!r}" if text else ""
        raise InputError(f"{self.locate_row(row)}: the {self.label}{quoted} {reason}")

    def reject_rows(self, mask: Flags, reason: str) -> None:
        """Raise an `InputError` with `reason` for the first row where `mask` is true, if any."""
        if mask.any():
            self.reject_row(int(mask.argmax()), reason)

    def reject_totals_row(self) -> None:
        """Reject a label such as "Total" that occurs once, in one of the last three rows."""
        for row in range(max(len(self) - 3, 1), len(self)):
            code = self.codes[row]
            if TOTALS_LABEL.fullmatch(self.texts[code]) and np.sum(self.codes == code) == 1:
                self.reject_row(row, "marks a totals row; delete that row")

    def to_ids(self) -> tuple[Indexes, list[str]]:
        """Return `codes` and `texts`, after rejecting any text that is not a valid id."""
        if "" in self.texts:
            self.reject_rows(self.get_empty_mask(), "is empty (a totals or notes row?)")
        if re.search(r"[\n+]", "".join(self.texts)):
            for code, text in enumerate(self.texts):
                if "\n" in text:
                    self.reject_rows(self.codes == code, "spans lines: unbalanced quote")
                match = _SCIENTIFIC_NOTATION.fullmatch(text)
                if match and len(match[1]) < int(match[2]):
                    self.reject_rows(self.codes == code, "has lost digits; export the ids as text")
        return self.codes, self.texts

    def find_indexes(self, ids: Sequence[str]) -> Indexes:
        """Return each row's index in `ids` by exact text, or -1."""
        return lookup_indexes(self.to_ids()[1], ids)[self.codes]

    def among(self, ids: Sequence[str]) -> Indexes:
        """Return each row's index in `ids`, or -1. The rows may use the exports' escaping."""
        codes, texts = self.to_ids()
        variants = (ids, map(escape_spreadsheet_formula, ids))
        lookups = (lookup_indexes(texts, variant) for variant in variants)
        indexes = max(lookups, key=lambda lookup: np.count_nonzero(lookup >= 0))
        if indexes.max() < 0:
            self.reject_row(0, f"is not in the data, nor is any other; its ids are like {ids[0]!r}")
        return indexes[codes]

    def numbers(self) -> Floats:
        """Parse each row's number: NaN if it is empty, NA or NaN. Reject text and infinity."""
        return self.parse_distinct_numbers().take(self.codes)

    def parse_distinct_numbers(self, strict: bool = True) -> Floats:
        """Parse each of `texts`. An invalid one is rejected if `strict`, and otherwise NaN."""
        if self.decimal_marks != {","} and not re.search(r"[^0-9.+-]", "".join(self.texts)):
            with suppress(ValueError):  # fast path: values may be as many as the rows
                return np.array([text or "nan" for text in self.texts], np.float64)
        marks = get_decimal_marks(self.texts) or set(self.decimal_marks)
        values = np.full(len(self.texts), np.nan)
        for code, text in enumerate(self.texts):
            try:
                values[code] = parse_number(text, marks)
            except ValueError as error:
                if strict:
                    self.reject_rows(self.codes == code, str(error))
        return values


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def renumber_codes(codes: Array, n_codes: int) -> tuple[Indexes, Array]:
    """Return `codes` renumbered in order of first appearance, and each new code's old code."""
    first_rows = np.full(n_codes, len(codes), np.int32)
    np.minimum.at(first_rows, codes, np.arange(len(codes), dtype=np.int32))
    old_codes = np.argsort(first_rows, kind="stable")[: np.count_nonzero(first_rows < len(codes))]
    renumbered = np.zeros(n_codes, np.int32)
    renumbered[old_codes] = np.arange(len(old_codes))
    return renumbered[codes], old_codes


class DictionaryEncoder:
    """Collects a column's chunks, and periodically encodes them to save memory."""

    def __init__(self) -> None:
        self._pending: list[pa.Array] = []
        self._codes: list[Array] = [np.empty(0, np.int32)]
        self._dictionary = pa.nulls(0, pa.string())

    def append(self, texts: pa.Array) -> None:
        self._pending.append(texts)

    def compact(self) -> None:
        """Encode the pending rows. The dictionary goes first, so that its codes are stable."""
        n_known = len(self._dictionary)
        texts = pa.chunked_array([self._dictionary, *self._pending])
        encoded = pc.dictionary_encode(texts, null_encoding="encode").chunks
        if encoded:
            codes = np.concatenate([view_as_numpy(chunk.indices, np.int32) for chunk in encoded])
            self._codes.append(codes[n_known:])
            self._dictionary = encoded[-1].dictionary
        self._pending = []

    def finish(self) -> tuple[Indexes, list[str]]:
        self.compact()
        codes, self._codes = np.concatenate(self._codes), []
        raw_texts = self._dictionary.to_pylist()
        texts = [normalize_text(text or "") for text in raw_texts]
        return (codes, texts) if texts == raw_texts else _merge_duplicates(codes, texts)


def _merge_duplicates(codes: Indexes, texts: list[str]) -> tuple[Indexes, list[str]]:
    merged: dict[str, int] = {}
    renumbered = np.array([merged.setdefault(text, len(merged)) for text in texts], np.int32)
    return (codes if len(merged) == len(texts) else renumbered[codes]), list(merged)
