"""The settings of a recommender run on one data set. `options` documents each field."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from matchmark.rec.splitting.targets import FoldConfig


@dataclass(frozen=True, kw_only=True)
class RecConfig:
    source: Any
    """The path, spec or DataFrame that the data was read from."""
    test: Any
    folds: FoldConfig
    split: list[Any]
    train_share: list[float]
    model: list[Any]
    metric: list[Any]
    suite: str
    sweep: dict[str, list[Any] | dict[str, list[Any]]]
    tune: bool
    search: Literal["grid", "optuna"]
    candidates: int
    repeats: int | None
    export: Path | None
