"""Following the linear program of the forecast, as a quota of impressions for each bid."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import optimize, sparse

import matchmark as mm
from matchmark import Floats
from matchmark_policies.budgeted import Msvv
from matchmark_policies.forecasts import ForecastPolicy, get_forecast

_msvv_score, _msvv_update = Msvv.score_offer, Msvv.update


def solve_quotas(market: mm.Market, query: int = 0, remaining: Floats | None = None) -> Floats:
    """Return each bid's impressions in the LP solution for the queries expected from `query` on."""
    assert market.horizon is not None
    forecast = get_forecast(market)
    bids, expected = forecast.market, forecast.expected(market.horizon - query)
    costs = bids.bids if bids.known_rates is None else bids.bids * bids.known_rates
    if not costs.any():
        return np.zeros(len(market.bids))
    n, unit = len(costs), costs[costs > 0].mean()
    rows = np.append(bids.bid_keywords, len(expected) + bids.bidders)  # keywords, then budgets
    entries = np.append(np.ones(n), costs / unit), (rows, np.tile(np.arange(n), 2))
    matrix = sparse.csr_array(entries, (len(expected) + bids.n_advertisers, n))
    budgets = market.budgets if remaining is None else remaining
    limits = np.append(market.slots * expected, budgets / unit)
    bounds = np.column_stack([np.zeros(n), expected[bids.bid_keywords]])
    result = optimize.linprog(-costs / unit, matrix, limits, bounds=bounds)
    if not result.success:
        raise mm.ModelError(f"the forecast's linear program was not solved: {result.message}")
    return result.x[: len(market.bids)].round(6)  # remove the solver's numerical noise


@dataclass
class Plan(ForecastPolicy):
    """The largest remaining quota in the forecast's optimal allocation, or else `msvv`'s choice."""

    name = "plan"
    cacheable = True
    needs_horizon = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        # msvv's state, and then the quotas, which are counted from the end.
        return np.append(Msvv().initial_state(market, rng), market.once(solve_quotas)[::-1])

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: Floats) -> float:
        quota = state[-1 - offer.pair, 0]
        return quota if quota > 0 else -1 / max(_msvv_score(offer, state), 1e-300)

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: Floats) -> None:
        state[-1 - outcome.pair, 0] -= 1
        _msvv_update(outcome, state)
