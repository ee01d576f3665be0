"""Only stochastic models in a near tie are repeated with more seeds."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

import matchmark as mm
from matchmark.rec.data.seeds import get_fit_seed, get_generator_states
from support import make_ratings_frame


@dataclass
class ShiftedMean(mm.Recommender):
    name = "shifted"
    shift: float = 0.0
    noise: float = 0.0

    def fit(self, train, rng):
        self.prediction = train.mean + self.shift + (self.noise and rng.normal(0, self.noise))

    def predict(self, pairs):
        return np.full(len(pairs), self.prediction)


MODELS = [ShiftedMean(), ShiftedMean(noise=0.02), ShiftedMean(shift=-1.5, noise=0.02)]


def count_seeds(result):
    return [len(row.samples.get("rmse", [None])) for row in result.rows]


def test_only_stochastic_model_in_near_tie_is_repeated():
    result = mm.run_rec(data=make_ratings_frame(), model=MODELS, metric="rmse")
    assert [row.random for row in result.rows] == [False, True, True]
    assert count_seeds(result) == [1, 5, 1]
    explicit = mm.run_rec(data=make_ratings_frame(), model=MODELS[1], metric="rmse", repeats=5)
    assert result.rows[1].metrics == explicit.rows[0].metrics


def test_repeats_demote_leader_with_outlier_seed():
    class SeedSensitive(ShiftedMean):
        """Predicts the mean with the first seed, and a biased value with every other seed."""

        def fit(self, train, rng):
            first_draw = np.random.default_rng(get_fit_seed(0)).random()
            self.prediction = train.mean + (rng.random() != first_draw) * rng.uniform(0.8, 1.2)

    models = [ShiftedMean(shift=0.55), SeedSensitive()]
    single_seed, repeated = (
        mm.run_rec(data=make_ratings_frame(), model=models, metric="rmse", repeats=repeats).rows
        for repeats in (1, None)
    )
    assert single_seed[0].p_values["rmse"] < 0.001
    assert single_seed[0].metrics["rmse"] > single_seed[1].intervals["rmse"][1]
    assert repeated[1].metrics["rmse"] > repeated[0].metrics["rmse"]


def test_explicit_repeats_disable_automatic_repeats():
    result = mm.run_rec(data=make_ratings_frame(), model=MODELS, metric="rmse", repeats=1)
    assert count_seeds(result) == [1, 1, 1]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random(),
        lambda rng: rng.spawn(1),
        lambda _: np.random.random(),  # noqa: NPY002
        lambda _: random.random(),
    ],
)
def test_generator_states_change_after_any_draw(draw):
    rng = np.random.default_rng(0)
    before = get_generator_states(rng)
    assert get_generator_states(rng) == before
    draw(rng)
    assert get_generator_states(rng) != before
