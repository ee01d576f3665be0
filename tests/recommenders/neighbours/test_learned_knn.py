import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from matchmark_recommenders.neighbours.learned_knn import ItemKnnLearned
from recommenders.dense import (
    compute_similarities,
    draw_matrix,
    fit_baseline,
    fit_model,
    make_grid,
    predict_all,
)


@given(draw_matrix(), st.sampled_from([2, 400]), st.sampled_from([1, 100]))
def test_learned_weights_match_direct_solution(dense, k, reg):
    expected, rated = fit_baseline(dense), ~np.isnan(dense)
    deviations = np.nan_to_num(dense - expected)
    similarity = compute_similarities((dense - expected).T, "centered-cosine", shrinkage=5)
    np.fill_diagonal(similarity, 0)
    no_neighbour = np.zeros(dense.shape, bool)
    for item, row in enumerate(similarity):
        nearest = np.argsort(-row, kind="stable")[: min(k, np.sum(row > 0))]
        prior, raters = row[nearest] ** 2, rated[:, item]
        x = deviations[:, nearest] / (0.05 + rated[:, nearest] @ prior)[:, None]
        penalties = reg * np.mean(deviations[rated] ** 2) / prior
        gram = x[raters].T @ x[raters] + np.diag(penalties)
        weights = np.linalg.solve(gram, x[raters].T @ deviations[raters, item] + penalties * prior)
        expected[:, item] += x @ weights
        no_neighbour[:, item] = ~rated[:, nearest].any(axis=1)

    model = fit_model(ItemKnnLearned(k=k, reg=reg, shrinkage=5, damping=0.05), dense)
    values, fallback = predict_all(model, dense.shape)
    np.testing.assert_allclose(values, expected, atol=2e-3)
    np.testing.assert_array_equal(fallback, no_neighbour)
    np.testing.assert_allclose(model.score_all(make_grid(dense.shape)), values, atol=1e-12)
