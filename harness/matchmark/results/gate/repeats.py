"""The number of seeds that the gate fits each model with. Rules are reapplied every round."""

import math
from collections.abc import Mapping

from matchmark._util.text import join_names
from matchmark.results.analysis.comparability import rename_metrics
from matchmark.results.gate import noise
from matchmark.results.gate.comparison import GateRules
from matchmark.results.gate.noise import MIN_REPEATS
from matchmark.results.result import Result
from matchmark.results.schema import MetricInfo, Row

DEFAULT_SEEDS, MAX_SEEDS = 20, 100
_MAX_NAMED_MODELS = 12
_DETERMINISM_CHECK_FITS = 2
"""A second fit detects a model's private generator, which the harness cannot observe."""
_DETECTABLE_STANDARD_ERRORS = 6
"""About four standard errors reach the threshold, and two more pass it 98 times in 100."""


def describe_seed_counts(result: Result) -> list[str]:
    """A note with the seed count of each random model, if there is one."""
    seeds = {row.key: row.seeds for row in result.rows if row.random}
    counts = join_names((f"{key} {n}" for key, n in seeds.items()), _MAX_NAMED_MODELS)
    return [f"Seeds of the models that draw random numbers: {counts}."] if seeds else []


def count_baseline_seeds(rows: list[Row], metrics: Mapping[str, MetricInfo]) -> dict[str, int]:
    """Enough seeds to detect a loss of twice each metric's tolerance, at the observed variance."""
    return {row.key: _count_row_seeds(row, metrics) for row in rows if row.status == "ok"}


def _count_row_seeds(row: Row, metrics: Mapping[str, MetricInfo]) -> int:
    if not any(map(noise.has_variation, row.samples.values())):
        return MIN_REPEATS if row.random else _DETERMINISM_CHECK_FITS
    if row.seeds < DEFAULT_SEEDS:
        return DEFAULT_SEEDS
    required = 0.0
    for name, samples in row.samples.items():
        info = metrics[name]
        # The rating range is not in a row. It is about four times a typical error.
        tolerance = info.floor * (4 * row.metrics[name] if info.in_rating_units else 1)
        if tolerance > 0 and info.higher_is_better is not None:
            # The difference of two means of n has a standard error of sd x sqrt(2 / n).
            ratio = _DETECTABLE_STANDARD_ERRORS * noise.compute_stdev(samples) / (2 * tolerance)
            required = max(required, 2 * ratio**2)
    return math.ceil(min(required, MAX_SEEDS))


class GateRefitRule:
    """One fit of a deterministic model, five of a random one, and more near the threshold."""

    def __init__(self, rules: GateRules) -> None:
        self._rules = rules
        self._by_key: dict[str, list[Row]] = {}
        for row in rules.baseline.rows:
            if row.track == "rec" and row.status == "ok":
                self._by_key.setdefault(row.key, []).append(row)

    def __call__(self, rows: list[Row], metrics: Mapping[str, MetricInfo]) -> dict[str, int]:
        rows = [row.model_copy() for row in rows if row.status == "ok"]
        rename_metrics(self._rules.baseline, metrics, rows)
        seeds = {}
        for row in rows:
            # If its input or split now has an alias, any row with its key may be its counterpart.
            matches = self._by_key.get(row.key, [])
            matches = [old for old in matches if old.protocol_key == row.protocol_key] or matches
            seeds[row.key] = max((self._count_seeds(old, row) for old in matches), default=1)
        return seeds

    def _count_seeds(self, old: Row, new: Row) -> int:
        rules, seed_count, limit = self._rules, new.seeds, max(old.seeds, DEFAULT_SEEDS)
        names = [n for n in rules.gated_metrics if n in old.metrics and n in new.metrics]
        if not new.random:
            was_random = any(map(noise.has_variation, old.samples.values()))
            has_regressed = any(rules.compare_metric(old, new, n).is_regression for n in names)
            return _DETERMINISM_CHECK_FITS if was_random or has_regressed else 1
        if seed_count < MIN_REPEATS:
            return MIN_REPEATS
        if noise.reproduces_baseline(old, new):
            return seed_count
        is_near = False
        for name in names:
            loss = rules.compute_loss(old, new, name)
            if loss > 2 * rules.compute_threshold(old, new, name):
                return seed_count
            stdev = max(noise.compute_stdev(noise.get_samples(row, name)) for row in (old, new))
            drift = 2 * stdev * math.sqrt(max(1 / seed_count - 1 / limit, 0))
            is_near |= stdev > 0 and loss + drift > rules.compute_threshold(old, new, name, limit)
        return min(2 * seed_count, limit) if is_near else seed_count
