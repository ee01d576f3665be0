"""Cells, labels and tables that several sections use."""

from collections.abc import Mapping

from matchmark._util.text import format_duration
from matchmark.reports.document import ReportTable
from matchmark.results.analysis.winners import get_decimal_count
from matchmark.results.result import Result
from matchmark.results.schema import Row

WARNING = "Warning"


def format_metric(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z,.{get_decimal_count(value)}f}"


def format_time(seconds: float, cached: bool) -> str:
    return f"({format_duration(seconds)})" if cached else format_duration(seconds)


def format_split_label(result: Result, input_name: str, split: str) -> str:
    """The split, after the data set's name if there are several."""
    return f"{input_name}, {split}" if sum(i.track == "rec" for i in result.inputs) > 1 else split


def build_failure_table(kind: str, rows: Mapping[str, Row], suffix: str = "") -> ReportTable:
    """The rows that lack some or all metric values, each with its cause."""
    cells = [[name, r.status, _describe_cause(r)] for name, r in rows.items()]
    is_partial = any(row.metrics and row.track == "rec" for row in rows.values())
    title = "Rows with metric values missing" if is_partial else "Rows without metric values"
    return ReportTable(title + suffix, [kind, "status", "cause"], cells, text_columns=(0, 1, 2))


def _describe_cause(row: Row) -> str:
    is_fallback = row.audit.fallback_lists == 1
    return row.message or (
        "all its lists are the fallback's" if is_fallback else "no metric is defined"
    )
