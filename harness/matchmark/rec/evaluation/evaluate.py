"""Fitting one model on one fold and evaluating it: the task that a worker runs."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from matchmark._util.activity import begin_step, report_partial_value
from matchmark._util.arrays import Array
from matchmark._util.timing import measure_seconds
from matchmark.rec.contracts.metric import ListMetric, Lists, Mean, Metric, RatingMetric, Scored
from matchmark.rec.contracts.recommender import Recommender
from matchmark.rec.contracts.reuse import begin_fit
from matchmark.rec.contracts.split import Split
from matchmark.rec.data.long_tail import ChartPoints
from matchmark.rec.data.seeds import get_generator_states
from matchmark.rec.evaluation import breakdowns, export_columns, precomputed, scoring
from matchmark.rec.evaluation.precomputed import OutsideModel
from matchmark.rec.evaluation.scoring import FoldRanking
from matchmark.rec.evaluation.validation import create_training_set
from matchmark.rec.splitting.folds import Fold
from matchmark.results.analysis.statistics import GroupSums
from matchmark.results.measurements import AuditRates


class Evaluation(NamedTuple):
    """What was measured of one model on one fold."""

    metrics: dict[str, float]
    group_sums: dict[str, GroupSums]
    slices: dict[str, dict[str, float]]
    audit: dict[str, float]
    charts: dict[str, ChartPoints]
    seconds: dict[str, float]
    exports: dict[str, dict[str, Array]]
    """The tables of `--export`."""
    random: bool = False
    """Whether the model drew random numbers."""


def evaluate_model(
    folds: Sequence[Fold],
    model: Recommender,
    metrics: Mapping[str, Metric],
    seed: list[int],
    with_charts: bool = False,
    validation: Split | None = None,
    with_exports: bool = False,
) -> list[Evaluation]:
    """One fit, evaluated on `folds`, which differ only in their targets. The first gets the
    rating metrics. `validation` splits off the model's validation set, if it needs one.
    """
    recorders = [_Recorder(fold, model, with_exports) for fold in folds]
    first, fold = recorders[0], folds[0]
    seconds: dict[str, float] = {}
    begin_fit(type(model))
    rng = np.random.default_rng(seed)
    initial_states = get_generator_states(rng)
    begin_step("fitting")
    with measure_seconds(seconds, "fit"):
        model.fit(create_training_set(fold, validation), rng)

    rating_metrics = {name: m for name, m in metrics.items() if isinstance(m, RatingMetric)}
    test_metrics = {name: m for name, m in rating_metrics.items() if not m.on_training}
    assert fold.queries is None or not test_metrics, "queries have only top-k metrics"
    training_metrics = {name: m for name, m in rating_metrics.items() if m.on_training}
    list_metrics = {name: m for name, m in metrics.items() if isinstance(m, ListMetric)}
    with_lists = [recorder for recorder in recorders if len(recorder.fold.targets.users)]

    def take_snapshots() -> list[Evaluation]:
        is_random = get_generator_states(rng) != initial_states
        return [recorder.take_snapshot(seconds, is_random) for recorder in recorders]

    begin_step("predicting")
    with measure_seconds(seconds, "evaluate"):
        if training_metrics and not model.rank_only and not isinstance(model, OutsideModel):
            fitted = scoring.predict_ratings(model, fold.train, fold)
            _record_metrics(first.evaluation, training_metrics, fitted, fold)
        scoring.reveal_history(model, fold)
        if test_metrics and not model.rank_only:
            with measure_seconds(seconds, "predict"):
                scored = scoring.predict_ratings(model, fold.test, fold)
            first.record_predictions(test_metrics, scored)
        if list_metrics and model.makes_lists and with_lists:
            if first.evaluation.metrics:
                report_partial_value(take_snapshots()[:1])
            begin_step("ranking")
            k = max(metric.k for metric in list_metrics.values())
            with measure_seconds(seconds, "rank"):  # k + 1 shows a tie at the cutoff
                ranked_folds = [recorder.fold for recorder in with_lists]
                rankings = scoring.rank_folds(model, ranked_folds, k + 1, with_exports)
            for recorder, ranking in zip(with_lists, rankings, strict=True):
                recorder.record_lists(list_metrics, ranking, k)
        for recorder in recorders if with_charts else ():
            charts = breakdowns.compute_charts(model, fold.train, recorder.scored, recorder.lists)
            recorder.evaluation.charts.update(charts)
    return take_snapshots()


class _Recorder:
    """Collects the evaluation of a fitted model on one fold."""

    def __init__(self, fold: Fold, model: Recommender, with_exports: bool) -> None:
        self.fold, self._model, self._with_exports = fold, model, with_exports
        self.evaluation = Evaluation({}, {}, {}, {}, {}, {}, {})
        self.scored: Scored | None = None
        self.lists: Lists | None = None
        self._means: dict[str, Mean] = {}

    def record_predictions(self, metrics: Mapping[str, Metric], scored: Scored) -> None:
        evaluation, self.scored = self.evaluation, scored
        self._means |= _record_metrics(evaluation, metrics, scored, self.fold)
        evaluation.audit.update(breakdowns.compute_prediction_rates(scored))
        if isinstance(self._model, OutsideModel):
            evaluation.audit.update(precomputed.audit_predictions(self._model, scored))
        if self._with_exports:
            evaluation.exports["predictions"] = export_columns.tabulate_predictions(scored)

    def record_lists(
        self, metrics: Mapping[str, Metric], fold_ranking: FoldRanking, k: int
    ) -> None:
        evaluation, fold, (ranking, is_fallback) = self.evaluation, self.fold, fold_ranking
        self.lists = lists = scoring.mark_hits(ranking.items[:, :k], fold)
        suffix = " (sampled)" if fold.config.negatives else ""
        means = _record_metrics(evaluation, metrics, lists, fold)
        self._means |= {name + suffix: mean for name, mean in means.items()}
        evaluation.audit.update(breakdowns.compute_list_rates(lists, ranking))
        evaluation.audit.update(AuditRates(fallback_lists=is_fallback.mean()))
        if isinstance(self._model, OutsideModel):
            evaluation.audit.update(precomputed.audit_lists(self._model, lists, fold))
        if self._with_exports:
            evaluation.exports["lists"] = export_columns.tabulate_lists(ranking, k, fold)

    def take_snapshot(self, seconds: dict[str, float], is_random: bool) -> Evaluation:
        if self._with_exports:
            self.evaluation.exports["per-user"] = export_columns.tabulate_users(
                self._means, self.fold
            )
        return self.evaluation._replace(seconds=seconds, random=is_random)


def _record_metrics(
    evaluation: Evaluation, metrics: Mapping[str, Metric], outputs: Scored | Lists, fold: Fold
) -> dict[str, Mean]:
    """Add the metrics' values and slices to `evaluation`, and return those that are means."""
    means = {}
    for name, metric in metrics.items():
        measured = scoring.compute_metric(name, metric, outputs)
        if math.isfinite(value := scoring.get_metric_value(measured)):
            evaluation.metrics[name] = value
            if isinstance(measured, Mean):
                evaluation.group_sums[name], means[name] = _sum_by_group(measured, fold), measured
    _record_slices(evaluation, metrics, outputs, fold)
    return means


def _record_slices(
    evaluation: Evaluation, metrics: Mapping[str, Metric], outputs: Scored | Lists, fold: Fold
) -> None:
    sliced_metrics = {name: metric for name, metric in metrics.items() if metric.sliced}
    for label, subset in breakdowns.iterate_slices(outputs, fold) if sliced_metrics else ():
        for name, metric in sliced_metrics.items():
            value = scoring.get_metric_value(scoring.compute_metric(name, metric, subset))
            if math.isfinite(value):
                evaluation.slices.setdefault(label, {})[name] = value


def _sum_by_group(mean: Mean, fold: Fold) -> GroupSums:
    groups, n_groups = fold.user_groups[mean.users].astype(np.intp), int(fold.user_groups.max()) + 1
    counts = np.bincount(groups, minlength=n_groups)
    counts = counts.astype(np.min_scalar_type(counts.max()))
    return GroupSums(np.bincount(groups, mean.terms, n_groups).astype(float), counts, mean.root)
