"""`rp3beta`, and `item-knn` on implicit feedback, against their formulas in dense numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders.linear._kernels.scatter import score_ranges, split_matrix, wrap_matrix
from matchmark_recommenders.linear._kernels.top_k import compute_top_k
from matchmark_recommenders.linear.rp3beta import Rp3beta
from matchmark_recommenders.neighbours.knn import ItemKnn
from recommenders.dense import (
    compute_similarities,
    draw_matrix,
    fit_model,
    make_grid,
    predict_all,
    to_ratings,
)

K_VALUES = st.sampled_from([1, 3, 40])


def keep_largest(w, k):
    """Keep each row's `k` largest off-diagonal entries. Ties are broken by the lower column."""
    w = w * (1 - np.eye(len(w)))
    return w * (np.argsort(np.argsort(-w, axis=1, kind="stable"), axis=1) < k)


def assert_largest(kept, w, k):
    """Accept any of the mathematically equal entries, since rounding breaks their ties."""
    np.testing.assert_allclose(kept[kept != 0], w[kept != 0], rtol=1e-5)
    np.testing.assert_allclose(np.sort(kept), np.sort(keep_largest(w, k)), rtol=1e-5)
    assert not kept.diagonal().any()


def assert_scores(model, expected):
    np.testing.assert_allclose(predict_all(model, expected.shape)[0], expected, atol=1e-5)
    np.testing.assert_allclose(model.score_all(make_grid(expected.shape)), expected, atol=1e-5)
    explained = sum(reason.weight for reason in model.explain(0, expected.shape[1] - 1))
    assert explained == pytest.approx(expected[0, -1], abs=1e-5)


def to_rows(dense):
    rows, columns = np.nonzero(dense)
    return mm.Rows.from_sorted(rows, columns, dense[rows, columns].astype(np.float32), len(dense))


def to_dense(square):
    return square.to_scipy(len(square.starts) - 1).toarray()


@given(draw_matrix(), K_VALUES)
def test_compute_top_k_breaks_ties_by_item_index(dense, k):
    x, users, items = 1.0 * ~np.isnan(dense), *map(np.ones, dense.shape)
    top_k = compute_top_k(to_ratings(dense), k, items, users, items)
    np.testing.assert_array_equal(to_dense(top_k), keep_largest(x.T @ x, k))


@pytest.mark.parametrize("n_items", [300, 2**16 + 1])
def test_compute_top_k_counts_overlaps_of_popular_and_rare_items(n_items):
    x = np.random.default_rng(0).random((40, 300)) < 1 / np.arange(1, 301) ** 0.5
    users, items = np.nonzero(x)
    train = mm.Ratings(users, items + n_items - 300, np.ones(len(users)), 40, n_items)
    top_k = compute_top_k(train, 7, np.ones(n_items), np.ones(40), np.ones(n_items))
    kept = top_k.to_scipy(n_items)[-300:, -300:].toarray()
    np.testing.assert_array_equal(kept, keep_largest(1.0 * x.T @ x, 7))


@pytest.mark.parametrize("n_items", [1, 16, 203])
@pytest.mark.parametrize("layout", [split_matrix, wrap_matrix])
def test_score_ranges_matches_formula_for_both_layouts(layout, n_items):
    rng = np.random.default_rng(0)
    density = np.outer(rng.random(n_items), rng.random(n_items) ** 6)
    w = rng.normal(size=density.shape) * (rng.random(density.shape) < 2 * density)
    h, base = rng.normal(size=(3, n_items)).clip(0), rng.normal(size=n_items).astype(np.float32)
    matrix, items = layout(to_rows(w)), rng.permutation(n_items)
    if layout is split_matrix and n_items > 16:
        assert matrix.heads.size and matrix.tails.values.size
    ranges = np.array([[0, n_items], [0, 1], [1, n_items]])
    scores = score_ranges(to_rows(h), matrix, base, np.array([2, 0, 1]), ranges, items)
    expected = (base + h @ w)[:, items]
    np.testing.assert_allclose(scores, [*expected[2], expected[0, 0], *expected[1, 1:]], atol=1e-4)


@given(draw_matrix(), K_VALUES, st.sampled_from([0, 0.7, 2]), st.sampled_from([0, 0.3]))
def test_rp3beta_matches_formula(dense, k, alpha, beta):
    model, x = fit_model(Rp3beta(alpha, beta, k), dense), 1.0 * ~np.isnan(dense)
    d, u = np.maximum(x.sum(0), 1), np.maximum(x.sum(1), 1)
    w = np.diag(d**-alpha) @ x.T @ np.diag(u**-alpha) @ x @ np.diag(d**-beta)
    assert_largest(to_dense(model.w), w, k)
    assert_scores(model, x @ to_dense(model.w))


@given(draw_matrix(), K_VALUES, st.sampled_from([None, "jaccard"]), st.sampled_from([0, 5]))
def test_implicit_item_knn_matches_formula(dense, k, measure, shrinkage):
    model = ItemKnn(k=k, similarity=measure, shrinkage=shrinkage)
    fit_model(model, to_ratings(dense, implicit=True))
    s, x = to_dense(model.implicit.nearest), 1.0 * ~np.isnan(dense)
    assert_largest(s, compute_similarities((dense / dense).T, measure or "cosine", shrinkage), k)
    s, m = s / np.maximum(s.sum(1, keepdims=True), 1e-30), x[x.any(1)].mean(0)
    assert_scores(model, m + (x - m) @ s.T)


@pytest.mark.parametrize("model", [Rp3beta(k=3), ItemKnn(k=3)])
@given(dense=draw_matrix())
def test_fold_in_gives_equal_scores_for_equal_histories(model, dense):
    dense = np.vstack([dense, dense[0]])
    ratings, new_user = to_ratings(dense, implicit=True), len(dense) - 1
    fit_model(model, ratings.select(ratings.users != new_user))
    before = model.score_all(make_grid(dense.shape))
    model.fold_in(ratings.select(ratings.users == new_user))
    np.testing.assert_array_equal(
        model.score_all(make_grid(dense.shape)), before[[*range(new_user), 0]]
    )


def test_item_to_item_models_match_gowalla_reference_values(real_data):
    expected = {
        "popularity": {"recall@20": 0.0416, "ndcg@20": 0.0317},
        "item-knn:k=100": {"recall@20": 0.1568, "ndcg@20": 0.1214},
        "rp3beta:alpha=0.7,beta=0.3,k=1000": {"recall@20": 0.1845, "ndcg@20": 0.1511},
    }
    train, test = (real_data / "gowalla" / f"{name}.txt.gz" for name in ("train", "test"))
    result = mm.run_rec(
        data=train, test=test, layout="lists", model=list(expected), metric=["recall@20", "ndcg@20"]
    )
    assert {row.spec: row.metrics for row in result.rows} == {
        spec: pytest.approx(values, abs=0.002) for spec, values in expected.items()
    }
