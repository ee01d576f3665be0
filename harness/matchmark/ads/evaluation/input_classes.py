"""The classes of input over which competitive ratios are stated. docs/ads.md defines them."""

from matchmark.ads.contracts.policy import AdPolicy, Conditions
from matchmark.ads.data.market import Market
from matchmark.results.schema import AdClass

MAX_SMALL_BID_FRACTION = 0.05


def classify_market(market: Market) -> list[AdClass]:
    """Return the classes that contain `market`, narrowest first."""
    if market.is_impression_log:
        return ["impression logs"]
    if market.max_bid_fraction <= MAX_SMALL_BID_FRACTION:
        subclasses: list[AdClass] = ["equal small bids"] if market.equal_bids else []
        return [*subclasses, "small bids", "any bids"]
    if market.equal_bids and (market.budget_micros[market.bidders] == market.bid_micros).all():
        return ["matching", "any bids"]
    return ["any bids"]


def get_class_guarantees(policy: AdPolicy, conditions: Conditions) -> dict[str, float]:
    """Return the policy's proven ratio for each class of `conditions.market` that has one.

    A proof may assume more than a class implies, such as equal bids. So for the classes that allow
    unequal bids, it must also hold on a market that has them.
    """
    if (guarantee := policy.guarantee(conditions)) is None:
        return {}
    fractions = {"small bids": conditions.market.max_bid_fraction, "any bids": 1.0}
    proven: dict[str, float | None] = dict.fromkeys(classify_market(conditions.market), guarantee)
    for name in proven.keys() & fractions:
        market = _build_unequal_market(fractions[name])
        proven[name] = policy.guarantee(conditions._replace(market=market))
    return {name: min(guarantee, ratio) for name, ratio in proven.items() if ratio is not None}


def _build_unequal_market(max_bid_fraction: float) -> Market:
    budget = 10**6
    bid = max(round(max_bid_fraction * budget), 1)
    budgets, bids = [budget, 3 * budget, 7 * budget], [bid, 2 * bid, 3 * bid]
    return Market.from_arrays(budgets, [0, 1, 2], [0, 0, 1], bids, [1, 0.7, 0.2])
