"""Escaping and formatting of human-readable text."""

import re
from collections.abc import Iterable
from pathlib import PurePath

# Control characters drive terminals and are illegal in XML; the rest reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Replace each control character in `text` with its escape sequence, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_spreadsheet_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if re.match(r"'*\s*[-=+@]", text) else text


def format_count(count: float, noun: str) -> str:
    """Format as `1 user` or `1,000 users`."""
    plural = re.sub("(?<![aeiou])y$", "ie", noun) + "s"
    return f"{count:,.0f} {noun if round(count) == 1 else plural}"


def format_duration(seconds: float) -> str:
    """Format as `3 ms`, `1.25 s` or `130 s`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.0005 else "<1 ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def get_basename(name: str) -> str:
    """Strip the directories from `name`, for notes, which are saved in results."""
    return PurePath(name).name


def join_names(names: Iterable[str], max_count: int | None = None) -> str:
    """Format as `a`, `a and b` or, beyond `max_count` names, `a, b, c and 7 more`."""
    items = list(names)
    if max_count and len(items) > max_count:
        items[max_count - 1 :] = [f"{len(items) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
