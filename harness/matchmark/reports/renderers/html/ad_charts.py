"""The charts of the ad track."""

from collections.abc import Iterator
from dataclasses import replace

from matchmark.reports.renderers.html.drawing import FOREGROUND, MAX_SERIES, Canvas, SvgChart
from matchmark.reports.renderers.html.interval_chart import IntervalChart, build_interval_chart
from matchmark.results.analysis import standings
from matchmark.results.analysis.leaders import rank_rows
from matchmark.results.result import Result
from matchmark.results.schema import Input, Row

_MAX_SPEND_CHARTS = 12


def draw_worst_ratios(result: Result) -> Iterator[IntervalChart]:
    """For each class of input, if there are several inputs and one learner."""
    by_learner = standings.group_rows_by_learner(result)
    if len(by_learner) > 1 or len({p.input for p in result.get_protocols("ads")}) < 2:
        return
    for name, ratios in standings.rank_worst_ratios(result, *by_learner.values()).items():
        if rows := {row.spec: row for row, _ in ratios if "ratio" in row.metrics}:
            guarantees = {row.spec: guarantee for row, guarantee in ratios if guarantee}
            caption = "With 95% intervals for randomised runs."
            caption += " A vertical line is the policy's guarantee." * bool(guarantees)
            title = f"Worst ratio for {name}"
            chart = build_interval_chart(title, rows, "ratio", caption, guarantees)
            yield replace(chart, start=min(chart.start, 0), end=max(chart.end, 1))


def draw_ratios(result: Result, inputs: list[Input]) -> Iterator[IntervalChart]:
    """For each input, every policy under every learner and order."""
    setups = {p.protocol_key: (p.learner, p.order) for p in result.get_protocols("ads")}
    for data in inputs:
        rows = rank_rows(result.metrics, [r for r in result.rows if r.input == data.name], "ratio")
        labels = [(row.spec, *setups[row.protocol_key]) for row in rows]
        varying = [n for n, label in enumerate(zip(*labels, strict=True)) if len(set(label)) > 1]
        names = [" · ".join(str(label[n]) for n in varying or [0]) for label in labels]
        if len(rows) > 1:
            kind = ", a realistic market" * bool(data.realistic and data.spec)
            has_bars = any("ratio" in row.intervals for row in rows)
            caption = (data.about or "") + " Bars are 95% intervals." * has_bars
            named = dict(zip(names, rows, strict=True))
            title = f"Ratios on {data.name}{kind}"
            yield build_interval_chart(title, named, "ratio", caption.strip())


def _group_charted_rows(result: Result, chart: str) -> dict[str, list[Row]]:
    """The rows of each input and split that has the chart, realistic inputs first."""
    protocols = sorted(result.get_protocols("ads"), key=lambda p: not result.get_input(p).realistic)
    has_several_splits = len({protocol.split for protocol in protocols}) > 1
    groups = {p.input + f" ({p.split})" * has_several_splits: result.get_rows(p) for p in protocols}
    return {name: rows for name, rows in groups.items() if any(chart in r.charts for r in rows)}


def draw_forecast_errors(result: Result) -> Iterator[SvgChart]:
    for name, rows in _group_charted_rows(result, "forecast").items():
        canvas = Canvas("forecast error", "ratio (higher is better)")
        charts = {row.spec: row.charts["forecast"] for row in rows if "forecast" in row.charts}
        for spec, chart in sorted(charts.items(), key=lambda pair: -sum(pair[1].y)):
            x, y = zip(*sorted(zip(chart.x, chart.y, strict=True)), strict=True)
            canvas.draw_series(spec, x, y)
        errors = [error for chart in charts.values() for error in chart.x]
        caption = "The error is the fraction of the forecast on the wrong keywords."
        if baseline := standings.find_forecast_baseline(rows):
            ends = [min(errors), max(errors)], [baseline.metrics["ratio"]] * 2
            canvas.draw_series(baseline.spec, *ends, color=FOREGROUND, marker="", linestyle="--")
            caption += f" {baseline.spec} uses none: below its line, a forecast lowers revenue."
        yield canvas.to_chart(f"What a wrong forecast costs: {name}", caption)


def draw_budget_spend(result: Result) -> Iterator[SvgChart]:
    names = [row.spec for row in result.rows if "spend" in row.charts]
    for name, rows in list(_group_charted_rows(result, "spend").items())[:_MAX_SPEND_CHARTS]:
        ranked = rank_rows(result.metrics, rows, "revenue")
        order = names if len(set(names)) <= MAX_SERIES else []
        canvas = Canvas("fraction of queries", "fraction of total budget spent", order, height=2.8)
        canvas.draw_curves(ranked, "spend")
        yield canvas.to_chart(f"Budget spend: {name}", "A flat line means unsold queries.")
