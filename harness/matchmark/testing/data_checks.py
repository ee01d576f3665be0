"""Conformance checks for data sources."""

import copy

from matchmark.readers.interactions.plugin_validation import validate_dataset
from matchmark.rec.data.dataset import Dataset, DataSource
from matchmark.rec.splitting.folds import compute_data_digest
from matchmark.testing.checks import require


def _load_dataset(source: DataSource) -> Dataset:
    return validate_dataset(copy.deepcopy(source).load(), "load()")


def check_status(source: DataSource) -> None:
    """`status` returns a string."""
    require(isinstance(source.status(), str), "status must return a short string")


def check_sound_data(source: DataSource) -> None:
    """`load` returns finite events, with an id for each user and item."""
    _load_dataset(source)


def check_same_data(source: DataSource) -> None:
    """The same parameters give the same data."""
    first, second = (compute_data_digest(_load_dataset(source).events) for _ in range(2))
    require(first == second, "two load() calls returned different data; make the seed a parameter")
