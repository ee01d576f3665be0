"""Charts of a metric against a parameter, or against the amount of training data."""

import math
from collections.abc import Iterator

from matchmark.plugin.specs import Spec
from matchmark.reports.renderers.html.drawing import Canvas, SvgChart
from matchmark.reports.renderers.html.glossary import format_axis_label
from matchmark.reports.renderers.html.interval_chart import IntervalChart, build_interval_chart
from matchmark.reports.renderers.html.rec_charts import MAX_MODELS
from matchmark.reports.sections.common import format_metric, format_split_label
from matchmark.results.analysis.leaders import get_headline_metrics, rank_rows
from matchmark.results.result import Result
from matchmark.results.schema import Row

_MAX_NAMED_LINES = 6
_MAX_TICKS, _MAX_MARKERS = 8, 25


def draw_sweeps(
    result: Result, rows: list[Row], suffix: str = ""
) -> Iterator[SvgChart | IntervalChart]:
    """A chart for each swept parameter and headline metric."""
    swept = [row for row in rows if row.swept and not result.tuning]
    for metric in get_headline_metrics(result.metrics, swept):
        ranked = rank_rows(result.metrics, swept, metric)
        swept_values: dict[str, set[str]] = {}
        for key, value in (pair for row in ranked for pair in row.swept.items()):
            swept_values.setdefault(key, set()).add(value)
        for parameter, values in sorted(swept_values.items(), key=lambda pair: -len(pair[1])):
            matching = [row for row in ranked if parameter in row.swept]
            title = f"{metric} against {parameter}{suffix}"
            if len(values) > 1 and all(map(_is_number, values)):
                yield _draw_numeric_sweep(result, matching, parameter, metric, title)
            elif len(values) > 1:
                yield _draw_categorical_sweep(matching, parameter, metric, title)


def _is_number(value: str) -> bool:
    try:
        return math.isfinite(float(value))
    except ValueError:
        return False


def _draw_numeric_sweep(
    result: Result, rows: list[Row], parameter: str, metric: str, title: str
) -> SvgChart:
    """A line for each setting of the other parameters. `rows` must be sorted best first."""

    def get_x(row: Row) -> float:
        return float(row.swept[parameter])

    lines: dict[str, list[Row]] = {}
    for row in rows:
        spec = Spec.parse(row.key)
        fixed = Spec(spec.name, {key: v for key, v in spec.values.items() if key != parameter})
        lines.setdefault(str(fixed), []).append(row)
    canvas = Canvas(parameter, format_axis_label(result.metrics, metric))
    train_metric = f"train-{metric}"
    for rank, (name, line) in enumerate(lines.items()):
        line.sort(key=get_x)
        x, y = list(map(get_x, line)), [row.metrics[metric] for row in line]
        if rank >= _MAX_NAMED_LINES:
            canvas.draw_background(x, y)
            continue
        canvas.draw_series(name, x, y, **({"marker": ""} if len(x) > _MAX_MARKERS else {}))
        # Training errors are far lower, and would compress the scale of many lines.
        if train_metric in line[0].metrics and 2 * len(lines) <= _MAX_NAMED_LINES:
            y_train = [row.metrics.get(train_metric) for row in line]
            canvas.draw_series(
                f"{name}, training", x, y_train, style_of=name, linestyle=":", marker=""
            )
    best = rows[0]
    canvas.highlight_point("the best", get_x(best), best.metrics[metric])
    ticks = sorted(set(map(get_x, rows)))
    if ticks[0] >= 0 and 20 * next(filter(None, ticks), math.inf) <= ticks[-1]:
        canvas.set_log_x(ticks)
    if len(ticks) <= _MAX_TICKS:
        canvas.axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    canvas.axes.margins(0.06, 0.1)
    return canvas.to_chart(title, f"Best: {best.spec}, at {format_metric(best.metrics[metric])}.")


def _draw_categorical_sweep(
    rows: list[Row], parameter: str, metric: str, title: str
) -> IntervalChart:
    best: dict[tuple[str, str], Row] = {}
    for row in rows:
        best.setdefault((Spec.parse(row.key).name, row.swept[parameter]), row)
    best_rows = {row.spec: row for row in list(best.values())[:MAX_MODELS]}
    caption = f"The best setting for each value of {parameter}, with its 95% interval."
    return build_interval_chart(title, best_rows, metric, caption)


def draw_learning_curves(result: Result) -> Iterator[SvgChart]:
    """A chart for each split that was run with several training fractions."""
    curves: dict[str, dict[float, list[Row]]] = {}
    for protocol in result.protocols:
        if protocol.whole_split:
            label = format_split_label(result, protocol.input, protocol.whole_split)
            curves.setdefault(label, {})[protocol.facts.train or 0] = result.get_rows(protocol)
    for label, by_size in curves.items():
        if len(by_size) < 2:
            continue
        largest_first = sorted(by_size.items(), key=lambda pair: -pair[0])
        all_rows = [row for _, rows in largest_first for row in rows]
        models = list(dict.fromkeys(row.spec for row in all_rows))
        for metric in get_headline_metrics(result.metrics, all_rows):
            lines: dict[str, dict[float, float]] = {}
            for size, rows in largest_first:
                for row in rank_rows(result.metrics, rows, metric):
                    lines.setdefault(row.spec, {})[size] = row.metrics[metric]
            names = models if len(models) <= _MAX_NAMED_LINES else lines
            canvas = Canvas("training ratings", format_axis_label(result.metrics, metric), names)
            for name, line in lines.items():
                canvas.draw_series(name, list(line), list(line.values()))
            canvas.axes.xaxis.set_major_formatter("{x:,.0f}")
            canvas.axes.locator_params("x", nbins=5)
            caption = "The test set is fixed. Compare the effect of more data and of another model."
            yield canvas.to_chart(f"{metric} against training data, {label}", caption)
