"""The order of rows by a metric, and the metrics that determine the winners."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from matchmark.results.analysis.statistics import SIGNIFICANCE
from matchmark.results.result import Result
from matchmark.results.schema import MetricInfo, Protocol, Row

type Metrics = Mapping[str, MetricInfo]

HEADLINE_TABLES = ("ratings", "top-k accuracy")
_DEFAULT_PRIMARY_METRICS = ("rmse", "mae", "ndcg@", "recall@", "ratio")


def group_metrics_by_table(metrics: Metrics, rows: Sequence[Row]) -> dict[str, list[str]]:
    """The metrics that `rows` have. The first of each table is its sort key."""
    groups: dict[str, list[str]] = {}
    for name, info in metrics.items():
        if any(name in row.metrics for row in rows):
            groups.setdefault(info.table, []).append(name)
    return groups


def get_headline_metrics(metrics: Metrics, rows: Sequence[Row]) -> list[str]:
    """The first rating metric and the first top-k metric, or else any; never a training error."""
    held_out = {name: info for name, info in metrics.items() if not info.on_training}
    first = {table: names[0] for table, names in group_metrics_by_table(held_out, rows).items()}
    return [first[table] for table in HEADLINE_TABLES if table in first] or [*first.values()][:1]


def get_primary_metrics(result: Result, rows: Sequence[Row]) -> list[str]:
    """Of the metrics that `rows` have, those requested with --metric, or else the defaults."""
    available = [name for name in result.metrics if any(name in row.metrics for row in rows)]
    if "metric" in result.origin.options and all(row.track == "rec" for row in rows):
        return available
    families = {name: info.name + "@" * info.on_lists for name, info in result.metrics.items()}
    defaults = [name for name in available if families[name] in _DEFAULT_PRIMARY_METRICS]
    return defaults or get_headline_metrics(result.metrics, rows)


def rank_rows(metrics: Metrics, rows: Sequence[Row], metric: str) -> list[Row]:
    """The rows that have `metric`, best first; those without a rank come last."""
    scored = [row for row in rows if metric in row.metrics]
    descending = bool(metrics[metric].higher_is_better)
    scored.sort(key=lambda row: row.metrics[metric], reverse=descending)
    return sorted(scored, key=lambda row: not row.has_rank(metrics[metric]))


def interleave_rankings(result: Result, protocol: Protocol) -> list[Row]:
    """The best row by each headline metric, then the second best, and so on."""
    rows, metrics = result.get_rows(protocol), result.metrics
    rankings = (rank_rows(metrics, rows, name) for name in get_headline_metrics(metrics, rows))
    return list({row.key: row for row in chain(*zip_longest(*rankings), rows) if row}.values())


def find_contenders(metrics: Metrics, rows: Sequence[Row], metric: str) -> list[Row]:
    """The best row, and then those that are not significantly different from it."""
    best, *others = rank_rows(metrics, rows, metric)
    return [best, *(row for row in others if row.p_values.get(metric, 0) >= SIGNIFICANCE)]
