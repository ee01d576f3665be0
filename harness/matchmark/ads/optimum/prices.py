"""Approximate dual prices of a large problem's budgets, much faster than an LP solver.

Each keyword is divided among its bidders by a softmax of cost x (1 - price). That makes the dual
smooth, so L-BFGS can minimise it, and the temperature is lowered in stages.
"""

import math

import numpy as np
lazy from scipy import optimize

from matchmark._util.arrays import Floats, Indexes, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.optimum.problem import Problem

_TEMPERATURES = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4)
"""As fractions of a keyword's highest cost."""
_MAX_ITERATIONS = 80
_MIN_EXPONENT = -20.0
_Bids = tuple[Integers, Indexes, Floats, Integers]


def solve_smoothed_dual(problem: Problem) -> tuple[Floats, Floats]:
    """Return a nearly feasible fractional plan, and the price of each budget."""
    costs, counts = problem.costs.astype(float), problem.counts
    starts = np.searchsorted(problem.keywords, np.arange(len(counts) + 1))
    # Budgets above total demand never bind. Scaling by their square roots preconditions the dual.
    budgets = np.minimum(problem.budgets, problem.sum_costs(counts[problem.keywords].astype(float)))
    total = budgets.sum()
    scales = np.sqrt(np.maximum(budgets, 1) / total)
    plan, prices = np.empty(len(costs)), np.zeros(len(budgets))
    bids = (starts, problem.advertisers, costs, counts)
    tiers = problem.rules.tiers[::-1]  # the last tier, which `plan` keeps, has every slot

    def evaluate_dual(scaled: Floats, temperature: float) -> tuple[float, Floats]:
        prices = scaled / scales
        value, unspent = budgets @ prices, budgets
        for slots, gain in tiers:
            value += gain * _fill_plan(bids, slots, prices, temperature, plan)
            unspent = unspent - gain * problem.sum_costs(plan)
        return value / total, unspent / scales / total

    bounds = optimize.Bounds(0, scales)
    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-12, "gtol": 0}
    solver = {"method": "L-BFGS-B", "jac": True, "bounds": bounds, "options": options}
    for temperature in _TEMPERATURES:
        result = optimize.minimize(evaluate_dual, prices * scales, (temperature,), **solver)
        prices = result.x / scales
    evaluate_dual(result.x, _TEMPERATURES[-1])
    return plan, np.where(budgets < problem.budgets, 0, prices)


@kernel
def _fill_plan(bids: _Bids, slots: int, prices: Floats, temperature: float, plan: Floats) -> float:
    """Write the allocation at `prices` into `plan`, and return its smoothed objective.

    A bid's fraction of the queries is min(1, e^((margin - threshold) / tau)), at the lowest
    non-negative threshold at which the fractions fit into `slots`.
    """
    starts, advertisers, costs, counts = bids
    total, margins = 0.0, np.empty(len(prices))
    for keyword in range(len(counts)):
        first, n = starts[keyword], starts[keyword + 1] - starts[keyword]
        tau = 0.0
        for i in range(n):
            margins[i] = costs[first + i] * (1 - prices[advertisers[first + i]])
            tau = max(tau, temperature * costs[first + i])
        threshold = _find_threshold(margins[:n], slots, tau) if n > slots else 0.0
        value = slots * threshold
        for i in range(n):
            excess = (margins[i] - threshold) / tau
            fraction = math.exp(min(excess, 0.0)) if excess > _MIN_EXPONENT else 0.0
            plan[first + i] = counts[keyword] * fraction
            value += tau * (fraction + max(excess, 0.0))
        total += counts[keyword] * value
    return total


@kernel
def _find_threshold(margins: Floats, slots: int, tau: float) -> float:
    """Assign full slots to the best bids, in order, until the softmax of the others fits."""
    threshold, ceiling, free_slots = 0.0, math.inf, slots
    while free_slots > 0:
        best, weight, tie_count = -math.inf, 0.0, 0
        for value in margins:
            best = max(best, value) if value < ceiling else best
        for value in margins:
            if value < ceiling and value - best > _MIN_EXPONENT * tau:
                weight += math.exp((value - best) / tau)
                tie_count += value == best
        threshold = best + tau * math.log(weight / free_slots)
        if threshold >= best:
            break
        ceiling, free_slots = best, free_slots - tie_count
    return threshold
