"""Properties common to the mean, neighbour, content and cluster models."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark import testing
from matchmark._util import threads as compute
from matchmark_recommenders.averages import GlobalMean, ItemMean, UserMean
from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.cluster import Cluster
from matchmark_recommenders.content.content import Content
from matchmark_recommenders.neighbours.knn import ItemKnn, ItemKnnBaseline, UserKnn, UserKnnBaseline
from matchmark_recommenders.neighbours.learned_knn import ItemKnnLearned
from matchmark_recommenders.non_personalised import Popularity, Random
from recommenders.dense import compute_rmse, fit_model, make_grid, predict_all, predict_pair

RATING_MODELS = [
    *(GlobalMean(), UserMean(), ItemMean(), Baseline(), Content(), Cluster(), ItemKnnLearned()),
    *(UserKnn(), ItemKnn(k=8), UserKnnBaseline(k=8), ItemKnnBaseline(), UserKnn(weighted=False)),
    *(UserKnn(search=search, candidates=10) for search in ("lsh", "active")),
]


def parametrize_models(models):
    return pytest.mark.parametrize("model", copy.deepcopy(models), ids=lambda model: model.name)


parametrize_all_models = parametrize_models([Random(), Popularity(), *RATING_MODELS])


@parametrize_all_models
def test_model_passes_conformance_checks(model):
    testing.check(model)


@parametrize_all_models
def test_reasons_sum_to_prediction(model):
    fit_model(model, testing.sample_ratings())
    for user, item in [(1, 2), (3, 7), (39, 2), (1, 29), (39, 29)]:
        total = sum(reason.weight for reason in model.explain(user, item))
        assert total == pytest.approx(predict_pair(model, user, item), abs=1e-6)


@parametrize_all_models
def test_scores_are_independent_of_thread_count(model):
    train, results, before = testing.sample_ratings(0, 700, 600), [], compute.threads()
    grid = mm.Grid(np.arange(700), np.arange(0, 600, 7))
    try:
        for threads in (1, 3):
            compute.set_threads(threads)
            values = mm.predict_pairs(fit_model(model, train), grid.pairs, np.nan).values
            results.append([values, model.score_all(grid).ravel()])
    finally:
        compute.set_threads(before)
    np.testing.assert_array_equal(*results)


@parametrize_all_models
def test_predict_accepts_empty_pairs(model):
    fit_model(model, testing.sample_ratings())
    assert mm.predict_pairs(model, mm.Pairs([], []), np.nan).values.shape == (0,)
    assert model.score_all(mm.Grid([], [1])).shape == (0, 1)


@parametrize_models(RATING_MODELS)
@pytest.mark.parametrize(("factor", "shift"), [(20, 0), (1e-25, 0), (1e25, 0), (4, -1e6)])
def test_predictions_are_affine_equivariant(model, factor, shift):
    train = testing.sample_ratings()
    train = train.with_values(train.values + np.random.default_rng(0).uniform(0, 0.1, len(train)))
    expected = predict_all(fit_model(model, train), (40, 30))[0]
    transformed = predict_all(
        fit_model(model, train.with_values(train.values * factor + shift)), (40, 30)
    )
    np.testing.assert_allclose((transformed[0] - shift) / factor, expected, atol=1e-3)


@parametrize_models(RATING_MODELS)
@pytest.mark.parametrize("count", [1, 400])
@pytest.mark.parametrize("rating", [0, 3.3])
@pytest.mark.filterwarnings("error")
def test_predict_reproduces_constant_ratings(model, count, rating):
    train = testing.sample_ratings()
    train = replace(train.select(np.arange(len(train)) < count), values=np.full(count, rating))
    np.testing.assert_allclose(predict_all(fit_model(model, train), (40, 30))[0], rating)
    np.testing.assert_allclose(model.score_all(make_grid((40, 30))), rating)


@pytest.fixture(scope="module")
def ml_100k_split(real_data):
    data = mm.read_dataset(*(real_data / "ml-100k" / n for n in ("u1.base", "u1.test", "u.item")))
    return data.ratings.select(~data.given_test), data.ratings.select(data.given_test)


@pytest.fixture(scope="module")
def ml_1m_split(real_data):
    rows = pd.read_csv(real_data / "ml-1m" / "ratings.csv.gz").to_numpy()
    sizes = {"n_users": rows[:, 0].max() + 1, "n_items": rows[:, 1].max() + 1}
    held_out = np.arange(len(rows)) % 5 == 0
    return [mm.Ratings.from_unsorted(*rows[mask].T, **sizes) for mask in (~held_out, held_out)]


@pytest.mark.parametrize(
    ("model", "expected", "tolerance"),
    [
        (GlobalMean(), 1.153676, 1e-6),
        (UserMean(), 1.062995, 1e-6),
        (ItemMean(), 1.033411, 1e-6),
        (Baseline(method="means"), 0.977211, 1e-6),
        (Baseline(), 0.959944, 1e-6),
        (ItemKnnBaseline(damping=0), 0.9359, 5e-4),  # this and the next value are from Surprise
        (UserKnnBaseline(damping=0), 0.9335, 5e-4),
        (Content(number_weight=0), 1.0500, 1e-3),
    ],
)
def test_rmse_matches_movielens_100k_reference_values(model, expected, tolerance, ml_100k_split):
    assert compute_rmse(model, *ml_100k_split) == pytest.approx(expected, abs=tolerance)


def test_rmse_meets_movielens_100k_targets(ml_100k_split):
    assert (
        max(compute_rmse(ItemKnn(), *ml_100k_split), compute_rmse(UserKnn(), *ml_100k_split))
        <= 0.965
    )
    assert compute_rmse(Content(), *ml_100k_split) < compute_rmse(UserMean(), *ml_100k_split)
    assert compute_rmse(Cluster(), *ml_100k_split) < compute_rmse(Baseline(), *ml_100k_split)


def test_rmse_matches_movielens_1m_reference_values(ml_1m_split):
    surprise = {ItemKnnBaseline: 0.8585, UserKnnBaseline: 0.8694}
    lenskit = {ItemKnn: 0.8563, UserKnn: 0.8916}
    errors = {cls: compute_rmse(cls(damping=0), *ml_1m_split) for cls in surprise | lenskit}
    assert errors == pytest.approx(surprise | lenskit, abs=5e-4)
    assert compute_rmse(Baseline(), *ml_1m_split) == pytest.approx(0.9087, abs=5e-4)
    assert compute_rmse(ItemKnnLearned(), *ml_1m_split) < errors[ItemKnn] - 0.005
