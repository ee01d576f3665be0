"""Prices for the capacities of an impression log, from a forecast's LP."""

import math
from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark import Floats


def solve_prices(market: mm.Market, query: int = 0, remaining: Floats | None = None) -> Floats:
    """Return the duals of the `remaining` capacities, for the forecast stream from `query` on."""
    assert market.forecast is not None and market.horizon is not None
    capacities = market.budgets if remaining is None else remaining
    return mm.capacity_prices(market.forecast, capacities, market.horizon - query)


@dataclass
class DualPrices(mm.CompiledPolicy):
    """Value minus a fixed price: the capacity's dual in the forecast's LP."""

    name = "dual-prices"
    cacheable = True
    needs_horizon = True
    needs_forecast = True
    arrivals = "random"

    def unsuited(self, market: mm.Market) -> str | None:
        return None if market.is_impression_log else "is for impression logs"

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return market.once(solve_prices)

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: Floats) -> float:
        margin = offer.bid - state[offer.advertiser, 0] * offer.cost
        return margin if margin > 0 else -math.inf
