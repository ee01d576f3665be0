"""How many seeds each model is fitted with."""

import math
from collections.abc import Callable, Mapping

from matchmark.results.analysis.leaders import get_headline_metrics, rank_rows
from matchmark.results.schema import MetricInfo, Row

RefitRule = Callable[[list[Row], Mapping[str, MetricInfo]], Mapping[str, int]]
"""From a protocol's rows so far, the total number of seeds that some should have, by row key.

It is called after each round of fits, until it requests no more.
"""

NEAR_TIE_SEEDS = 5
_MAX_RUNNERS_UP = 4
_DECISIVE_P_VALUE, _MAX_SEED_EFFECT = 0.001, 0.2


def request_no_refits(rows: list[Row], metrics: Mapping[str, MetricInfo]) -> dict[str, int]:
    return {}


def request_near_tie_refits(rows: list[Row], metrics: Mapping[str, MetricInfo]) -> dict[str, int]:
    """The models at the top of a leaderboard whose rank another seed could change."""
    probed_leaders, near_ties = [], []
    for metric in get_headline_metrics(metrics, rows):
        leader, *others = rank_rows(metrics, rows, metric)[: 1 + _MAX_RUNNERS_UP]
        others = [row for row in others if row.has_rank(metrics[metric])]
        close_rows = [row for row in others if _is_near_tie(leader, row, metric)]
        near_ties += [leader, *close_rows] if close_rows else []
        # A second seed shows whether the leader varies enough for a wider lead to be noise.
        best = leader.metrics[metric]
        if any(math.isclose(row.metrics[metric], best, rel_tol=_MAX_SEED_EFFECT) for row in others):
            probed_leaders.append(leader)
    seeds = {row.key: max(row.seeds, 2) for row in probed_leaders if row.random}
    return seeds | {row.key: NEAR_TIE_SEEDS for row in near_ties if row.random}


def _is_near_tie(leader: Row, runner_up: Row, metric: str) -> bool:
    """One fit shows no variance between seeds, so a small p-value alone is not decisive."""
    if metric not in leader.intervals:
        return False
    low, high = leader.intervals[metric]
    return (
        low <= runner_up.metrics[metric] <= high
        or runner_up.p_values.get(metric, 0) >= _DECISIVE_P_VALUE
    )
