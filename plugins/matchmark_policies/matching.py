"""Online bipartite matching algorithms. They score the advertiser and ignore the bid."""

import math
from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark import chance
from matchmark_policies.guarantees import get_clicks_per_budget


@dataclass
class Ranking(mm.CompiledPolicy):
    """A random order of advertisers, fixed at the start.

    Karp, Vazirani and Vazirani.
    """

    name = "ranking"
    cacheable = True
    scores_only_fall = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return rng.permutation(market.n_advertisers)

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        return state[offer.advertiser, 0]

    def guarantee(self, conditions: mm.Conditions) -> float | None:
        return 1 - 1 / math.e if get_clicks_per_budget(conditions) == 1 else None


@dataclass
class MinDegree(mm.CompiledPolicy):
    """The advertiser offered least often so far."""

    name = "min-degree"
    cacheable = True

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        state[offer.advertiser, 0] += 1
        return -state[offer.advertiser, 0]


@dataclass
class Random(mm.CompiledPolicy):
    """Any bidder who can pay, drawn independently for each query."""

    name = "random"
    cacheable = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return np.full(market.n_advertisers, rng.integers(2**53))  # exact as a float64

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        return chance(int(state[offer.advertiser, 0]), offer.query, offer.advertiser)
