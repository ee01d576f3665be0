"""Rendering a result, a comparison or a history in a named output format."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

from matchmark._util.text import escape_control_characters, escape_spreadsheet_formula
from matchmark.errors import InputError, format_suggestion
from matchmark.reports.document import ReportTable
from matchmark.reports.messages import format_message
from matchmark.reports.renderers import latex, markdown, terminal
from matchmark.reports.sections.ad_text import build_policy_notes
from matchmark.reports.sections.common import WARNING
from matchmark.reports.sections.comparison import build_comparison_tables
from matchmark.reports.sections.history import build_history_records, build_history_tables
from matchmark.reports.sections.paper import build_paper_tables
from matchmark.reports.sections.summary import build_result_tables, build_summary_tables
from matchmark.reports.sections.verdict import build_verdict
from matchmark.results.analysis.verdict_warnings import detect_range_boundaries
from matchmark.results.gate.comparison import Comparison
from matchmark.results.result import Result

_RENDERERS = {"table": terminal, "markdown": markdown, "latex": latex}


def render(result: Result | Comparison, format: str = "table", details: bool = False) -> str:
    """`result` as `table`, `markdown` or `latex`; a `Result` also as `json` or `csv`."""
    if isinstance(result, Comparison):
        return render_tables(build_comparison_tables(result), format)
    if format == "json":
        return result.to_json()
    if format == "csv":
        return render_csv(result.to_records())
    if format == "table":
        blocks = [terminal.render_verdict(build_verdict(result))]
        blocks += map(terminal.render_table, build_summary_tables(result, details))
        blocks += terminal.render_tracebacks(result.rows) if details else []
        return "\n\n".join(filter(None, blocks))
    if details or format not in _RENDERERS:
        text = render_tables(build_result_tables(result, details=True), format)
    else:
        tables = map(_RENDERERS[format].render_paper_table, build_paper_tables(result))
        text = "\n\n".join([*[latex.PACKAGES] * (format == "latex"), *tables])
    return text if format == "latex" else markdown.render_verdict(build_verdict(result)) + text


def render_history(results: Sequence[Result], format: str = "table", details: bool = False) -> str:
    if format == "json":
        return json.dumps(build_history_records(results), indent=1)
    if format == "csv":
        return render_csv(build_history_records(results))
    return render_tables(build_history_tables(results, details), format)


def list_remarks(result: Result) -> list[str]:
    """The input notes and warnings, each once, with its source if there are several protocols."""
    notes: list[tuple[str, object, str]] = [(i.name, n, n) for i in result.inputs for n in i.notes]
    for protocol in result.protocols:
        source = f"{protocol.input} ({protocol.split})"
        notes += [(source, d.identity, f"{WARNING}: {d.message}") for d in protocol.diagnostics]
    for data in result.inputs:
        boundaries = detect_range_boundaries([t for t in result.tuning if t.input == data.name])
        notes += [(data.name, d.identity, format_message(d)) for d in boundaries]
    has_several = len(result.protocols) > 1
    unique = {(source, key): f"{source}: " * has_several + text for source, key, text in notes}
    return [*unique.values(), *build_policy_notes(result.rows)]


def render_tables(tables: Iterable[ReportTable], format: str = "table") -> str:
    """`tables` as `table`, `markdown` or `latex`."""
    if format not in _RENDERERS:
        raise InputError(f"unknown format '{format}'; {format_suggestion(format, _RENDERERS)}")
    blocks = map(_RENDERERS[format].render_table, tables)
    return "\n\n".join([*[latex.PACKAGES] * (format == "latex"), *blocks])


def render_csv(records: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in [*records[:1], *(record.values() for record in records)]:
        writer.writerow(
            escape_spreadsheet_formula(escape_control_characters(c)) if isinstance(c, str) else c
            for c in row
        )
    return text.getvalue().removesuffix("\n")
