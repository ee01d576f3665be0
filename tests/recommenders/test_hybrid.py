"""The blend, with members whose optimal weights are known."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

import matchmark as mm
from matchmark.rec.data.training_set import TrainingSet
from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.factors.mf_time import MfTime
from matchmark_recommenders.hybrid import Hybrid
from matchmark_recommenders.neighbours.knn import ItemKnn
from recommenders.synthetic import (
    NOISE_STD,
    compute_rmse,
    fit_model,
    make_grid,
    make_ratings,
    split_ratings,
)


@dataclass
class LookupModel(mm.Recommender):
    """A third-party model that implements only `fit` and `predict`."""

    name = "table"
    cells: np.ndarray

    def fit(self, train, rng):
        pass

    def predict(self, pairs):
        return self.cells[pairs.users, pairs.items]


class LookupRanker(LookupModel):
    rank_only = True


class Memoriser(mm.Recommender):
    name = "memoriser"

    def fit(self, train, rng):
        self.cells = train.csr.toarray()

    predict = LookupModel.predict


@pytest.fixture(scope="module")
def dense_ratings():
    return make_ratings(200, 100, 1.0)


def test_weights_are_proportional_to_member_precision(dense_ratings):
    rng, truth = np.random.default_rng(0), dense_ratings.csr.toarray()
    members = [LookupModel(truth + rng.normal(0, deviation, truth.shape)) for deviation in (1, 2)]
    model = fit_model(Hybrid(members), dense_ratings)
    assert model.weights[0] == pytest.approx([0.8, 0.2, 0], abs=0.03)


def test_weights_are_fitted_on_supplied_validation_set(dense_ratings):
    truth, late = dense_ratings.csr.toarray(), np.arange(100) >= 80
    earlier, later = split_ratings(dense_ratings, late[dense_ratings.items])
    early_model, late_model = LookupModel(truth + 3 * late), LookupModel(truth + 3 * ~late)
    validation = SimpleNamespace(train=earlier, test=later, history=None)
    train = TrainingSet.from_ratings(dense_ratings, validation=validation)
    model = fit_model(Hybrid([early_model, late_model]), train)
    assert model.weights[0] == pytest.approx([0, 1, 0], abs=0.01)


def test_member_receives_nested_validation_set(dense_ratings):
    sizes = []

    class Validated(Memoriser):
        needs_validation = True

        def fit(self, train, rng):
            sizes.append((len(train), len(train.validation.train)))
            super().fit(train, rng)

    fit_model(Hybrid([Validated()]), dense_ratings)
    assert sizes == [(16_000, 12_800), (20_000, 16_000)]


def test_memorising_member_gets_negligible_weight():
    model = fit_model(Hybrid([Memoriser(), MfBias()]), make_ratings())
    assert abs(model.weights[0, 0]) < 0.02


def test_hybrid_rescales_rank_only_scores(dense_ratings):
    member = LookupRanker(dense_ratings.csr.toarray() * -1000 + 7)
    assert compute_rmse(Hybrid([member]), *split_ratings(dense_ratings)) < 0.01


def test_missing_member_prediction_defaults_to_mean(dense_ratings):
    cells = dense_ratings.csr.toarray()
    cells[0] = np.nan
    model, grid = (
        fit_model(Hybrid([LookupModel(cells)]), dense_ratings),
        dense_ratings.grid([0, 1], [5]),
    )
    values, fallback = model.predict(grid.pairs)
    assert values == pytest.approx([dense_ratings.mean, cells[1, 5]])
    assert fallback.tolist() == [True, False]
    assert model.score_all(grid).ravel() == pytest.approx(values)


def test_fit_raises_on_infinite_member_prediction(dense_ratings):
    with pytest.raises(mm.ModelError, match="diverged"):
        fit_model(Hybrid([LookupModel(np.full((200, 100), np.inf)), Baseline()]), dense_ratings)


def test_members_are_averaged_without_enough_validation_data():
    model = fit_model(Hybrid([Baseline(), MfBias()]), make_ratings(6, 6))
    assert model.weights[0].tolist() == [0.5, 0.5, 0]


def test_single_member_hybrid_equals_member():
    train = make_ratings()
    scores = [
        fit_model(m, train).score_all(make_grid(train)) for m in (Hybrid([MfBias()]), MfBias())
    ]
    assert np.array_equal(*scores)


@pytest.mark.parametrize("side", ["users", "items"])
def test_hybrid_imputes_cold_start_from_features(side):
    ratings = make_ratings(features=True)
    train, test = split_ratings(ratings, getattr(ratings, side) % 5 == 0)
    model = Hybrid([MfBias(), Baseline()])
    assert compute_rmse(model, train, test) < 1.5 * NOISE_STD
    assert not model.predict(test.pairs).fallback.any()
    assert compute_rmse(MfBias(), train, test) > 3 * NOISE_STD


def test_implicit_weights_are_fitted_to_hits():
    train, rng = replace(make_ratings(), implicit=True), np.random.default_rng(1)
    noise, signal = rng.normal(size=(2, 300, 120))
    signal[train.users, train.items] += 1
    noise_weight, signal_weight, _ = fit_model(
        Hybrid([LookupRanker(noise), LookupRanker(signal)]), train
    ).weights[0]
    assert signal_weight > 5 * abs(noise_weight)


def test_default_members_depend_on_data():
    def get_member_names(train):
        return [model.name for model in fit_model(Hybrid(), train).models]

    with_side_data = make_ratings(15, 12, 0.8, features=True)
    ratings_only = replace(with_side_data, times=None, item_features=None)
    assert get_member_names(ratings_only) == ["bayes-mf", "item-knn-learned", "mf-bias"]
    assert get_member_names(with_side_data) == [
        *get_member_names(ratings_only),
        "mf-time",
        "content",
    ]
    assert get_member_names(replace(ratings_only, implicit=True)) == ["ials", "ease"]


def test_hybrid_inherits_member_requirements():
    untimed = replace(make_ratings(30, 20), times=None)
    reason = Hybrid([MfTime()]).unsuited(untimed.summary)
    assert "mf-time" in reason and MfTime().unsuited(untimed.summary) in reason
    assert fit_model(Hybrid([MfBias(), ItemKnn()]), untimed).batch_by == "items"
    assert fit_model(Hybrid([MfBias()]), untimed).thread_safe
    assert not fit_model(Hybrid([MfBias(), Memoriser()]), untimed).thread_safe
