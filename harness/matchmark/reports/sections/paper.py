"""The table for a paper: models by data sets and metrics, or policies by inputs."""

from matchmark.reports.document import BEST_MARK, PAPER_TIE_MARK, PaperCell, PaperColumn, PaperTable
from matchmark.reports.sections.captions import build_ad_caption, build_rec_caption
from matchmark.reports.sections.common import format_metric
from matchmark.results.analysis.leaders import get_primary_metrics
from matchmark.results.analysis.winners import Highlight, find_highlights
from matchmark.results.result import Result
from matchmark.results.schema import Protocol


def build_paper_tables(result: Result) -> list[PaperTable]:
    """One for each track."""
    rec, ads = result.get_protocols("rec"), result.get_protocols("ads")
    builders = (_build_rec_table, rec), (_build_ad_table, ads)
    return [build(result, protocols) for build, protocols in builders if protocols]


def _build_rec_table(result: Result, protocols: list[Protocol]) -> PaperTable:
    inputs = [protocol.input for protocol in protocols]
    by_label = {p.input + f", {p.split}" * (inputs.count(p.input) > 1): p for p in protocols}
    columns = []
    for label, protocol in by_label.items():
        metrics = get_primary_metrics(result, result.get_rows(protocol)) or [*result.metrics][:1]
        if len(protocols) > 2 and "metric" not in result.origin.options:
            metrics = [name for name in metrics if name != "mae"] or metrics  # to fit a page
        for name in metrics:
            cells = _build_cells(result, protocol, name)
            columns.append(PaperColumn(label, name, cells, result.metrics[name].higher_is_better))
    caption = build_rec_caption(result, by_label, [column.header for column in columns])
    return PaperTable("Recommenders", "model", _get_row_names(result, "rec"), columns, caption)


def _build_ad_table(result: Result, protocols: list[Protocol]) -> PaperTable:
    by_learner = len({protocol.input for protocol in protocols}) < len(protocols)
    columns = []
    for protocol in protocols:
        headings = (protocol.input, protocol.learner or "") if by_learner else ("", protocol.input)
        columns.append(PaperColumn(*headings, _build_cells(result, protocol, "ratio")))
    caption = build_ad_caption(result, protocols)
    return PaperTable("Ad policies", "policy", _get_row_names(result, "ads"), columns, caption)


def _get_row_names(result: Result, track: str) -> dict[str, str]:
    return {row.key: row.spec for row in result.rows if row.track == track}


def _build_cells(result: Result, protocol: Protocol, metric: str) -> dict[str, PaperCell]:
    highlights, cells = find_highlights(result, protocol, metric), {}
    for row in result.get_rows(protocol):
        if metric in row.metrics:
            is_best, beats_all, is_tied = highlights.get(row.key, Highlight())
            mark = BEST_MARK * beats_all + PAPER_TIE_MARK * is_tied
            cells[row.key] = PaperCell(format_metric(row.metrics[metric]), is_best, mark)
        elif row.status != "ok":
            cells[row.key] = PaperCell("failed")
    return cells
