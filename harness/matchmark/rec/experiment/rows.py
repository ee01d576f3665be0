"""From the outcomes of a split's tasks to its rows, with intervals and significance."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from matchmark._util.progress import show_progress
from matchmark.execution.tasks.task import TaskOutcome
from matchmark.plugin.component import get_baseline_role
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.seeds import RandomStream, create_generator
from matchmark.rec.data.slices import SLICE_NAMES
from matchmark.rec.evaluation.evaluate import Evaluation
from matchmark.rec.experiment.protocols import ProtocolPlan
from matchmark.rec.experiment.sweeps import Variant
from matchmark.results.analysis import statistics
from matchmark.results.analysis.statistics import GroupSums
from matchmark.results.gate import noise, paired
from matchmark.results.measurements import AuditRates
from matchmark.results.schema import Chart, MetricInfo, Row

Runs = list[list[TaskOutcome[Evaluation]]]
"""One model's outcomes, by repeat and then by fold."""

_MAX_PAIRED_ROWS = 200
"""A protocol with more stores nothing for a paired test, which would double a sweep's file."""


class RowPlan(NamedTuple):
    """A row to evaluate. Tuning may have selected another variant for each fold."""

    spec: str
    key: str
    variants: list[Variant]


def build_leaderboard(
    dataset: Dataset,
    protocol: ProtocolPlan,
    row_plans: list[RowPlan],
    runs: list[Runs],
    metrics: Mapping[str, MetricInfo],
    seed: int,
) -> list[Row]:
    rows = [
        _build_row(dataset, protocol, *pair, metrics) for pair in zip(row_plans, runs, strict=True)
    ]
    bootstrap = statistics.Bootstrap(create_generator(seed, RandomStream.BOOTSTRAP))
    pools_folds = protocol.folds[0].split.pools_folds
    with show_progress("Intervals", len(metrics)) as progress:
        for number, (name, metric) in enumerate(metrics.items()):
            estimates = _add_intervals(rows, runs, name, bootstrap, pools_folds)
            ranked = [(row, estimate) for row, estimate in estimates if row.has_rank(metric)]
            if len(ranked) > 1:
                _add_p_values(ranked, name, 1 if metric.higher_is_better else -1, pools_folds)
            progress.finish_task(number)
    return rows


def _add_intervals(
    rows: list[Row], runs: list[Runs], name: str, bootstrap: statistics.Bootstrap, pools_folds: bool
) -> list[tuple[Row, statistics.Estimate]]:
    estimates = []
    for row, repeats in zip(rows, runs, strict=True):
        group_sums = []
        for folds in repeats if name in row.metrics else ():
            fold_sums = _get_group_sums(_get_evaluations(folds), name)
            group_sums += [_pool_group_sums(fold_sums)] if pools_folds and fold_sums else fold_sums
        samples = row.samples.get(name, ())
        if group_sums and (estimate := bootstrap.estimate(row.metrics[name], group_sums, samples)):
            row.intervals[name] = statistics.compute_interval(estimate)
            if len(rows) <= _MAX_PAIRED_ROWS and noise.is_deterministic(row, name):
                row.tallies[name] = paired.pack_pseudo_values(group_sums)
            estimates.append((row, estimate))
    return estimates


def _add_p_values(
    ranked: list[tuple[Row, statistics.Estimate]], name: str, sign: int, pools_folds: bool
) -> None:
    """`sign` is 1 if higher values are better, and else -1."""
    rows, estimates = zip(*ranked, strict=True)
    leader = int(np.argmax([sign * estimate.value for estimate in estimates]))
    for row, p_value in zip(
        rows, statistics.compute_paired_p_values(estimates, leader), strict=True
    ):
        pairs = zip(rows[leader].folds.get(name, []), row.folds.get(name, []), strict=False)
        leads = [sign * (a - b) for a, b in pairs if a is not None and b is not None]
        # The bootstrap resamples users, and so misses that a lead changes with time.
        is_unstable = pools_folds and 2 * sum(lead < 0 for lead in leads) >= len(leads) > 0
        row.p_values[name] = 1.0 if is_unstable else float(p_value)


def _get_group_sums(evaluations: list[Evaluation], name: str) -> list[GroupSums]:
    return [sums for evaluation in evaluations if (sums := evaluation.group_sums.get(name))]


def _pool_group_sums(folds: list[GroupSums]) -> GroupSums:
    totals, counts, roots = zip(*folds, strict=True)
    return GroupSums(np.sum(totals, axis=0), np.sum(counts, axis=0, dtype=np.int64), roots[0])


def _pool_metrics(evaluations: list[Evaluation], weights: list[float]) -> dict[str, float]:
    """Means over the terms of all folds. Other metrics weigh the folds by `weights`."""
    values = _average_by_key([evaluation.metrics for evaluation in evaluations], weights)
    for name in values:
        if fold_sums := _get_group_sums(evaluations, name):
            totals, counts, root = _pool_group_sums(fold_sums)
            values[name] = float((totals.sum() / counts.sum()) ** (0.5 if root else 1))
    return values


def _build_row(
    dataset: Dataset,
    protocol: ProtocolPlan,
    plan: RowPlan,
    runs: Runs,
    metrics: Mapping[str, MetricInfo],
) -> Row:
    row = Row(
        track="rec",
        spec=plan.spec,
        key=plan.key,
        input=dataset.name,
        split=protocol.label,
        status="ok",
        baseline_for=get_baseline_role(type(plan.variants[0].model.component)),
        parameters=_join_fold_values([variant.model.parameters for variant in plan.variants]),
        swept=_join_fold_values([variant.swept for variant in plan.variants]),
    )
    outcomes, names = [outcome for folds in runs for outcome in folds], list(metrics)
    evaluations = _get_evaluations(outcomes)
    if failures := [outcome for outcome in outcomes if outcome.status != "ok"]:
        failure = min(failures, key=lambda outcome: outcome.value is not None)
        row.status, row.message, row.traceback = failure.status, failure.message, failure.traceback
        if failure.value is None:
            return row
        evaluations = _intersect_evaluations(evaluations)
        names = [name for name in names if name in evaluations[0].metrics]
    if protocol.folds[0].split.pools_folds:
        weights = [len(fold.targets.users) or 1.0 for fold in protocol.folds]
        repeats = [_pool_metrics(_get_evaluations(folds), weights) for folds in runs]
    else:
        weights = [1.0] * len(protocol.folds)
        repeats = [_average_by_key([e.metrics for e in _get_evaluations(folds)]) for folds in runs]
    weights *= len(runs)
    row.audit = AuditRates.from_mapping(_average_by_key([e.audit for e in evaluations], weights))
    if row.audit.fallback_lists == 1:  # the values would be those of the most popular items
        names = [name for name in names if not metrics[name].on_lists]
        row.audit.tied = row.audit.once_rated = None
    means = _average_by_key(repeats)
    row.metrics = {name: means[name] for name in names if name in means}
    if len(runs) > 1:
        row.samples = {name: [r[name] for r in repeats if name in r] for name in row.metrics}
    if len(runs[0]) > 1:
        folds = [[e.metrics for e in _get_evaluations([*fold])] for fold in zip(*runs, strict=True)]
        fold_means = [*map(_average_by_key, folds)]
        row.folds = {name: [fold.get(name) for fold in fold_means] for name in row.metrics}
    row.seconds = _average_by_key([evaluation.seconds for evaluation in evaluations])
    row.cached = any(outcome.cached for outcome in outcomes)
    # Only repeats reveal a private random generator.
    has_variation = any(map(noise.has_variation, row.samples.values()))
    row.random = has_variation or any(evaluation.random for evaluation in evaluations)
    for label in SLICE_NAMES:
        means = _average_by_key([e.slices.get(label, {}) for e in evaluations], weights)
        if means := {name: value for name, value in means.items() if name in row.metrics}:
            row.slices[label] = means
    row.charts = {
        name: Chart(x=x, y=y, labels=[*map(dataset.title, items)])
        for name, (x, y, items) in evaluations[0].charts.items()
    }
    return row


def _get_evaluations(outcomes: list[TaskOutcome[Evaluation]]) -> list[Evaluation]:
    return [outcome.value for outcome in outcomes if outcome.value]


def _intersect_evaluations(evaluations: list[Evaluation]) -> list[Evaluation]:
    """Only what every fit measured, since a mean over some of the fits would mislead."""

    def intersect[T](mapping: dict[str, T], mappings: list[dict[str, T]]) -> dict[str, T]:
        return {key: value for key, value in mapping.items() if all(key in m for m in mappings)}

    return [
        evaluation._replace(
            metrics=intersect(evaluation.metrics, [other.metrics for other in evaluations]),
            audit=intersect(evaluation.audit, [other.audit for other in evaluations]),
            seconds=intersect(evaluation.seconds, [other.seconds for other in evaluations]),
            charts={},
        )
        for evaluation in evaluations
    ]


def _average_by_key(
    mappings: Sequence[Mapping[str, float]], weights: Sequence[float] = ()
) -> dict[str, float]:
    """Each key's mean over the mappings that have it. It is exact where all are equal."""
    means = {}
    for key in dict.fromkeys(key for mapping in mappings for key in mapping):
        indexes = [index for index, mapping in enumerate(mappings) if key in mapping]
        values = np.array([mappings[index][key] for index in indexes])
        key_weights = [weights[index] for index in indexes] if weights else None
        means[key] = float(values[0] + np.average(values - values[0], weights=key_weights))
    return means


def _join_fold_values(folds: list[dict[str, str]]) -> dict[str, str]:
    """Each key's value, or `20 / 40 / 20` where the folds differ."""
    values = {key: [fold[key] for fold in folds] for key in folds[0]}
    return {key: v[0] if len(set(v)) == 1 else " / ".join(v) for key, v in values.items()}
