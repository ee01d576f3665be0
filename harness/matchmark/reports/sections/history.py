"""The tables and records of a history of results."""

from collections.abc import Sequence
from typing import Any

from matchmark._util.text import format_count
from matchmark.reports.document import ReportTable
from matchmark.reports.sections.common import format_metric
from matchmark.results.analysis.history import Trend, compute_trends, sort_by_date
from matchmark.results.gate.differences import format_difference
from matchmark.results.result import Result
from matchmark.results.schema import Origin, Row

DIRECTIONS = {True: "Higher is better.", False: "Lower is better.", None: ""}
_MAX_RESULTS, _MAX_BREAKS, _SHORT_COMMIT_LENGTH = 5, 3, 7


def format_trend_title(trend: Trend) -> str:
    return f"History of {trend.metric} ({trend.protocol.input}, {trend.protocol.split})"


def describe_breaks(trend: Trend, details: bool = False) -> list[str]:
    """The cause of the latest breaks, or with `details` of all."""
    causes = {number: format_difference(cause) for number, cause in trend.breaks.items()}
    notes = [f"#{n} is not comparable with earlier ones: {cause}." for n, cause in causes.items()]
    if details or len(notes) <= _MAX_BREAKS:
        return notes
    earlier = format_count(len(notes) - _MAX_BREAKS, "earlier break")
    return [*notes[-_MAX_BREAKS:], f"--details explains {earlier}."]


def format_commit(origin: Origin) -> str:
    """The short hash, with a + if tracked files were modified."""
    return (origin.commit or "")[:_SHORT_COMMIT_LENGTH] + "+" * origin.modified


def build_history_records(results: Sequence[Result]) -> list[dict[str, Any]]:
    """A flat dict for each result and row, all with the same keys."""
    records = [
        {"result": number} | result.origin.model_dump(include={"date", "commit", "modified"}) | row
        for number, result in enumerate(sort_by_date(results), start=1)
        for row in result.to_records()
    ]
    defaults = dict.fromkeys(key for record in records for key in record)
    return [defaults | record for record in records]


def build_history_tables(results: Sequence[Result], details: bool = False) -> list[ReportTable]:
    """The results, and each trend. Without `details`, only the first and the latest results."""
    tables, included = [], set()
    for trend in (trend for trend in compute_trends(results) if details or trend.is_primary):
        first, *later = trend.numbers
        numbers = trend.numbers if details else [first, *later[1 - _MAX_RESULTS :]]
        included.update(numbers)
        tables.append(_build_trend_table(trend, numbers, details))

    numbered = enumerate(sort_by_date(results), start=1)
    origins = {n: r.origin for n, r in numbered if details or n in included or not included}
    cells = [[f"#{n}", _format_timestamp(o), format_commit(o) or "-"] for n, o in origins.items()]
    notes = ["+ Files differed from the commit."] * any(o.modified for o in origins.values())
    if len(cells) < len(results):
        notes.append(f"{len(cells)} of {len(results):,} are shown; --details shows all.")
    subtitle = "Oldest first. A change is a row's last value minus its first comparable one."
    headers = ["result", "date (UTC)", "commit"]
    return [ReportTable("Results", headers, cells, subtitle, notes, (0, 1, 2)), *tables]


def _format_timestamp(origin: Origin) -> str:
    return (origin.date or "undated").removesuffix("+00:00").replace("T", " ")


def _build_trend_table(trend: Trend, numbers: list[int], details: bool) -> ReportTable:
    def format_cell(row: Row | None) -> str:
        value = row.metrics.get(trend.metric) if row else None
        return row.status if row and value is None else format_metric(value)

    columns = {"model" if trend.protocol.track == "rec" else "policy": list(trend.series)}
    columns |= {f"#{n}": [format_cell(s.get(n)) for s in trend.series.values()] for n in numbers}
    columns["change"] = [format_metric(trend.compute_change(spec), "+") for spec in trend.series]
    subtitle, notes = DIRECTIONS[trend.higher_is_better], describe_breaks(trend, details)
    return ReportTable.from_columns(format_trend_title(trend), columns, subtitle, notes)
