"""The first-price LP with positions. No click costs more than the bid, so it bounds `gsp` too."""

from collections.abc import Sequence

import numpy as np
lazy from scipy import optimize, sparse

from matchmark._util.arrays import Array, Floats
from matchmark.ads.data.costs import compute_charges
from matchmark.ads.data.market import Workload
from matchmark.ads.optimum.prices import solve_smoothed_dual
from matchmark.ads.optimum.problem import Problem
from matchmark.ads.optimum.programs import build_matrix


def solve_first_price_lp(problem: Problem, workload: Workload, large: bool) -> tuple[int, Floats]:
    """Return an upper bound in micros, and each bid's impression count in the LP solution."""
    market, rules, n = workload.market, problem.rules, len(problem.pairs)
    prices = market.bid_micros[problem.pairs]
    if rules.budget_rule == "cap":
        prices = np.minimum(prices, market.budget_micros[problem.advertisers])
    # A variable for each bid in each kind of position; equal positions are one kind.
    multipliers, slot_counts = np.unique(rules.multipliers, return_counts=True)
    kind, bid = np.divmod(np.arange(len(multipliers) * n), n)
    costs = compute_charges(prices[bid], market.click_rates[problem.pairs][bid] * multipliers[kind])
    bidders, slot = problem.advertisers[bid], kind * len(problem.counts) + problem.keywords[bid]
    demand, supply = problem.counts[problem.keywords], np.outer(slot_counts, problem.counts).ravel()

    if large:
        plan, budget_prices = solve_smoothed_dual(problem)
        # A position's price is the gain of the ads below it from moving up.
        gains = [gain * problem.compute_slot_prices(budget_prices, k) for k, gain in rules.tiers]
        slot_prices = np.cumsum(gains, axis=0).ravel()
    else:
        unit, ones = float(np.median(problem.costs)), np.ones(len(bid))
        budget_limit = bidders, costs / unit, market.budget_micros / unit
        limits = [budget_limit, (slot, ones, supply), (bid, ones, demand)]
        solution, (budget_prices, slot_prices, _) = _solve_lp(costs / unit, limits)
        plan, slot_prices = solution.reshape(-1, n).sum(axis=0), unit * slot_prices

    # Weak duality holds at any prices, so the bound does not depend on the solver's tolerances.
    surplus = costs * (1 - budget_prices[bidders]) - slot_prices[slot]
    bound = market.budget_micros @ budget_prices + supply @ slot_prices
    bound += demand @ surplus.reshape(-1, n).max(axis=0).clip(0)
    return int(bound * (1 + 1e-14)), plan


def _solve_lp(gains: Floats, limits: Sequence[tuple[Array, ...]]) -> tuple[Floats, list[Floats]]:
    """Return the solution and duals. Each of `limits` is (row indexes, entries, upper bounds)."""
    n, supplies = len(gains), [supply for *_, supply in limits]
    blocks = [build_matrix(rows, entries, len(supply)) for rows, entries, supply in limits]
    matrix = sparse.vstack(blocks)
    result = optimize.linprog(-gains, matrix, np.concatenate(supplies), method="highs-ipm")
    if not result.success:  # possible with badly scaled amounts; zero duals still give a bound
        return np.zeros(n), [np.zeros(len(supply)) for supply in supplies]
    duals = (-result.ineqlin.marginals).clip(0)
    return result.x, np.split(duals, np.cumsum([len(supply) for supply in supplies[:-1]]))
