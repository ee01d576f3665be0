"""Recording a policy's offers and choices, query by query."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from matchmark._util.arrays import Floats
from matchmark.ads.contracts.policy import AdPolicy, Offer, Outcome, has_override, select_top_offers
from matchmark.ads.data.market import Market, Workload
from matchmark.ads.simulation.interpreted import validate_choice

MAX_TRACE_STEPS = 100


class TraceStep(NamedTuple):
    """One query's offers, winners and remaining budgets. The fields are those of `Step`."""

    query: str
    offers: list[str]
    shown: list[str]
    left: dict[str, float]


class Recorder(AdPolicy):
    """Delegates to `policy`, and records each query that has an offer."""

    def __init__(self, policy: AdPolicy, market: Market) -> None:
        self.policy, self._names, self._keywords = policy, market.advertisers, market.keywords
        self.needs_horizon = policy.needs_horizon  # type: ignore[misc]
        self.needs_forecast = policy.needs_forecast  # type: ignore[misc]
        self.steps: dict[int, TraceStep] = {}

    def start(self, market: Market, rng: np.random.Generator) -> None:
        self.policy.start(market, rng)

    def replan_times(self) -> Sequence[int]:
        return self.policy.replan_times()

    def replan(self, query: int, remaining: Floats) -> None:
        self.policy.replan(query, remaining)

    def choose(self, offers: Sequence[Offer], slots: int) -> Sequence[Offer]:
        scores: list[Any] = [None] * len(offers)
        if has_override(self.policy, AdPolicy, "choose"):
            indexes = validate_choice(self.policy.choose(list(offers), slots), offers, slots)
            selection = [offers[index] for index in indexes]
        else:
            scores = [self.policy.score(offer) for offer in offers]
            selection = select_top_offers(offers, scores, slots)
        texts = [self._format_offer(*pair) for pair in zip(offers, scores, strict=True)]
        budgets = {self._names[offer.advertiser]: offer.remaining for offer in offers}
        query, keyword = offers[0].query, self._keywords[offers[0].keyword]
        self.steps[query] = TraceStep(keyword, texts, [], budgets)
        return selection

    def observe(self, outcome: Outcome) -> None:
        step, name = self.steps[outcome.query], self._names[outcome.advertiser]
        step.shown.append(f"{name} pays {outcome.charge:.12g}")
        step.left[name] = outcome.remaining
        self.policy.observe(outcome)

    def get_steps(self, workload: Workload) -> list[TraceStep]:
        """Return the first steps of `workload`, including the queries without an offer."""
        reasons = np.where(np.diff(workload.market.starts), "no bidder can pay", "no bids")
        return [
            self.steps.get(query) or TraceStep(self._keywords[keyword], [reasons[keyword]], [], {})
            for query, keyword in enumerate(workload.queries[:MAX_TRACE_STEPS].tolist())
        ]

    def _format_offer(self, offer: Offer, score: float | None) -> str:
        text = f"{self._names[offer.advertiser]} bids {offer.bid:.12g}"
        text += "" if offer.ctr == 1 else f" x {offer.ctr:.3g}"
        return text if score is None else f"{text}, scores {score:z.4g}"
