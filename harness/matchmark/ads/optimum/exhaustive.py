"""The exact optimum of a tiny input, in integer micros and in arrival order."""

from itertools import combinations

from matchmark.ads.data.costs import compute_charge
from matchmark.ads.data.market import Workload
from matchmark.ads.data.rules import AuctionRules

_MAX_STEPS = 200_000
MAX_EXHAUSTIVE_QUERIES = 64
_MAX_ADVERTISERS = 16


def solve_exhaustively(workload: Workload, rules: AuctionRules) -> int | None:
    """Enumerate the reachable budget states after each query. Return None if there are too many."""
    market = workload.market
    if len(workload.queries) > MAX_EXHAUSTIVE_QUERIES or market.n_advertisers > _MAX_ADVERTISERS:
        return None
    compute_cost = compute_charge.py_func  # type: ignore[attr-defined]
    columns = (market.bidders, market.bid_micros, market.click_rates)
    bids = list(zip(*(column.tolist() for column in columns), strict=True))
    budgets, cap = tuple(market.budget_micros.tolist()), rules.budget_rule == "cap"
    states, steps = {budgets}, 0
    for keyword in workload.queries.tolist():
        bidders = bids[market.starts[keyword] : market.starts[keyword + 1]]
        sizes = range(1, min(rules.slots, len(bidders)) + 1)
        choices = [winners for size in sizes for winners in combinations(bidders, size)]
        if (steps := steps + len(states) * len(choices)) > _MAX_STEPS:
            return None
        for state in list(states):  # an empty selection keeps each state
            for winners in choices:
                remaining = list(state)
                for bidder, bid, rate in winners:
                    charge = compute_cost(min(bid, remaining[bidder]) if cap else bid, rate)
                    remaining[bidder] -= charge if charge <= remaining[bidder] else 0
                states.add(tuple(remaining))
    return sum(budgets) - min(map(sum, states))
