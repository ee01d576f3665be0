"""Conformance checks for click-rate learners."""

import copy
from collections.abc import Callable

import numpy as np

from matchmark._util.arrays import Array, Floats
from matchmark.ads.contracts.policy import CompiledLearner, CtrLearner
from matchmark.testing.checks import NOT_APPLICABLE, require

_SAMPLE_COUNTS = [([0], [0]), ([0, 0], [0, 0]), ([0, 1, 1, 40, 10**6], [0, 0, 1, 3, 10**6])] * 20


def _estimate_rates(estimate: Callable[[Floats, Floats, np.random.Generator], Array]) -> Floats:
    rng, rates = np.random.default_rng(0), []
    for impressions, clicks in _SAMPLE_COUNTS:
        rates.append(np.ravel(estimate(np.array(impressions, float), np.array(clicks, float), rng)))
        require(len(rates[-1]) == len(impressions), "estimate must return one click rate per offer")
    return np.concatenate(rates)


def check_rates(learner: CtrLearner) -> object:
    """`estimate` returns rates in [0, 1], also for an offer with no impressions."""
    if learner.uses_true_rates:
        return NOT_APPLICABLE
    rates = _estimate_rates(copy.deepcopy(learner).estimate)
    require(((rates >= 0) & (rates <= 1)).all(), "estimate returned a click rate outside [0, 1]")
    return None


def check_same_seed(learner: CtrLearner) -> object:
    """The same counts and generator give the same rates, also when the learner is reused."""
    if learner.uses_true_rates:
        return NOT_APPLICABLE
    estimate = copy.deepcopy(learner).estimate
    is_equal = np.array_equal(_estimate_rates(estimate), _estimate_rates(estimate), equal_nan=True)
    require(is_equal, "two runs with the same seed differ; draw from rng, and keep no state")
    return None


def check_compiled_equals_plain(learner: CtrLearner) -> object:
    """Compiled and interpreted `estimate_rates` return the same rates."""
    if not isinstance(clone := copy.deepcopy(learner), CompiledLearner):
        return NOT_APPLICABLE
    compiled = _estimate_rates(lambda s, c, rng: clone.estimate_rates(s, c, clone.settings, rng))
    interpreted = _estimate_rates(lambda *arguments: CompiledLearner.estimate(clone, *arguments))
    require(np.allclose(compiled, interpreted), "compiled and interpreted estimates differ")
    return None
