"""The allocation problem over keyword counts, which ignores the order of the queries."""

from dataclasses import dataclass

import numpy as np

from matchmark._util.arrays import Array, Floats, Indexes, Integers
from matchmark.ads.data.costs import compute_charges, get_required_budgets
from matchmark.ads.data.market import Workload
from matchmark.ads.data.rules import AuctionRules

TOLERANCE = 1e-7
"""The tolerance within which a solver's value counts as the next integer."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise revenue over each bid's impression count. Amounts are in micros.

    A bid wins at most once a query, and a keyword has at most `slots` ads a query. An advertiser
    pays the sum of its costs, up to its budget; under `skip` that sum must fit.
    """

    pairs: Integers
    """The indexes of the bids that can earn, by keyword. The next three arrays are parallel."""
    keywords: Indexes
    advertisers: Indexes
    costs: Integers
    counts: Integers
    budgets: Integers
    rules: AuctionRules
    unit_rates: bool
    """Whether all click rates are 1. Otherwise this problem is only a relaxation."""

    @classmethod
    def from_workload(cls, workload: Workload, rules: AuctionRules, drawn_clicks: bool) -> Problem:
        market = workload.market
        prices, budgets = market.bid_micros, market.budget_micros
        if rules.budget_rule == "cap":
            prices = np.minimum(prices, budgets[market.bidders])
        rates = market.click_rates
        costs = compute_charges(prices, rates)
        queried = workload.counts[market.bid_keywords] > 0
        required = get_required_budgets(market, rules.budget_rule, drawn_clicks)
        pairs = np.flatnonzero(queried & (costs > 0) & (required <= budgets[market.bidders]))
        bids = pairs, market.bid_keywords[pairs], market.bidders[pairs], costs[pairs]
        return cls(*bids, workload.counts, budgets, rules, bool((rates[pairs] == 1).all()))

    def sum_costs(self, plan: Floats) -> Array:
        return np.bincount(self.advertisers, plan * self.costs, len(self.budgets))

    def compute_bound(self, prices: Floats) -> int:
        """Return an upper bound, by weak duality, from any budget `prices` in 0..1.

        It does not depend on a solver's tolerances: inaccurate prices only loosen it.
        """
        prices = prices.clip(0, 1)
        margins = self.compute_margins(prices)
        order, rank = self._rank_bids(margins)
        winners = order[rank < self.rules.slots]
        revenue = (self.counts[self.keywords[winners]] * margins[winners]).sum()
        return int(((self.budgets * prices).sum() + revenue) * (1 + 1e-14))

    def compute_margins(self, prices: Floats) -> Floats:
        """Return each bid's revenue from an impression, minus the price of the budget consumed."""
        return self.costs * (1 - prices.clip(0, 1)[self.advertisers])

    def compute_slot_prices(self, prices: Floats, slots: int | None = None) -> Array:
        """Return the margin of each keyword's best losing bid, at these budget `prices`."""
        margins = self.compute_margins(prices)
        order, rank = self._rank_bids(margins)
        losers = order[rank == (slots or self.rules.slots)]
        return np.bincount(self.keywords[losers], margins[losers], len(self.counts))

    def _rank_bids(self, margins: Floats) -> tuple[Integers, Integers]:
        """Return the bids by keyword and descending margin, and each one's rank in its keyword."""
        rank = np.arange(len(margins)) - np.searchsorted(self.keywords, self.keywords)
        return np.lexsort((-margins, self.keywords)), rank
