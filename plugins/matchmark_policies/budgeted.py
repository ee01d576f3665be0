"""The three classic algorithms for the AdWords problem."""

import math
from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark_policies import guarantees


@dataclass
class Greedy(mm.CompiledPolicy):
    """The highest expected revenue, bid x rate, minus the value displaced under free disposal."""

    name = "greedy"
    baseline_for = "revenue"
    cacheable = True
    scores_only_fall = True

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        if offer.displaces >= offer.bid:
            return -math.inf
        return offer.bid * offer.ctr - offer.displaces

    def guarantee(self, conditions: mm.Conditions) -> float | None:
        return 1 / 2 if conditions.budget_rule == "cap" or conditions.market.equal_bids else None


@dataclass
class Balance(mm.CompiledPolicy):
    """The largest remaining budget, regardless of the bid."""

    name = "balance"
    cacheable = True
    scores_only_fall = True

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        return offer.remaining

    def guarantee(self, conditions: mm.Conditions) -> float | None:
        return guarantees.compute_balance_bound(conditions)


@dataclass
class Msvv(mm.CompiledPolicy):
    """Bid x rate x (1 - e^-(remaining fraction of budget)).

    Mehta, Saberi, Vazirani and Vazirani. The discount is kept as state, since it changes only
    when its advertiser pays.
    """

    name = "msvv"
    baseline_for = "forecasts"
    cacheable = True
    scores_only_fall = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return np.full(market.n_advertisers, 1 - math.exp(-1))

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        return offer.bid * offer.ctr * state[offer.advertiser, 0]

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: mm.Floats) -> None:
        state[outcome.advertiser, 0] = 1 - math.exp(-outcome.remaining / outcome.budget)

    def guarantee(self, conditions: mm.Conditions) -> float | None:
        if (balance_ratio := guarantees.compute_balance_bound(conditions)) is not None:
            return balance_ratio
        r = guarantees.get_small_bid_fraction(conditions)
        return None if r is None else guarantees.compute_price_bound(math.e, r) * r / math.expm1(r)
