"""Budget pacing over the horizon."""

import math
from dataclasses import dataclass

import numpy as np

import matchmark as mm


@dataclass
class Throttle(mm.CompiledPolicy):
    """Greedy, but it declines advertisers whose spending is ahead of uniform pacing."""

    name = "throttle"
    cacheable = True
    needs_horizon = True
    arrivals = "random"

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return np.full(market.n_advertisers, market.horizon)

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        # In integer micros, so that rounding error cannot put an on-pace advertiser ahead.
        budget, remaining = np.rint(offer.budget * 1e6), np.rint(offer.remaining * 1e6)
        ahead = (budget - remaining) * state[offer.advertiser, 0] > budget * offer.query
        return -math.inf if ahead else offer.bid * offer.ctr
