"""The options of each command. Fields that are not keyword-only are positional in the API."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING
from pathlib import Path
from typing import Any, Literal

from matchmark.errors import InputError
from matchmark.options import common, parsers, rec
from matchmark.options.ads import AdOptions, AdversaryOptions
from matchmark.options.common import BoundedCount, ComponentSpec, ComponentSpecs, File
from matchmark.options.declarations import Many, Options, Parsed, declare_option
from matchmark.plugin.component import Count


class RecCommand(common.RunOptions, rec.RecOptions):
    """Rank recommenders on ratings data."""


class TuneCommand(RecCommand):
    """Search hyperparameters on the validation set, then test once.

    The search optimizes the first metric. It covers the values of --sweep, or else the model's
    search space without the hyperparameters that its spec sets.
    """

    def validate_combination(self) -> None:
        if not self.model and not self.sweep:
            raise InputError("tune requires a model: pass -m SPEC")


class AdsCommand(common.RunOptions, AdOptions):
    """Measure ad policies against the offline optimum."""


class RunCommand(
    common.RunOptions, rec.TuneOptions, rec.ExportOption, rec.RepeatsOption, kw_only=False
):
    experiment: File = declare_option(None, "An experiment file.", "EXPERIMENT.toml", is_input=True)


class Experiment(common.PrintOptions, AdsCommand, RecCommand):
    """The options of an experiment file."""

    track: Many[Literal["rec", "ads"]] = declare_option(["rec", "ads"], "The tracks to run.")


class DescribeCommand(common.PluginOption, rec.DataOptions):
    """The options of `matchmark data describe`."""


class RecommendCommand(common.WorkerOptions, rec.DataOptions, rec.SeenOption, kw_only=False):
    model: Parsed[ComponentSpec, Any] = declare_option(MISSING, "The model.", "SPEC", short="-m")
    user: Parsed[str | int | Sequence[str | int], list[str]] = declare_option(
        [], "A user.", "ID", parse=parsers.parse_strings
    )
    all_users: bool = declare_option(False, "Recommend items for every user.")
    top: Count = declare_option(10, "Number of items per user.", "N")
    explain: bool = declare_option(False, "Explain each recommendation.")

    def validate_combination(self) -> None:
        if bool(self.user) == self.all_users:
            raise InputError("expected exactly one of --user and --all-users")


class SplitCommand(
    common.PluginOption, common.SeedOption, rec.FoldOptions, rec.DataOptions, kw_only=False
):
    out: Parsed[str | Path, Path] = declare_option(MISSING, "Output directory.", "DIRECTORY")
    split: ComponentSpecs = declare_option([], "Train/test split.", "SPEC", show_default="auto")

    def validate_combination(self) -> None:
        if len(self.split) > 1:
            raise InputError("--out holds one split: expected one --split")


class WorstCaseCommand(common.ResultOptions, AdversaryOptions, kw_only=False):
    policy: Parsed[ComponentSpec, Any] = declare_option(MISSING, "The policy.", "SPEC", short="-p")


class GateOptions(Options):
    metric: Many[str] = declare_option([], "Gate only this metric.", "NAME")
    floor: Parsed[Mapping[str, float], dict[str, float]] = declare_option(
        {},
        "Regression tolerance, in the metric's units.",
        "METRIC=LOSS",
        parse=parsers.parse_tolerances,
    )
    slowdown: float | None = declare_option(
        None, "Also gate run times: 0.5 allows a 50% slowdown.", "FRACTION"
    )
    junit: File = declare_option(None, "Also write JUnit XML.", "PATH")


class _GateRunOptions(common.ResultOptions, GateOptions):
    repeats: BoundedCount | None = declare_option(
        None, "Fit each model with N seeds.", "N", show_default="adaptive"
    )
    junit: File = declare_option(
        None, "JUnit XML output file.", "PATH", show_default="EXPERIMENT.junit.xml"
    )
    accept: bool = declare_option(False, "Record this run as the baseline.")


class GateCommand(_GateRunOptions, kw_only=False):
    experiment: Parsed[str | Path, Path] = declare_option(
        MISSING, "An experiment file.", "EXPERIMENT.toml", is_input=True
    )


class CompareCommand(GateOptions, kw_only=False):
    baseline: Any = declare_option(MISSING, "A result or its file.", "BASELINE.json", is_input=True)
    current: Any = declare_option(MISSING, "A result or its file.", "CURRENT.json", is_input=True)
