"""Click-rate estimators, which trade off exploration and exploitation."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval
from numpy.random import Generator

import matchmark as mm
from matchmark import Floats

# Scales the other offers down while one is explored, keeping their order for further slots.
_UNEXPLORED_SCALE = 1e-9


@dataclass
class Known(mm.CtrLearner):
    """The true rates; an impression is charged bid x rate."""

    name = "known"
    cacheable = True
    uses_true_rates = True

    def estimate(self, shows: Floats, clicks: Floats, rng: Generator) -> mm.Array:
        raise mm.ModelError("the learner 'known' supplies the true rates, and has no estimate")


@mm.kernel
def _compute_empirical_rates(shows: Floats, clicks: Floats) -> Floats:
    """Return clicks / impressions. An ad without impressions gets 1, so that each is explored."""
    rates = np.empty(len(shows))
    for i in range(len(shows)):
        rates[i] = clicks[i] / shows[i] if shows[i] else 1.0
    return rates


@dataclass
class Empirical(mm.CompiledLearner):
    """Observed clicks / impressions: pure exploitation."""

    name = "empirical"
    cacheable = True

    @staticmethod
    @mm.kernel
    def estimate_rates(shows: Floats, clicks: Floats, settings: Floats, rng: Generator) -> Floats:
        return _compute_empirical_rates(shows, clicks)


@dataclass
class EpsilonGreedy(mm.CompiledLearner):
    """Empirical, but a fraction of queries explores a random ad."""

    name = "epsilon-greedy"
    cacheable = True
    epsilon: Annotated[float, Interval(ge=0, le=1)] = 0.1

    @staticmethod
    @mm.kernel
    def estimate_rates(shows: Floats, clicks: Floats, settings: Floats, rng: Generator) -> Floats:
        rates = _compute_empirical_rates(shows, clicks)
        if rng.random() < settings[0]:
            explored = int(rng.random() * len(rates))
            for i in range(len(rates)):
                rates[i] = 1.0 if i == explored else rates[i] * _UNEXPLORED_SCALE
        return rates


@dataclass
class Ucb(mm.CompiledLearner):
    """An upper confidence bound on the rate.

    The upper end of Wilson's interval, at z^2 = `exploration` x ln(impressions of all the offers).
    Unlike Hoeffding's bound it narrows with the rate, which matters when rates are a few percent.
    """

    name = "ucb"
    cacheable = True
    exploration: mm.Positive = 1.0

    @staticmethod
    @mm.kernel
    def estimate_rates(shows: Floats, clicks: Floats, settings: Floats, rng: Generator) -> Floats:
        rates = _compute_empirical_rates(shows, clicks)
        z2 = settings[0] * math.log(2 + shows.sum())
        for i in range(len(rates)):
            half_width = math.sqrt(z2 * (clicks[i] * (1 - rates[i]) + z2 / 4))
            rates[i] = min(1.0, (clicks[i] + z2 / 2 + half_width) / (shows[i] + z2))
        return rates


@dataclass
class Thompson(mm.CompiledLearner):
    """A draw from each rate's Beta posterior."""

    name = "thompson"
    cacheable = True
    prior_clicks: mm.Positive = 1.0
    prior_misses: mm.Positive = 1.0

    @staticmethod
    @mm.kernel
    def estimate_rates(shows: Floats, clicks: Floats, settings: Floats, rng: Generator) -> Floats:
        rates = np.empty(len(shows))
        for i in range(len(rates)):
            rates[i] = rng.beta(settings[0] + clicks[i], settings[1] + shows[i] - clicks[i])
        return rates
