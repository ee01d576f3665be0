"""Parse numbers with locale-specific decimal marks, digit grouping and units."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"})
_INFINITY = ("inf", "infinity")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


def is_missing(text: str) -> bool:
    return text.lower() in MISSING_VALUES


def is_number(text: str) -> bool:
    digits = _strip_units(text)
    return bool(_PLAIN_NUMBER.fullmatch(digits) or _GROUPED_NUMBER.fullmatch(digits))


def get_decimal_marks(texts: Iterable[str]) -> set[str]:
    """3,5 and 1.234.567 imply a decimal comma; 1,234 is ambiguous and implies nothing."""
    marks = set()
    for digits in map(_strip_units, texts):
        if _AMBIGUOUS_NUMBER.fullmatch(digits):
            continue
        if grouped := _GROUPED_NUMBER.fullmatch(digits):
            marks |= {",": {"."}, ".": {","}}.get(grouped[1], set())
        elif _PLAIN_NUMBER.fullmatch(digits):
            marks |= set(digits) & {".", ","}
    return marks


def parse_number(text: str, marks: set[str]) -> float:
    """Return NaN if `text` is missing. A `ValueError` has a reason for `Column.refuse`."""
    if is_missing(text):
        return math.nan
    digits = _strip_units(text)
    if ambiguous := _AMBIGUOUS_NUMBER.fullmatch(digits):
        if len(marks) != 1 and ambiguous[1] == ",":
            integer, decimal = digits.replace(",", ""), digits.replace(",", ".")
            raise ValueError(f"is ambiguous: {integer} or {decimal}")
        if len(marks) == 1 and ambiguous[1] not in marks:
            digits = digits.replace(ambiguous[1], "")
    elif grouped := _GROUPED_NUMBER.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    elif not (_PLAIN_NUMBER.fullmatch(digits) or digits.lower().lstrip("+-") in _INFINITY):
        raise ValueError("is not a number")
    value = float(digits.replace(",", "."))
    if math.isinf(value):
        raise ValueError("is infinite")
    return value / 100 if text.endswith("%") else value


def _strip_units(text: str) -> str:
    """Remove currency and percent signs, and convert digits to ASCII."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return text.removesuffix("%").strip("$€£¥ ")
