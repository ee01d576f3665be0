"""The state of one simulation: the market that the policy sees, and the budget accounts."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba.extending import is_jitted

from matchmark._util.activity import register_run_cleanup
from matchmark._util.arrays import Indexes, Integers, read_only
from matchmark.ads.contracts.policy import (
    AdPolicy,
    CompiledLearner,
    CompiledPolicy,
    CtrLearner,
    has_override,
    takes_forecast,
)
from matchmark.ads.data.access_tracking import TrackedMarket
from matchmark.ads.data.costs import get_required_budgets
from matchmark.ads.data.market import Market, Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.simulation.interpreted import make_python_callbacks
from matchmark.ads.simulation.loop import compile_callbacks, compile_loop, serve_queries
from matchmark.ads.simulation.pacing import Pacing
from matchmark.errors import ModelError

SPEND_POINTS = 99


class Clicks(NamedTuple):
    """Clicks are sampled, not charged in expectation. Without `learner`, the rates are known."""

    seed: int
    rng: np.random.Generator
    learner: CtrLearner | None


def is_compiled(policy: AdPolicy, learner: CtrLearner | None = None) -> bool:
    if learner is not None:
        if not isinstance(learner, CompiledLearner) or not is_jitted(learner.estimate_rates):
            return False
        if has_override(learner, CompiledLearner, "estimate"):
            return False
    if not isinstance(policy, CompiledPolicy):
        return False
    interpreted = has_override(policy, CompiledPolicy, "score", "choose", "observe")
    return not interpreted and is_jitted(policy.score_offer) and is_jitted(policy.update)


class Simulation:
    """A policy and its accounts. The policy sees no future query and no hidden click rate."""

    def __init__(
        self,
        workload: Workload,
        policy: AdPolicy,
        rules: AuctionRules,
        policy_rng: np.random.Generator,
        clicks: Clicks | None = None,
        interpreted: bool = False,
        paced: bool = False,
    ) -> None:
        self.workload = workload
        market, length = workload.market, len(workload.queries)
        learner, rng = (clicks.learner, clicks.rng) if clicks else (None, None)
        self._bit_generator = policy_rng.bit_generator
        self._initial_rng_state = self._bit_generator.state
        horizon = length if policy.needs_horizon else None
        if policy.needs_forecast is True and market.forecast is None:
            raise ModelError("the policy sets needs_forecast=True, but market.forecast is None")
        uses_forecast = takes_forecast(policy, market)
        visible = _restrict_market(market, learner is not None, horizon, uses_forecast, rules.slots)
        reveals_queries = length <= market.n_keywords and workload.counts.max() == 1
        tracked = reveals_queries and not market.is_impression_log  # a log's bids are withheld
        self._visible_market = TrackedMarket.from_market(visible) if tracked else visible
        policy.start(self._visible_market, policy_rng)
        self._policy, self._replans = policy, sorted(set(policy.replan_times()), reverse=True)
        self.served = 0
        self.left = market.budget_micros.copy()
        """Each advertiser's remaining budget, in micros."""
        self.period = -(-length // SPEND_POINTS)
        self.period_revenues = np.zeros(-(-length // self.period), np.int64)
        """The revenue of each `period` queries, in micros."""
        log = _build_log_accounts(workload, len(self.period_revenues))
        self.period_costs = log[-1] if log else self.period_revenues
        """The budget consumed in each period. It differs from revenue only in an impression log."""
        counts = np.zeros((2, len(market.bidders) if clicks else 0))
        max_offers = market.n_advertisers + 1
        required = get_required_budgets(market, rules.budget_rule, clicks is not None)
        arrays = market.bid_micros, market.click_rates, market.budgets, required
        score_cache = np.full(len(market.bidders), np.inf), np.full(market.n_keywords, -1)
        seed = clicks.seed if clicks else -1
        self.compiled = not interpreted and is_compiled(policy, learner)
        monotone = bool(vars(type(policy)).get("scores_only_fall"))
        second_price = rules.pricing == "gsp"
        needs_only_winner = rules.slots == 1 and not second_price
        may_skip = monotone and self.compiled and needs_only_winner and clicks is None
        self.pacing = Pacing(market, required, length if paced else 0)
        pricing = rules.multipliers, second_price, rules.reserve
        auction = None if rules.charges_the_bid else pricing
        accounts = self.left, self.period_revenues, counts[0], counts[1], *score_cache
        scratch = np.empty(max_offers, np.int64), *(np.empty(max_offers) for _ in range(4))
        settings = rules.slots, rules.budget_rule == "cap", seed, self.period, may_skip
        bids = market.starts, market.bidders, *arrays
        self._arguments = bids, accounts, scratch, settings, auction, self.pacing.samples, log
        if self.compiled:
            self._loop = compile_loop(learner is not None, log is not None, auction is not None)
            self._callbacks = compile_callbacks(policy, learner, rng)
        else:
            self._loop = serve_queries.py_func  # type: ignore[attr-defined]
            self._callbacks = make_python_callbacks(policy, rules.slots, learner, rng)

    def serve(self, queries: Indexes) -> None:
        if self.served + len(queries) > self.period * len(self.period_revenues):
            raise ValueError("queries extends past the horizon of the simulation's workload")
        while self._replans and (offset := max(self._replans[-1] - self.served, 0)) < len(queries):
            self._run_loop(queries[:offset])
            self._policy.replan(self._replans.pop(), self.left / MICROS)
            queries = queries[offset:]
        self._run_loop(queries)

    def _run_loop(self, queries: Indexes) -> None:
        self._loop(read_only(queries, np.int32), self.served, *self._arguments, *self._callbacks)
        self.served += len(queries)

    @property
    def revenue(self) -> int:
        """In micros."""
        return int(self.period_revenues.sum())

    @property
    def read_ahead(self) -> bool:
        """Whether the policy has read the bid graph of a market with one query for each keyword."""
        return isinstance(self._visible_market, TrackedMarket) and self._visible_market.bids_read

    @property
    def randomised(self) -> bool:
        """Whether the policy has drawn from its generator, or spawned another from it."""
        spawned = getattr(self._bit_generator.seed_seq, "n_children_spawned", 0)
        return self._bit_generator.state != self._initial_rng_state or spawned > 0


def _build_log_accounts(workload: Workload, periods: int) -> tuple[Integers, ...] | None:
    """Return a log's costs, the free-disposal heaps and their offsets, and the period costs."""
    market = workload.market
    if market.cost_micros is None:
        return None
    heap_sizes = np.zeros(market.n_advertisers, np.int64)
    if market.free_disposal:
        counts = np.repeat(workload.counts, np.diff(market.starts))
        offers = np.bincount(market.bidders, counts, market.n_advertisers)
        heap_sizes += np.minimum(market.budgets, offers).astype(np.int64)
    heaps = np.zeros(heap_sizes.sum() + market.free_disposal, np.int64)
    return market.cost_micros, heaps, np.append(0, heap_sizes.cumsum()), np.zeros(periods, np.int64)


@lru_cache(maxsize=2)
def _restrict_market(
    market: Market, hidden: bool, horizon: int | None, uses_forecast: bool, slots: int
) -> Market:
    if market.is_impression_log:  # its bids are the future impressions
        market = market.without_bids()
    rates = None if hidden else market.known_rates
    forecast = market.forecast if uses_forecast else None
    if forecast and hidden:
        forecast = replace(forecast, market=replace(forecast.market, known_rates=None))
    return replace(market, known_rates=rates, horizon=horizon, forecast=forecast, slots=slots)


register_run_cleanup(_restrict_market.cache_clear)
