"""`bind_queries` of every bundled model, with `fold_in` as the reference."""

import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark import testing
from matchmark.rec.contracts.model_outputs import get_sparse_scores
from matchmark.rec.data.queries import reindex_users
from matchmark.rec.evaluation.query_rounds import get_query_method
from matchmark_recommenders import matchmark_recommenders
from matchmark_recommenders.averages import ItemMean
from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.factors.bayes_mf import BayesMf
from matchmark_recommenders.hybrid import Hybrid
from matchmark_recommenders.linear.ease import Ease
from matchmark_recommenders.linear.graph_filter import GraphFilter
from matchmark_recommenders.linear.rp3beta import Rp3beta
from matchmark_recommenders.neighbours.knn import ItemKnn, ItemKnnBaseline, UserKnn
from matchmark_recommenders.neighbours.similarity import Similarities
from matchmark_recommenders.non_personalised import Popularity
from matchmark_recommenders.rerank.rerank import Rerank
from matchmark_recommenders.sequential.rules import Markov

N_USERS = 40
NEW_USER, COLD_ITEM_USER, EMPTY_USER = 3, N_USERS // 2, N_USERS - 1
USERS = np.array([NEW_USER, 7, 8, 12, COLD_ITEM_USER, 25, 31, EMPTY_USER], np.int32)
OTHER_MODULES = ("non_personalised", "precomputed")
MODELS = [
    *(
        BayesMf(sweeps=16) if cls is BayesMf else cls()
        for cls in matchmark_recommenders()
        if not cls.__module__.endswith(OTHER_MODULES)
    ),
    Baseline(method="means"),
    ItemKnn(k=3),
    ItemKnn(weighted=False),
    ItemKnn(search="lsh", candidates=8),
    UserKnn(k=3),
    UserKnn(weighted=False),
    UserKnn(search="lsh", candidates=8),
    UserKnn(search="active", candidates=8, similarity="jaccard"),
    Rerank([Markov(), Popularity()], candidates=4),
]


@cache
def make_data(implicit=False, n_items=30):
    """Return a training set, and histories that extend it. Equal times form baskets."""
    known = testing.sample_ratings(n_users=N_USERS, n_items=n_items)
    known = mm.Ratings.from_unsorted(
        np.append(known.users, COLD_ITEM_USER),
        np.append(known.items, n_items - 1),
        np.append(known.values, 4),
        np.append(known.times, known.times.max()) // 2**24 * 2**24,
        n_users=N_USERS,
        item_features=known.item_features,
        user_features=known.user_features,
        implicit=implicit,
    )
    is_later = np.isin(known.users, [7, 8, 25]) & (known.items % 2 == 0)
    train = known.select(~is_later & ~np.isin(known.users, [NEW_USER, COLD_ITEM_USER]))
    return train, known.select(np.isin(known.users, USERS))


def make_queries(history):
    return mm.Queries(USERS, None, USERS + 1, reindex_users(history.source_events, USERS, USERS))


def fit_copy(model, train):
    (model := copy.deepcopy(model)).fit(train, np.random.default_rng(0))
    return model


def score_users(model, users, n_items):
    return model.score_all(mm.Grid(users, np.arange(n_items)))


CASES = [
    pytest.param(model, implicit, n_items, id=f"{model.name}-{implicit}-{n_items}")
    for model in MODELS
    for implicit in (False, True)
    for n_items in ((30, 60) if isinstance(model, Ease) else (30,))  # primal and dual
    if not model.unsuited(make_data(implicit)[0].summary)
]


@pytest.mark.parametrize(("model", "implicit", "n_items"), CASES)
def test_bind_queries_matches_fold_in_and_preserves_model(model, implicit, n_items):
    train, history = make_data(implicit, n_items)
    model, queries = fit_copy(model, train), make_queries(history)
    assert get_query_method(model) == "bind_queries"
    before = score_users(model, np.arange(N_USERS), n_items)
    (folded := copy.deepcopy(model)).fold_in(history)
    expected = score_users(folded, USERS, n_items)

    bound, indexes, items = model.bind_queries(queries), np.arange(len(USERS)), np.arange(n_items)
    assert score_users(bound, indexes, n_items) == pytest.approx(expected, abs=1e-4)
    actual = mm.predict_pairs(bound, mm.Grid(indexes, items).pairs, 0)
    values, fallback = mm.predict_pairs(folded, mm.Grid(USERS, items).pairs, 0)
    assert actual.values == pytest.approx(values, abs=1e-4)
    assert np.array_equal(actual.fallback, fallback)
    weights = [sum(r.weight for r in m.explain(u, 4)) for m, u in [(bound, 1), (folded, USERS[1])]]
    assert weights[0] == pytest.approx(weights[1], abs=1e-4)

    for batch in [*indexes[:, None], indexes[1::2]]:
        scores = score_users(model.bind_queries(queries.select(batch)), range(len(batch)), n_items)
        assert scores == pytest.approx(expected[batch], abs=1e-4)
    assert np.array_equal(score_users(model, np.arange(N_USERS), n_items), before)

    for name, value in vars(bound).items():
        if isinstance(value, np.ndarray) and value is not vars(model)[name]:
            assert len(value) in (len(queries), len(queries.ratings)), name
        elif isinstance(value, np.ndarray) and name != "k":  # `ease` has a users x users inverse
            assert len(value) != N_USERS, name
    if (sparse := model.sparse_scores()) is not None:
        bound_weights = get_sparse_scores(bound, queries.ratings).weights
        assert bound_weights is sparse.weights or not len(sparse.weights.values)


@pytest.mark.parametrize("model", [GraphFilter(), UserKnn(k=2)], ids=lambda model: model.name)
def test_bind_queries_matches_fold_in_on_sparse_data(model):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((600, 400)) < 0.008)
    times = rng.integers(10**9, size=len(users))
    known = mm.Ratings.from_unsorted(users, items, np.ones(len(users)), times, implicit=True)
    model = fit_copy(model, known.select(known.users != NEW_USER))
    history = known.select(np.isin(known.users, USERS))
    actual = model.score_queries(make_queries(history), np.arange(known.n_items))
    model.fold_in(history)
    assert actual == pytest.approx(score_users(model, USERS, known.n_items), abs=1e-5)


def test_item_knn_computes_similarities_once(monkeypatch):
    train, history = make_data()
    model, queries = fit_copy(ItemKnnBaseline(), train), make_queries(history)
    expected = model.score_queries(queries, np.arange(30))
    with monkeypatch.context() as patch:
        patch.delattr(Similarities, "compute_batch")
        assert np.array_equal(model.score_queries(queries, np.arange(30)), expected)

    monkeypatch.setattr(mm, "memory_limit", lambda: 32)
    uncached = fit_copy(model, train)
    assert np.array_equal(uncached.score_queries(queries, np.arange(30)), expected)
    assert uncached.neighbours.similarities.ranked_rows is None


@dataclass
class StaticModel(mm.Recommender):
    name = "static"
    rank_only = True

    def fit(self, train, rng):
        pass

    def predict(self, pairs):
        return np.sin(pairs.users + 2.0 * pairs.items)


class QueryModel(StaticModel):
    def score_queries(self, queries, items):
        return queries.ratings.csr.toarray()[:, items]


class FoldInModel(Baseline):
    def fold_in(self, history):
        super().fold_in(history)


class UnbindableModel(StaticModel):
    def bind_queries(self, queries):
        return None


@pytest.mark.parametrize("ensemble", [Hybrid, Rerank])
@pytest.mark.parametrize("member", [FoldInModel(), UnbindableModel()])
def test_ensemble_returns_none_if_member_requires_fold_in(ensemble, member):
    train, history = make_data()
    model = fit_copy(ensemble([ItemMean(), member]), train)
    assert model.bind_queries(make_queries(history)) is None


def test_hybrid_binds_members_without_bind_queries():
    train, history = make_data()
    model = fit_copy(Hybrid([StaticModel(), QueryModel()]), replace(train, implicit=True))
    model.weights[:] = [1, 2, 0]
    bound, indexes = model.bind_queries(make_queries(history)), np.array([5, 0, 2, 0])
    expected = score_users(StaticModel(), USERS, 30) + 2 * history.csr.toarray()[USERS]
    grid = mm.Grid(indexes, np.arange(30))
    assert bound.score_all(grid) == pytest.approx(expected[indexes])
    assert bound.predict(grid.pairs).values == pytest.approx(expected[indexes].ravel())


@pytest.mark.parametrize("ensemble", [Hybrid, Rerank])
def test_ensemble_learns_from_new_users_under_next_split(ensemble):
    sessions, steps = np.divmod(np.arange(4000), 4)
    items = (np.random.default_rng(0).integers(50, size=1000)[sessions] + steps) % 50
    times = 10**9 + 3600 * sessions + steps
    frame = pd.DataFrame({"user": sessions, "item": items, "timestamp": times})
    model = ensemble([Popularity(), Rp3beta(), Markov()])
    result = mm.run_rec(data=frame, model=[model], split="next", seen="allow", metric="hit-rate@1")
    assert result.rows[0].metrics["hit-rate@1"] > 0.95
