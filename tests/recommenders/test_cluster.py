import numpy as np
from hypothesis import given

from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.cluster import Cluster
from recommenders.dense import (
    compute_rmse,
    draw_matrix,
    fit_baseline,
    fit_model,
    make_block_ratings,
    predict_all,
)


def test_cluster_recovers_synthetic_blocks():
    data = make_block_ratings()  # the noise has a standard deviation of 0.3
    assert compute_rmse(Cluster(), *data) < 0.34 < 0.5 < compute_rmse(Baseline(), *data)


@given(draw_matrix())
def test_single_cluster_predicts_damped_mean_residual(dense):
    baseline, rated = fit_baseline(dense), ~np.isnan(dense)
    block = np.nansum(dense - baseline) / (rated.sum() + 20)
    known = np.outer(rated.any(axis=1), rated.any(axis=0))
    values, fallback = predict_all(fit_model(Cluster(1, 1, damping=20), dense), dense.shape)
    np.testing.assert_allclose(values, baseline + known * block, atol=1e-6)
    np.testing.assert_array_equal(fallback, ~known)
