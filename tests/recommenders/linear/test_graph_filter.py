"""The graph filter, against its formula in dense matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders.linear import item_graph
from matchmark_recommenders.linear.graph_filter import GraphFilter
from recommenders.synthetic import fit_model, make_grid

SETTINGS = {
    "plain": {"rank": 0},
    "turbo-cf": {"user_power": 0.6, "power": 0.7},
    "gf-cf": {"rank": 6, "ideal": 0.3, "ideal_degree": 0.5},
    "chebycf": {"order": 8, "rank": 9, "ideal": 0.2, "degree": 0.4, "ideal_degree": 0.4},
    "all": {"user_power": 0.3, "power": 1.2, "order": 3, "flatness": 0.5, "rank": 4, "degree": 1},
}


def make_clicks(n_users=70, n_items=45, seed=0):
    """Return implicit feedback in which the last user and the last item have no events."""
    x = np.random.default_rng(seed).random((n_users, n_items)) < np.linspace(0.4, 0.05, n_items)
    x[0, 0], x[-1], x[:, -1] = True, False, False
    users, items = np.nonzero(x)
    return mm.Ratings(users, items, 1.0 + items % 3, n_users, n_items, implicit=True)


def compute_weights(model, train):
    """Return W in score = x W."""
    x = 1.0 * (train.csr.toarray() > 0)

    def make_diagonal(counts, exponent):
        return np.diag([count**exponent if count else 0 for count in counts])

    u, d = x.sum(axis=1), x.sum(axis=0)
    a = make_diagonal(u, -model.user_power) @ x @ make_diagonal(d, model.user_power - 1)
    f = p = (a.T @ a) ** model.power
    if order := model.order:
        j = np.arange(order + 1)
        z = np.cos(j * np.pi / order).round(3)
        heights = (0.5 + 0.5 * np.sign(z) * abs(z) ** model.flatness).round(3)
        polynomial = np.polyfit((1 + np.cos((j + 0.5) * np.pi / (order + 1))) / 2, heights, order)
        eigenvalues, vectors = np.linalg.eigh(p)
        f = vectors * np.polyval(polynomial, eigenvalues) @ vectors.T
    _, singular_values, v = np.linalg.svd(a, full_matrices=False)
    v = v[singular_values > 1e-6][: model.rank or 0].T
    b, g = model.degree, model.ideal_degree
    ideal = make_diagonal(d, -g) @ v @ v.T @ make_diagonal(d, g)
    return make_diagonal(d, -b) @ f @ make_diagonal(d, b) + model.ideal * ideal


def test_fit_plateau_matches_chebycf_coefficients():
    expected = [0.5, -0.492679, 0, -0.032332, 0, 0.021115, 0, -0.001107]
    assert item_graph.fit_plateau(8, 1.5) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_users", [70, 140])
@pytest.mark.parametrize("name", SETTINGS)
def test_scores_and_reasons_match_formula(name, n_users):
    train = make_clicks(n_users)
    model, x = fit_model(GraphFilter(**SETTINGS[name]), train), train.csr.toarray() > 0
    assert (model.m is not None) == (n_users == 140 and model.power == 1)
    w = compute_weights(model, train)
    assert model.score_all(make_grid(train)) == pytest.approx(x @ w, abs=2e-3)
    users, items = np.random.default_rng(0).integers(0, x.shape, (300, 2)).T
    scores, fallback = model.predict(mm.Pairs(users, items))
    assert scores == pytest.approx((x @ w)[users, items], abs=2e-3)
    assert (fallback == ((users == n_users - 1) | (items == 44))).all()
    subset = model.score_all(train.grid(users[:40], items[:3]))
    assert subset == pytest.approx((x @ w)[np.ix_(users[:40], items[:3])], abs=2e-3)
    reasons = model.explain(3, 5)
    assert reasons[0].item == abs(x[3] * w[:, 5]).argmax()
    assert sum(reason.weight for reason in reasons) == pytest.approx(x[3] @ w[:, 5], abs=2e-3)
    assert len(model.predict(mm.Pairs([], [])).values) == 0


@pytest.mark.parametrize("name", SETTINGS)
def test_fold_in_scores_history_with_fitted_graph(name):
    known = make_clicks()
    train = known.select((known.users >= 10) | (known.users >= 5) & (known.items % 2 == 0))
    model = fit_model(GraphFilter(**SETTINGS[name]), train)
    model.fold_in(known.select(known.users < 10))
    expected = (known.csr.toarray() > 0) @ compute_weights(model, train)
    assert model.score_all(make_grid(known)) == pytest.approx(expected, abs=2e-3)


@settings(max_examples=25)
@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 6), st.floats(0, 1), st.floats(0, 1))
def test_full_rank_filter_matches_formula_for_any_shape(
    n_users, n_items, order, user_power, degree
):
    train = make_clicks(n_users, n_items)
    model = fit_model(GraphFilter(user_power, order=order, degree=degree, rank=500), train)
    expected = (train.csr.toarray() > 0) @ compute_weights(model, train)
    assert model.score_all(make_grid(train)) == pytest.approx(expected, rel=1e-4, abs=2e-3)


def test_fit_rejects_graph_above_memory_limit(monkeypatch):
    monkeypatch.setattr(mm, "memory_limit", lambda: 10_000)
    with pytest.raises(mm.ModelError, match="use power=1"):
        fit_model(GraphFilter(power=0.7), make_clicks())


@pytest.mark.parametrize("user_power", [0.2, 0.5])
def test_subspace_iteration_finds_leading_eigenvectors(user_power):
    rng = np.random.default_rng(0)
    same_group = np.arange(600)[:, None] % 12 == np.arange(400) % 12
    users, items = np.nonzero(rng.random(same_group.shape) < np.where(same_group, 0.3, 0.02))
    a = item_graph.normalise_graph(
        mm.Ratings(users, items, np.ones(len(users)), 600, 400), user_power
    )
    exact = np.linalg.svd(a[0].to_scipy(400).toarray().astype(float))[2][:12]
    v = item_graph.compute_eigenvectors(a, 12)
    np.testing.assert_allclose(v @ v.T, exact.T @ exact, atol=1e-3)


def test_default_rank_scales_with_item_count():
    assert fit_model(GraphFilter(), make_clicks(70, 130)).item_factors().shape == (130, 4)
    assert fit_model(GraphFilter(power=0.7), make_clicks(70, 130)).item_factors() is None
