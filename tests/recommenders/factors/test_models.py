"""Properties common to all factor models and blends, and model-specific behaviour."""

import copy
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matchmark as mm
from matchmark._util import threads as compute
from matchmark_datasets.synthetic import Synthetic
from matchmark_recommenders.bellkor import Bellkor
from matchmark_recommenders.factors.bayes_mf import BayesMf
from matchmark_recommenders.factors.bpr import Bpr
from matchmark_recommenders.factors.ials import Ials
from matchmark_recommenders.factors.mf import Mf
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.factors.mf_time import MfTime
from matchmark_recommenders.hybrid import Hybrid
from matchmark_recommenders.linear.ease import Ease
from recommenders.synthetic import (
    NOISE_STD,
    compute_rmse,
    fit_model,
    make_grid,
    make_ratings,
    split_ratings,
)

RATING_MODELS = [
    Mf(),
    Mf(init="svd"),
    MfBias(),
    MfBias(init="svd"),
    MfTime(),
    Bellkor(),
    BayesMf(factors=6, sweeps=30, who_rated=8, kept_rank=12),
    Hybrid([MfBias(), Mf(), Ials(factors=4)]),
]
ALL_MODELS = [
    *RATING_MODELS,
    Bellkor(weighted=False),
    Ials(),
    Bpr(),
    Ease(),
    Hybrid([Ials(), Ease()]),
]


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model.name)


def fit_predict(model, train):
    model = fit_model(copy.deepcopy(model), train)
    return mm.predict_pairs(model, make_grid(train).pairs, np.nan).values


@parametrize_models(RATING_MODELS)
def test_fit_recovers_synthetic_factors(model):
    # A bias-only model has an RMSE of 0.9.
    assert compute_rmse(copy.deepcopy(model), *split_ratings(make_ratings())) < 0.5


@parametrize_models(RATING_MODELS)
@pytest.mark.parametrize("factor", [20, 1e-6])
def test_predictions_are_scale_equivariant(model, factor):
    train = make_ratings(40, 30)
    scaled = fit_predict(model, train.with_values(train.values * factor))
    np.testing.assert_allclose(scaled / factor, fit_predict(model, train), atol=0.02)


@parametrize_models(RATING_MODELS)
@pytest.mark.parametrize("shift", [-3, -8, 2000])
def test_accuracy_is_robust_to_rating_offset(model, shift):
    ratings = make_ratings()
    assert (
        compute_rmse(
            copy.deepcopy(model), *split_ratings(ratings.with_values(ratings.values + shift))
        )
        < 0.55
    )


@parametrize_models(RATING_MODELS)
@pytest.mark.parametrize("value", [0.0, 3.7])
def test_predict_reproduces_constant_ratings(model, value):
    train = make_ratings(20, 15)
    constant = train.with_values(np.full(len(train), value))
    np.testing.assert_allclose(fit_predict(model, constant), value, atol=1e-5)


@parametrize_models(ALL_MODELS)
@settings(max_examples=15)
@given(
    cells=st.dictionaries(
        st.tuples(st.integers(0, 4), st.integers(0, 3)), st.integers(0, 5), min_size=1
    ),
    n_items=st.sampled_from([4, 9]),
)
def test_predict_and_score_all_are_finite_and_equal_on_tiny_data(model, cells, n_items):
    users, items = np.transpose(list(cells))
    train = mm.Ratings.from_unsorted(
        users, items, list(cells.values()), users * items, n_users=5, n_items=n_items
    )
    model, grid = fit_model(copy.deepcopy(model), train), make_grid(train)
    predicted = model.predict(grid.pairs).values
    assert np.isfinite(predicted).all()
    np.testing.assert_allclose(model.score_all(grid).ravel(), predicted, rtol=1e-3, atol=1e-3)


@parametrize_models(ALL_MODELS)
def test_predict_flags_fallbacks_and_reasons_sum_to_prediction(model):
    ratings = make_ratings(40, 30)
    train = ratings.select((ratings.users != 7) & (ratings.items != 3))
    model, pairs = fit_model(copy.deepcopy(model), train), train.grid([1, 7], [2, 3]).pairs
    values, fallback = model.predict(pairs)
    assert fallback.tolist() == [False, True, True, True]
    for user, item, value in zip(pairs.users, pairs.items, values, strict=True):
        reasons = model.explain(user, item)
        assert sum(reason.weight for reason in reasons) == pytest.approx(value, abs=1e-4)
    assert model.name == "ease" or len(model.item_factors()) == 30


@parametrize_models(ALL_MODELS)
def test_score_all_returns_requested_items(model):
    train = make_ratings(40, 50)
    model = fit_model(copy.deepcopy(model), train)
    all_scores = model.score_all(make_grid(train))
    for items in [4, 2, 2, 9], [4, 2, 3, 9], [7]:
        subset = model.score_all(train.grid([5, 1], items))
        np.testing.assert_allclose(subset, all_scores[np.ix_([5, 1], items)], atol=1e-4)


@parametrize_models(
    [
        Mf(4),
        MfBias(epochs=2, init="svd"),
        BayesMf(6, 3, 8),
        Ials(rounds=2),
        Bpr(epochs=2),
        Ease(),
        Bellkor(epochs=2),
    ]
)
def test_scores_are_bitwise_independent_of_thread_count(model, monkeypatch):
    train, scores = make_ratings(4500, 200, 0.2), []
    for threads in 1, 3:
        monkeypatch.setattr(compute, "_thread_limit", threads)
        model = fit_model(copy.deepcopy(model), train)
        scores.append(model.score_all(train.grid(np.arange(0, 4500, 9), np.arange(200))))
    assert np.array_equal(*scores)


@parametrize_models(
    [Mf(lr=0.9), MfBias(lr=5), MfBias(lr=1e30, epochs=1), MfTime(lr=2), Bellkor(lr=2), Bpr(lr=50)]
)
def test_fit_raises_on_divergence(model):
    with pytest.raises(mm.ModelError, match="diverged"):
        fit_model(model, make_ratings())


def test_mf_score_rank_equals_factor_count():
    train = make_ratings()
    scores = fit_model(Mf(factors=2), train).score_all(make_grid(train))
    assert np.linalg.matrix_rank(scores) == 2


@pytest.mark.parametrize("penalty", ["reg_user", "reg_item", "reg_user_bias", "reg_item_bias"])
def test_each_penalty_shrinks_its_parameter_group(penalty):
    def compute_norms(model):
        p, q, (_, b_x, b_i), _ = model.fit_factors(make_ratings(), np.random.default_rng(0))
        names = "reg_user", "reg_item", "reg_user_bias", "reg_item_bias"
        return dict(zip(names, map(np.linalg.norm, (p, q, b_x, b_i)), strict=True))

    before, after = compute_norms(MfBias()), compute_norms(MfBias(**{penalty: 20.0}))
    ratios = {name: after[name] / before[name] for name in before}
    assert min(ratios, key=ratios.get) == penalty
    assert ratios[penalty] < 0.2


def test_svd_initialisation_converges_faster():
    split = split_ratings(make_ratings())
    assert compute_rmse(MfBias(4, 3, init="svd"), *split) < 0.95 * compute_rmse(
        MfBias(4, 3), *split
    )


@pytest.mark.parametrize(("drift", "max_ratio"), [(1.5, 0.97), (0.0, 1.005)])
def test_mf_time_improves_with_drift_and_matches_mf_bias_without(drift, max_ratio):
    split = split_ratings(
        Synthetic(users=600, items=300, ratings=40_000, drift=drift).load().ratings
    )
    assert compute_rmse(MfTime(), *split) < max_ratio * compute_rmse(MfBias(), *split)


def test_drift_is_not_extrapolated():
    train = Synthetic(users=200, items=100, ratings=8_000, drift=2).load().ratings
    later = train.times.max() + np.array([10**6, 10**10])
    near_future, far_future = (
        fit_model(MfTime(), train).predict(mm.Pairs([0, 0], [0, 0], later)).values
    )
    assert near_future == far_future


def test_mf_time_requires_timestamps():
    assert "timestamps" in MfTime().unsuited(replace(make_ratings(), times=None).summary)


@pytest.mark.parametrize("side", ["users", "items"])
def test_bayes_mf_imputes_cold_start_from_features(side):
    ratings = make_ratings(features=True)
    train, test = split_ratings(ratings, getattr(ratings, side) % 5 == 0)
    model = BayesMf(factors=6, sweeps=40, who_rated=0)
    assert compute_rmse(model, train, test) < 1.3 * NOISE_STD
    assert not model.predict(test.pairs).fallback.any()
    assert (
        compute_rmse(model, replace(train, user_features=None, item_features=None), test)
        > 3 * NOISE_STD
    )


def test_bayes_mf_memory_is_independent_of_sweeps():
    train, peaks = make_ratings(), []
    for sweeps in 10, 10, 100:
        tracemalloc.start()
        fit_model(BayesMf(factors=6, sweeps=sweeps, who_rated=4, kept_rank=12), train)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
