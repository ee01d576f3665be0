"""Read the event, held-out and feature sources of a `ReadConfig` into a `Dataset`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from matchmark._util.arrays import Indexes, Integers
from matchmark.errors import InputError
from matchmark.readers.config import ReadConfig
from matchmark.readers.features.builder import FeatureBuilder
from matchmark.readers.features.inference import EntityType, RatingsPreview
from matchmark.readers.formats.detection import TableShape
from matchmark.readers.interactions import layouts
from matchmark.readers.interactions.assembly import assemble_dataset, reassemble_dataset
from matchmark.readers.interactions.event_log import EventLog
from matchmark.readers.interactions.long_format import read_log
from matchmark.readers.interactions.wide_format import read_matrix
from matchmark.readers.storage.files import list_data_files
from matchmark.readers.storage.shards import StoredTable, group_shards
from matchmark.readers.table.roles import extend_roles
from matchmark.readers.table.sources import read_table
from matchmark.readers.table.table import release_memory
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.filters import binarize_ratings


def read_events(config: ReadConfig) -> Dataset:
    """Read `config.data`: a path, a DataFrame, or a `Dataset` that the other files extend."""
    with ExitStack() as stack:
        reader, data = _SourceReader(stack, config), config.data
        dataset = _extend_dataset(data, reader) if isinstance(data, Dataset) else reader.read_data()
        if config.min_rating is not None:
            dataset = binarize_ratings(dataset, config.min_rating)
        dataset = _attach_features(dataset, "item", config.items, reader)
        return _attach_features(dataset, "user", config.users, reader)


@dataclass
class _SourceReader:
    stack: ExitStack
    config: ReadConfig
    preview: RatingsPreview = field(default_factory=RatingsPreview)
    shape: TableShape = "either"
    tables: Sequence[StoredTable] = ()
    has_purchases: bool = False
    """Whether the training events are implicit feedback with baskets or prices."""

    def list_tables(self, source: Any) -> list[StoredTable]:
        """Return the tables under a path; none for a DataFrame."""
        if not isinstance(source, str | os.PathLike):
            return []
        path = Path(source).expanduser()
        if not (files := list_data_files(path, self.stack)):
            raise InputError(f"{path}: contains no data file")
        return group_shards(path, files)

    def read_data(self) -> Dataset:
        """Read `config.data` and the held-out sets. `config.test` overrides its test table."""
        source, test, notes = self.config.data, self.config.test, []
        self.tables = self.list_tables(source)
        if self.tables:
            selection = layouts.select_tables(Path(source), self.tables)
            if test is not None:
                selection = selection._replace(test=None)
            notes = layouts.describe_selection(self.tables, selection)
            source, test = selection.data, selection.test if test is None else test
        log = self._read_log(source, is_test=False)
        log.notes[:0] = notes
        release_memory()
        held_out = self.read_held_out(test), self.read_held_out(self.config.valid)
        dataset = assemble_dataset(log, *held_out, self.config.overlap)
        if sum(len(table.shards) for table in self.tables) > 1:
            return replace(dataset, name=Path(self.config.data).resolve().name)
        return dataset

    def read_held_out(self, source: Any) -> EventLog | None:
        """If `source` is a directory with a training and a test table, read the test table."""
        if source is None:
            return None
        notes = []
        if tables := self.list_tables(source):
            selection = layouts.select_tables(Path(source), tables)
            source = selection.test or selection.data
            notes = layouts.describe_selection(tables, layouts.SelectedTables(source))
        log = self._read_log(source, is_test=True)
        log.notes[:0] = notes
        return log

    def _read_log(self, source: Any, is_test: bool) -> EventLog:
        config, roles = self.config, extend_roles(self.config.columns)
        if config.wide is not None:
            return read_matrix(read_table(source, roles, "keyed"), config)
        shape: TableShape = "lists" if config.layout else "table" if config.columns else self.shape
        table = read_table(source, roles, shape)
        self.shape = "lists" if table.sheet.from_lists else "table"  # the test file's shape
        if not is_test:
            self.preview = RatingsPreview(table.header or (), table.head)
        log = read_log(table, config, is_test, self.has_purchases)
        if not is_test:
            self.has_purchases = log.implicit and not (log.baskets is None and log.prices is None)
        if shape == "either" and table.sheet.from_lists:
            advice = "If the items are oldest first, add --layout sequences."
            log.notes.append(f"Read each line as a user and their unordered items. {advice}")
        if config.layout == "sequences":
            log.times, log.undated, log.time_problem = _compute_positions(log.users), True, None
        return log


def _compute_positions(users: Indexes) -> Integers:
    """Return each event's index among the events of its user."""
    counts, positions = np.bincount(users), np.empty(len(users), np.int64)
    starts = np.repeat(counts.cumsum() - counts, counts)
    positions[users.argsort(stable=True)] = np.arange(len(users)) - starts
    return positions


def _extend_dataset(data: Dataset, reader: _SourceReader) -> Dataset:
    """Apply `--implicit`, `--test` and `--valid` to a named data set."""
    if reader.config.implicit:
        if data.events.scale[0] <= 0:
            raise InputError(f"{data.name} has values <= 0, but --implicit requires counts")
        data = replace(data, events=replace(data.events, implicit=True))
    if reader.config.test is None and reader.config.valid is None:
        return data
    reader.has_purchases = data.events.implicit and data.events.prices is not None
    held_out = reader.read_held_out(reader.config.test), reader.read_held_out(reader.config.valid)
    return reassemble_dataset(data, *held_out, reader.config.overlap)


def _attach_features(
    dataset: Dataset, entity: EntityType, source: Any, reader: _SourceReader
) -> Dataset:
    """Read features from `source`, or else from the tables next to the ratings."""
    if source is None:
        tables = layouts.find_feature_files(reader.tables, entity)
    else:
        tables = [layouts.to_feature_file(source, entity)]
    if not tables:
        return dataset
    ids = dataset.item_ids if entity == "item" else dataset.user_ids
    builder = FeatureBuilder(entity, ids, replace(reader.preview, columns=dict(dataset.columns)))
    for table in tables:
        builder.add_table(table.open(), table.names, table.is_supplement)
    features = builder.build_features()
    if features is None and not builder.titles:
        builder.notes.append(f"Found no column of {entity} features.")
    dataset = replace(dataset, notes=(*dataset.notes, *builder.notes))
    if entity == "user":
        return replace(dataset, events=replace(dataset.events, user_features=features))
    titles = [builder.titles.get(item, name) for item, name in enumerate(ids)]
    events = replace(dataset.events, item_features=features)
    return replace(dataset, events=events, titles=titles if builder.titles else dataset.titles)
