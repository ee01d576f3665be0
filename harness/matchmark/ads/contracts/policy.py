"""The contracts of ad policies and click-rate learners, in life-cycle order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from matchmark._util.arrays import Array, Floats
from matchmark._util.jit.kernel import kernel
from matchmark.ads.data.market import Market
from matchmark.ads.data.rules import BudgetRule
from matchmark.errors import ModelError
from matchmark.plugin.component import Component, get_parameters

NAN_SCORE_MESSAGE = "the policy scored an offer as NaN or None; expected a number"


class Offer(NamedTuple):
    """An advertiser that bid on the query and can pay. Amounts are in the input's currency."""

    advertiser: int
    bid: float
    """The price of a click; under the `cap` rule, at most `remaining`."""
    ctr: float
    """The click rate, or the learner's estimate of it."""
    remaining: float
    budget: float
    keyword: int
    query: int
    """The index of the query in the stream."""
    pair: int
    """The index of this bid in the market's arrays."""
    cost: float = 0.0
    """In an impression log, where `bid` is the value: the budget that the impression consumes."""
    displaces: float = 0.0
    """Under free disposal, the lowest value retained by an advertiser at capacity."""


class Outcome(NamedTuple):
    """The result of one impression."""

    advertiser: int
    clicks: float
    """1 or 0 where clicks are drawn; with known click rates, the rate."""
    charge: float
    remaining: float
    """After the charge."""
    budget: float
    keyword: int
    query: int
    pair: int
    value: float = 0.0
    """In an impression log, where `charge` is the cost: the impression's value."""


class Conditions(NamedTuple):
    """What a proof may assume of an input with known click rates."""

    market: Market
    slots: int
    budget_rule: BudgetRule
    optimum_spends_all: bool
    """Whether the best offline allocation spends every budget in full."""


class AdPolicy(Component):
    """An online allocation rule. Subclass it as a dataclass, whose fields are the parameters."""

    _kind = "policy"
    needs_horizon: ClassVar[bool] = False
    """Whether `market.horizon` is set to the number of queries. Its rows are labelled so."""
    needs_forecast: ClassVar[bool | Literal["optional", "logs"]] = False
    """Whether it is given `market.forecast`. Its rows are labelled so.

    If "optional", that may be None; "logs" is the same, but it is always None for keywords.
    """
    arrivals: ClassVar[Literal["any", "random"]] = "any"
    """The arrival order that it assumes. If "random", rows with `--order given` are labelled."""

    def unsuited(self, market: Market) -> str | None:
        """Return why it is incompatible with `market`, as in "is for impression logs", or None."""
        return None

    def start(self, market: Market, rng: Generator) -> None:
        """Reset all state for a new stream on `market`. Draw all randomness from `rng`.

        Cache expensive preparation that is the same in every trial with `market.once`.
        """

    def replan_times(self) -> Sequence[int]:
        """Return the query indexes before which to call `replan`. Called once, after `start`."""
        return ()

    def replan(self, query: int, remaining: Floats) -> None:
        """Update the plan before index `query`, given each advertiser's `remaining` budget.

        It runs as Python, even in a compiled policy, which must modify `state` in place.
        """

    def score(self, offer: Offer) -> float:
        """Score `offer`. The highest wins, ties go to the lower index, and -inf declines."""
        raise ModelError(f"{type(self).__name__} defines neither score nor choose")

    def choose(self, offers: Sequence[Offer], slots: int) -> Sequence[Offer]:
        """Return at most `slots` of one query's `offers`. Override it to select them jointly."""
        return select_top_offers(offers, [self.score(offer) for offer in offers], slots)

    def observe(self, outcome: Outcome) -> None:
        """Update the policy with the `outcome` of one impression."""

    def guarantee(self, conditions: Conditions) -> float | None:
        """Return the competitive ratio that is proven under `conditions`, or None."""
        return None


class CompiledPolicy(AdPolicy):
    """A policy whose `score_offer` and `update` are static `@mm.kernel` functions.

    All their data, parameters included, is in `state`: a float array with a row for each
    advertiser, and optionally further rows.
    """

    scores_only_fall: ClassVar[bool] = False
    """Declares that no bid's score ever increases, and that scoring has no side effects.

    Offers that cannot win are then not scored. Subclasses do not inherit the flag.
    """

    def initial_state(self, market: Market, rng: Generator) -> Array:
        """Return a value or row for each advertiser of `market`. Draw randomness from `rng`."""
        return np.zeros(market.n_advertisers)

    @staticmethod
    def score_offer(offer: Offer, state: Floats) -> float:
        """Score `offer`, as `score` does. Called once for each offer; may modify `state`."""
        raise ModelError("a compiled policy must define score_offer")

    @staticmethod
    @kernel
    def update(outcome: Outcome, state: Floats) -> None:
        """Update `state` with `outcome`, as `observe` does."""

    def start(self, market: Market, rng: Generator) -> None:
        state = np.array(self.initial_state(market, rng), np.float64, order="C")
        if state.ndim not in (1, 2) or len(state) < market.n_advertisers:
            raise ModelError(
                f"initial_state has shape {state.shape}, "
                f"expected 1-D or 2-D with a row for each of {market.n_advertisers} advertisers"
            )
        self.state = state if state.ndim == 2 else state.reshape(-1, 1)

    def score(self, offer: Offer) -> float:
        return getattr(self.score_offer, "py_func", self.score_offer)(offer, self.state)

    def observe(self, outcome: Outcome) -> None:
        getattr(self.update, "py_func", self.update)(outcome, self.state)


class CtrLearner(Component, ABC):
    """An estimator of click rates. Subclass it as a dataclass, whose fields are the parameters."""

    _kind = "ctr"
    uses_true_rates: ClassVar[bool] = False
    """Whether the policy receives the true rates, so that `estimate` is never called."""

    @abstractmethod
    def estimate(self, shows: Floats, clicks: Floats, rng: Generator) -> Array:
        """Return a rate in 0..1 for each of one query's offers, which becomes `offer.ctr`.

        `shows` and `clicks` count each offer's impressions and clicks. Draw only from `rng`.
        """


@dataclass
class CompiledLearner(CtrLearner):
    """A learner whose `estimate_rates` is a static `@mm.kernel` function."""

    @staticmethod
    @abstractmethod
    def estimate_rates(shows: Floats, clicks: Floats, settings: Floats, rng: Generator) -> Floats:
        """As `estimate(shows, clicks, rng)`. `settings` holds the dataclass's fields, in order."""

    @cached_property
    def settings(self) -> Floats:
        return np.array(list(get_parameters(self).values()), np.float64)

    def estimate(self, shows: Floats, clicks: Floats, rng: Generator) -> Array:
        interpreted = getattr(self.estimate_rates, "py_func", self.estimate_rates)
        return interpreted(shows, clicks, self.settings, rng)


def takes_forecast(policy: AdPolicy, market: Market) -> bool:
    requirement = policy.needs_forecast
    return market.is_impression_log if requirement == "logs" else bool(requirement)


def has_override(component: Component, base: type[Component], *methods: str) -> bool:
    return any(getattr(type(component), name) is not getattr(base, name) for name in methods)


def select_top_offers(offers: Sequence[Offer], scores: Sequence[float], slots: int) -> list[Offer]:
    if any(score is None or math.isnan(score) for score in scores):
        raise ModelError(NAN_SCORE_MESSAGE)
    ranked = sorted(range(len(offers)), key=lambda index: -scores[index])
    return [offers[index] for index in ranked[:slots] if scores[index] > -math.inf]
