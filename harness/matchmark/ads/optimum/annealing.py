"""Simulated annealing of a rounded plan.

A move is an ejection chain: a bid takes one impression from an idle slot or a competitor. If that
exceeds its budget, its advertiser releases another impression, which a competitor may take in turn.
"""

import math

import numpy as np

from matchmark._util.arrays import Floats, Indexes, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.optimum.problem import TOLERANCE, Problem
from matchmark.ads.simulation.loop import chance

_MOVES_PER_BID, _MAX_MOVES = 4000, 2_000_000
_MAX_CHAIN_LENGTH, _MAX_SCAN_LENGTH = 10, 32
_START_TEMPERATURE, _END_TEMPERATURE, _MAX_REDUCED_COST = 0.1, 0.03, 0.25
"""As fractions of the median cost."""


def anneal_plan(problem: Problem, plan: Floats, prices: Floats) -> Floats:
    """Return an integer plan, from the optimal fractional `plan` and its budget `prices`."""
    rounded, counts = np.floor(plan + TOLERANCE), problem.counts
    median_cost = np.median(problem.costs)
    idle = problem.rules.slots * counts - np.bincount(problem.keywords, rounded, len(counts))
    remaining = problem.budgets - problem.sum_costs(rounded)
    # If the rounding loss is small, keep only the bids in the plan or with a low reduced cost.
    restricted = rounded @ problem.costs > 0.99 * (plan @ problem.costs)
    slot_prices = problem.compute_slot_prices(prices)
    reduced_costs = slot_prices[problem.keywords] - problem.compute_margins(prices)
    promising = reduced_costs < _MAX_REDUCED_COST * median_cost
    active = np.flatnonzero(promising | (rounded > 0) | ~restricted)
    keywords, advertisers = problem.keywords[active], problem.advertisers[active]
    quotas = rounded[active]
    _run_annealing(
        (keywords, advertisers, problem.costs[active], counts[keywords]),
        _group_bids(keywords, len(counts)),
        _group_bids(advertisers, len(remaining)),
        (quotas, idle.astype(float), remaining.astype(float)),
        min(_MAX_MOVES, _MOVES_PER_BID * len(active)),
        (_START_TEMPERATURE * median_cost, _END_TEMPERATURE * median_cost),
        problem.rules.budget_rule == "cap",
    )
    rounded[active] = quotas
    return rounded


def _group_bids(owners: Indexes, n_owners: int) -> tuple[Integers, Integers]:
    """Return the bid indexes sorted by `owners`, and each owner's start offset."""
    bids = np.argsort(owners, kind="stable")
    return bids, np.searchsorted(owners[bids], np.arange(n_owners + 1))


@kernel
def _run_annealing(
    bids: tuple[Indexes, Indexes, Integers, Integers],
    by_keyword: tuple[Integers, Integers],
    by_advertiser: tuple[Integers, Integers],
    accounts: tuple[Floats, Floats, Floats],
    moves: int,
    temperatures: tuple[float, float],
    cap: bool,
) -> None:
    keywords, advertisers, costs, limits = bids
    plan, idle, remaining = accounts
    t_start, t_end = temperatures
    changed = np.empty(2 * _MAX_CHAIN_LENGTH + 1, np.int64)
    changes = np.empty(len(changed))

    def allocate(bid: int, times: float) -> float:
        """Add `times` impressions of `bid`, and return the change in revenue."""
        before = remaining[advertisers[bid]]
        after = remaining[advertisers[bid]] = before - times * costs[bid]
        plan[bid] += times
        idle[keywords[bid]] -= times
        return max(before, 0.0) - max(after, 0.0)

    def draw_bid(groups: tuple[Integers, Integers], owner: int, min_count: int, draw: float) -> int:
        """Return a bid of `owner` with at least `min_count` impressions in the plan, or -1."""
        members, starts = groups
        first, end = starts[owner], starts[owner + 1]
        index = first + int(draw * (end - first))
        for _ in range(_MAX_SCAN_LENGTH):
            if plan[members[index]] >= min_count:
                return int(members[index])
            index = index + 1 if index + 1 < end else first
        return -1

    for move in range(moves):
        target, n, gain = int(chance(0, move, 0) * len(plan)), 0, 0.0
        if idle[keywords[target]] < 1:
            source = draw_bid(by_keyword, keywords[target], 1, chance(1, move, 0))
            if source < 0 or source == target:
                continue
            changed[0], changes[0], n, gain = source, -1.0, 1, allocate(source, -1.0)
        for link in range(_MAX_CHAIN_LENGTH):
            if plan[target] >= limits[target]:
                break
            changed[n], changes[n], n, gain = target, 1.0, n + 1, gain + allocate(target, 1.0)
            bidder = advertisers[target]
            # Under `cap`, a plan may exceed a budget.
            if remaining[bidder] >= 0 or (cap and chance(2, move, link) < 0.5):
                break
            source = draw_bid(by_advertiser, bidder, 1, chance(3, move, link))
            if source < 0 or (not cap and remaining[bidder] + costs[source] < 0):
                gain = -math.inf
                break
            changed[n], changes[n], n, gain = source, -1.0, n + 1, gain + allocate(source, -1.0)
            target = draw_bid(by_keyword, keywords[source], 0, chance(4, move, link))
            if target == source:
                break
        temperature = t_start + (t_end - t_start) * move / moves
        if gain < 0 and chance(5, move, 0) >= math.exp(gain / temperature):
            for i in range(n):
                allocate(changed[i], -changes[i])
