"""The order of ad policies by worst ratio in each class of input, and their significance tests."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np

from matchmark.results.analysis import statistics, student
from matchmark.results.result import Result
from matchmark.results.schema import AdClass, Input, Row


class WorstRatio(NamedTuple):
    """A policy's lowest ratio over the inputs of one class."""

    row: Row
    """The row with that ratio. If the policy failed on one of the inputs, that row instead."""
    guarantee: float | None

    @property
    def ratio(self) -> float:
        return self.row.metrics.get("ratio", -math.inf)


def group_rows_by_learner(result: Result) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {}
    for protocol in result.get_protocols("ads"):
        rows.setdefault(protocol.learner or "", []).extend(result.get_rows(protocol))
    return rows


def get_main_inputs(result: Result) -> list[Input]:
    """The inputs on which revenue is compared: the realistic ones, or else the longest stream."""
    inputs = [result.get_input(protocol) for protocol in result.get_protocols("ads")]
    realistic = {data.name: data for data in inputs if data.realistic}
    return list(realistic.values()) or sorted(inputs, key=lambda data: -(data.queries or 0))[:1]


def find_forecast_baseline(rows: list[Row]) -> Row | None:
    """The best of the rows that a policy with a forecast should outperform."""
    baselines = (row for row in rows if row.baseline_for == "forecasts" and "ratio" in row.metrics)
    return max(baselines, key=lambda row: row.metrics["ratio"], default=None)


def rank_worst_ratios(result: Result, rows: list[Row]) -> dict[AdClass, list[WorstRatio]]:
    """The policies in each class, highest worst ratio first. Realistic inputs are excluded.

    A class counts only if it is some input's narrowest: otherwise nothing tests what it adds.
    """
    inputs = [(r, result.get_input(r)) for r in rows if "ratio" in r.metrics or r.status != "ok"]
    classified = [(r, data.classes) for r, data in inputs if data.classes and not data.realistic]
    tested = {classes[0] for _, classes in classified}
    ratio_sums: dict[str, float] = defaultdict(float)
    for row in (row for row, data in inputs if data.realistic):
        ratio_sums[row.spec] += row.metrics.get("ratio", 0)

    def rank_class(name: AdClass) -> list[WorstRatio]:
        """Ties go to a policy with a guarantee, and then to the better one on realistic inputs."""
        ratios = _find_worst_ratios(name, [row for row, classes in classified if name in classes])
        return sorted(ratios, key=lambda w: (-w.ratio, not w.guarantee, -ratio_sums[w.row.spec]))

    return {name: rank_class(name) for name in get_args(AdClass) if name in tested}


def _find_worst_ratios(name: AdClass, rows: list[Row]) -> Iterator[WorstRatio]:
    for spec in dict.fromkeys(row.spec for row in rows):
        policy_rows = [row for row in rows if row.spec == spec]
        guarantee = min(r.ads.class_guarantees.get(name, 0) if r.ads else 0 for r in policy_rows)
        lowest = min(policy_rows, key=lambda row: row.metrics.get("ratio", -math.inf))
        yield WorstRatio(lowest, guarantee or None)


def find_ties(best: Row, others: list[Row], metric: str) -> list[Row]:
    """The `others` that are not significantly different from `best`, after Holm's correction."""
    p_values = statistics.adjust_holm(np.array([_compute_p_value(best, r, metric) for r in others]))
    return [row for row, p in zip(others, p_values, strict=True) if p >= statistics.SIGNIFICANCE]


def _compute_p_value(first: Row, second: Row, metric: str) -> float:
    """Student's t-test. It is paired on one input, where both get the same streams and seeds."""
    gap = abs(first.metrics[metric] - second.metrics[metric])
    if math.isclose(first.metrics[metric], second.metrics[metric]):
        return 1.0
    samples = [np.array(row.samples[metric]) for row in (first, second) if metric in row.samples]
    if len(samples) == 2 and first.input == second.input:
        samples = [samples[0] - samples[1]]
    if any(len(trials) == 1 for trials in samples):  # one trial gives no variance estimate
        return 1.0
    error = math.sqrt(sum(trials.var(ddof=1) / len(trials) for trials in samples))
    return 2 * student.compute_survival(gap / error, min(map(len, samples)) - 1) if error else 0.0
