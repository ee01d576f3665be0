"""Parse the basket, sequence and price columns, and derive the order of events from them."""

import re
import unicodedata
from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Array, Flags, Floats, Indexes
from matchmark._util.text import format_count, get_basename
from matchmark.readers.formats.numbers import is_missing
from matchmark.readers.interactions.event_log import TRAIN, EventLog
from matchmark.readers.table.column import Column

# A spreadsheet rounds long ids to 5.36E+11, which no longer identifies one basket.
_INVALID_BASKET_ID = re.compile(r"(?i)undefined|\(not set\)|[-?]|-1(\.0)?|\d[.,]?\d*E\+\d\d")
_FLOAT_ID = re.compile(r"\d+\.0+")
_SYMBOL = re.compile(r"[^\w\s.,+-]")


def parse_baskets(column: Column) -> tuple[Indexes, list[str]]:
    """Return each row's index in the basket ids (-1 if it has none), and those ids."""
    column = column.map_texts(_normalize_basket_id)
    return np.where(column.get_empty_mask(), np.int32(-1), column.codes), column.texts


def _normalize_basket_id(text: str) -> str:
    if text.isdecimal():
        return text
    if is_missing(text) or _INVALID_BASKET_ID.fullmatch(text):
        return ""
    return text.partition(".")[0] if _FLOAT_ID.fullmatch(text) else text


def parse_sequence_numbers(column: Column, is_named: bool, notes: list[str]) -> Floats | None:
    """If a row has no number, reject a column that `--columns` names, and ignore any other."""
    numbers = column.parse_distinct_numbers(strict=is_named)[column.codes]
    if not (is_invalid := np.isnan(numbers)).any():
        return numbers + 0.0  # -0.0 would make the sort depend on row order
    if is_named:
        column.reject_rows(is_invalid, "is missing; expected a number in every row")
    notes.append(f"Ignored the sequence column: no number in {_describe_rows(column, is_invalid)}.")
    return None


def parse_prices(column: Column, is_named: bool, notes: list[str]) -> Floats:
    """An invalid price is rejected if `--columns` names the column, and is otherwise NaN."""
    symbols = set(_SYMBOL.findall("".join(column.texts)))
    if signs := {ord(symbol): None for symbol in symbols if unicodedata.category(symbol) == "Sc"}:
        column = replace(column, texts=[text.translate(signs).strip() for text in column.texts])
    prices = column.parse_distinct_numbers(strict=is_named)
    invalid = [n for n in np.flatnonzero(np.isnan(prices)) if not is_missing(column.texts[n])]
    if invalid:
        rows = _describe_rows(column, np.isin(column.codes, invalid))
        notes.append(f"Read the price as missing in {rows}: invalid or ambiguous number.")
    return (prices + 0.0)[column.codes]


def _describe_rows(column: Column, mask: Flags) -> str:
    first = get_basename(column.locate_row(int(mask.argmax())))
    return f"{format_count(int(mask.sum()), 'row')} (the first: {first})"


def resolve_order(log: EventLog) -> None:
    """Set the final times and sequence numbers of `log`, once all its files are appended."""
    if log.baskets is not None and log.implicit:
        _align_baskets(log, log.baskets)
    log.baskets, log.basket_ids = None, ()
    if (numbers := log.sequence_numbers) is None:
        return
    if (is_absent := np.isnan(numbers)).any():  # held-out events follow training events
        defaults = np.where(log.subsets == TRAIN, np.nanmin(numbers) - 1, np.nanmax(numbers) + 1)
        log.sequence_numbers = numbers = np.where(is_absent, defaults, numbers)
    if log.times is None:
        is_integral = np.abs(numbers).max() < 2**63 and not (numbers % 1).any()
        log.times = numbers.astype(np.int64) if is_integral else numbers
        log.sequence_numbers, log.undated = None, True
        if log.time_problem:
            log.notes.append(f"{log.time_problem}.")
            log.time_problem = None


def _align_baskets(log: EventLog, baskets: Indexes) -> None:
    """Give the events of each (user, basket id) its minimum time and sequence number."""
    rows = np.flatnonzero(baskets >= 0)
    keys = log.users[rows].astype(np.int64) << 32 | baskets[rows]
    _, representatives, groups = np.unique(keys, return_index=True, return_inverse=True)

    def align_column(column: Array) -> Array:
        minima, aligned = column[rows[representatives]], column.copy()
        np.fmin.at(minima, groups, column[rows])
        aligned[rows] = minima[groups]
        return aligned

    if log.times is not None:
        log.times = align_column(log.times)
        if log.times.dtype.kind == "f" and not (log.times % 1).any():
            log.times = log.times.astype(np.int64)  # as the same times are read from a file
    if log.sequence_numbers is not None:
        log.sequence_numbers = align_column(log.sequence_numbers)
