"""A Lagrangian bound that respects integrality, which matters if a budget buys few impressions.

Given a price on each keyword's slots, each advertiser solves a knapsack problem within its budget.
The price of all slots plus those gains bounds the revenue. Subgradient steps minimise that bound.
"""

import numpy as np

from matchmark._util.arrays import Floats, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.optimum.problem import Problem

_MAX_UNITS = 256
"""The resolution of a budget. Finer costs are rounded down, which only loosens the bound."""
_MAX_CELLS = 20_000_000
_MIN_STEPS, _MAX_STEPS = 20, 100


def compute_knapsack_bound(problem: Problem, budget_prices: Floats, revenue: int) -> int | None:
    """Return an upper bound under `skip`, given a feasible `revenue`, or None if it is too slow."""
    costs, budgets = problem.costs, problem.budgets
    divisor = int(np.gcd.reduce(costs))
    units = divisor * (budgets // divisor // _MAX_UNITS + 1)
    capacities, weights = budgets // units, costs // units[problem.advertisers]
    limits = np.minimum(problem.counts[problem.keywords], budgets[problem.advertisers] // costs)
    cells = int(limits @ (capacities[problem.advertisers] + 1.0))
    steps = min(_MAX_STEPS, _MAX_CELLS // max(cells, 1))
    if steps < _MIN_STEPS:
        return None

    by_advertiser = np.argsort(problem.advertisers, kind="stable")
    bids = np.repeat(by_advertiser, limits[by_advertiser])  # one item for each possible impression
    starts = np.searchsorted(problem.advertisers[bids], np.arange(len(budgets) + 1))
    keywords, costs, weights = problem.keywords[bids], costs[bids], weights[bids]
    supply = problem.rules.slots * problem.counts
    prices = problem.compute_slot_prices(budget_prices)
    best, step_size = np.inf, 1.0
    for _ in range(steps):
        gains: Floats = costs.astype(float) - prices[keywords]
        selected = _pack_items(starts, capacities, weights, gains)
        bound = (supply * prices).sum() + (gains * selected).sum()
        best, step_size = min(best, bound), step_size * (1 if bound < best else 0.9)
        excess = np.bincount(keywords, selected, len(supply)) - supply
        excess[(prices == 0) & (excess < 0)] = 0
        if not excess.any() or best < revenue + divisor - 1:
            break
        prices = (prices + step_size * (bound - revenue) / (excess**2).sum() * excess).clip(0)
    return int(best * (1 + 1e-12)) // divisor * divisor


@kernel
def _pack_items(starts: Integers, capacities: Integers, weights: Integers, gains: Floats) -> Floats:
    """Return 1 for each item in its advertiser's optimal knapsack, and 0 for the others."""
    packed, best = np.zeros(len(gains)), np.zeros(_MAX_UNITS)
    taken = np.empty((len(gains), _MAX_UNITS), np.bool_)
    for bidder in range(len(capacities)):
        capacity = capacities[bidder]
        for used in range(capacity + 1):
            best[used] = 0.0
        for item in range(starts[bidder], starts[bidder + 1]):
            if gains[item] > 0:
                for used in range(capacity, weights[item] - 1, -1):
                    candidate = best[used - weights[item]] + gains[item]
                    taken[item, used] = candidate > best[used]
                    best[used] = max(best[used], candidate)
        for item in range(starts[bidder + 1] - 1, starts[bidder] - 1, -1):
            if gains[item] > 0 and weights[item] <= capacity and taken[item, capacity]:
                packed[item], capacity = 1.0, capacity - weights[item]
    return packed
