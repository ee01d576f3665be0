"""Parse a column of Unix timestamps or dates."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from matchmark._util.arrays import Array, Flags, Integers
from matchmark.readers.formats.numbers import is_missing, is_number
from matchmark.readers.formats.sheet import view_as_numpy
from matchmark.readers.table.column import Column, DictionaryEncoder, RowLocations

_TIMESTAMP_TYPES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_COMPACT_TYPES = (pa.int64(), *_TIMESTAMP_TYPES, pa.float64())
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY_SECONDS = 86_400
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_SPREADSHEET_EPOCH = 25_569
_MAX_SECONDS = 10**11  # the year 5138; as milliseconds, 1973
_DATE = re.compile(r"(?<![\d.:+])\d{4}|\d[ -][A-Za-z]+[ -]\d\d")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")


def compact_times(texts: pa.Array) -> pa.Array:
    """Cast `texts` to numbers or timestamps if possible, since distinct strings use more memory."""
    for arrow_type in _COMPACT_TYPES:
        with suppress(pa.ArrowInvalid):
            pc.cast(texts[:20], arrow_type)  # a failing cast is slow, so try a prefix first
            return pc.cast(texts, arrow_type)
    return texts


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """Chunks from `compact_times`. They are validated only by `to_seconds`."""

    chunks: Sequence[pa.Array]
    locations: RowLocations

    def take(self, mask: Flags) -> TimeColumn:
        return replace(self, locations=self.locations.take(mask))

    def to_seconds(self) -> Array:
        """Return Unix seconds, assuming UTC where no zone is given. Reject unparsable times."""
        types = {chunk.type for chunk in self.chunks}
        if len(types) == 1 and pa.string() not in types:
            (arrow_type,) = types
            dtype = np.float64 if arrow_type == pa.float64() else np.int64
            values = self._apply_masks([view_as_numpy(chunk, dtype) for chunk in self.chunks])
            if not self._has_nulls() and _is_in_range(values).all():
                if pa.types.is_timestamp(arrow_type):
                    return _ticks_to_seconds(values, _TICKS_PER_SECOND[arrow_type.unit])
                return _numbers_to_seconds(values)
        encoder = DictionaryEncoder()
        for chunk in self.chunks:
            encoder.append(pc.cast(chunk, pa.string()))
        column = Column("time", *encoder.finish(), replace(self.locations, masks=()))
        for mask in self.locations.masks:
            column = column.take(mask)
        return _texts_to_seconds(column)[column.codes]

    def _apply_masks(self, arrays: list[Array]) -> Array:
        values = np.concatenate(arrays)
        for mask in self.locations.masks:
            values = values[mask]
        return values

    def _has_nulls(self) -> bool:
        if not any(chunk.null_count for chunk in self.chunks):
            return False
        nulls = (pc.cast(pc.is_null(chunk), pa.uint8()) for chunk in self.chunks)
        return bool(self._apply_masks([view_as_numpy(mask, np.uint8) for mask in nulls]).any())


def _is_in_range(values: Array) -> Flags:
    return (values > -(2**62)) & (values < 2**62)


def _ticks_to_seconds(ticks: Array, ticks_per_second: Array | int) -> Array:
    """Return integers if exact, and otherwise floats that differ wherever `ticks` do."""
    quotient, remainder = np.divmod(ticks, ticks_per_second)
    if not remainder.any():
        return quotient.astype(np.int64)
    seconds = quotient + remainder / ticks_per_second
    if np.min(ticks_per_second) == _TICKS_PER_SECOND["ns"] and ticks.min() > 0:
        # Floats are 200 ns apart here. If two ticks collide, the later takes the next float.
        _, first, inverse = np.unique(ticks, return_index=True, return_inverse=True)
        bits, steps = seconds[first].view(np.int64), np.arange(len(first))
        return (np.maximum.accumulate(bits - steps) + steps).view(np.float64)[inverse]
    return seconds


def _numbers_to_seconds(values: Array) -> Array:
    """Infer the unit from the magnitude. Any inferred unit preserves the order."""
    low, high = values.min(), values.max()
    if _SPREADSHEET_DAYS[0] <= low and high <= _SPREADSHEET_DAYS[1]:
        milliseconds = np.rint((values - _SPREADSHEET_EPOCH) * _DAY_SECONDS * 1000)
        return _ticks_to_seconds(milliseconds, 1000)
    for scale in (1, 10**6):  # 20240131, and 20240131235959
        is_date = 19_000_101 * scale <= low and high < 21_000_101 * scale
        if is_date and (seconds := _digits_to_seconds(values.astype(np.int64), scale)) is not None:
            return seconds
    if high >= _MAX_SECONDS:  # milliseconds, microseconds, nanoseconds
        thresholds = _MAX_SECONDS * 1000 ** np.arange(3)
        exponents = np.searchsorted(thresholds, values, side="right")
        return _ticks_to_seconds(values, 1000**exponents)
    return _ticks_to_seconds(values, 1) if values.dtype.kind == "f" else values


def _digits_to_seconds(values: Integers, scale: int) -> Integers | None:
    date, time = np.divmod(values, scale)
    year, month, day = date // 10_000, date // 100 % 100, date % 100
    if not ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
        return None
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    return days * _DAY_SECONDS + time // 10_000 * 3600 + time // 100 % 100 * 60 + time % 100


def _texts_to_seconds(column: Column) -> Array:
    column.reject_rows(
        np.array([is_missing(text) for text in column.texts])[column.codes], "is missing"
    )
    if is_number(column.texts[0]):
        values = column.parse_distinct_numbers()
        column.reject_rows(~_is_in_range(values)[column.codes], "is out of range")
        return _numbers_to_seconds(values)

    texts = _to_iso_dates(column)
    # pandas would complete "now", or a time without a date, from the system clock.
    undated = np.array([not _DATE.search(text) for text in texts])
    column.reject_rows(undated[column.codes], "is not a date")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The first text's format is applied vectorized. Other formats are parsed one by one.
        times = pd.Series(pd.to_datetime(texts, utc=True, errors="coerce"))
        times = times.dt.as_unit(unit := "ns" if times.dt.unit == "ns" else "us")
        for code in np.flatnonzero(times.isna()):
            time = pd.to_datetime(texts[code], utc=True, errors="coerce")
            if pd.isna(time):
                column.reject_rows(column.codes == code, "is not a date")
            times.iloc[code] = time.floor(unit)
    return _ticks_to_seconds(times.astype(np.int64).to_numpy(), _TICKS_PER_SECOND[unit])


def _to_iso_dates(column: Column) -> list[str]:
    """Rewrite 31/01/2024 and 1/31/2024, inferring the field order from the whole column."""
    matches = [_DAY_AND_MONTH.match(text) for text in column.texts]
    dates = [(code, match) for code, match in enumerate(matches) if match]
    day_first = [code for code, match in dates if int(match[1]) > 12]
    month_first = [code for code, match in dates if int(match[3]) > 12]
    if day_first and month_first:
        later = max(day_first[0], month_first[0])
        column.reject_rows(column.codes == later, "has a day/month order unlike earlier rows")
    ambiguous = [code for code, match in dates if int(match[1]) != int(match[3])]
    if ambiguous and not day_first and not month_first:
        reason = "is ambiguous: day or month first? Write dates as 2024-01-31"
        column.reject_rows(column.codes == ambiguous[0], reason)
    texts = list(column.texts)
    for code, match in dates:
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = int(match[4])
        year += 0 if year > 99 else 1900 if year > 68 else 2000
        texts[code] = f"{year}-{month:0>2}-{day:0>2}{texts[code][match.end() :]}"
    return texts
