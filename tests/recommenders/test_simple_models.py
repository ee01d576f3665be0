import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from matchmark_recommenders.averages import GlobalMean, ItemMean, UserMean
from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.non_personalised import Popularity, Random
from recommenders.dense import (
    compute_means,
    draw_matrix,
    fit_baseline,
    fit_model,
    make_grid,
    predict_all,
    predict_pair,
)


@given(draw_matrix())
def test_predictions_and_fallbacks_match_formulas(dense):
    mean, users, items = np.nanmean(dense), compute_means(dense, 1), compute_means(dense, 0)
    new_user, new_item = (np.isnan(dense).all(axis, keepdims=True) for axis in (1, 0))
    for model, values, fallback in [
        (GlobalMean(), mean, False),
        (UserMean(), users, new_user),
        (ItemMean(), items, new_item),
        (Baseline(method="means"), users + items - mean, new_user | new_item),
        (Baseline(), fit_baseline(dense), new_user | new_item),
        (Baseline("als", 2, 1, 3), fit_baseline(dense, 2, 1, 3), new_user | new_item),
        (Popularity(), np.sum(~np.isnan(dense), 0), new_item),
    ]:
        actual, flags = predict_all(fit_model(model, dense), dense.shape)
        np.testing.assert_allclose(actual, np.broadcast_to(values, dense.shape), atol=1e-12)
        assert (flags == fallback).all()


def test_baseline_matches_worked_example():
    dense = np.full((5, 3), np.nan)
    dense[0, 1:], dense[:, 0], dense[1:4, 1] = [4, 3.5], [3, 2, 3, 2, 3], [2, 3, 2.5]
    assert (np.nanmean(dense), np.nanmean(dense[0]), np.nanmean(dense[:, 0])) == (2.8, 3.5, 2.6)
    assert predict_pair(fit_model(Baseline(method="means"), dense), 0, 0) == pytest.approx(3.3)


def test_undamped_baseline_predicts_mean_for_unseen_item():
    model = fit_model(Baseline(item_damping=0, user_damping=0), np.array([[2, 4, np.nan]]))
    assert predict_all(model, (1, 3))[0].tolist() == [[2, 4, 3]]


def test_random_is_uniform_and_differs_by_user():
    scores = fit_model(Random(), np.ones((4000, 20))).score_all(make_grid((4000, 20)))
    assert stats.kstest(scores.ravel(), "uniform").pvalue > 0.001
    assert stats.chisquare(np.bincount(scores.argmax(axis=1))).pvalue > 0.001
