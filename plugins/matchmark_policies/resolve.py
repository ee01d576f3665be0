"""Periodic re-solving, for the remaining budgets and the queries still expected."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark_policies.dual_prices import DualPrices, solve_prices
from matchmark_policies.plans import Plan, solve_quotas

_plan_score, _plan_update, _priced_score = Plan.score_offer, Plan.update, DualPrices.score_offer


@dataclass
class Resolve(Plan):
    """`plan`, or on an impression log `dual-prices`, re-solved at regular intervals."""

    name = "resolve"
    arrivals = "random"
    cacheable = True
    times: mm.Count = 10
    """The number of solves, including the first."""

    def unsuited(self, market: mm.Market) -> str | None:
        return None

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return (DualPrices() if market.is_impression_log else Plan()).initial_state(market, rng)

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        return _priced_score(offer, state) if offer.cost else _plan_score(offer, state)

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: mm.Floats) -> None:
        if not outcome.value:  # a keyword, which has a quota
            _plan_update(outcome, state)

    def start(self, market: mm.Market, rng: np.random.Generator) -> None:
        super().start(market, rng)
        self._market = market

    def replan_times(self) -> list[int]:
        assert self._market.horizon is not None
        return sorted({j * self._market.horizon // self.times for j in range(self.times)} - {0})

    def replan(self, query: int, remaining: mm.Floats) -> None:
        if self._market.is_impression_log:
            self.state[:, 0] = solve_prices(self._market, query, remaining)
        else:
            self.state[len(remaining) :, 0] = solve_quotas(self._market, query, remaining)[::-1]
