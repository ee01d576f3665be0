"""The definitions of the terms in tables."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from matchmark.plugin.registry import Registry
from matchmark.rec.contracts.metric import ListMetric, get_metric_description
from matchmark.reports.document import ReportTable
from matchmark.results.result import Result
from matchmark.results.schema import MetricInfo
lazy from matchmark.ads.experiment.rows import METRICS

_DIRECTIONS = {True: "higher is better", False: "lower is better", None: ""}
_ARROWS = {True: "↑", False: "↓", None: ""}
_COLUMN_MEANINGS = {
    "95% interval": "The confidence interval of the value, over users or trials.",
    "guarantee": "The ratio that the policy is proven to reach.",
    "time": "The elapsed time. A time in (brackets) is cached: an earlier run measured it.",
}


class Term(NamedTuple):
    """A metric, or another column's header."""

    name: str
    meaning: str
    direction: str = ""
    arrow: str = ""


def build_glossary(result: Result) -> dict[str, Term]:
    """Every term, by name. Where a result records no meaning, the installed metric gives it."""
    is_incomplete = any(not info.meaning for info in result.metrics.values())
    installed = _get_installed_meanings() if is_incomplete else {}
    terms = {name: Term(name, meaning) for name, meaning in _COLUMN_MEANINGS.items()}
    for name, info in result.metrics.items():
        meaning = info.meaning or installed.get((info.name, info.on_lists), "")
        better = info.higher_is_better
        terms[name] = Term(name, meaning, _DIRECTIONS[better], _ARROWS[better])
    return terms


def _get_installed_meanings() -> dict[tuple[str, bool], str]:
    meanings = {(name, False): info.meaning for name, info in METRICS.items()}
    for cls in Registry().get_classes("metric").values():
        meanings[cls.name, issubclass(cls, ListMetric)] = get_metric_description(cls)
    return meanings


def find_terms(table: ReportTable, terms: Mapping[str, Term]) -> list[Term]:
    """The terms in a table's headers and in its column of metrics, or else in its title."""
    has_metrics = any(name in terms and terms[name].direction for name in table.headers)
    title = "" if has_metrics else table.title
    in_title = [word.removesuffix("s") for word in re.findall(r"[^\s(),]+", title)]
    column = [table.headers.index("metric")] if "metric" in table.headers else []
    names = [*table.headers, *in_title, *(row[index] for index in column for row in table.rows)]
    return [terms[name] for name in dict.fromkeys(names) if name in terms]


def format_axis_label(metrics: Mapping[str, MetricInfo], metric: str) -> str:
    direction = _DIRECTIONS[metrics[metric].higher_is_better]
    return f"{metric} ({direction})" if direction and len(metric) <= 13 else metric
