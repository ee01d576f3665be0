"""The optimal offline allocation: exact where that is fast, and otherwise two proven bounds."""

from typing import NamedTuple

from matchmark.ads.data.market import Workload
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import programs
from matchmark.ads.optimum.annealing import anneal_plan
from matchmark.ads.optimum.assignment import solve_assignment
from matchmark.ads.optimum.auctions import solve_first_price_lp
from matchmark.ads.optimum.exhaustive import solve_exhaustively
from matchmark.ads.optimum.impressions import solve_impression_log
from matchmark.ads.optimum.knapsacks import compute_knapsack_bound
from matchmark.ads.optimum.prices import solve_smoothed_dual
from matchmark.ads.optimum.problem import Problem
from matchmark.ads.optimum.replay import replay_plan

_MAX_MILP_BIDS = 60
_MAX_LP_BIDS = 10_000
_TARGET_BOUND_RATIO = 0.9994


class Optimum(NamedTuple):
    """An upper bound on revenue, and the revenue of a feasible allocation, both in micros."""

    upper: int
    lower: int
    method: str


def solve_optimum(
    workload: Workload, rules: AuctionRules, drawn_clicks: bool = False, anneal: bool = True
) -> Optimum:
    """Solve `workload`. With `drawn_clicks`, `upper` bounds every policy's expected revenue.

    Without `anneal` it is faster, and `lower` may be smaller. No step has a time limit, so the
    result does not depend on the machine.
    """
    if (exact := solve_assignment(workload)) is not None:
        return Optimum(exact, exact, "assignment")
    if workload.market.is_impression_log:
        return Optimum(*solve_impression_log(workload))
    if drawn_clicks and rules.budget_rule == "skip":  # replays charge only the expected cost
        market = workload.market
        workload = workload.with_bids(market.bid_micros <= market.budget_micros[market.bidders])
    problem = Problem.from_workload(workload, rules, drawn_clicks)
    if not len(problem.pairs):
        return Optimum(0, 0, "no bids")
    large = len(problem.pairs) > _MAX_LP_BIDS
    if not rules.charges_the_bid:
        upper, plan = solve_first_price_lp(problem, workload, large)
        return Optimum(upper, replay_plan(problem, plan, workload), "first-price LP")
    if (exact := programs.solve_max_flow(problem)) is not None:
        return Optimum(exact, exact, "max flow")
    searchable = problem.unit_rates or not drawn_clicks
    if searchable and (exact := solve_exhaustively(workload, rules)) is not None:
        return Optimum(exact, exact, "exhaustive search")

    plan, prices = solve_smoothed_dual(problem) if large else programs.solve_lp(problem)
    upper, lower = problem.compute_bound(prices), replay_plan(problem, plan, workload)
    method = "LP"
    small = problem.unit_rates and len(problem.pairs) <= _MAX_MILP_BIDS
    if small and lower < upper and (solution := programs.solve_milp(problem)) is not None:
        plan, bound = solution
        lower = max(lower, replay_plan(problem, plan, workload))
        return Optimum(max(lower, min(upper, bound)), lower, "integer program")
    must_fit = searchable and rules.budget_rule == "skip"
    if must_fit and lower < _TARGET_BOUND_RATIO * upper:
        relaxation = compute_knapsack_bound(problem, prices, lower)
        if relaxation is not None and relaxation < upper:
            upper, method = relaxation, "Lagrangian relaxation"
    # Under `cap` with click rates, a plan's objective overstates its revenue, so skip annealing.
    refinable = not large and (problem.unit_rates or rules.budget_rule == "skip")
    if anneal and refinable and lower < _TARGET_BOUND_RATIO * upper:
        plan = anneal_plan(problem, plan, prices)
        lower = max(lower, replay_plan(problem, plan, workload))
    return Optimum(upper, lower, method)
