"""Parsers that normalize a CLI or Python option value before its type is validated."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matchmark.plugin.specs import format_key, split_at_commas


def parse_list(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={element}" for key, element in value.items()]
    elements = value if isinstance(value, list | tuple) else str(value).split(",")
    return [str(element).strip() for element in elements]


def parse_casefolded_set(value: Any) -> list[str]:
    return sorted({element.casefold() for element in parse_list(value)})


def parse_strings(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list | tuple) else [value]))


def parse_count_or_path(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?\d+", value) else value


def parse_missing_marker(value: Any) -> Any:
    if isinstance(value, bool):
        return "" if value else None
    return str(value) if isinstance(value, int | float) else value


def parse_source(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty; expected a path or a name")
    if isinstance(value, str | Path):
        return str(value)
    if not hasattr(value, "columns") and not hasattr(value, "load"):
        raise ValueError("expected a path or a DataFrame")
    return value


def parse_weights(value: Any) -> dict[str, Any]:
    pairs = [element.partition("=") for element in parse_list(value)]
    return _to_dict([(kind.strip().casefold(), weight if eq else 1) for kind, eq, weight in pairs])


def parse_tolerances(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    if not all("=" in text for text in parse_strings(value)):
        raise ValueError("expected METRIC=LOSS, such as rmse=0.001")
    return _to_dict([text.rsplit("=", 1) for text in parse_strings(value)])


def parse_sweep(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    sweep: dict[str, list[str]] = {}
    for key, _, values in (text.partition("=") for text in parse_strings(value)):
        if not values:
            raise ValueError("expected KEY=1,2,3")
        sweep.setdefault(format_key(key.strip()), []).extend(split_at_commas(values))
    return sweep


def _to_dict(pairs: Sequence[Sequence[Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value:
            raise ValueError(f"{key} is given two values, {values[key]} and {value}; expected one")
    return values
