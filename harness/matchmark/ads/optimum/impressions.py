"""The optimum of an impression log, and the dual prices of its capacities.

Approximate prices fix the allocation of most impressions, and a small LP allocates the rest. The
duality gap certifies that the combined allocation is optimal.
"""

from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.optimize import linprog, milp
lazy from scipy.sparse import csr_array

from matchmark._util.arrays import Flags, Floats, Indexes, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.data.market import Forecast, Market, Workload
from matchmark.ads.data.money import MAX_AMOUNT, MICROS

_MAX_SWEEPS, _INITIAL_LP_SIZE = 20, 1000
_MAX_MILP_BIDS, _MAX_NODES = 200, 2000
_Arrays = tuple[Integers, Indexes, Integers, Integers]


class _Log(NamedTuple):
    """The bids on impression `i` are those from `starts[i]` to `starts[i + 1]`."""

    starts: Integers
    bidders: Indexes
    values: Integers
    costs: Integers

    @classmethod
    def from_market(cls, market: Market, counts: Integers) -> Self:
        assert market.cost_micros is not None
        log = cls(market.starts, market.bidders, market.bid_micros, market.cost_micros)
        return log if (counts == 1).all() else log.take(np.repeat(np.arange(len(counts)), counts))

    def take(self, impressions: Any) -> Self:
        sizes = self.starts[impressions + 1] - self.starts[impressions]
        starts = np.append(0, sizes.cumsum())
        pairs = np.arange(starts[-1]) + np.repeat(self.starts[impressions] - starts[:-1], sizes)
        arrays = starts, self.bidders[pairs], self.values[pairs], self.costs[pairs]
        for array in arrays:
            array.flags.writeable = False  # as a market's are, so the kernels compile once
        return type(self)(*arrays)

    @property
    def impressions(self) -> Integers:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def sum_costs(self, pairs: Any, n_advertisers: int) -> Integers:
        totals = np.zeros(n_advertisers, np.int64)
        np.add.at(totals, self.bidders[pairs], self.costs[pairs])
        return totals


class _Solution(NamedTuple):
    """The revenue of the fixed impressions, and the LP solution for the `residual` log."""

    prices: Floats
    upper: int
    fixed_revenue: int
    residual: _Log
    residual_budgets: Integers
    fractions: Floats


def capacity_prices(forecast: Forecast, capacities: Floats, n_impressions: int) -> Floats:
    """Return the LP duals of `capacities` for `n_impressions` distributed as in `forecast`."""
    log = _Log.from_market(forecast.market, forecast.counts.round().astype(np.int64))
    # Scaling the capacities in place of the counts leaves the duals as they are.
    scaled = np.minimum(capacities * forecast.length / n_impressions, MAX_AMOUNT)
    budgets = _floor_budgets(log, np.rint(scaled * MICROS).astype(np.int64))
    return _solve_relaxation(log, budgets).prices / MICROS


def solve_impression_log(workload: Workload) -> tuple[int, int, str]:
    """Return the upper bound, the lower bound and the method. With unit costs they are equal."""
    log = _Log.from_market(workload.market, workload.counts)
    budgets = _floor_budgets(log, workload.market.budget_micros)
    _, upper, base, residual, slack, fractions = _solve_relaxation(log, budgets)
    lower = base + _round_plan(residual, slack, fractions)
    if lower < upper and len(log.values) <= _MAX_MILP_BIDS:
        matrix, limits = _build_constraints(log, budgets)
        constraints = matrix, -np.inf, limits
        options = {"mip_rel_gap": 0, "node_limit": _MAX_NODES}
        result = milp(-log.values / MICROS, integrality=1, constraints=constraints, options=options)
        if result.x is not None:
            lower = max(lower, _round_plan(log, budgets, result.x))
            upper = max(lower, min(upper, round(-result.mip_dual_bound * MICROS)))
            return upper, lower, "integer program"
    return upper, lower, "LP"


def _floor_budgets(log: _Log, budgets: Integers) -> Integers:
    """With unit costs, round `budgets` down to integers: a fractional capacity is unusable."""
    return budgets - budgets % MICROS if (log.costs == MICROS).all() else budgets


def _solve_relaxation(log: _Log, budgets: Integers) -> _Solution:
    unit_costs = bool((log.costs == MICROS).all())
    estimates = _estimate_prices(log, budgets)
    choices, _, leads = _find_best_bids(log[:], estimates)
    n_open = _INITIAL_LP_SIZE
    while True:
        is_open: Flags = np.ones(len(leads), bool)
        if n_open < len(leads):
            is_open[np.argpartition(leads, n_open)[n_open:]] = False
        n_open *= 2
        is_fixed = ~is_open & (choices >= 0)
        fixed = choices[is_fixed]
        slack = budgets - log.sum_costs(fixed, len(budgets))
        if (slack < 0).any():
            continue
        residual = log.take(np.flatnonzero(is_open))
        fractions, duals = _solve_lp(residual, slack)
        if unit_costs:  # a transportation problem, whose solution and duals are integers
            fractions, duals = fractions.round(), duals.round()
        base, revenue = int(log.values[fixed].sum()), float(residual.values @ fractions)
        gaps = []
        for prices in (estimates, duals):
            # The duality gap, summed from small terms to avoid cancellation.
            margins = _find_best_bids(log[:], prices)[1]
            fixed_margins = np.zeros(len(margins))
            charges = prices[log.bidders[fixed]] * (log.costs[fixed] / MICROS)
            fixed_margins[is_fixed] = log.values[fixed] - charges
            bound = (margins - fixed_margins).sum() + prices @ (slack / MICROS)
            gaps.append(float(bound - revenue))
        if min(gaps) < 0.5 + (0 if unit_costs else 1e-9 * (base + revenue)) or is_open.all():
            upper = base + int(revenue + max(min(gaps), 0) + 0.5)
            prices = duals if gaps[1] < gaps[0] else estimates
            return _Solution(prices, upper, base, residual, slack, fractions)


def _estimate_prices(log: _Log, budgets: Integers) -> Floats:
    """Coordinate descent: set each price to the minimum at which its demand fits its budget."""
    order = np.argsort(log.bidders, kind="stable")
    ends = np.bincount(log.bidders, minlength=len(budgets)).cumsum()[:-1]
    bids = list(zip(np.split(order, ends), np.split(log.impressions[order], ends), strict=True))
    unit_costs, prices = (log.costs == MICROS).all(), np.zeros(len(budgets))
    for _ in range(_MAX_SWEEPS):
        previous = prices.copy()
        for bidder, (pairs, impressions) in enumerate(bids):
            thresholds = _find_thresholds(log[:], prices, pairs, impressions)
            if unit_costs:
                k = budgets[bidder] // MICROS
                price = -np.partition(-thresholds, k)[k] if k < len(thresholds) else 0
            else:
                ranking = np.argsort(-thresholds)
                exceeds = log.costs[pairs[ranking]].cumsum(dtype=float) > budgets[bidder]
                price = thresholds[ranking[exceeds.argmax()]] if exceeds.any() else 0
            prices[bidder] = max(price, 0)
        if (prices == previous).all():
            break
    return prices


@kernel
def _find_thresholds(log: _Arrays, prices: Floats, pairs: Integers, rows: Integers) -> Floats:
    """Return the price at which each bid ties with the best other bid in its impression."""
    starts, bidders, values, costs = log
    thresholds = np.empty(len(pairs))
    for i in range(len(pairs)):
        pair, alternative = pairs[i], 0.0
        for other in range(starts[rows[i]], starts[rows[i] + 1]):
            margin = values[other] - prices[bidders[other]] * (costs[other] / MICROS)
            alternative = max(alternative, 0.0 if other == pair else margin)
        thresholds[i] = (values[pair] - alternative) / (costs[pair] / MICROS)
    return thresholds


@kernel
def _find_best_bids(log: _Arrays, prices: Floats) -> tuple[Integers, Floats, Floats]:
    """Return each impression's best bid (-1 for none), its margin, and its lead over the next."""
    starts, bidders, values, costs = log
    n = len(starts) - 1
    choices, margins, leads = np.empty(n, np.int64), np.empty(n), np.empty(n)
    for impression in range(n):
        choice, best, second = -1, 0.0, -np.inf
        for pair in range(starts[impression], starts[impression + 1]):
            margin = values[pair] - prices[bidders[pair]] * (costs[pair] / MICROS)
            second = max(second, min(best, margin))
            if margin > best:
                choice, best = pair, margin
        choices[impression], margins[impression], leads[impression] = choice, best, best - second
    return choices, margins, leads


def _build_constraints(log: _Log, budgets: Integers) -> tuple[Any, Floats]:
    """Return a row for each budget and then for each impression, and their upper bounds."""
    n, m = len(log.values), len(log.starts) - 1
    entries = np.append(log.costs / MICROS, np.ones(n))
    coordinates = np.append(log.bidders, len(budgets) + log.impressions), np.tile(np.arange(n), 2)
    matrix = csr_array((entries, coordinates), (len(budgets) + m, n))
    return matrix, np.append(budgets / MICROS, np.ones(m))


def _solve_lp(log: _Log, budgets: Integers) -> tuple[Floats, Floats]:
    """Return the allocated fraction of each bid, and each budget's dual."""
    if not len(log.values):
        return np.zeros(0), np.zeros(len(budgets))
    # The solver's tolerance is 1e-7: this unit puts one micro above it, and keeps costs moderate.
    unit = max(1.0, log.values.max() / 10**6)
    result = linprog(-log.values / unit, *_build_constraints(log, budgets))
    if result.x is None:
        raise RuntimeError(f"the LP was not solved: {result.message}")
    return result.x, np.maximum(-result.ineqlin.marginals[: len(budgets)] * unit, 0)


def _round_plan(log: _Log, budgets: Integers, fractions: Floats) -> int:
    """Return the revenue of greedy rounding, by descending fraction and then value."""
    remaining, allocated, revenue = budgets.tolist(), set(), 0
    order = np.lexsort((-log.values, -fractions))
    columns = (column[order].tolist() for column in (log.impressions, *log[1:]))
    for impression, bidder, value, cost in zip(*columns, strict=True):
        if impression not in allocated and cost <= remaining[bidder]:
            allocated.add(impression)
            remaining[bidder] -= cost
            revenue += value
    return revenue
