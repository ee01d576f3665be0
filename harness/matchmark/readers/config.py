"""The configuration for reading events. `matchmark.options` documents each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class ReadConfig:
    data: Any
    test: Any
    valid: Any
    items: Any
    users: Any
    columns: tuple[str, ...]
    wide: str | None
    layout: Literal["lists", "sequences"] | None
    implicit: bool
    events: Mapping[str, float]
    unrated: tuple[str, ...]
    min_rating: float | None
    overlap: Literal["refuse", "drop", "keep"]
    core: int | None

    @property
    def file_options(self) -> list[str]:
        names = ("columns", "wide", "layout", "events", "unrated")
        return [f"--{name}" for name in names if getattr(self, name) not in (None, (), {})]
