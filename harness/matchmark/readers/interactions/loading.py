"""Load the `Dataset` that a `ReadConfig` specifies, importing pyarrow only for files."""

import difflib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from matchmark.errors import InputError, format_suggestion, translate_plugin_errors
from matchmark.plugin.registry import Registry
from matchmark.readers.config import ReadConfig
from matchmark.readers.interactions.plugin_validation import validate_dataset
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.filters import filter_k_core
lazy from matchmark.readers.interactions.negatives import read_negatives
lazy from matchmark.readers.interactions.reader import read_events


def load_dataset(config: ReadConfig, registry: Registry) -> Dataset:
    dataset = _load_unfiltered(config, registry)
    return filter_k_core(dataset, config.core) if config.core else dataset


def attach_negatives(dataset: Dataset, negatives: int | Path | None) -> Dataset:
    if not isinstance(negatives, Path):
        return dataset
    return replace(dataset, given_negatives=read_negatives(negatives, dataset))


def _load_unfiltered(config: ReadConfig, registry: Registry) -> Dataset:
    data, others = config.data, (config.test, config.valid, config.items, config.users)
    if _is_named_dataset(data, registry):
        if config.test is None and config.file_options:
            raise InputError(f"{config.file_options[0]} requires a file, got the data set {data}")
        source = registry.configure("dataset", data)
        with translate_plugin_errors(f"loading {source.spec} failed"):
            data = validate_dataset(source.component.load(), source.spec)
        if not config.implicit and all(value is None for value in (*others, config.min_rating)):
            return data  # avoids importing pyarrow

    return read_events(replace(config, data=data))


def _is_named_dataset(data: Any, registry: Registry) -> bool:
    if not isinstance(data, str):
        return not hasattr(data, "columns")
    if data and os.path.exists(os.path.expanduser(data)):  # noqa: PTH110, PTH111 (they never raise)
        return False
    names, name = registry.get_classes("dataset"), re.split(r"[:(]", data)[0].strip()
    if name in names:
        return True
    if re.search(r"[./\\]", name):
        raise InputError(f"{data}: no such file{_suggest_file(Path(data))}")
    suggestion = format_suggestion(name, names)
    raise InputError(f"{data}: no such file, and no data set of that name; {suggestion}")


def _suggest_file(path: Path) -> str:
    try:
        siblings = [file.name for file in path.parent.iterdir()]
    except OSError:
        return ""
    nearest = difflib.get_close_matches(path.name, siblings, n=1, cutoff=0.8)
    return f"; did you mean {path.with_name(nearest[0])}?" if nearest else ""
