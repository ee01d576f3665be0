"""Charts of each metric over several results."""

import math
from collections.abc import Sequence

import numpy as np

from matchmark._util.arrays import Array
from matchmark._util.text import escape_control_characters, join_names
from matchmark.reports.renderers.html.drawing import MAX_SERIES, MUTED, Canvas, SvgChart
from matchmark.reports.sections import history
from matchmark.results.analysis.history import Trend, compute_trends, sort_by_date
from matchmark.results.result import Result
from matchmark.results.schema import Origin, Row

_MAX_TICKS, _MAX_MARKERS, _MAX_INTERVALS = 3, 12, 3
_NO_INTERVAL = (math.nan, math.nan)


def draw_trends(results: Sequence[Result]) -> list[SvgChart]:
    """One for each metric on each data set and split, and for the ratio on each ad input."""
    origins = [result.origin for result in sort_by_date(results)]
    return [
        _draw_trend(trend, origins)
        for trend in compute_trends(results)
        if len(trend.numbers) > 1 and (trend.is_primary or trend.protocol.track == "rec")
    ]


def _draw_trend(trend: Trend, origins: list[Origin]) -> SvgChart:
    names = trend.rank_specs()
    # If there are enough colours, a name has the same one in every chart.
    canvas = Canvas("", trend.metric, trend.series if len(names) <= MAX_SERIES else names)
    # No row lies halfway to a break, so every line has a gap there.
    x = sorted([*trend.numbers, *(number - 0.5 for number in trend.breaks)])
    spaced = np.isin(x, trend.numbers[:: -math.ceil(len(trend.numbers) / _MAX_MARKERS)])
    banded = []
    for name in names:
        rows = [trend.series[name].get(int(at)) if at in trend.numbers else None for at in x]
        y = np.array([row.metrics.get(trend.metric) if row else None for row in rows], float)
        present = np.pad(~np.isnan(y), 1)
        isolated = ~(present[:-2] | present[2:])
        marked = present[1:-1] & (spaced | isolated)
        canvas.draw_series(name, x, y, markevery=marked.tolist())
        has_interval = any(row and trend.metric in row.intervals for row in rows)
        if has_interval and name in names[:_MAX_INTERVALS]:
            _draw_intervals(canvas, name, x, rows, trend.metric, marked)
            banded.append(name)
    for number in trend.breaks:
        canvas.axes.axvline(number - 0.5, color=MUTED, linestyle="--", linewidth=0.8, zorder=1)

    indexes = np.linspace(0, len(trend.numbers) - 1, _MAX_TICKS).round().astype(int)
    ticks = sorted({trend.numbers[index] for index in indexes})
    canvas.axes.set_xticks(ticks, [_format_tick(number, origins[number - 1]) for number in ticks])
    canvas.axes.margins(x=0.12)

    caption = [history.DIRECTIONS[trend.higher_is_better]]
    if banded:
        caption.append(f"95% intervals are drawn for {join_names(banded)}.")
    if trend.breaks:
        caption.append("Values are not comparable across a dashed line.")
        caption += history.describe_breaks(trend)
    return canvas.to_chart(history.format_trend_title(trend), " ".join(filter(None, caption)))


def _format_tick(number: int, origin: Origin) -> str:
    date = (origin.date or "undated").partition("T")[0]
    lines = date, f"#{number} {history.format_commit(origin)}"
    return "\n".join(map(escape_control_characters, lines))


def _draw_intervals(
    canvas: Canvas, name: str, x: list[float], rows: list[Row | None], metric: str, marked: Array
) -> None:
    """A band along the line, and a bar at each marker."""
    ends = [row.intervals.get(metric, _NO_INTERVAL) if row else _NO_INTERVAL for row in rows]
    low, high = np.array(ends).T
    color = canvas.get_style(name)["color"]
    canvas.axes.fill_between(x, low, high, color=color, alpha=0.12, linewidth=0)
    bars = np.array(x)[marked], low[marked], high[marked]
    canvas.axes.vlines(*bars, color=color, alpha=0.5, linewidth=1)
