"""Branch and bound on a small matrix of integer bids, for a search that solves thousands."""

import numpy as np

from matchmark._util.arrays import Array, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.data.rules import AuctionRules

_TABLE_SIZE = 1 << 14
"""The size of the hash table of visited (query, remaining budgets) states."""
_INCUMBENT, _BRANCHES_LEFT = range(2)
_Table = tuple[Integers, Integers, Integers, Integers, int, bool]
_Node = tuple[int, int, int, int]


def maximise_revenue(
    bids: Integers, budgets: Integers, rules: AuctionRules, max_branches: int
) -> int:
    """Return the optimum of `bids[query, advertiser]`, or the incumbent after `max_branches`."""
    cap = rules.budget_rule == "cap"
    bids = np.minimum(bids, budgets) if cap else bids * (bids <= budgets)
    # With click rates of 1 the order is irrelevant, and large bids first prune more branches.
    bids = bids[np.argsort(-bids.max(axis=1), kind="stable")]
    bidders = np.argsort(-bids, axis=1, kind="stable")
    top_bids = np.sort(bids, axis=1)[:, -rules.slots :].sum(axis=1)
    table = bids, bidders, _sum_suffixes(bids), _sum_suffixes(top_bids), rules.slots, cap
    counters, visited = np.array([0, max_branches]), np.zeros(_TABLE_SIZE, np.uint64)
    _explore_node(table, budgets.copy(), counters, visited, (0, 0, 0, 0))
    return int(counters[_INCUMBENT])


def _sum_suffixes(amounts: Integers) -> Integers:
    return np.cumsum(amounts[::-1], axis=0)[::-1].copy()


@kernel(_nrt=False)
def _explore_node(
    table: _Table, remaining: Integers, counters: Integers, visited: Array, node: _Node
) -> None:
    """Branch on the next ad: a bidder on `query` from rank `first` on, or on a later query."""
    bids, bidders, future_bids, future_top_bids, slots, cap = table
    query, first, filled, revenue = node
    counters[_INCUMBENT] = max(counters[_INCUMBENT], revenue)
    while query < len(bids):
        if first == 0:
            spendable, state = 0, np.uint64(query + 1) << np.uint64(32)
            for bidder in range(len(remaining)):
                spendable += min(remaining[bidder], future_bids[query, bidder])
                state = (state + np.uint64(remaining[bidder])) * np.uint64(0x9E3779B97F4A7C15)
                state ^= state >> np.uint64(32)
            pruned = revenue + min(spendable, future_top_bids[query]) <= counters[_INCUMBENT]
            bucket = state % np.uint64(_TABLE_SIZE)
            if pruned or visited[bucket] == state:
                return
            visited[bucket] = state
        for rank in range(first, len(remaining)):
            bidder = bidders[query, rank]
            charge = min(bids[query, bidder], remaining[bidder]) if cap else bids[query, bidder]
            if 0 < charge <= remaining[bidder] and counters[_BRANCHES_LEFT] > 0:
                counters[_BRANCHES_LEFT] -= 1
                remaining[bidder] -= charge
                child = (query + 1, 0, 0) if filled + 1 == slots else (query, rank + 1, filled + 1)
                _explore_node(table, remaining, counters, visited, (*child, revenue + charge))
                remaining[bidder] += charge
        query, first, filled = query + 1, 0, 0
