"""Confidence intervals on one scale. They are drawn in HTML, so that names can wrap."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from matchmark.results.schema import Row


class NamedInterval(NamedTuple):
    """A metric value. If it has no interval, both ends equal the value."""

    name: str
    value: float
    low: float
    high: float
    bound: float | None
    """The proven lower bound."""


@dataclass(frozen=True)
class IntervalChart:
    """Intervals, best first, on a scale from `start` to `end`."""

    title: str
    intervals: list[NamedInterval]
    caption: str
    start: float
    end: float

    def to_percent(self, value: float) -> float:
        """The position of `value` on the scale."""
        return round(100 * (value - self.start) / (self.end - self.start or 1), 2)


def build_interval_chart(
    title: str,
    rows: Mapping[str, Row],
    metric: str,
    caption: str,
    bounds: Mapping[str, float] | None = None,
) -> IntervalChart:
    intervals = []
    for name, row in rows.items():
        value = row.metrics[metric]
        low, high = row.intervals.get(metric, (value, value))
        intervals.append(NamedInterval(name, value, low, high, (bounds or {}).get(name)))
    values = [value for interval in intervals for value in interval[1:] if value is not None]
    return IntervalChart(title, intervals, caption, min(values), max(values))
