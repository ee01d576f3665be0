"""Assumptions and bounds common to several policies' proofs. docs/ads.md derives them."""

import matchmark as mm

MAX_SMALL_BID_FRACTION = 0.1


def get_clicks_per_budget(conditions: mm.Conditions) -> int | None:
    """Return b if the input is a b-matching: one slot, equal bids, and budgets of b bids."""
    market = conditions.market
    if conditions.slots > 1 or not market.equal_bids or not len(market.bidders):
        return None
    budgets = market.budget_micros[market.bidders]
    clicks, remainder = divmod(int(budgets[0]), int(market.bid_micros[0]))
    return clicks if clicks and not remainder and (budgets == budgets[0]).all() else None


def compute_balance_bound(conditions: mm.Conditions) -> float | None:
    """Return Kalyanasundaram and Pruhs's ratio, which tends to 1 - 1/e as the budget grows."""
    b = get_clicks_per_budget(conditions)
    if b is None:
        return None
    if conditions.market.n_advertisers == 2 and b % 2 == 0 and conditions.optimum_spends_all:
        return 3 / 4
    return 1 - (1 + 1 / b) ** -b


def get_small_bid_fraction(conditions: mm.Conditions) -> float | None:
    """Return the maximum of bid / budget, if it is small and there is one slot."""
    fraction = conditions.market.max_bid_fraction
    return fraction if conditions.slots == 1 and 0 < fraction <= MAX_SMALL_BID_FRACTION else None


def compute_price_bound(base: float, bid_fraction: float) -> float:
    """Return the ratio if spending a fraction s sets the price to (base^s - 1) / (base - 1).

    The second factor is the price at which an advertiser may first be unable to pay.
    """
    return (1 - 1 / base) * (base ** (1 - bid_fraction) - 1) / (base - 1)
