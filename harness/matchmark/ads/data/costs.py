"""The cost of an impression, and the remaining budget that it requires."""

from functools import lru_cache

import numpy as np

from matchmark._util.activity import register_run_cleanup
from matchmark._util.arrays import Floats, Integers, read_only
from matchmark._util.jit.kernel import kernel
from matchmark.ads.data.market import Market
from matchmark.ads.data.rules import BudgetRule


@kernel
def compute_charge(price: int, rate: float) -> int:
    """Return `price` x `rate`, rounded to the nearest micro."""
    return price if rate == 1.0 else min(price, int(price * rate + 0.5))


def compute_charges(prices: Integers, rates: Floats) -> Integers:
    return _compute_costs(read_only(prices, np.int64), read_only(rates, np.float64))


@kernel
def _compute_costs(prices: Integers, rates: Floats) -> Integers:
    costs = np.empty(len(prices), np.int64)
    for bid in range(len(prices)):
        costs[bid] = compute_charge(prices[bid], rates[bid])
    return costs


@lru_cache(maxsize=2)
def get_required_budgets(market: Market, budget_rule: BudgetRule, drawn_clicks: bool) -> Integers:
    """Return the remaining budget that each bid requires: under `skip`, its maximum charge."""
    if market.free_disposal:  # no budget is required, unless the capacity is 0
        return read_only((market.budget_micros == 0)[market.bidders], np.int64)
    if market.cost_micros is not None:
        return market.cost_micros
    if budget_rule == "cap":
        return read_only(np.ones(len(market.bidders)), np.int64)
    if drawn_clicks:
        return market.bid_micros
    return read_only(compute_charges(market.bid_micros, market.click_rates).clip(1), np.int64)


register_run_cleanup(get_required_budgets.cache_clear)
