"""`--export`: each row's lists, predictions and per-user metric values, with the original ids."""

import re
from collections.abc import Iterator

import numpy as np

from matchmark._util.arrays import Array, compute_digest
from matchmark._util.csv_files import DictionaryColumn, OutputDirectory, encode_csv
from matchmark._util.text import escape_spreadsheet_formula
from matchmark.plugin.component import find_possible_paths
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.evaluation.export_columns import Columns
from matchmark.rec.experiment.planning import RecPlan
from matchmark.rec.experiment.rows import RowPlan, Runs
from matchmark.results.schema import Row

_TABLES = ("lists", "predictions", "per-user")
_MAX_NAME_LENGTH = 80


def to_directory_name(label: str) -> str:
    """A name that is safe on any system. A hash replaces the characters that it drops."""
    unpunctuated = re.sub(r"[:,() ]+", "_", label).strip("_")
    name = re.sub(r"[^a-z0-9_.=+@-]+", "-", unpunctuated.lower()).strip(".-")[:_MAX_NAME_LENGTH]
    return name if name == unpunctuated else f"{name}_{compute_digest(label)[:8]}"


def prepare_directories(
    plan: RecPlan, planned_rows: list[list[RowPlan]], inputs: list[object]
) -> dict[tuple[str, str], OutputDirectory]:
    """By split and row key; none without --export. Several inputs or splits get subdirectories."""
    if (root := plan.config.export) is None:
        return {}
    if plan.is_one_of_several:
        root /= to_directory_name(plan.dataset.name)
    models = [variant.model.component for grid in plan.models for variant in grid.variants]
    inputs = [*inputs, *find_possible_paths(models)]
    names = [_get_file_name(table, repeat) for repeat in range(plan.repeats) for table in _TABLES]
    directories, used_paths = {}, set()
    for protocol, rows in zip(plan.protocols, planned_rows, strict=True):
        parent = root / to_directory_name(protocol.label) if len(plan.protocols) > 1 else root
        suffix = " (sampled)" if protocol.folds[0].config.negatives else ""
        for row in rows:
            path = parent / to_directory_name(row.key + suffix)
            if path in used_paths:
                path = path.with_name(f"{path.name}_{compute_digest(protocol.label, row.key)[:8]}")
            used_paths.add(path)
            directories[protocol.label, row.key] = OutputDirectory(path, names, inputs)
    return directories


def _get_file_name(table: str, repeat: int) -> str:
    return f"repeat-{repeat + 1}/{table}.csv" if repeat else f"{table}.csv"


def encode_row_files(
    dataset: Dataset, row: Row, runs: Runs
) -> Iterator[tuple[str, Iterator[bytes]]]:
    if row.status != "ok" and not row.metrics:
        return
    ids = {
        "user": [*map(escape_spreadsheet_formula, dataset.user_ids)],
        "item": [*map(escape_spreadsheet_formula, dataset.item_ids)],
    }
    for repeat, folds in enumerate(runs):
        exports = [outcome.value.exports for outcome in folds if outcome.value]
        if row.status != "ok":
            exports = [_keep_rating_tables(fold, row) for fold in exports]
        for table in _TABLES:
            if columns := _concatenate_folds([fold.get(table, {}) for fold in exports]):
                columns_with_ids = {
                    n: DictionaryColumn(c, ids[n]) if n in ids else c for n, c in columns.items()
                }
                yield _get_file_name(table, repeat), encode_csv(columns_with_ids)


def _keep_rating_tables(tables: dict[str, Columns], row: Row) -> dict[str, Columns]:
    """Some folds of a row that failed while ranking may have lists, but the row has none."""
    columns = ("user", "test-pairs", *row.metrics)
    per_user = {name: column for name, column in tables["per-user"].items() if name in columns}
    return {"predictions": tables.get("predictions", {}), "per-user": per_user}


def _concatenate_folds(folds: list[Columns]) -> dict[str, Array]:
    """The folds' columns, numbered if there are several. One may lack a metric."""
    numbered_folds = {number: fold for number, fold in enumerate(folds, start=1) if fold}
    sizes = [len(fold["user"]) for fold in numbered_folds.values()]
    columns = {
        name: np.concatenate(
            [
                f.get(name, np.full(n, np.nan))
                for f, n in zip(numbered_folds.values(), sizes, strict=True)
            ]
        )
        for name in dict.fromkeys(name for fold in folds for name in fold)
    }
    return columns | (
        {"fold": np.repeat([*numbered_folds], sizes)} if numbered_folds and len(folds) > 1 else {}
    )
