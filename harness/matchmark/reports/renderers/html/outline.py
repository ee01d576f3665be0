"""The sections of the page, their order, and which are collapsed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from matchmark._util.text import format_count, join_names
from matchmark.reports.document import EXPERIMENT_FILE, ReportTable, Reproduction
from matchmark.reports.renderers.html import ad_charts, history_charts, sweep_charts
from matchmark.reports.renderers.html.drawing import SvgChart
from matchmark.reports.renderers.html.interval_chart import IntervalChart
from matchmark.reports.renderers.html.rec_charts import MAX_MODELS, SplitCharts
from matchmark.reports.renderers.html.tables import (
    NETFLIX_TABLE,
    build_audit_tables,
    build_input_tables,
    build_parameter_tables,
    build_protocol_table,
    build_slice_tables,
)
from matchmark.reports.sections.ad_tables import build_ad_tables
from matchmark.reports.sections.common import format_split_label
from matchmark.reports.sections.history import build_history_tables
from matchmark.reports.sections.rec_tables import build_leaderboards
from matchmark.reports.sections.tuning_tables import build_tuning_tables
from matchmark.results.analysis import standings
from matchmark.results.analysis.leaders import HEADLINE_TABLES, interleave_rankings
from matchmark.results.result import Result
from matchmark.results.schema import Protocol

_MAX_EXPANDED_CHARTS = 6


class WarningList(NamedTuple):
    """A highlighted list of warnings."""

    title: str
    lines: list[str]


class CodeListing(NamedTuple):
    """Preformatted text to copy."""

    title: str
    text: str


Card = ReportTable | SvgChart | IntervalChart | WarningList | CodeListing


@dataclass
class PageSection:
    """A section. As a subsection it is collapsed, unless `is_open`."""

    title: str
    cards: Sequence[Card] = ()
    intro: str = ""
    subsections: list[PageSection] = field(default_factory=list)
    is_open: bool = False

    def __bool__(self) -> bool:
        return bool(self.cards or any(self.subsections))


def format_page_title(result: Result) -> str:
    """What was compared, and on which inputs."""
    phrases = []
    for track, noun, source in ("rec", "recommender", "data set"), ("ads", "ad policy", "input"):
        if rows := [row for row in result.rows if row.track == track]:
            count = len({row.spec for row in rows})
            subject = format_count(count, noun)
            if any(row.swept for row in rows) and not result.tuning:
                names = sorted({row.key.partition(":")[0] for row in rows})
                subject = f"{format_count(count, 'setting')} of {join_names(names, 3)}"
            if track == "ads" and (learners := len(standings.group_rows_by_learner(result))) > 1:
                subject = f"{learners} click-rate learners with {subject}"
            inputs = list(dict.fromkeys(row.input for row in rows))
            location = inputs[0] if len(inputs) == 1 else format_count(len(inputs), source)
            phrases.append(f"{subject} on {location}")
    return ", and ".join(phrases) or "An empty result"


def build_outline(history: list[Result], reproduction: Reproduction | None) -> list[PageSection]:
    """The sections after the verdict. Requested analyses, such as a sweep, come first."""
    result = history[-1]
    protocols = result.get_protocols("rec")
    tracks = [_build_recommenders(result, protocols), _build_ads(result)]
    sections = [
        _build_history(history),
        _build_sweeps(result, protocols),
        _build_tuning(result),
        _build_chart_section("Learning curves", list(sweep_charts.draw_learning_curves(result))),
        *(reversed(tracks) if len(standings.group_rows_by_learner(result)) > 1 else tracks),
        _build_reproduction(result, protocols, reproduction),
    ]
    return list(filter(None, sections))


def _build_chart_section(title: str, charts: Sequence[Card], intro: str = "") -> PageSection:
    rest = charts[_MAX_EXPANDED_CHARTS:]
    collapsed = PageSection(format_count(len(rest), "more chart"), rest)
    return PageSection(title, charts[:_MAX_EXPANDED_CHARTS], intro, [collapsed])


def _build_history(history: list[Result]) -> PageSection:
    if len(history) < 2:
        return PageSection("History")
    intro = f"{len(history)} results, oldest first. The rest of this page is of the latest."
    section = _build_chart_section("History", history_charts.draw_trends(history), intro)
    section.subsections.append(PageSection("The history as tables", build_history_tables(history)))
    return section


def _build_sweeps(result: Result, protocols: list[Protocol]) -> PageSection:
    charts: list[Card] = []
    for protocol in protocols:
        label = format_split_label(result, protocol.input, protocol.split)
        suffix = f", {label}" if len(protocols) > 1 else ""
        charts += sweep_charts.draw_sweeps(result, result.get_rows(protocol), suffix)
    intro = (
        "The effect of each parameter, with a line for each setting of the others. The best point "
        "was selected on test data, so it is optimistic: to select a value, use matchmark tune."
    )
    return _build_chart_section("Sweep", charts, intro)


def _build_tuning(result: Result) -> PageSection:
    tables = build_tuning_tables(result)
    if len(tables) == 1:
        return PageSection("Tuning", tables)
    return PageSection("Tuning", subsections=[PageSection("The selected settings", tables)])


def _build_recommenders(result: Result, protocols: list[Protocol]) -> PageSection:
    splits = [_build_split(result, protocol) for protocol in protocols]
    if len(splits) == 1:
        section = replace(splits[0], title="Recommenders")
    else:
        intro = "The leaderboards and charts of each data set and split."
        is_one_split = [protocol.item_scope for protocol in protocols] == ["all", "new"]
        splits = [replace(split, is_open=is_one_split) for split in splits]
        section = PageSection("Recommenders", [], intro, splits)
    if any("rmse" in row.metrics for row in result.rows):
        section.subsections += [PageSection("For comparison: the Netflix Prize", [NETFLIX_TABLE])]
    return section


def _build_split(result: Result, protocol: Protocol) -> PageSection:
    charts = SplitCharts(result, protocol)
    headline: list[Card] = []
    others: list[Card] = []
    is_requested, other_groups = "metric" in result.origin.options, []
    for table in build_leaderboards(result, protocol, details=True):
        if not (metric := table.sort_metric):  # by fold, or of failures
            headline.append(table)
        elif is_requested or result.metrics[metric].table in HEADLINE_TABLES or not headline:
            headline += [table, *charts.draw_metric_charts(metric)]
        else:
            others += [table, *charts.draw_metric_charts(metric)]
            other_groups.append(result.metrics[metric].table)
    if protocol.warnings:
        headline.append(WarningList("Warnings", protocol.warnings))
    leaders = interleave_rankings(result, protocol)[: 2 * MAX_MODELS]
    audit_tables = [*build_slice_tables(result, leaders), *build_audit_tables(leaders)]
    subsections = [
        PageSection(f"More metrics: {join_names(other_groups)}", others),
        PageSection("Breakdowns by user and item", charts.draw_breakdowns()),
        PageSection("Slices and audit rates, as tables", audit_tables),
    ]
    intro = " ".join(result.get_input(protocol).notes)
    return PageSection(f"{protocol.input}, {protocol.split}", headline, intro, subsections)


def _build_ads(result: Result) -> PageSection:
    if not (main := standings.get_main_inputs(result)):
        return PageSection("Ad allocation")
    first, *tables = build_ad_tables(result, details=False)
    others = [data for data in result.inputs if data.track == "ads" and data not in main]
    charts = [*ad_charts.draw_ratios(result, main), *ad_charts.draw_worst_ratios(result)]
    titles = {table.title for table in (first, *tables)}
    other_cards: list[Card] = [*build_input_tables(others), *ad_charts.draw_ratios(result, others)]
    subsections = [
        PageSection("The other inputs", other_cards),
        PageSection(
            "All values, as tables", [t for t in build_ad_tables(result) if t.title not in titles]
        ),
        PageSection("How the budgets were spent", list(ad_charts.draw_budget_spend(result))),
    ]
    cards: list[Card] = [*ad_charts.draw_forecast_errors(result), first, *charts, *tables]
    return PageSection("Ad allocation", cards, subsections=subsections)


def _build_reproduction(
    result: Result, protocols: list[Protocol], reproduction: Reproduction | None
) -> PageSection:
    section = PageSection("Reproduce", intro="This result does not record its command.")
    if reproduction:
        section.intro = "Run this in the directory where the result was made."
        section.cards = [CodeListing("The command", reproduction.command)]
        file = CodeListing(EXPERIMENT_FILE, reproduction.experiment)
        if reproduction.needs_file:
            section.cards = [*section.cards, file]
        elif reproduction.experiment:
            section.subsections = [PageSection("As an experiment file, for matchmark run", [file])]
    if result.warnings:
        section.cards = [*section.cards, WarningList("Problems with plugins", result.warnings)]
    rows = [row for protocol in protocols for row in interleave_rankings(result, protocol)]
    rows += [row for row in result.rows if row.track == "ads"]
    section.subsections += [
        PageSection("Parameters, defaults included", build_parameter_tables(rows)),
        PageSection("Inputs, settings and versions", [build_protocol_table(result)]),
    ]
    return section
