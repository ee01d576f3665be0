"""The charts of one split's models."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from matchmark.reports.renderers.html.drawing import FAINT, FOREGROUND, MAX_SERIES, Canvas, SvgChart
from matchmark.reports.renderers.html.glossary import format_axis_label
from matchmark.reports.renderers.html.interval_chart import IntervalChart, build_interval_chart
from matchmark.reports.renderers.html.labels import Point
from matchmark.reports.renderers.html.tables import BIN_LABELS, get_slice_values, get_sliced_metrics
from matchmark.results.analysis.leaders import (
    get_headline_metrics,
    group_metrics_by_table,
    interleave_rankings,
    rank_rows,
)
from matchmark.results.analysis.winners import get_total_seconds
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row

MAX_MODELS = 20
_MAX_NAMED_LINES = MAX_SERIES // 2  # for each of the two headline metrics


def _compute_height(points: list[Row]) -> float:
    """More points need more space for their labels."""
    return max(3.0, 2.5 + 0.1 * len(points))


class SplitCharts:
    """Each chart shows the best models by its own metric. A model keeps its colour in all."""

    def __init__(self, result: Result, protocol: Protocol) -> None:
        self._metrics, self._protocol = result.metrics, protocol
        self._rows = result.get_rows(protocol)
        self._groups = group_metrics_by_table(self._metrics, self._rows)
        self._headline = get_headline_metrics(self._metrics, self._rows)
        self._leaders = interleave_rankings(result, protocol)
        self._names = [row.spec for row in self._leaders]

    def _get_top_rows(self, metric: str) -> list[Row]:
        return rank_rows(self._metrics, self._rows, metric)[:MAX_MODELS]

    def _create_canvas(self, x: str, metric: str, height: float = 3.2) -> Canvas:
        return Canvas(x, format_axis_label(self._metrics, metric), self._names, height)

    def _describe_limit(self, metric: str) -> str:
        count = sum(metric in row.metrics for row in self._rows)
        return f" The best {MAX_MODELS} of {count:,} are shown." * (count > MAX_MODELS)

    def draw_metric_charts(self, metric: str) -> list[IntervalChart | SvgChart]:
        """The charts below the leaderboard that `metric` orders."""
        if metric in self._headline and len(self._get_top_rows(metric)) > 1:
            return [self._draw_intervals(metric), self._draw_time(metric)]
        if self._metrics[metric].table == "top-k diversity" and "top-k accuracy" in self._groups:
            accuracy = self._groups["top-k accuracy"][0]
            diversities = self._groups["top-k diversity"][:2]
            return [self._draw_diversity(accuracy, diversity) for diversity in diversities]
        return []

    def draw_breakdowns(self) -> list[SvgChart]:
        charts = self._draw_slices(), self._draw_roc(), self._draw_long_tail()
        return [*chain(*charts), *self._draw_item_map()]

    def _draw_intervals(self, metric: str) -> IntervalChart:
        rows = {row.spec: row for row in self._get_top_rows(metric)}
        caption = (
            "Best first. Two models can differ even where their intervals overlap, since they are "
            "tested on the same users: the table gives the paired test."
        ) + self._describe_limit(metric)
        return build_interval_chart(f"{metric} with 95% intervals", rows, metric, caption)

    def _draw_time(self, metric: str) -> SvgChart:
        on_lists = self._metrics[metric].on_lists
        rows = self._get_top_rows(metric)
        canvas = self._create_canvas("seconds", metric, _compute_height(rows))
        seconds = [max(get_total_seconds(row, on_lists), 1e-4) for row in rows]
        pairs = zip(rows, seconds, strict=True)
        canvas.draw_points([Point(row.spec, time, row.metrics[metric]) for row, time in pairs])
        if max(seconds) > 10 * min(seconds):
            canvas.set_log_x(seconds)
        else:  # from 0, so that timing noise does not look like a difference
            canvas.axes.set_xlim(0, 1.15 * max(seconds))
        canvas.axes.margins(0.12, 0.1)
        caption = "Fitting and scoring one fold, without compiling." + self._describe_limit(metric)
        return canvas.to_chart(f"{metric} against time", caption)

    def _draw_diversity(self, accuracy: str, diversity: str) -> SvgChart:
        rows = [row for row in self._get_top_rows(accuracy) if diversity in row.metrics]
        x_label = format_axis_label(self._metrics, diversity)
        canvas = self._create_canvas(x_label, accuracy, _compute_height(rows))
        canvas.draw_points([Point(r.spec, r.metrics[diversity], r.metrics[accuracy]) for r in rows])
        canvas.axes.margins(0.12, 0.1)
        caption = "Diversity is easy to get without accuracy." + self._describe_limit(accuracy)
        return canvas.to_chart(f"Accuracy against {diversity}", caption)

    def _get_charted_rows(self, chart: str, on_lists: bool) -> list[Row]:
        """The best rows that have `chart`, by the headline metric of its kind if there is one."""
        metrics = [name for name in self._headline if self._metrics[name].on_lists == on_lists]
        rows = self._get_top_rows(metrics[0]) if metrics else self._leaders[:MAX_MODELS]
        return [row for row in rows if chart in row.charts]

    def _draw_roc(self) -> Iterator[SvgChart]:
        if rows := self._get_charted_rows("roc", on_lists=False):
            canvas = Canvas("false positive rate", "true positive rate", self._names)
            canvas.axes.plot([0, 1], [0, 1], color=FAINT, linewidth=0.8, linestyle="--")
            canvas.draw_curves(rows, "roc", _MAX_NAMED_LINES)
            caption = "By threshold on the predicted rating; first fold. The diagonal is random."
            yield canvas.to_chart("ROC curves", caption)

    def _draw_long_tail(self) -> Iterator[SvgChart]:
        if rows := self._get_charted_rows("tail", on_lists=True):
            ratings = self._protocol.charts["tail"]
            labels = "fraction of items, most rated first", "fraction of recommendations"
            canvas = Canvas(*labels, self._names)
            line = ratings.x, ratings.y
            canvas.draw_series("all ratings", *line, color=FOREGROUND, marker="", linestyle="--")
            canvas.draw_curves(rows, "tail", _MAX_NAMED_LINES)
            canvas.set_log_x(list(filter(None, ratings.x)))
            caption = "A model above the dashed line has more popularity bias than the data."
            yield canvas.to_chart("The long tail", caption)

    def _draw_slices(self) -> Iterator[SvgChart]:
        bins = range(len(BIN_LABELS))
        for metric in get_sliced_metrics(self._rows):
            for side, dimension in (("users", "user activity"), ("items", "item popularity")):
                canvas = self._create_canvas(f"training ratings of the {side[:-1]}", metric)
                for rank, row in enumerate(self._get_top_rows(metric)):
                    line = bins, np.array(get_slice_values(row, side, metric), float)
                    if rank < _MAX_NAMED_LINES:
                        canvas.draw_series(row.spec, *line)
                    else:
                        canvas.draw_background(*line)
                canvas.axes.set_xticks(bins, BIN_LABELS, fontsize=9)
                caption = f"Bin 0 holds cold-start {side}, if any.{self._describe_limit(metric)}"
                yield canvas.to_chart(f"{metric} by {dimension}", caption)

    def _draw_item_map(self) -> Iterator[SvgChart]:
        for row in [row for row in self._leaders if "map" in row.charts][:1]:
            chart, canvas = row.charts["map"], Canvas("first axis", "second axis", height=4.4)
            points = list(map(Point, chart.labels, chart.x, chart.y, strict=False))
            canvas.draw_points(points, style_of=row.spec)
            canvas.axes.margins(0.1)
            caption = "The most rated items on the first two principal axes of its factors."
            yield canvas.to_chart(f"A map of well-known items, by {row.spec}", caption)
