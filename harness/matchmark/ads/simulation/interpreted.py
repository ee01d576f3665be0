"""Adapters from a pure Python policy and learner to the simulation loop's callbacks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from matchmark._util.arrays import Floats
from matchmark.ads.contracts.policy import AdPolicy, CtrLearner, Offer, has_override
from matchmark.errors import ModelError


def make_python_callbacks(
    policy: AdPolicy, slots: int, learner: CtrLearner | None, rng: np.random.Generator | None
) -> tuple[Any, ...]:
    """Return the loop's last arguments. For `choose`, offers are collected and then rescored."""
    offers: list[Offer] = []

    def score(offer: Offer, _: None) -> float:
        value = policy.score(offer)
        return math.nan if value is None else value

    def collect(offer: Offer, _: None) -> float:
        offers.append(offer)
        return -math.inf

    def choose(scores: Floats) -> None:
        selection = policy.choose(list(offers), slots)
        for rank, index in enumerate(validate_choice(selection, offers, slots)):
            scores[index] = -rank
        offers.clear()

    def estimate(shows: Floats, clicks: Floats, _: None, rng: np.random.Generator) -> Floats:
        assert learner is not None
        return np.asarray(learner.estimate(shows, clicks, rng), np.float64).ravel()

    has_choose = has_override(policy, AdPolicy, "choose")
    policy_callbacks = collect if has_choose else score, lambda outcome, _: policy.observe(outcome)
    estimator = None if learner is None else estimate
    return None, *policy_callbacks, choose if has_choose else None, estimator, None, rng


def validate_choice(selection: Any, offers: Sequence[Offer], slots: int) -> list[int]:
    """Return the indexes in `offers` of the `selection` that `choose` returned."""
    prefix = f"illegal choice at query {offers[0].query + 1}"
    if isinstance(selection, Offer) or not hasattr(selection, "__iter__"):
        raise ModelError(f"{prefix}: choose must return a list of offers, not {selection!r}")
    indexes = []
    for offer in selection:
        if not isinstance(offer, Offer) or offer not in offers:
            raise ModelError(f"{prefix}: {offer!r} is not one of the offers")
        indexes.append(offers.index(offer))
    if len(set(indexes)) < len(indexes):
        raise ModelError(f"{prefix}: choose returned the same advertiser twice")
    if len(indexes) > slots:
        raise ModelError(f"{prefix}: choose returned {len(indexes)} offers for slots={slots}")
    return indexes
