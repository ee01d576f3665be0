"""The tables of a whole result, in the order in which they are printed."""

from collections.abc import Container

from matchmark.reports.document import ReportTable
from matchmark.reports.sections.ad_tables import build_ad_tables
from matchmark.reports.sections.rec_tables import build_rec_tables
from matchmark.reports.sections.tuning_tables import build_tuning_tables
from matchmark.reports.sections.verdict import build_winners_table
from matchmark.results.analysis.verdict_warnings import select_warnings
from matchmark.results.result import Result


def build_result_tables(
    result: Result, details: bool, omitted: Container[object] = ()
) -> list[ReportTable]:
    tables = [*filter(None, [build_winners_table(result)]), *build_tuning_tables(result)]
    tables += [*build_rec_tables(result, details, omitted), *build_ad_tables(result, details)]
    if any(row.cached for row in result.rows) and any("time" in t.headers for t in tables):
        tables[-1].notes.append("A time in (brackets) is cached: an earlier run measured it.")
    return tables


def build_summary_tables(result: Result, details: bool) -> list[ReportTable]:
    """The tables that follow the verdict, without the warnings that it gives for all protocols."""
    omitted = {diagnostic.identity for diagnostic, scope in select_warnings(result) if not scope}
    tables = build_result_tables(result, details, omitted)
    if not details and any(row.traceback for row in result.rows):
        tables[-1].notes.append("--details prints every table, warning and traceback.")
    elif not details and tables != build_result_tables(result, True, omitted):
        tables[-1].notes.append("--details prints every table and warning.")
    return tables
