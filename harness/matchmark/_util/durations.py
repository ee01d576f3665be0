"""Lengths of time in specs."""

import re

from matchmark.errors import SpecError

_UNIT_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}


def parse_duration(text: str, parameter: str) -> float:
    """The seconds in a `text` such as `12h`, `7d` or `2w`. An error names `parameter`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([hdw])", text.lower())
    if not match or not float(match[1]):
        raise SpecError(
            f"{parameter}={text} is not a duration; expected, for example, 12h, 7d or 2w"
        )
    return float(match[1]) * _UNIT_SECONDS[match[2]]
