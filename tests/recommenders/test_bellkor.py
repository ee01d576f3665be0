import numpy as np

from matchmark_recommenders.bellkor import Bellkor
from recommenders.dense import compute_similarities, fit_baseline
from recommenders.synthetic import fit_model, make_grid, make_ratings


def test_bellkor_applies_knn_to_factor_residuals():
    train = make_ratings(120, 40, density=0.6)
    model, grid = fit_model(Bellkor(factors=1, k=40), train), make_grid(train)
    assert 0 < model.mf.confidence < 1

    dense = np.full(grid.shape, np.nan)
    dense[train.pairs.users, train.pairs.items] = train.values
    s = np.maximum(
        compute_similarities((dense - fit_baseline(dense)).T, "pearson", shrinkage=100), 0
    )
    np.fill_diagonal(s, 0)
    mf = model.mf.score_all(grid)
    weighted_sums = model.mf.confidence**2 * (np.nan_to_num(dense - mf) @ s)
    expected = mf + weighted_sums / (~np.isnan(dense) @ s + 0.5)
    np.testing.assert_allclose(model.score_all(grid), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(grid.pairs).values, expected.ravel(), atol=1e-5)
