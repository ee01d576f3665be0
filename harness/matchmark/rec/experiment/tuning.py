"""Hyperparameter search on validation data, then one test of the selected setting."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from matchmark._util.arrays import Array, Flags
from matchmark._util.progress import print_notice
from matchmark.errors import InputError
from matchmark.execution.session import Session
from matchmark.plugin.specs import format_key
from matchmark.rec.contracts.metric import ListMetric, Metric
from matchmark.rec.contracts.split import Parts
from matchmark.rec.data.dataset import argsort_ids
from matchmark.rec.data.events import Events
from matchmark.rec.experiment.config import RecConfig
from matchmark.rec.experiment.planning import RecPlan
from matchmark.rec.experiment.protocols import ProtocolPlan
from matchmark.rec.experiment.rows import RowPlan
from matchmark.rec.experiment.run import create_fold_task, run_rows
from matchmark.rec.experiment.sweeps import ModelGrid, Variant, build_default_grid, build_variant
from matchmark.rec.splitting.folds import FoldPlan, get_validation_split, plan_validation
from matchmark.rec.splitting.targets import Scale
from matchmark.results.schema import Row, Section, Trial

_OPTUNA_BATCH_SIZE = 4
"""Settings tried at once. It is fixed, so that the search does not depend on --jobs."""


class _TrialResult(NamedTuple):
    variant: Variant
    value: float | None
    failure: str | None
    traceback: str | None


def run_tuning(plan: RecPlan, session: Session) -> Section:
    """Tune what can be tuned, then test every model once."""
    tuned = [_tune_protocol(plan, protocol, session) for protocol in plan.protocols]
    section = run_rows(plan, [rows for rows, _ in tuned], session)
    for _, tuning_section in tuned:
        section.rows += tuning_section.rows
        section.tuning += tuning_section.tuning
    return section


def _tune_protocol(
    plan: RecPlan, protocol: ProtocolPlan, session: Session
) -> tuple[list[RowPlan], Section]:
    """What to test, and a section with the trials and a failed row for each search that failed.

    Each model is tuned on each fold's training set alone, so no test rating affects the selection.
    """
    rows, section, config = [], Section(), plan.config
    location: dict[str, Any] = {"input": plan.dataset.name, "split": protocol.label}
    get_folds = cache(lambda: [_plan_validation_fold(fold) for fold in protocol.folds])
    for sweep in plan.get_models(protocol):
        model, grids = sweep.model, [sweep] * len(protocol.folds)
        if sweep.space and config.search == "grid" and len(sweep.variants) > config.candidates:
            print_notice(
                f"the sweep gives {model.spec} {len(sweep.variants):,} trials, "
                f"more than the {config.candidates:,} of --candidates; all are run"
            )
        elif not sweep.space and model.component.search_space:
            summaries = (
                f.events.select(f.parts.train).collapse_pairs().summary for f in get_folds()
            )
            budget = config.candidates, session.seed
            grids = [build_default_grid(session.registry, model, s, *budget) for s in summaries]
        keys = dict.fromkeys(format_key(key) for grid in grids for key in grid.space)
        if not keys:
            rows.append(RowPlan(model.spec, model.key, sweep.variants * len(protocol.folds)))
            continue
        name = _select_objective(sweep, protocol.filter_metrics(plan.metrics))
        spec, key, selected = f"{model.spec} (tuned)", f"{model.key} (tuned)", []
        for number, (grid, fold) in enumerate(zip(grids, get_folds(), strict=True), start=1):
            metric = plan.metrics[name]
            results = _search_grid(grid, fold, name, metric, config, session, not sweep.space)
            best = _find_best_variant(results, metric)
            common = {"model": model.spec, "fold": number, "metric": name, **location}
            for variant, value, *_ in results:
                trial = Trial(spec=variant.model.key, value=value, chosen=variant is best, **common)
                trial.edges = _find_range_edges(variant, grid) if trial.chosen else {}
                section.tuning.append(trial)
            if best is None:
                cause = results[0].failure or "the metric is not defined on the validation data"
                row = Row(track="rec", spec=spec, key=key, status="error", **location)
                row.message, row.traceback = f"every trial failed: {cause}", results[0].traceback
                section.rows.append(row)
                break
            selected.append(Variant(best.model, {k: best.model.parameters[k] for k in keys}))
        else:
            rows.append(RowPlan(spec, key, selected))
    return rows, section


def _plan_validation_fold(fold: FoldPlan) -> FoldPlan:
    """A validation set, split from the training set as the test set was from all events."""
    train, _, valid, _ = fold.parts
    if valid is None:
        events, _ = _select_and_renumber(fold.events, train)
        return plan_validation(events, get_validation_split(fold.split), fold.config, fold.position)
    events, rows = _select_and_renumber(fold.events, train | valid)
    scale = Scale.from_events(events.select(train[rows]), fold.config.relevant)
    parts = Parts(train[rows], valid[rows])
    return FoldPlan(events, parts, fold.split, fold.config, scale, fold.position, True)


def _select_and_renumber(events: Events, keep: Flags) -> tuple[Events, Array]:
    """These events, numbered as if there were no others, and the row that each came from.

    Random draws and ties follow the numbering, which test users and items must not affect.
    """
    kept = events.select(keep)
    users = _sort_indexes_by_id(kept.users, kept.user_ids)
    kept = kept.renumber(users, _sort_indexes_by_id(kept.items, kept.item_ids))
    order: Array = np.argsort(kept.users * np.int64(kept.n_items) + kept.items, kind="stable")
    return kept.select(order), np.flatnonzero(keep)[order]


def _sort_indexes_by_id(indexes: Array, ids: Sequence[str]) -> Array:
    """The indexes that occur, in the order of their ids."""
    used = np.flatnonzero(np.bincount(indexes))
    return used[argsort_ids([ids[index] for index in used.tolist()])]


def _select_objective(grid: ModelGrid, metrics: dict[str, Metric]) -> str:
    """The first metric that the model can be measured by, on held-out data."""
    for name, metric in metrics.items():
        if isinstance(metric, ListMetric):
            if grid.model.component.makes_lists:
                return name
        elif not grid.model.component.rank_only and not getattr(metric, "on_training", False):
            return name
    raise InputError("tuning needs a metric of held-out ratings, such as rmse")


def _find_best_variant(results: list[_TrialResult], metric: Metric) -> Variant | None:
    """The first of equal values wins."""
    scores = {index: t.value for index, t in enumerate(results) if t.value is not None}
    if not scores:
        return None
    return results[
        (max if metric.higher_is_better else min)(scores, key=scores.__getitem__)
    ].variant


def _find_range_edges(best: Variant, grid: ModelGrid) -> dict[str, Literal["lowest", "highest"]]:
    """The numbers that a wider range might improve on. Zero is taken to be a natural end."""
    edges: dict[str, Literal["lowest", "highest"]] = {}
    for key in best.swept:
        numbers = {n for v in grid.variants if not isinstance(n := _get_typed_value(v, key), str)}
        value = _get_typed_value(best, key)
        if len(numbers) > 1 and value and value in (min(numbers), max(numbers)):
            edges[key] = "lowest" if value == min(numbers) else "highest"
    return edges


def _search_grid(
    grid: ModelGrid,
    fold: FoldPlan,
    name: str,
    metric: Metric,
    config: RecConfig,
    session: Session,
    defaults_first: bool,
) -> list[_TrialResult]:
    def run_trials(variants: list[Variant]) -> list[_TrialResult]:
        tasks = [create_fold_task(v.model, [fold], {name: metric}) for v in variants]
        outcomes = session.execute(tasks, f"Tuning {grid.model.spec}")
        values = (o.value[0].metrics.get(name) if o.value else None for o in outcomes)
        trials = zip(variants, values, outcomes, strict=True)
        return [_TrialResult(v, value, o.message, o.traceback) for v, value, o in trials]

    if config.search == "grid" or len(grid.variants) == 1:
        return run_trials(grid.variants)
    results = run_trials(grid.variants[:1]) if defaults_first else []
    remaining = config.candidates - len(results)
    return results + _search_with_optuna(
        grid, run_trials, metric.higher_is_better, remaining, session
    )


def _search_with_optuna(
    grid: ModelGrid,
    run_trials: Callable[[list[Variant]], list[_TrialResult]],
    maximise: bool,
    candidates: int,
    session: Session,
) -> list[_TrialResult]:
    try:
        import optuna
    except ImportError:
        raise InputError(
            'this search needs Optuna: install the extra, pip install ".[tune]"'
        ) from None

    session.extra_versions["optuna"] = optuna.__version__
    values = {  # each in its parameter's own type
        key: [
            _get_typed_value(build_variant(session.registry, grid.model, {key: v}), format_key(key))
            for v in choices
        ]
        for key, choices in grid.space.items()
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        direction="maximize" if maximise else "minimize",
        sampler=optuna.samplers.TPESampler(seed=session.seed % 2**32),
    )
    results: list[_TrialResult] = []
    while len(results) < candidates:
        trials = [study.ask() for _ in range(min(_OPTUNA_BATCH_SIZE, candidates - len(results)))]
        settings = [
            {key: _suggest_value(trial, key, v) for key, v in values.items()} for trial in trials
        ]
        batch = run_trials([build_variant(session.registry, grid.model, s) for s in settings])
        for trial, (_, value, *_) in zip(trials, batch, strict=True):
            study.tell(trial, value, optuna.trial.TrialState.FAIL if value is None else None)
        results += batch
    return results


def _get_typed_value(variant: Variant, key: str) -> int | float | str:
    value = getattr(variant.model.component, key.replace("-", "_"))
    return value if type(value) in (int, float) else variant.swept[key]


def _suggest_value(trial: Any, key: str, values: list[Any]) -> Any:
    """Numbers range from the least to the greatest value, on a log scale if that is wide."""
    if any(isinstance(value, str) for value in values):
        return trial.suggest_categorical(key, values)
    low, high = min(values), max(values)
    log = low > 0 and math.log10(high / low) >= 1
    if all(isinstance(value, int) for value in values):
        return trial.suggest_int(key, low, high, log=log)
    return min(max(float(f"{trial.suggest_float(key, low, high, log=log):.3g}"), low), high)
