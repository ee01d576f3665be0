"""The best row for a metric, its ties, and its gain over the baseline."""

from collections import Counter
from typing import NamedTuple

from matchmark._util.text import format_duration
from matchmark.results.analysis.leaders import find_contenders, get_headline_metrics, rank_rows
from matchmark.results.analysis.statistics import SIGNIFICANCE
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row


class Gain(NamedTuple):
    """A relative improvement over `baseline`, or over the global mean if that is None."""

    fraction: float
    baseline: Row | None


class MetricRanking:
    """The rows of one protocol that have `metric`, best first. There must be at least one.

    `rows` have a rank, and `unranked` have none. `best` is only a winner if `is_decidable`.
    """

    def __init__(self, result: Result, protocol: Protocol, metric: str) -> None:
        self.protocol, self.metric, self.info = protocol, metric, result.metrics[metric]
        self.rows = rank_rows(result.metrics, result.get_rows(protocol), metric)
        self.best, *self.tied = find_contenders(result.metrics, self.rows, metric)
        self.value = self.best.metrics[metric]
        self.is_tested = metric in self.best.p_values
        self.is_exact_tie = any(row.metrics[metric] == self.value for row in self.tied)
        self.unranked = [row for row in self.rows if not row.has_rank(self.info)]
        self.rows = self.rows[: len(self.rows) - len(self.unranked)]
        self.is_all_zero = (
            bool(self.info.on_lists and self.info.higher_is_better) and not self.value
        )
        self.is_decidable = bool(self.rows) and not self.is_all_zero
        self.has_winner = len(self.rows) > 1 and not self.is_exact_tie
        role = "lists" if self.info.on_lists else "ratings"
        self.task = protocol.item_scope if protocol.item_scope and self.info.on_lists else role
        self.baseline = next((row for row in self.rows if row.baseline_for == role), None)
        p_values = [row.p_values.get(metric) for row in self.rows[1:]]
        self.max_p_value = max((p or 0 for p in p_values), default=0)
        self.beats_all = bool(p_values) and None not in p_values and self.max_p_value < SIGNIFICANCE
        self.is_won_by_tie_breaking = self.info.on_lists and (self.best.audit.tied or 0) > 0.5

    def get_seconds(self, row: Row) -> float:
        return get_total_seconds(row, self.info.on_lists)

    def find_faster_tie(self) -> Row | None:
        """The fastest tied row, if it is faster than the best at the reported precision."""
        fastest = min([self.best, *self.tied], key=self.get_seconds)
        durations = {format_duration(self.get_seconds(row)) for row in (fastest, self.best)}
        return fastest if len(durations) > 1 else None

    def compute_gain(self) -> Gain | None:
        """The gain over the best baseline, or else the global mean. None if a baseline is best."""
        baseline = self.baseline
        mean_value = self.protocol.facts.mean_rmse if self.metric == "rmse" else None
        reference = baseline.metrics[self.metric] if baseline else mean_value
        if not reference or baseline is self.best:
            return None
        change = (self.value - reference) / abs(reference)
        return Gain(change if self.info.higher_is_better else -change, baseline)


class OverallWinner(NamedTuple):
    """The spec that is most often best or tied over several protocols."""

    spec: str
    win_count: int
    tie_count: int
    always_top: list[str]
    """The specs that are best or tied under every protocol."""
    fastest: str | None
    """Of `always_top`."""


class Highlight(NamedTuple):
    """The emphasis of one value in a paper's table."""

    is_best: bool = False
    beats_all: bool = False
    is_tied: bool = False


def get_total_seconds(row: Row, on_lists: bool) -> float:
    """The time to fit, plus the time to rank or to predict."""
    return row.seconds.get("fit", 0) + row.seconds.get("rank" if on_lists else "predict", 0)


def get_decimal_count(value: float) -> int:
    """The precision at which a metric value is reported."""
    return 4 if abs(value) < 100 else 1


def compute_rmse_gain(row: Row, mean_rmse: float) -> float | None:
    return 1 - row.metrics["rmse"] / mean_rmse if "rmse" in row.metrics else None


def get_final_protocols(result: Result) -> list[Protocol]:
    """The recommender protocols. Of a learning curve, only the last point counts."""
    largest = max((p.facts.train_share or 0 for p in result.protocols), default=0)
    return [p for p in result.get_protocols("rec") if (p.facts.train_share or 1) >= largest]


def rank_headline_metrics(result: Result, protocols: list[Protocol]) -> list[MetricRanking]:
    return [
        MetricRanking(result, protocol, metric)
        for protocol in protocols
        for metric in get_headline_metrics(result.metrics, result.get_rows(protocol))
    ]


def find_overall_winner(rankings: list[MetricRanking]) -> OverallWinner:
    """Of specs that are best or tied equally often, the one with the most wins."""
    top_counts = Counter(row.spec for r in rankings for row in (r.best, *r.tied))
    wins = Counter(ranking.best.spec for ranking in rankings if not ranking.is_exact_tie)
    spec = max(top_counts, key=lambda spec: (top_counts[spec], wins[spec]))
    always_top = [spec for spec, count in top_counts.items() if count == len(rankings)]
    seconds = Counter[str]()
    for ranking in rankings:
        seconds.update({row.spec: ranking.get_seconds(row) for row in ranking.rows})
    fastest = min(always_top, key=seconds.__getitem__, default=None)
    return OverallWinner(spec, wins[spec], top_counts[spec] - wins[spec], always_top, fastest)


def find_highlights(result: Result, protocol: Protocol, metric: str) -> dict[str, Highlight]:
    """By row key. A value that equals the best at the reported precision is also best."""
    rows = [row for row in result.get_rows(protocol) if metric in row.metrics]
    if len(rows) < 2 or result.metrics[metric].higher_is_better is None:
        return {}
    ranking = MetricRanking(result, protocol, metric)
    if not ranking.is_decidable:
        return {}
    best, tied_keys = ranking.best, {row.key for row in ranking.tied}
    if protocol.track == "ads":
        tied_keys = {row.key for row in rows if _has_interval_overlap(row, best, metric)}
    values = {
        r.key: round(r.metrics[metric], get_decimal_count(r.metrics[metric])) for r in ranking.rows
    }
    return {
        key: Highlight(value == values[best.key], is_tied=key in tied_keys)
        for key, value in values.items()
    } | {best.key: Highlight(True, ranking.beats_all)}


def _has_interval_overlap(row: Row, best: Row, metric: str) -> bool:
    (_, high), (low, _) = (r.intervals.get(metric, [r.metrics[metric]] * 2) for r in (row, best))
    return metric in row.intervals | best.intervals and high >= low
