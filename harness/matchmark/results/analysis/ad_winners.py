"""The best click-rate learner, the safest ad policy, and the policy with the highest revenue."""

from typing import NamedTuple

from matchmark.results.analysis import standings
from matchmark.results.analysis.standings import WorstRatio, find_ties
from matchmark.results.result import Result
from matchmark.results.schema import AdClass, Diagnostic, Row

_SIDE_INFORMATION_CODES = ("known-horizon", "known-counts", "uses-forecast", "reads-bids")


class BestLearner(NamedTuple):
    name: str
    row: Row
    revenue_fraction: float | None
    """Of the revenue with known click rates."""
    tied: list[str]


class SafestPolicy(NamedTuple):
    ad_class: AdClass
    worst: WorstRatio
    tied: list[Row]


class RevenueGain(NamedTuple):
    row: Row
    baseline: Row | None = None
    """None if there is no gain to report."""
    fraction: float = 0.0


class RevenueWinner(NamedTuple):
    best: RevenueGain
    without_side_information: RevenueGain | None
    """The best such policy, if it is significantly worse than `best`."""
    tied: list[Row]


class AdWinners(NamedTuple):
    learner: BestLearner | None
    safest: SafestPolicy | None
    revenue: list[RevenueWinner]
    policy_count: int


def find_ad_winners(result: Result) -> AdWinners:
    """Policies are compared under the best learner."""
    by_learner, inputs = standings.group_rows_by_learner(result), standings.get_main_inputs(result)
    if not inputs:
        return AdWinners(None, None, [], 0)
    rankings = {name: _rank_by_revenue(rows, inputs[0].name) for name, rows in by_learner.items()}
    best_rows = {name: rows[0] for name, rows in rankings.items() if rows}
    learner = _find_best_learner(best_rows)
    rows = by_learner[learner.name if learner else next(iter(best_rows or by_learner))]
    input_count = len({protocol.input for protocol in result.get_protocols("ads")})
    safest = _find_safest_policy(result, rows) if input_count > 1 else None
    policy_count = len({row.spec for row in rows})
    if learner and policy_count == 1:
        inputs = []
    ranked = [_rank_by_revenue(rows, data.name) for data in inputs if data.realistic or not safest]
    return AdWinners(learner, safest, [_find_revenue_winner(r) for r in ranked if r], policy_count)


def get_side_information(row: Row) -> Diagnostic | None:
    """The last such diagnostic, which is the most informative: a forecast includes the horizon."""
    diagnostics = row.ads.diagnostics if row.ads else []
    return next((d for d in reversed(diagnostics) if d.code in _SIDE_INFORMATION_CODES), None)


def _rank_by_revenue(rows: list[Row], input_name: str) -> list[Row]:
    """Best first. A tie goes to a policy without side information."""
    scored = [row for row in rows if row.input == input_name and "ratio" in row.metrics]
    return sorted(scored, key=lambda r: (-r.metrics["revenue"], bool(get_side_information(r))))


def _find_best_learner(best_rows: dict[str, Row]) -> BestLearner | None:
    learners = [name for name, row in best_rows.items() if "learning-loss" in row.metrics]
    if len(best_rows) < 2 or not learners:
        return None
    winner, *others = sorted(learners, key=lambda name: -best_rows[name].metrics["revenue"])
    best = best_rows[winner]
    tied = find_ties(best, [best_rows[name] for name in others], "revenue")
    known_rate_revenue = best.metrics["revenue"] + best.metrics["learning-loss"]
    fraction = best.metrics["revenue"] / known_rate_revenue if known_rate_revenue else None
    return BestLearner(winner, best, fraction, [name for name in others if best_rows[name] in tied])


def _find_safest_policy(result: Result, rows: list[Row]) -> SafestPolicy | None:
    for ad_class, ratios in standings.rank_worst_ratios(result, rows).items():
        if scored := [worst for worst in ratios if worst.row.ads]:
            tied = find_ties(scored[0].row, [worst.row for worst in scored[1:]], "ratio")
            candidates = [scored[0], *(worst for worst in scored[1:] if worst.row in tied)]
            # A proven guarantee breaks a statistical tie.
            safest, *others = sorted(candidates, key=lambda worst: not worst.guarantee)
            return SafestPolicy(ad_class, safest, [worst.row for worst in others])
    return None


def _find_revenue_winner(ranked: list[Row]) -> RevenueWinner:
    best, *others = ranked
    tied = find_ties(best, others, "revenue")
    baseline = next((row for row in ranked if row.baseline_for == "revenue"), best)

    def compute_gain(row: Row) -> RevenueGain:
        reference = baseline.metrics["revenue"]
        if not reference or baseline in (best, *tied) or row.baseline_for == "revenue":
            return RevenueGain(row)
        return RevenueGain(row, baseline, row.metrics["revenue"] / reference - 1)

    online = next((row for row in ranked if not get_side_information(row)), best)
    alternative = None if online in (best, *tied) else compute_gain(online)
    return RevenueWinner(compute_gain(best), alternative, tied)
