"""From the configuration of a run to its models, metrics and folds, before any task starts."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from matchmark._util.progress import print_notice
from matchmark.errors import (
    InputError,
    SpecError,
    describe_exception,
    translate_plugin_errors,
)
from matchmark.plugin.configure import Configured
from matchmark.plugin.registry import Registry
from matchmark.rec.contracts.metric import ListMetric, Metric, RatingMetric
from matchmark.rec.contracts.split import Split
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.events import Summary
from matchmark.rec.experiment.config import RecConfig
from matchmark.rec.experiment.protocols import ProtocolPlan, plan_protocols, select_splits
from matchmark.rec.experiment.repeats import RefitRule, request_near_tie_refits, request_no_refits
from matchmark.rec.experiment.sweeps import ModelGrid, build_model_grids, has_named_models
from matchmark.rec.splitting.folds import FoldPlan
from matchmark.results.measurements import Facts
from matchmark.results.result import Result
from matchmark.results.schema import Protocol

_MAX_SCORES_WITHOUT_HINT, _SUGGESTED_USER_SAMPLE = 2 * 10**8, 5000


class Components(NamedTuple):
    """What the specs of a run name."""

    models: list[ModelGrid]
    splits: dict[str, Split]
    metrics: dict[str, Metric]


@dataclass(frozen=True)
class RecPlan:
    """A run that has passed every check."""

    dataset: Dataset
    models: list[ModelGrid]
    metrics: dict[str, Metric]
    protocols: list[ProtocolPlan]
    repeats: int
    """The seeds that every model starts with."""
    refits: RefitRule
    config: RecConfig
    is_one_of_several: bool

    def get_models(self, protocol: ProtocolPlan) -> list[ModelGrid]:
        """Those that `protocol` can evaluate."""
        skips_repeats = protocol.folds[0].config.seen == "exclude" and not has_named_models(
            self.config
        )
        return [
            grid
            for grid in self.models
            if (grid.model.component.makes_lists or not protocol.is_lists_only)
            and not (grid.model.component.repeats_only and skips_repeats)
        ]


def select_components(config: RecConfig, registry: Registry) -> Components:
    """Check and configure every spec."""
    models = build_model_grids(config, registry)
    return Components(models, select_splits(config, registry), _select_metrics(config, registry))


def plan_runs(
    components: list[Components],
    datasets: list[Dataset],
    configs: list[RecConfig],
    registry: Registry,
    baseline: Result | None = None,
) -> list[RecPlan]:
    """A plan for each data set. A named model or metric is rejected only if it fits none.

    What is left to `auto` is taken from `baseline`, if there is one.
    """
    datasets = _disambiguate_names(datasets, [config.source for config in configs])
    metrics = [_filter_compatible_metrics(components[0].metrics, dataset) for dataset in datasets]
    for dataset, compatible in zip(datasets, metrics, strict=True):
        for name in components[0].metrics if configs[0].metric else ():
            reason = f"{name} needs ratings, and {dataset.name} is implicit feedback"
            if not compatible or not any(name in others for others in metrics):
                raise InputError(reason)
            if name not in compatible:
                print_notice(f"skipped a metric: {reason}")
    for model, *_ in components[0].models if configs[0].model else ():
        reasons = [
            _find_incompatibility(model, dataset.ratings.summary, compatible)
            for dataset, compatible in zip(datasets, metrics, strict=True)
        ]
        if all(reasons):
            raise InputError(f"{model.spec} cannot run on {datasets[0].name}: {reasons[0]}")
    return [
        _plan_run(*arguments, registry, baseline, is_one_of_several=len(configs) > 1)
        for arguments in zip(components, datasets, metrics, configs, strict=True)
    ]


def _disambiguate_names(datasets: list[Dataset], sources: list[object]) -> list[Dataset]:
    """Prefix equal file names with enough directories to differ, and number any others."""
    names = [dataset.name for dataset in datasets]
    for name in dict.fromkeys(names):
        paths = {
            index: Path(os.path.abspath(source)).parts  # noqa: PTH100 (links keep their names)
            for index, source in enumerate(sources)
            if datasets[index].name == name and isinstance(source, str)
        }
        depth = 1
        while len({parts[-depth:] for parts in paths.values()}) < len({*paths.values()}):
            depth += 1
        for index, parts in paths.items() if depth > 1 else ():
            names[index] = str(Path(*parts[-depth:]))
    numbered = [
        f"{name} #{names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]
    return [
        dataset if dataset.name == name else replace(dataset, name=name)
        for dataset, name in zip(datasets, numbered, strict=True)
    ]


def _plan_run(
    components: Components,
    dataset: Dataset,
    metrics: dict[str, Metric],
    config: RecConfig,
    registry: Registry,
    baseline: Result | None,
    is_one_of_several: bool,
) -> RecPlan:
    """Keep the models that suit the data, and split it."""
    models = [grid.model for grid in components.models]
    if config.suite == "quick" and not has_named_models(config):
        with translate_plugin_errors("a model's in_quick_suite failed"):
            models = [m for m in models if m.component.in_quick_suite(dataset.ratings.summary)]
    location = f" on {dataset.name}" if is_one_of_several else ""
    keys = {m.key for m in filter_compatible_models(models, dataset, metrics, False, location)}
    grids = [grid for grid in components.models if grid.model.key in keys]
    has_lists = any(isinstance(metric, ListMetric) for metric in metrics.values())
    stored = _find_stored_protocols(baseline, dataset) if baseline else []
    protocols = plan_protocols(dataset, components.splits, config, registry, has_lists, stored)
    # An export holds one fit's outputs, and the row's values must be theirs.
    refits = request_no_refits if config.repeats or config.export else request_near_tie_refits
    plan = RecPlan(
        dataset, grids, metrics, protocols, config.repeats or 1, refits, config, is_one_of_several
    )
    for protocol in protocols:
        if not protocol.filter_metrics(metrics):
            raise InputError(
                f"{protocol.label} asks for top-k lists, so it needs a metric such as ndcg@10"
            )
        if not plan.get_models(protocol) and protocol.item_scope != "new":
            raise InputError(f"no model can run on {dataset.name}")
    if has_lists and not (config.folds.negatives or config.folds.rank_users):
        _suggest_user_sample(protocols[0].folds[0].facts, dataset.events.implicit)
    return plan


def _find_stored_protocols(baseline: Result, dataset: Dataset) -> list[Protocol]:
    """Those of the input with the name or the content of `dataset`, or else of the only input."""
    inputs = [stored for stored in baseline.inputs if stored.track == "rec"]
    matches = [stored for stored in inputs if stored.name == dataset.name]
    matches += [
        stored for stored in inputs if stored.hashes.get("ratings") == dataset.events.digest
    ]
    names = [stored.name for stored in matches or inputs * (len(inputs) == 1)][:1]
    return [p for p in baseline.protocols if p.track == "rec" and p.input in names]


def _suggest_user_sample(facts: Facts, is_implicit: bool) -> None:
    users, candidates = facts.ranked_users or 0, facts.candidates or 0
    if users > _SUGGESTED_USER_SAMPLE and users * candidates > _MAX_SCORES_WITHOUT_HINT:
        alternative = "" if is_implicit else " or --metric rmse"
        print_notice(
            f"each model ranks {candidates:,.0f} items for {users:,.0f} "
            f"users; --rank-users {_SUGGESTED_USER_SAMPLE}{alternative} is quicker"
        )


def plan_split_folds(
    dataset: Dataset, splits: dict[str, Split], config: RecConfig, registry: Registry
) -> list[FoldPlan]:
    """The folds that a run with `config` has; under `--seen auto`, those of its first protocol."""
    return plan_protocols(dataset, splits, config, registry)[0].folds


def _select_metrics(config: RecConfig, registry: Registry) -> dict[str, Metric]:
    """The named metrics, or else the default ones, by the names that results give them."""
    shows_overfitting = config.sweep and not config.tune
    specs = config.metric or [
        cls
        for cls in registry.get_classes("metric").values()
        if cls.by_default
        or config.suite == "full"
        or (shows_overfitting and getattr(cls, "on_training", False))
    ]
    metrics = {}
    for configured in registry.select_components("metric", specs):
        metric = configured.component
        if isinstance(metric, ListMetric):
            configured = registry.reconfigure(configured, {"k": metric.k})
        elif not isinstance(metric, RatingMetric):
            raise SpecError(
                f"the metric {configured.key} must derive from RatingMetric or ListMetric"
            )
        metrics[configured.key] = metric
    return metrics


def _filter_compatible_metrics(metrics: dict[str, Metric], dataset: Dataset) -> dict[str, Metric]:
    """Without those that need ratings, if there are none."""
    if not dataset.events.implicit:
        return metrics
    return {name: m for name, m in metrics.items() if not isinstance(m, RatingMetric)}


def _find_incompatibility(
    model: Configured, data: Summary, metrics: dict[str, Metric]
) -> str | None:
    """Why `model` cannot run on `data` or be evaluated by `metrics`, or None."""
    on_lists = [isinstance(metric, ListMetric) for metric in metrics.values()]
    if model.component.rank_only and on_lists and not any(on_lists):
        return "only ranks, so requires a top-k metric such as ndcg@10"
    if not model.component.makes_lists and on_lists and all(on_lists):
        return "only predicts ratings, so requires a metric such as rmse"
    try:
        return model.component.unsuited(data)
    except (Exception, SystemExit) as error:
        return describe_exception(error)


def filter_compatible_models(
    models: list[Configured],
    dataset: Dataset,
    metrics: dict[str, Metric],
    is_named: bool,
    location: str = "",
) -> list[Configured]:
    """An incompatible model is an error if `is_named`, and is otherwise skipped with a notice."""
    compatible = []
    skipped: dict[str, list[str]] = {}
    for model in models:
        if not (reason := _find_incompatibility(model, dataset.ratings.summary, metrics)):
            compatible.append(model)
        elif is_named:
            raise InputError(f"{model.spec} cannot run on {dataset.name}: {reason}")
        else:
            skipped.setdefault(reason, []).append(model.spec)
    for reason, specs in skipped.items():
        print_notice(f"skipped {', '.join(specs)}{location}: {reason}")
    return compatible
