from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders.matrices import Deviations
from matchmark_recommenders.neighbours._kernels.pairs import select_top_k
from matchmark_recommenders.neighbours.knn import ItemKnn, ItemKnnBaseline, UserKnn, UserKnnBaseline
from matchmark_recommenders.neighbours.neighbourhood import Neighbourhood
from matchmark_recommenders.neighbours.similarity import Similarities
from matchmark_recommenders.simd import LANES
from recommenders.dense import (
    compute_means,
    compute_rmse,
    compute_similarities,
    draw_matrix,
    fit_baseline,
    fit_model,
    make_block_ratings,
    make_grid,
    parse_matrix,
    predict_all,
    predict_pair,
    to_ratings,
)

MEASURES = ["jaccard", "cosine", "centered-cosine", "pearson"]
MODELS = [UserKnn, ItemKnn, UserKnnBaseline, ItemKnnBaseline]
ITEM_EXAMPLE = parse_matrix("""
    1 . 3 . . 5 . . 5 . 4 .
    . . 5 4 . . 4 . . 2 1 3
    2 4 . 1 2 . 3 . 4 3 5 .
    . 2 4 . 5 . . 4 . . 2 .
    . . 4 3 4 2 . . . . 2 5
    1 . 3 . 3 . . 2 . . 4 .
""").T
USER_EXAMPLE = parse_matrix("""
    4 . . 5 1 . .
    5 5 4 . . . .
    . . . 2 4 5 .
    . 3 . . . . 3
""")


def to_dense_similarities(s):
    actual = np.zeros((s.n_rows, s.n_rows), np.float32)
    for batch in s.make_batches(np.arange(s.n_rows)):
        members = s.pools[batch.pool].members
        actual[np.ix_(batch.rows, members)] = (
            s.compute_batch(batch).to_scipy(len(members)).toarray()
        )
    return actual


def recompute_similarities(model):
    source = model.neighbours.similarities
    return to_dense_similarities(
        Similarities(source.matrix, source.measure, model.shrinkage, negatives=True)
    )


def draw_ratings(shape, density, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < density, rng.integers(1, 6, shape), np.nan)


@pytest.mark.parametrize(
    ("model", "dense", "expected"),
    [
        (
            ItemKnn(damping=0),
            ITEM_EXAMPLE,
            {1: -0.1785, 2: 0.4140, 3: -0.1025, 4: -0.3090, 5: 0.5870},
        ),
        (ItemKnn(similarity="pearson", damping=0), ITEM_EXAMPLE, {2: 0.6576}),
        (UserKnn(similarity="jaccard"), USER_EXAMPLE, {1: 1 / 5, 2: 2 / 4}),
        (UserKnn(similarity="cosine"), USER_EXAMPLE, {1: 0.3799, 2: 0.3220}),
        (UserKnn(damping=0), USER_EXAMPLE, {1: 0.0925, 2: -0.5591, 3: 0}),
    ],
)
def test_similarities_match_worked_examples(model, dense, expected):
    first_row = recompute_similarities(fit_model(model, dense))[0]
    assert {other: first_row[other] for other in expected} == pytest.approx(expected, abs=5e-5)


def test_predictions_match_worked_examples():
    item_model = fit_model(
        ItemKnn(k=2, similarity="centered-cosine", center=False, damping=0), ITEM_EXAMPLE
    )
    assert predict_pair(item_model, 4, 0) == pytest.approx(2.586407, abs=1e-6)
    for weighted, expected in [(True, 5), (False, 4)]:
        user_model = fit_model(
            UserKnn(k=2, center=False, weighted=weighted, damping=0), USER_EXAMPLE
        )
        assert predict_pair(user_model, 0, 1) == pytest.approx(expected)


def test_add_averages_matches_worked_baseline_correction():
    def make_deviations(rows, columns, values):
        by_row = mm.Rows.from_sorted(np.array(rows), columns, np.float32(values), 3)
        return Deviations(by_row, mm.transpose(by_row, 5), 1.0, "items")

    # Item 0 has two of five users in common with each of the others.
    sets = make_deviations([0] * 2 + [1] * 5 + [2] * 5, [0, 1, *range(5), *range(5)], [1] * 12)
    deviations, score = make_deviations([1, 2], [4, 4], [-1.2, -0.8]), np.array([[3.3]])
    neighbours = Neighbourhood(Similarities(sets, "jaccard"), deviations, k=2, weighted=True)
    neighbours.add_averages(mm.Grid([4], [0]), 0, False, score, None)
    assert score[0, 0] == pytest.approx(2.3)


def test_explain_reports_neighbours():
    reasons = fit_model(ItemKnn(k=2, damping=0), ITEM_EXAMPLE).explain(4, 0)
    named = {reason.item: reason.text for reason in reasons if reason.item is not None}
    assert named == {
        2: "similarity 0.41: the user gave 2 to",
        5: "similarity 0.59: the user gave 3 to",
    }


def compute_averages(similarity, deviations, k, weighted=True, damping=0, summed=False):
    averages = np.full(deviations.shape, np.nan)
    for row, column in np.ndindex(deviations.shape):
        allowed = similarity[row] > 0 if weighted else similarity[row] >= 0
        allowed[row] = False
        nearest = np.flatnonzero(allowed & ~np.isnan(deviations[:, column]))
        nearest = nearest[np.argsort(-similarity[row, nearest], kind="stable")[:k]]
        weights = similarity[row, nearest].astype(float) if weighted else np.ones(len(nearest))
        if len(nearest):
            divisor = 1 if summed else weights.sum() + damping
            averages[row, column] = weights @ deviations[nearest, column] / divisor
    return averages


@pytest.mark.parametrize("cls", MODELS)
@given(
    dense=draw_matrix() | draw_matrix(integer=True),
    measure=st.sampled_from(MEASURES),
    k=st.sampled_from([1, 2, 5, 40]),
    shrinkage=st.sampled_from([0, 0.5, 100]),
    damping=st.sampled_from([0, 0.3]),
    weighted=st.booleans(),
    center=st.booleans(),
)
def test_knn_matches_dense_formula(cls, dense, measure, k, shrinkage, damping, weighted, center):
    model = cls(k=k, similarity=measure, shrinkage=shrinkage, damping=damping, weighted=weighted)
    orient = np.transpose if cls.compares == "items" else np.asarray
    rows = orient(dense)
    if cls in (UserKnn, ItemKnn):
        model.center, centres = center, compute_means(rows, 1, 40 * damping)
        offsets = centres if center else np.nanmean(rows)
    else:
        offsets = centres = orient(fit_baseline(dense))
    expected = compute_similarities(
        rows - centres if measure in MEASURES[2:] else rows, measure, shrinkage
    )
    np.fill_diagonal(expected, 0)
    similarity = recompute_similarities(fit_model(model, dense))
    np.testing.assert_allclose(similarity, expected, atol=2e-6)

    # Use the model's similarities from here on, since rounding breaks near ties.
    averages = compute_averages(similarity, rows - offsets, k, weighted, damping)
    if cls is ItemKnn and center and weighted:  # an isolated item gets its damped bias
        compared = np.nan_to_num(rows - centres if measure in MEASURES[2:] else rows)
        counts = np.isfinite(rows).sum(axis=1)
        isolated = (np.abs(compared).max(axis=1) < 1e-9) | (counts <= (shrinkage > 0))
        no_user = np.vstack([dense, np.full(dense.shape[1], np.nan)])
        offsets = np.where(isolated[:, None], fit_baseline(no_user)[-1][:, None], offsets)
    values, fallback = predict_all(model, dense.shape)
    np.testing.assert_allclose(values, orient(offsets + np.nan_to_num(averages)), atol=1e-6)
    np.testing.assert_array_equal(
        fallback, orient(np.isnan(averages)) | np.isnan(dense).all(axis=0)
    )
    np.testing.assert_allclose(model.score_all(make_grid(dense.shape)), values, atol=1e-12)


@pytest.mark.parametrize("cls", [UserKnn, UserKnnBaseline])
@pytest.mark.parametrize("k", [1, 7])
def test_score_all_handles_sparse_and_dense_columns(cls, k):
    dense = draw_ratings((150, 110), np.linspace(0, 0.9, 110))
    model = fit_model(cls(k=k), dense)
    users, items = np.arange(149, 3, -1), np.arange(109, 0, -1)
    b = model.b.score_all(make_grid(dense.shape))
    averages = compute_averages(recompute_similarities(model), dense - b, k, damping=model.damping)
    expected = (b + np.nan_to_num(averages))[np.ix_(users, items)]
    np.testing.assert_allclose(model.score_all(mm.Grid(users, items)), expected, atol=1e-6)


@pytest.mark.parametrize("cls", [ItemKnn, ItemKnnBaseline])
@pytest.mark.parametrize("damping", [0, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_pruning_skips_only_cells_below_threshold(cls, damping, seed):
    dense = draw_ratings((200, 60), 0.2, seed)
    model, grid = fit_model(cls(k=6, damping=damping), dense), mm.Grid(np.arange(200), [3, 8, 50])
    exact = model.score_all(grid)
    best = exact.max(axis=1)
    np.testing.assert_array_equal(model.pruning().score(grid, best).max(axis=1), best)
    thresholds = best + np.random.default_rng(seed).uniform(0.01, 1.5, 200)
    pruned = model.pruning().score(grid, thresholds)
    assert (pruned < thresholds[:, None]).all()
    assert (pruned != exact).any()


def test_score_all_handles_ranks_above_int16_range():
    dense = draw_ratings((34_000, 40), [1] + [0.002] * 39)
    model = fit_model(UserKnn(k=5, similarity="cosine", search="exact"), dense)
    grid = mm.Grid([0, 77], np.arange(40))
    expected = model.predict(grid.pairs).values
    np.testing.assert_allclose(model.score_all(grid).ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("shrinkage", [0, 1])
def test_dense_and_sparse_similarities_are_bitwise_equal(measure, shrinkage, monkeypatch):
    model = fit_model(UserKnn(similarity=measure, shrinkage=shrinkage), draw_ratings((70, 50), 0.2))
    actual = []
    for is_dense in True, False:
        monkeypatch.setattr(Similarities, "_is_dense_faster", lambda *_, result=is_dense: result)
        actual.append(recompute_similarities(model))
    assert actual[0].any()
    np.testing.assert_array_equal(*actual)


@given(dense=draw_matrix(), measure=st.sampled_from([None, "jaccard"]), k=st.sampled_from([2, 40]))
def test_user_knn_sums_similarities_on_implicit_feedback(dense, measure, k):
    model = fit_model(UserKnn(k=k, similarity=measure), to_ratings(dense, implicit=True))
    ones = dense / dense
    sums = compute_averages(compute_similarities(ones, measure or "cosine"), ones, k, summed=True)
    expected = np.nan_to_num(sums)
    np.testing.assert_allclose(predict_all(model, dense.shape)[0], expected, atol=1e-5)
    np.testing.assert_allclose(model.score_all(make_grid(dense.shape)), expected, atol=1e-5)


@pytest.mark.parametrize(("cls", "hint"), [(ItemKnnBaseline, "users"), (UserKnn, "items")])
def test_predictions_are_independent_of_batch_by(cls, hint):
    hinted = type("Hinted", (cls,), {"batch_by": hint})()
    expected, grid = (
        predict_all(fit_model(cls(), ITEM_EXAMPLE), ITEM_EXAMPLE.shape)[0],
        make_grid(ITEM_EXAMPLE.shape),
    )
    np.testing.assert_array_equal(
        predict_all(fit_model(hinted, ITEM_EXAMPLE), ITEM_EXAMPLE.shape)[0], expected
    )
    np.testing.assert_allclose(hinted.score_all(grid), expected, atol=1e-12)


def test_rating_only_options_reject_implicit_feedback():
    plays = to_ratings(USER_EXAMPLE, implicit=True)
    assert ItemKnn().unsuited(plays.summary) is None
    for model in ItemKnn(similarity="pearson"), UserKnn(weighted=False), ItemKnnBaseline():
        assert "ratings" in model.unsuited(plays.summary)


@given(
    st.lists(st.sampled_from([-1, 0, 1e-30, 0.5, 1]) | st.floats(-1, 1, width=32), max_size=200),
    st.integers(1, 20),
    st.booleans(),
)
def test_select_top_k_matches_stable_sort(weights, k, with_zeros):
    weights, selected = np.float32(weights), np.empty(len(weights) + 1, np.uint32)
    order = np.argsort(-weights, kind="stable")[:k]
    expected = order[weights[order] >= 0 if with_zeros else weights[order] > 0]
    count = select_top_k(np.pad(weights, (0, LANES)), len(weights), k, with_zeros, selected)
    assert sorted(selected[:count]) == sorted(expected)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("measure", MEASURES)
def test_predict_compares_only_required_rows_despite_universal_item(measure, weighted, monkeypatch):
    rng, dense = np.random.default_rng(1), draw_ratings((600, 150), [1] + [0.02] * 149)
    model = fit_model(UserKnn(k=3, similarity=measure, weighted=weighted), dense)
    expected = predict_all(model, dense.shape)[0]

    results, original = [], Similarities.compute_batch

    def record_batch(*args):
        results.append(original(*args))
        return results[-1]

    monkeypatch.setattr(Similarities, "compute_batch", record_batch)
    pairs = mm.Pairs(np.arange(600), rng.integers(1, 150, 600))
    np.testing.assert_array_equal(model.predict(pairs).values, expected[pairs.users, pairs.items])
    assert 0 < sum(len(rows.columns) for rows in results) < 600 * 20


@pytest.mark.parametrize("measure", ["jaccard", "centered-cosine"])
def test_lsh_has_high_recall_and_exact_similarities(measure):
    rng, rows = np.random.default_rng(0), np.arange(800)
    patterns, group_ratings = rng.random((20, 300)) < 0.15, rng.integers(1, 6, (20, 300))
    rated = patterns[rows % 20] & (rng.random((800, 300)) < 0.8) | (rng.random((800, 300)) < 0.02)
    dense = np.where(rated, group_ratings[rows % 20] + rng.normal(0, 0.3, rated.shape), np.nan)
    exact = fit_model(UserKnn(similarity=measure), dense).neighbours.similarities
    model = fit_model(UserKnn(similarity=measure, search="lsh", candidates=160), dense)

    actual = to_dense_similarities(model.neighbours.similarities)
    assert np.count_nonzero(actual) <= 0.2 * actual.size
    np.testing.assert_array_equal(actual[actual > 0], to_dense_similarities(exact)[actual > 0])
    nearest = exact.find_nearest(10).to_scipy(800).toarray() > 0
    assert np.mean(actual[nearest] > 0) > 0.7
    approximate = model.neighbours.similarities.find_nearest(1)
    np.testing.assert_array_equal(approximate.columns, actual.argmax(axis=1))
    scores = model.score_all(make_grid(dense.shape))
    np.testing.assert_allclose(scores, predict_all(model, dense.shape)[0], atol=1e-12)


@pytest.mark.parametrize("search", ["lsh", "active"])
def test_search_is_exact_with_enough_candidates(search):
    data = make_block_ratings()
    assert compute_rmse(ItemKnn(search=search, candidates=200), *data) == compute_rmse(
        ItemKnn(), *data
    )


@pytest.mark.parametrize("cls", [UserKnn, UserKnnBaseline])
@pytest.mark.parametrize("weighted", [True, False])
def test_active_search_restricts_neighbours_to_most_active_users(cls, weighted):
    dense = draw_ratings((300, 12), 0.6)
    model = fit_model(cls(k=5, search="active", candidates=100, weighted=weighted), dense)
    is_active = np.zeros(300, bool)
    is_active[np.argsort(np.isnan(dense).sum(axis=1), kind="stable")[:100]] = True
    b = model.b.score_all(make_grid(dense.shape))
    deviations = np.where(is_active[:, None], dense - b, np.nan)
    averages = compute_averages(
        recompute_similarities(model), deviations, 5, weighted, model.damping
    )
    expected = b + np.nan_to_num(averages)
    np.testing.assert_allclose(predict_all(model, dense.shape)[0], expected, atol=1e-6)
    np.testing.assert_allclose(model.score_all(make_grid(dense.shape)), expected, atol=1e-6)
    explained = sum(reason.weight for reason in model.explain(299, 3))
    assert explained == pytest.approx(expected[299, 3], abs=1e-6)


def test_default_search_is_exact_unless_active_users_cover_items(monkeypatch):
    def get_pool_size(model, ratings):
        return len(fit_model(model, ratings).neighbours.similarities.pools[0].members)

    dense, model = draw_ratings((600, 12), 0.6), UserKnn(candidates=10)
    assert get_pool_size(model, dense) == 600  # exact search is cheap
    monkeypatch.setattr("matchmark_recommenders.neighbours.search._MAX_CO_RATINGS", 1000)
    assert 40 < get_pool_size(model, dense) < 60  # enough for about 40 raters of each item
    assert get_pool_size(model, draw_ratings((600, 400), 0.03)) == 600  # every rater is needed
    assert get_pool_size(replace(model, search="exact"), dense) == 600
    assert get_pool_size(model, to_ratings(dense, implicit=True)) == 600
    assert get_pool_size(ItemKnn(candidates=10), dense.T) == 600
