"""Policies that discount each bid by a dual price of its budget."""

import math
from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark_policies.dual_prices import solve_prices
from matchmark_policies.guarantees import compute_price_bound, get_small_bid_fraction

PRICE, OFFSET = 0, 1
STEP, PACE, UPDATED_AT, GAIN, OFFERS, VALUES, COSTS = range(1, 8)


def _compute_base(fraction: float) -> float:
    """Return the paper's c, which tends to e as bids become small."""
    return (1 + fraction) ** (1 / fraction) if fraction else math.e


@dataclass
class PrimalDual(mm.CompiledPolicy):
    """Bid x rate x (1 - a price that rises with spending).

    Buchbinder, Jain and Naor: a charge of a fraction s of the budget takes the price x to
    x (1 + s) + s / (c - 1), and an advertiser whose price has reached 1 is declined.
    """

    name = "primal-dual"
    cacheable = True
    scores_only_fall = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        offset = 1 / (_compute_base(market.max_bid_fraction) - 1)
        return np.tile([0.0, offset], (market.n_advertisers, 1))

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        price = state[offer.advertiser, PRICE]
        return offer.bid * offer.ctr * (1 - price) if price < 1 else -math.inf

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: mm.Floats) -> None:
        row, fraction = outcome.advertiser, outcome.charge / outcome.budget
        state[row, PRICE] += fraction * (state[row, PRICE] + state[row, OFFSET])

    def guarantee(self, conditions: mm.Conditions) -> float | None:
        fraction = get_small_bid_fraction(conditions)
        return None if fraction is None else compute_price_bound(_compute_base(fraction), fraction)


@mm.kernel
def _compute_price(state: mm.Floats, row: int, query: int) -> float:
    """The price decreases linearly between charges, so it is updated lazily."""
    decrease = state[row, STEP] * state[row, PACE] * (query - state[row, UPDATED_AT])
    return max(0.0, state[row, PRICE] - decrease)


@dataclass
class MirrorDescent(mm.CompiledPolicy):
    """Paces each budget over a stream of known length.

    Balseiro, Lu and Mirrokni's dual mirror descent, with a weighted Euclidean distance. After
    each query, price <- max(0, price + step x (charge - budget / length)). On an impression
    log the step follows the mean value offered so far, and a forecast sets the initial prices.
    """

    name = "mirror-descent"
    cacheable = True
    needs_horizon = True
    arrivals = "random"
    needs_forecast = "logs"
    step: mm.Positive = 1.0
    """In units of 1 / sqrt(budget x mean charge), the step that minimises the regret bound."""

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        assert market.horizon is not None
        n, rates = market.n_advertisers, market.known_rates
        state = np.zeros((n, 8))
        state[:, PACE] = market.budgets / market.horizon
        if market.is_impression_log:
            state[:, GAIN] = self.step
            state[:, PRICE] = market.once(solve_prices) if market.forecast else 0
            return state
        charges = market.bids if rates is None else market.bids * rates
        n_bids = np.maximum(np.bincount(market.bidders, minlength=n), 1)
        squared_charges = market.budgets * np.bincount(market.bidders, charges, n) / n_bids
        state[:, STEP] = self.step / np.sqrt(np.where(squared_charges > 0, squared_charges, 1))
        return state

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        row = offer.advertiser
        price = _compute_price(state, row, offer.query)
        if not offer.cost:  # a keyword auction, where cost equals revenue
            return offer.bid * offer.ctr * (1 - price) if price < 1 else -math.inf
        state[row, PRICE], state[row, UPDATED_AT] = price, offer.query
        state[row, OFFERS] += 1
        state[row, VALUES] += offer.bid
        state[row, COSTS] += offer.cost
        scale = math.sqrt(offer.budget * state[row, COSTS] / state[row, OFFERS])
        state[row, STEP] = state[row, GAIN] * state[row, VALUES] / state[row, COSTS] / scale
        margin = offer.bid - price * offer.cost
        return margin if margin > 0 else -math.inf

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: mm.Floats) -> None:
        row = outcome.advertiser
        price = _compute_price(state, row, outcome.query)
        state[row, PRICE] = price + state[row, STEP] * outcome.charge
        state[row, UPDATED_AT] = outcome.query
