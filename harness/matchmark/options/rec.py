"""Options of the recommender track."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from matchmark.errors import InputError
from matchmark.options import parsers
from matchmark.options.common import (
    BoundedCount,
    ComponentSpec,
    ComponentSpecs,
    DataFrameLike,
    File,
    Fraction,
    Table,
    declare_table,
)
from matchmark.options.declarations import Many, Options, Parsed, declare_option
from matchmark.plugin.component import Count, NonNegative

_DATA_HELP = "A file, directory or archive of events, or a name in `data list`."


class ReadOptions(Options):
    """Options that convert a table to events."""

    columns: Parsed[str | Sequence[str] | Mapping[str, str], tuple[str, ...]] = declare_option(
        (),
        "Column of each role, by name or position; - for none. Or ROLE=COLUMN pairs, which also "
        "assign basket, sequence and price.",
        "USER,ITEM,RATING,TIME,KIND",
        parse=parsers.parse_list,
    )
    wide: Parsed[bool | str | float | None, str | None] = declare_option(
        None,
        "Read a user x item matrix, in which MARK denotes a missing rating.",
        "[MARK]",
        flag_value="",
        parse=parsers.parse_missing_marker,
    )
    layout: Literal["lists", "sequences"] | None = declare_option(
        None, "Each line is a user and their items: unordered, or oldest first."
    )
    implicit: bool = declare_option(False, "Values are implicit feedback, such as click counts.")
    events: Parsed[str | Sequence[str] | Mapping[str, float], Mapping[str, NonNegative]] = (
        declare_option(
            {},
            "Event kinds to keep, and their weights.",
            "KIND=WEIGHT,...",
            parse=parsers.parse_weights,
        )
    )
    unrated: Parsed[str | float | Sequence[str | float], tuple[str, ...]] = declare_option(
        (), "Missing-rating codes, or none.", "VALUE", parse=parsers.parse_casefolded_set
    )
    min_rating: float | None = declare_option(
        None, "Keep only ratings of at least RATING, as implicit feedback.", "RATING"
    )
    overlap: Literal["refuse", "drop", "keep"] = declare_option(
        "refuse", "How to handle test pairs that are also in the training set."
    )

    def validate_combination(self) -> None:
        names = ("columns", "wide", "layout")
        flags = [f"--{name}" for name in names if getattr(self, name) not in (None, ())]
        if len(flags) > 1:
            raise InputError(f"{flags[0]} and {flags[1]} are mutually exclusive file layouts")
        if self.events and flags and not self.columns:
            raise InputError(f"--events needs a column of kinds, which {flags[0]} data lacks")
        if self.min_rating is not None and (self.implicit or self.events):
            raise InputError("--min-rating requires explicit ratings; omit --implicit and --events")


class SourceOptions(Options):
    data: Parsed[ComponentSpec | Path | DataFrameLike, Any] = declare_table(
        _DATA_HELP, "ml-small", "NAME|PATH"
    )
    test: Table = declare_table("Test set, instead of a split.")
    valid: Table = declare_table("Validation set for --tune; requires --test.")
    items: Table = declare_table("Item titles and features.")
    users: Table = declare_table("User features.")


class DataOptions(ReadOptions, SourceOptions):
    core: Count | None = declare_option(
        None, "K-core filter: keep users and items with at least K ratings.", "K"
    )


class SeenOption(Options):
    seen: Literal["exclude", "allow"] = declare_option(
        "exclude", "Whether a user's training items may be recommended, and count as hits."
    )


class FoldOptions(Options):
    """Options that define a fold, apart from the split."""

    seen: Literal["auto", "exclude", "allow"] = declare_option(
        "auto", "Whether a user's own items may be recommended; auto does both if items recur."
    )
    relevant: float | None = declare_option(
        None, "Minimum rating of a relevant item.", "RATING", show_default="4 on a five-star scale"
    )
    target: Parsed[str | Sequence[str], tuple[str, ...]] = declare_option(
        (),
        "Relevant event kinds.",
        "KIND,...",
        show_default="all",
        parse=parsers.parse_casefolded_set,
    )
    test_users: Literal["all", "warm"] = declare_option(
        "all", "warm excludes cold-start users, who have no training event."
    )
    negatives: Parsed[int | str | Path | None, BoundedCount | Path | None] = declare_option(
        None,
        "Rank each test item among N sampled negatives, or those in FILE.",
        "N|FILE",
        show_default="all items",
        parse=parsers.parse_count_or_path,
        is_input=True,
    )
    new_items: bool = declare_option(False, "Allow recommending items first seen in the test set.")
    rank_users: Count | None = declare_option(None, "Rank items for only N sampled users.", "N")


class ExportOption(Options):
    export: File = declare_option(
        None, "Write each row's recommendations, predictions and per-user metrics.", "DIRECTORY"
    )


class RepeatsOption(Options):
    repeats: BoundedCount | None = declare_option(
        None,
        "Fit each model with N seeds on the same split.",
        "N",
        show_default="1; 5 for near ties",
    )


class TuneOptions(Options):
    tune: bool = declare_option(
        False, "Tune hyperparameters on the validation set, then test once."
    )
    search: Literal["grid", "optuna"] = declare_option("grid", "Hyperparameter search method.")
    candidates: BoundedCount = declare_option(
        24, "Maximum tuning trials per model; a --sweep grid is never truncated.", "N"
    )


class DatasetOptions(FoldOptions, DataOptions):
    """Options that each dataset of a study can override."""

    split: ComponentSpecs = declare_option([], "Train/test split.", "SPEC", show_default="auto")


def _parse_datasets(value: Any) -> list[Any]:
    """Return, for each dataset, its source or a dict of its option overrides."""
    datasets = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(entry, Mapping):
            datasets.append(parsers.parse_source(entry))
        elif entry.get("data") is None:
            raise ValueError("a table of dataset options requires the key 'data'")
        else:
            datasets.append(DatasetOptions.validate(entry, "data").explicit_values)
    if not datasets:
        raise ValueError("expected at least one dataset")
    return datasets


class RecOptions(TuneOptions, ExportOption, RepeatsOption, DatasetOptions):
    data: Parsed[Any, list[Any]] = declare_option(
        ["ml-small"],
        _DATA_HELP,
        "NAME|PATH",
        show_default="ml-small",
        parse=_parse_datasets,
        is_input=True,
    )
    model: ComponentSpecs = declare_option([], "A model.", "SPEC", short="-m")
    metric: ComponentSpecs = declare_option([], "A metric, such as ndcg@10.", "NAME")
    train_share: Many[Fraction] = declare_option(
        [], "Train on this fraction of the training set; several give a learning curve.", "FRACTION"
    )
    sweep: Parsed[Mapping[str, Any], dict[str, list[Any] | dict[str, list[Any]]]] = declare_option(
        {},
        "Hyperparameter values to try, in every model that has KEY.",
        "KEY=A,B",
        parse=parsers.parse_sweep,
    )

    def validate_combination(self) -> None:
        names = [n for n in ("test", "valid", "items", "users") if getattr(self, n) is not None]
        names += ["negatives"] * isinstance(self.negatives, Path)
        if names and len(self.data) > 1:
            raise InputError(
                f"--{names[0]} belongs to one data set, but --data has {len(self.data)}; in an "
                f'experiment file, write data = [{{data = "...", {names[0]} = "..."}}, ...]'
            )
        for options in self.split_by_dataset():
            ReadOptions.validate_combination(options)

    def split_by_dataset(self) -> list[Self]:
        """Return options per dataset. A dataset's `test` or `split` overrides both of the run's."""
        runs = []
        for entry in self.data:
            overrides: dict[str, Any] = entry if isinstance(entry, dict) else {"data": entry}
            if overrides.keys() & {"test", "split"}:
                overrides = {"test": None, "split": [], **overrides}
            runs.append(replace(replace(self, **overrides), data=[overrides["data"]]))
        return runs

    def list_inputs(self) -> list[Any]:
        return [source for run in self.split_by_dataset() for source in Options.list_inputs(run)]
