"""The regression gate: which changes between two results are more than noise."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

lazy import pandas as pd

from matchmark.errors import InputError, NotComparableError, format_suggestion
from matchmark.results.analysis.comparability import align_names
from matchmark.results.gate import noise, paired
from matchmark.results.gate.differences import validate_comparable
from matchmark.results.gate.noise import MIN_REPEATS
from matchmark.results.measurements import Facts
from matchmark.results.result import Result
from matchmark.results.schema import Row

_MONEY_ROUNDING = 1e-9
_TIMER_NOISE = 0.05

FindingKind = Literal["worse", "better", "same", "failed", "vanished", "new", "fixed"]


@dataclass(frozen=True)
class Finding:
    """The change in one metric of one row, or in the whole row if `metric` is None."""

    track: str
    key: str
    input: str
    split: str
    verdict: FindingKind
    metric: str | None = None
    baseline: float | None = None
    current: float | None = None
    allowed: float | None = None
    """The largest loss that passes, which is also the minimum detectable loss."""
    message: str | None = None
    paired: float | None = None
    """The smallest significant loss in a paired test over users; 0 if no user's value changed."""

    @property
    def is_regression(self) -> bool:
        """Whether it fails the gate."""
        return self.verdict in ("worse", "failed", "vanished")


@dataclass(frozen=True)
class Comparison:
    """The findings of a comparison with a baseline, and notes on them."""

    findings: list[Finding]
    notes: list[str]
    accepted: Path | None = None
    """The file, if the result was recorded as the baseline and so is compared with itself."""

    @property
    def regressions(self) -> list[Finding]:
        """The findings that fail the gate."""
        return [finding for finding in self.findings if finding.is_regression]

    @property
    def passed(self) -> bool:
        """Whether nothing regressed."""
        return not self.regressions

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame of the findings."""
        return pd.DataFrame(map(asdict, self.findings))


@dataclass(frozen=True)
class GateRules:
    """The regression thresholds for each metric value of a baseline."""

    baseline: Result
    metrics: Sequence[str] = ()
    """The metrics to gate; all if empty."""
    tolerances: Mapping[str, float] = field(default_factory=dict)
    slowdown: float | None = None
    same_seed: bool = True
    """Another seed changes the user groups and the tie-breaking, which prevents pairing."""

    def __post_init__(self) -> None:
        gateable = _get_gateable_metrics(self.baseline)
        for name in (*self.metrics, *self.tolerances):
            if name not in gateable:
                suggestion = format_suggestion(name, gateable)
                raise InputError(f"the baseline has no metric '{name}' to gate; {suggestion}")
        limits = {f"--floor {name}": value for name, value in self.tolerances.items()}
        for option, limit in (limits | {"--slowdown": self.slowdown or 0}).items():
            if not 0 <= limit < math.inf:
                raise InputError(f"{option} must be a number of 0 or more, got {limit}")

    @cached_property
    def gated_metrics(self) -> list[str]:
        return list(dict.fromkeys(self.metrics)) or _get_gateable_metrics(self.baseline)

    @cached_property
    def n_comparisons(self) -> int:
        """The number of metric values over which the false positive rate is divided."""
        return sum(name in row.metrics for row in self.baseline.rows for name in self.gated_metrics)

    def compare_metric(self, old: Row, new: Row, name: str) -> Finding:
        before = old.metrics[name]
        if name not in new.metrics:
            return Finding(*old.identity, "vanished", name, before)
        if not math.isfinite(allowed := self.compute_threshold(old, new, name)):
            raise NotComparableError(f"the baseline gives no threshold for {name} of {old.key}")
        rounding = (noise.ROUNDING_ERROR if old.track == "rec" else _MONEY_ROUNDING) * abs(before)
        verdict = _classify_loss(self.compute_loss(old, new, name), allowed + rounding)
        values = before, new.metrics[name], allowed
        margin = self._compute_paired_margin(old, new, name)
        return Finding(*old.identity, verdict, name, *values, paired=margin)

    def compute_loss(self, old: Row, new: Row, name: str) -> float:
        """The change in metric `name`; positive if it got worse."""
        increase = new.metrics[name] - old.metrics[name]
        before, after = old.samples.get(name, []), new.samples.get(name, [])
        if len(before) > len(after) > 0 and noise.reproduces_baseline(old, new):
            # Exclude the contribution of the baseline's seeds that were not refitted.
            increase -= statistics.fmean(before[: len(after)]) - statistics.fmean(before)
        return -increase if self.baseline.metrics[name].higher_is_better else increase

    def compute_threshold(
        self, old: Row, new: Row, name: str, n_current: int | None = None
    ) -> float:
        """The largest loss that passes. `n_current` overrides the number of seeds of `new`."""
        seed_margin = noise.compute_seed_margin(old, new, name, self.n_comparisons, n_current)
        if name in self.tolerances:
            return max(self.tolerances[name], seed_margin or 0)
        tolerance, info = self._get_tolerance(old, new, name), self.baseline.metrics[name]
        if old.track == "ads":
            return max(tolerance, seed_margin or 0)
        # On sparse data a score may be smaller than its tolerance, and fall to zero undetected.
        score = abs(old.metrics[name]) if info.higher_is_better else math.inf
        if seed_margin is not None:
            return max(min(tolerance, score / 100), seed_margin)
        tolerance = min(tolerance, score / 2)
        if (paired_margin := self._compute_paired_margin(old, new, name)) is not None:
            is_unchanged = old.tallies[name] == new.tallies[name]
            return tolerance if is_unchanged else min(tolerance, paired_margin)
        is_exact = self.same_seed and old.random is False and new.random is False
        return tolerance / 10 if is_exact else tolerance

    def _get_tolerance(self, old: Row, new: Row, name: str) -> float:
        info = self.baseline.metrics[name]
        if name == "ratio" and new.ads and not new.ads.optimum_exact:
            # Another solver version may prove another bound, which is not a policy regression.
            return old.metrics[name] * abs(1 - old.metrics["optimum"] / new.metrics["optimum"])
        if info.in_rating_units:
            matches = (p for p in self.baseline.protocols if p.protocol_key == old.protocol_key)
            facts = next((protocol.facts for protocol in matches), Facts())
            return info.floor * ((facts.highest or 0) - (facts.lowest or 0))
        return info.floor

    def _compute_paired_margin(self, old: Row, new: Row, name: str) -> float | None:
        before, after = old.tallies.get(name), new.tallies.get(name)
        if not (before and after and self.same_seed) or name in self.tolerances:
            return None
        return paired.compute_paired_margin(before, after)


def compare_results(rules: GateRules, current: Result, advice: str) -> Comparison:
    """Compare `current` with the baseline. A `NotComparableError` ends with `advice`."""
    baseline = rules.baseline
    rules = replace(rules, same_seed=baseline.seed == current.seed)
    current = align_names(baseline, current)
    validate_comparable(baseline, current, rules.gated_metrics, advice)

    after = {row.identity: row for row in current.rows if row.status == "ok"}
    # A row of the baseline that failed while ranking still has rating metrics to gate.
    before = [row for row in baseline.rows if row.status == "ok" or row.metrics]
    pairs = [(row, after[row.identity]) for row in before if row.identity in after]
    compared = [
        rules.compare_metric(old, new, name)
        for old, new in pairs
        for name in rules.gated_metrics
        if name in old.metrics and not (old.has_outdated_lists and baseline.metrics[name].on_lists)
    ]
    findings = [*_compare_row_statuses(baseline, current), *compared]
    if rules.slowdown is not None:
        timed = [(old, new) for old, new in pairs if old.status == "ok"]
        findings += [_compare_time(old, new, rules.slowdown) for old, new in timed]

    comparison = Comparison(findings, _build_notes(baseline, current, pairs))
    if comparison.passed and not compared:
        names = [sorted({n for r in rows for n in r.metrics}) for rows in (before, after.values())]
        raise NotComparableError(
            "the results are not comparable: no row has a gated metric in both: "
            f"{names[0]} in the baseline, {names[1]} now"
        )
    return comparison


def _get_gateable_metrics(baseline: Result) -> list[str]:
    return [name for name, m in baseline.metrics.items() if m.higher_is_better is not None]


def _compare_row_statuses(baseline: Result, current: Result) -> Iterator[Finding]:
    before, after = ({row.identity: row for row in r.rows} for r in (baseline, current))
    for identity in {**before, **after}:
        old, new = before.get(identity), after.get(identity)
        if new is None:
            yield Finding(*identity, "vanished")
        elif new.status != "ok":
            yield Finding(*identity, "failed", message=f"{new.status}: {new.message}")
        elif old is None or old.status != "ok":
            yield Finding(*identity, "fixed" if old else "new")


def _classify_loss(loss: float, allowed: float) -> FindingKind:
    return "same" if abs(loss) <= allowed else "worse" if loss > 0 else "better"


def _compare_time(old: Row, new: Row, slowdown: float) -> Finding:
    if new.cached:
        raise NotComparableError(
            f"the time of {new.key} is cached, so it cannot be gated; rerun with --no-cache"
        )
    steps = ("fit", "evaluate", "simulate")
    before, after = (sum(row.seconds.get(step, 0) for step in steps) for row in (old, new))
    allowed = max(slowdown * before, _TIMER_NOISE)
    verdict = _classify_loss(after - before, allowed)
    return Finding(*old.identity, verdict, "seconds", before, after, allowed)


def _build_notes(baseline: Result, current: Result, pairs: list[tuple[Row, Row]]) -> list[str]:
    notes = []
    if any(
        not noise.is_deterministic(old, name) and len(old.samples.get(name, [])) < MIN_REPEATS
        for old, _ in pairs
        for name in (old.samples if old.track == "ads" else old.metrics)
    ):
        notes.append(
            f"The baseline has fewer than {MIN_REPEATS} repeats of a possibly random row, so only "
            "fixed tolerances apply unless a model has more now. Record it with `matchmark "
            "gate --accept`, or more --repeats (for ads, --trials), to allow for noise."
        )
    pairable = [(old, new) for old, new in pairs if new.tallies]
    if pairable and baseline.seed != current.seed:
        notes.append("The seed differs from the baseline's, so there is no paired test over users.")
    elif any(old.random is None for old, _ in pairable):
        notes.append("The baseline is too old for a paired test over users; record a new one.")
    for old, new in pairs:
        if old.has_outdated_lists:
            notes.append(
                f"The top-k metrics of {old.key} are not gated, as it now makes its own lists for "
                "new users; record a new baseline."
            )
        if {old.random, new.random} == {True, False}:
            notes.append(f"{old.key} {'now' if new.random else 'no longer'} draws random numbers.")
        if changed := _format_changes(old.parameters, new.parameters):
            notes.append(f"Parameters of {old.key} changed: {changed}.")
    if changed := _format_changes(baseline.versions, current.versions):
        notes.append(f"Versions changed: {changed}.")
    return [*dict.fromkeys(notes), *current.warnings]


def _format_changes(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    return ", ".join(
        f"{name} {before.get(name, 'none')} to {after.get(name, 'none')}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    )
