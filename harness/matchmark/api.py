"""Every command as a function. Only this module connects the stages of a run.

Keywords are the commands' options, with `_` for `-`. Each function imports only what it runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import pandas as pd

from matchmark._util.files import cache_folder, save_file, validate_output_path, walk_paths
from matchmark._util.progress import print_notice, show_progress
from matchmark.errors import (
    InputError,
    NotComparableError,
    attach_unsaved_result,
    translate_plugin_errors,
)
from matchmark.options import commands, common, rec
from matchmark.options.commands import Experiment
from matchmark.options.declarations import accept_options
from matchmark.options.experiment_file import read_experiment, read_gated_experiment
from matchmark.options.origin import describe_origin
from matchmark.plugin.registry import Registry
from matchmark.reports.messages import add_messages
from matchmark.results.gate import repeats
from matchmark.results.gate.baselines import convert_to_baseline, validate_baseline_path
from matchmark.results.gate.comparison import Comparison, GateRules, compare_results
from matchmark.results.gate.differences import (
    ACCEPT_ADVICE,
    format_accept_command,
    format_recording_advice,
)
from matchmark.results.result import Result
from matchmark.results.schema import FORMAT, Section
lazy from matchmark.ads.data.config import AdConfig, AdversaryConfig
lazy from matchmark.ads.experiment.run import run_policies
lazy from matchmark.ads.experiment.worst_case import REPLAY_TRIALS, WorstCase, find_worst_case
lazy from matchmark.execution import cache
lazy from matchmark.execution.session import ExecutionConfig, Session
lazy from matchmark.options.reproduction import build_reproduction
lazy from matchmark.readers.ads.workloads import read_workloads
lazy from matchmark.readers.config import ReadConfig
lazy from matchmark.readers.interactions.loading import attach_negatives, load_dataset
lazy from matchmark.readers.interactions.reader import read_events
lazy from matchmark.rec.contracts.split import Split
lazy from matchmark.rec.data.dataset import Dataset
lazy from matchmark.rec.data.describe import describe_dataset
lazy from matchmark.rec.experiment.config import RecConfig
lazy from matchmark.rec.experiment.planning import (
    RecPlan,
    plan_runs,
    plan_split_folds,
    select_components,
)
lazy from matchmark.rec.experiment.protocols import select_splits
lazy from matchmark.rec.experiment.recommend import (
    Recommendations,
    RecommendConfig,
    recommend_items,
)
lazy from matchmark.rec.experiment.repeats import RefitRule
lazy from matchmark.rec.experiment.run import run_plan
lazy from matchmark.rec.experiment.tuning import run_tuning
lazy from matchmark.rec.splitting.fold_files import write_fold_files
lazy from matchmark.rec.splitting.targets import FoldConfig
lazy from matchmark.reports.ci import (
    convert_error_to_comparison,
    publish_comparison,
    publish_errors,
)
lazy from matchmark.reports.renderers.html import render_html
lazy from matchmark.reports.renderers.junit import render_junit
lazy from matchmark.reports.sections.plugin_tables import list_plugin_records
lazy from matchmark.testing import Verdict
lazy from matchmark.testing.installed import check_installed

ResultSource = Result | str | Path


@accept_options(commands.RunCommand)
def run(options: commands.RunCommand) -> Result:
    """Run the `experiment` file, or both tracks on the bundled data. Keywords override the file."""
    return run_experiment(read_experiment(options))


def run_experiment(
    experiment: Experiment, refits: RefitRule | None = None, baseline: Result | None = None
) -> Result:
    """Run the experiment's tracks. `refits` replaces the near-tie rule for each model's seeds.

    A split or `--seen` that is left to `auto` is taken from `baseline`.
    """
    if not experiment.tune and rec.TuneOptions.derive_from(experiment) != rec.TuneOptions():
        raise InputError("--search and --candidates require --tune")

    def run_tracks(session: Session) -> list[Section]:
        # The recommenders are planned first and run last, so that an invalid option of either
        # track is reported before any work starts.
        plans = _plan_rec_runs(experiment, session, baseline) if "rec" in experiment.track else []
        plans = [replace(plan, refits=refits or plan.refits) for plan in plans]
        ads = [_run_ad_track(experiment, session)] if "ads" in experiment.track else []
        return [(run_tuning if p.config.tune else run_plan)(p, session) for p in plans] + ads

    return _run_session(experiment, run_tracks)


@accept_options(commands.RecCommand)
def run_rec(options: commands.RecCommand) -> Result:
    """Evaluate each `model` on `data` by each `metric`. Keywords are the options of `rec`."""
    return run_experiment(Experiment.derive_from(options, track=["rec"]))


@accept_options(commands.AdsCommand)
def run_ads(options: commands.AdsCommand) -> Result:
    """Compare each `policy` with the offline optimum. Keywords are the options of `ads`."""
    return run_experiment(Experiment.derive_from(options, track=["ads"]))


@accept_options(commands.TuneCommand)
def tune(options: commands.TuneCommand) -> Result:
    """Tune `model` on the validation set, then test once. Keywords are the options of `tune`."""
    return run_experiment(Experiment.derive_from(options, track=["rec"], tune=True))


@accept_options(commands.RecommendCommand)
def recommend(options: commands.RecommendCommand) -> pd.DataFrame:
    """Fit `model` on all of `data`, and return the `top` items for `user` or `all_users`."""
    return compute_recommendations(options).to_frame()


def compute_recommendations(options: commands.RecommendCommand) -> Recommendations:
    """Implement `recommend` without importing pandas."""
    with Session(_configure_execution(options)) as session:
        model = session.registry.configure("model", options.model)
        dataset = _load_dataset(options, session.registry)
        for note in dataset.notes:  # the returned table has no field for notes
            print_notice(note)
        return recommend_items(model, dataset, options.to_config(RecommendConfig), session)


@accept_options(commands.SplitCommand)
def split(options: commands.SplitCommand) -> list[Path]:
    """Write each fold of `split` to the directory `out`, with original ids. Return the paths."""
    plugins = load_registry(options.plugin)
    run = commands.RecCommand.derive_from(options, data=[options.data])
    splits = select_splits(config := _configure_rec(run), plugins)
    dataset = _load_run_dataset(run, splits, plugins)
    for note in dataset.notes:
        print_notice(note)
    folds = plan_split_folds(dataset, splits, config, plugins)
    return write_fold_files(folds, options.out, options.list_inputs())


@accept_options(commands.WorstCaseCommand)
def worst_case(options: commands.WorstCaseCommand) -> WorstCase:
    """Search for the input that minimizes the ratio of `policy`, and write it to `save`."""
    files: list[Path] = []

    def search_and_replay(session: Session) -> list[Section]:
        files.extend(find_worst_case(options.to_config(AdversaryConfig), session))
        replay = {"bids": files[0], "queries": files[1], "trials": REPLAY_TRIALS}
        command = commands.AdsCommand.derive_from(options, policy=[options.policy], **replay)
        return [_run_ad_track(command, session)]

    return WorstCase(_run_session(options, search_and_replay), *files)


@accept_options(commands.GateCommand)
def gate(options: commands.GateCommand) -> Comparison:
    """Run `experiment` and compare it with its baseline; with `accept`, record the baseline.

    Writes JUnit XML to `junit`, and appends to GitHub's step summary if there is one.
    """
    file = options.experiment
    if not file.is_file():  # checked first: the report path derives from it
        raise InputError(f"{file}: experiment file not found")
    junit = options.junit or file.with_suffix(".junit.xml")
    protected_paths = [*options.list_inputs(), file.with_suffix(".json"), options.out]
    validate_output_path(junit, inputs=protected_paths)
    with publish_errors(file, junit):
        experiment, baseline = read_gated_experiment(options)
    if options.junit:
        validate_output_path(junit, inputs=experiment.list_inputs())
    with publish_errors(file, junit):
        comparison = _run_gate(options, experiment, baseline)
    with attach_unsaved_result(comparison):
        publish_comparison(comparison, file, junit)
    return comparison


def _run_gate(options: commands.GateCommand, experiment: Experiment, path: Path) -> Comparison:
    command = format_accept_command(options.experiment)
    recording_advice = f"{ACCEPT_ADVICE}:\n  {command}"
    if options.accept:
        validate_baseline_path(path, experiment.list_inputs())
        seed_rule = None if experiment.repeats else repeats.count_baseline_seeds
        result = convert_to_baseline(run_experiment(experiment, seed_rule), path)
        comparison = compare_results(_build_rules(result, options), result, recording_advice)
        with attach_unsaved_result(result):
            result.save(path)
        notes = repeats.describe_seed_counts(result) + comparison.notes
        return replace(comparison, notes=notes, accepted=path)

    if not path.exists():
        raise InputError(f"{path}: baseline not found. Record and commit it:\n  {command}")
    baseline = Result.load(path)
    rules = replace(_build_rules(baseline, options), same_seed=baseline.seed == experiment.seed)
    refits = None if experiment.repeats else repeats.GateRefitRule(rules)
    result = run_experiment(experiment, refits, baseline)
    comparison = compare_results(rules, result, recording_advice)
    advice = [] if comparison.passed else [f"If the change is intended, run: {command}"]
    notes = [*repeats.describe_seed_counts(result), *comparison.notes, *advice]
    return replace(comparison, notes=notes)


def _build_rules(baseline: Result, options: commands.GateOptions) -> GateRules:
    return GateRules(baseline, options.metric, options.floor, options.slowdown)


@accept_options(commands.CompareCommand)
def compare(options: commands.CompareCommand) -> Comparison:
    """Compare `current` with `baseline`. Raise `NotComparableError` if their protocols differ."""
    if junit := options.junit:
        validate_output_path(junit, inputs=options.list_inputs())
    baseline, current = _load_result(options.baseline), _load_result(options.current)
    path = None if isinstance(options.baseline, Result) else Path(options.baseline)
    advice = format_recording_advice(baseline, current, path)
    try:
        comparison = compare_results(_build_rules(baseline, options), current, advice)
    except NotComparableError as error:
        if junit:  # otherwise CI would show the report of an earlier run
            save_file(junit, render_junit(convert_error_to_comparison(error, "compare")))
        raise
    if junit:
        with attach_unsaved_result(comparison):
            save_file(junit, render_junit(comparison))
    return comparison


def report(result: ResultSource | Sequence[ResultSource], html: str | Path) -> None:
    """Write `result` to the self-contained page `html`; of several, the latest and a history."""
    results = [result] if isinstance(result, Result | str | Path) else list(result)
    validate_output_path(Path(html), inputs=results)
    save_file(Path(html), render_html([*map(_load_result, results)], build_reproduction))


@accept_options(commands.DescribeCommand)
def describe_data(options: commands.DescribeCommand) -> dict[str, Any]:
    """Summarize `data`: column roles, counts, rating scale, sparsity and long tail."""
    return describe_dataset(_load_dataset(options, load_registry(options.plugin)))


def read_dataset(
    data: Any,
    test: Any = None,
    items: Any = None,
    users: Any = None,
    valid: Any = None,
    **options: Any,
) -> Dataset:
    """Read `data`: a file, a directory, an archive, a DataFrame or a `Dataset`.

    `test` and `valid` hold held-out events, and `items` and `users` features. `options` are those
    of `rec` that control how a table is read, such as `columns`.
    """
    sources = {"data": data, "test": test, "valid": valid, "items": items, "users": users}
    config = rec.ReadOptions.validate(options).to_config(ReadConfig, core=None, **sources)
    return read_events(config)


def fetch_data(name: str, plugin: Sequence[str | Path] = ()) -> Path | None:
    """Download dataset `name` and return its path, or None if it needs no download.

    `plugin` lists single-file plugins to load.
    """
    with translate_plugin_errors(f"fetching {name} failed"):
        return load_registry(plugin).configure("dataset", name).component.fetch()


def cache_info() -> dict[str, Any]:
    """Return the cache's directory, task count, size, size limit and download size in bytes."""
    tasks = cache.list_entries(cache.get_task_directory())
    downloads = (file for file in walk_paths(cache_folder() / "downloads") if file.is_file())
    return {
        "folder": str(cache_folder()),
        "tasks": len(tasks),
        "bytes": sum(task.size for task in tasks),
        "limit": cache.get_size_limit(),
        "download-bytes": sum(file.stat().st_size for file in downloads),
    }


def clear_cache() -> int:
    """Remove every cached task result, and return their number."""
    tasks = cache.list_entries(cache.get_task_directory())
    for task in tasks:
        try:
            Path(task.path).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{task.path}: cannot remove file: {error.strerror}") from None
    return len(tasks)


def list_plugins(plugin: Sequence[str | Path] = ()) -> pd.DataFrame:
    """List installed components and those in the `plugin` files, with origin and parameters."""
    return pd.DataFrame(list_plugin_records(load_registry(plugin)))


def check_plugins(*names: str, **options: Any) -> pd.DataFrame:
    """Run conformance checks on `names` (specs or packages; default all) with worker `options`."""
    verdicts = run_checks(names, common.WorkerOptions.validate(options))
    rows = [(subject, *verdict) for subject in verdicts for verdict in verdicts[subject]]
    return pd.DataFrame(rows, columns=["subject", "check", "failure"])


def run_checks(names: Sequence[str], options: common.WorkerOptions) -> dict[str, list[Verdict]]:
    """Implement `check_plugins` without importing pandas."""
    return check_installed(names, _configure_execution(options))


def load_registry(plugin: Sequence[str | Path]) -> Registry:
    return Registry(common.PluginOption.validate({"plugin": plugin}).plugin, print_notice)


def _load_dataset(options: rec.DataOptions, registry: Registry) -> Dataset:
    with show_progress("Reading the data", None):
        return load_dataset(options.to_config(ReadConfig), registry)


def _plan_rec_runs(
    options: commands.RecCommand, session: Session, baseline: Result | None
) -> list[RecPlan]:
    """Validate the specs first, which is fast, then read and split each dataset."""
    runs = options.split_by_dataset()
    configs = [*map(_configure_rec, runs)]
    components = [select_components(config, session.registry) for config in configs]
    datasets = [
        _load_run_dataset(run, selected.splits, session.registry)
        for run, selected in zip(runs, components, strict=True)
    ]
    return plan_runs(components, datasets, configs, session.registry, baseline)


def _load_run_dataset(
    run: commands.RecCommand, splits: dict[str, Split], registry: Registry
) -> Dataset:
    source = rec.DataOptions.derive_from(run, data=run.data[0])
    if source.overlap == "refuse" and all(split.asks_queries for split in splits.values()):
        source.overlap = "keep"  # a query may ask for an item of its history
    return attach_negatives(_load_dataset(source, registry), run.negatives)


def _run_ad_track(options: commands.AdsCommand, session: Session) -> Section:
    config = options.to_config(AdConfig)
    has_files = any(file is not None for file in (config.bids, config.graph, config.impressions))
    return run_policies(config, read_workloads(config) if has_files else None, session)


def _configure_rec(options: commands.RecCommand) -> RecConfig:
    return options.to_config(RecConfig, source=options.data[0], folds=options.to_config(FoldConfig))


def _configure_execution(options: common.WorkerOptions) -> ExecutionConfig:
    return options.to_config(ExecutionConfig, inputs=options.list_inputs())


def _run_session(options: common.ResultOptions, work: Callable[[Session], list[Section]]) -> Result:
    """Call `work` in a session, merge its sections, and save the result if `out` is set."""
    with Session(_configure_execution(options), [options.out] if options.out else []) as session:
        sections = work(session)
    result = Result(
        format=FORMAT,
        seed=options.seed,
        origin=describe_origin(options),
        versions=session.get_versions(),
        warnings=list(map(str, session.registry.problems)),
        inputs=[record for section in sections for record in section.inputs],
        protocols=[record for section in sections for record in section.protocols],
        metrics={name: info for section in sections for name, info in section.metrics.items()},
        rows=[record for section in sections for record in section.rows],
        tuning=[record for section in sections for record in section.tuning],
    )
    add_messages(result)
    with attach_unsaved_result(result):
        if options.out:
            result.save(options.out)
        if session.failed_writes:
            raise session.failed_writes[0]
    return result


def _load_result(result: ResultSource) -> Result:
    return result if isinstance(result, Result) else Result.load(result)
