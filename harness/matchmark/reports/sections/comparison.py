"""A comparison as sentences and tables."""

import math

from matchmark._util.text import format_count
from matchmark.reports.document import ReportTable
from matchmark.results.gate.comparison import Comparison, Finding

ERROR_TRACK = "matchmark"
"""The `track` of a finding that holds an error of the gate itself."""
_HEADERS = ["row", "metric", "baseline", "current", "change", "verdict"]
_ROW_DESCRIPTIONS = {
    "vanished": "is in the baseline and missing now",
    "new": "is new, so it has no baseline",
    "fixed": "failed in the baseline and works now",
}


def _format_number(value: float | None, sign: str = "", change: float | None = None) -> str:
    """With enough decimals to resolve both `value` and `change`."""
    if value is None:
        return "-"
    decimals = 2 if abs(value) >= 100 else 4
    if smallest := min((abs(size) for size in (value, change) if size), default=0):
        decimals = max(decimals, min(1 - math.floor(math.log10(smallest)), 10))
    return f"{value:{sign},.{decimals}f}"


def _compute_change(finding: Finding) -> float | None:
    before, after = finding.baseline, finding.current
    return None if before is None or after is None else after - before


def _format_values(finding: Finding) -> list[str]:
    change = None if finding.verdict == "same" else _compute_change(finding)
    return [_format_number(value, change=change) for value in (finding.baseline, finding.current)]


def _format_subject(finding: Finding) -> str:
    return f"{finding.key} on {finding.input} ({finding.split})"


def describe_finding(finding: Finding) -> str:
    subject = _format_subject(finding)
    if finding.track == ERROR_TRACK:
        return finding.message or ""
    if finding.verdict == "failed":
        return f"{subject} failed with {finding.message}."
    if finding.baseline is None:
        return f"{subject} {_ROW_DESCRIPTIONS[finding.verdict]}."
    if finding.current is None:
        return f"{subject} no longer has a value for {finding.metric}."
    verb = {"worse": "got worse", "better": "improved", "same": "is unchanged"}[finding.verdict]
    before, after = _format_values(finding)
    limit = "a paired test over users" if finding.allowed == finding.paired else "the gate"
    return (
        f"{subject}: {finding.metric} {verb}, from {before} to {after}; "
        f"{limit} allows a loss of {_format_number(finding.allowed)}."
    )


def build_comparison_tables(comparison: Comparison) -> list[ReportTable]:
    """The outcome with the changed values, and then the minimum detectable losses."""
    if errors := [describe_finding(f) for f in comparison.findings if f.track == ERROR_TRACK]:
        return [ReportTable("FAILED: nothing could be compared", _HEADERS, [], notes=errors)]
    compared = [finding for finding in comparison.findings if finding.allowed is not None]
    if comparison.accepted:
        subtitle = f"{format_count(len(compared), 'value')} recorded in {comparison.accepted}."
        accepted = ReportTable("ACCEPTED", _HEADERS, [], subtitle, comparison.notes)
        return [accepted, _build_sensitivity_table(compared)]
    changed = [finding for finding in comparison.findings if finding.verdict != "same"]
    changed.sort(key=lambda finding: not finding.is_regression)
    regressions = format_count(len(comparison.regressions), "regression")
    title = "PASSED: no regression" if comparison.passed else f"FAILED: {regressions}"
    n_unchanged = len(comparison.findings) - len(changed)
    subtitle = f"{format_count(len(compared), 'value')} compared; {n_unchanged:,} within tolerance."
    has_several_splits = len({(f.input, f.split) for f in comparison.findings}) > 1
    cells = []
    for f in changed:
        values = [*_format_values(f), _format_number(_compute_change(f), "+")]
        name = _format_subject(f) if has_several_splits else f.key
        cells.append([name, f.metric or "-", *values, f.verdict])
    # The table has every value, so only the first finding of each row gets a sentence.
    first_findings = {(f.track, f.key, f.input, f.split): f for f in reversed(changed)}
    described = set(first_findings.values())
    notes = [describe_finding(f) for f in changed if f in described] + comparison.notes
    verdict = ReportTable(title, _HEADERS, cells, subtitle, notes, text_columns=(0, 1, 5))
    return [verdict, _build_sensitivity_table(compared)] if compared else [verdict]


def _build_sensitivity_table(compared: list[Finding]) -> ReportTable:
    by_metric: dict[str, list[Finding]] = {}
    for finding in compared:
        by_metric.setdefault(finding.metric or "", []).append(finding)
    headers = ["metric", "by the paired test", "in the least noisy row", "in the noisiest row"]
    cells, max_margins = [], set()
    for name, findings in by_metric.items():
        allowed = [finding.allowed or 0 for finding in findings]
        margins = [f.paired for f in findings if f.paired is not None and f.paired < math.inf]
        max_margins.add(margin := max(margins, default=None))
        paired = "any" if margin == 0 else _format_number(margin)
        cells.append([name, paired, _format_number(min(allowed)), _format_number(max(allowed))])
    title = "Smallest loss that the gate could have caught"
    if max_margins <= {None}:
        headers, *cells = ([name, *rest] for name, _, *rest in (headers, *cells))
        return ReportTable(title, headers, cells)
    note = "The paired test over users applies to deterministic models."
    if 0 in max_margins:
        note += " any: it detects any loss common to the users, however small."
    return ReportTable(title, headers, cells, notes=[note])
