from dataclasses import replace

import numpy as np
import pytest

import matchmark as mm
from matchmark import testing
from matchmark.rec.data.training_set import TrainingSet
from matchmark.rec.evaluation.validation import LazyValidation
from matchmark.rec.splitting.targets import FoldConfig
from matchmark.testing.model_checks import check_fold_in
from matchmark_protocols.random_splits import NewUsers
from matchmark_recommenders.averages import ItemMean, UserMean
from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.bellkor import Bellkor
from matchmark_recommenders.cluster import Cluster
from matchmark_recommenders.content.content import Content
from matchmark_recommenders.factors.bayes_mf import BayesMf
from matchmark_recommenders.factors.bpr import Bpr
from matchmark_recommenders.factors.ials import Ials
from matchmark_recommenders.factors.mf import Mf
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.factors.mf_time import MfTime
from matchmark_recommenders.hybrid import Hybrid
from matchmark_recommenders.linear.ease import Ease
from matchmark_recommenders.linear.graph_filter import GraphFilter
from matchmark_recommenders.neighbours.knn import ItemKnn, ItemKnnBaseline, UserKnn, UserKnnBaseline
from matchmark_recommenders.neighbours.learned_knn import ItemKnnLearned
from matchmark_recommenders.non_personalised import Popularity, Random

EXACT_MODELS = [
    UserMean(),
    Baseline(),
    Baseline(method="means"),
    Content(),
    Ease(),
    GraphFilter(),
    ItemKnn(),
    ItemKnn(weighted=False),
    ItemKnnBaseline(),
    ItemKnnLearned(),
    UserKnn(),
    UserKnn(center=False),
    UserKnn(similarity="jaccard"),
    UserKnnBaseline(),
    Mf(),
    MfBias(),
    MfTime(),
    BayesMf(sweeps=16),
    Bellkor(),
]
APPROXIMATE_MODELS = [
    Cluster(),
    Ials(),
    Bpr(),
    UserKnn(search="lsh", candidates=8),
    ItemKnn(search="lsh", candidates=8),
    Hybrid([MfBias(), ItemMean()]),
]


def fit_copy(model, train):
    model = replace(model)
    model.fit(train, np.random.default_rng(0))
    return model


def make_grid(ratings):
    return ratings.grid(np.arange(ratings.n_users), np.arange(ratings.n_items))


def split_history(known):
    """Exclude users 0 to 4 from training, and half the items of users 5 to 9."""
    trained = (known.users >= 10) | (known.users >= 5) & (known.items % 2 == 0)
    return known.select(trained), known.select(known.users < 10)


@pytest.mark.parametrize("model", EXACT_MODELS + APPROXIMATE_MODELS, ids=lambda model: model.name)
def test_fold_in_passes_conformance_check(model):
    check_fold_in(model)


@pytest.mark.parametrize("model", EXACT_MODELS, ids=lambda model: model.name)
def test_fold_in_of_training_rows_preserves_scores(model):
    train = testing.sample_ratings()
    model = fit_copy(model, train)
    before = model.score_all(make_grid(train))
    model.fold_in(train.select(train.users < 10))
    assert model.score_all(make_grid(train)) == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize("n_items", [30, 60], ids=["primal", "dual"])
def test_ease_fold_in_uses_fitted_weights(n_items):
    known = testing.sample_ratings(n_items=n_items)
    train, history = split_history(known)
    model = fit_copy(Ease(reg=20, strength="raw"), train)
    model.fold_in(history)
    x = train.csr.toarray()
    p = np.linalg.inv(x.T @ x + 20 * np.eye(n_items))
    expected = known.csr.toarray() @ (np.eye(n_items) - p / p.diagonal())
    assert model.score_all(make_grid(known))[:15] == pytest.approx(expected[:15], abs=1e-3)
    assert sum(r.weight for r in model.explain(1, 2)) == pytest.approx(expected[1, 2], abs=1e-3)


def test_ials_fold_in_solves_normal_equations():
    train, history = split_history(testing.sample_ratings())
    model = fit_copy(Ials(factors=5, reg=2, alpha=0.5, strength="raw"), train)
    q = model.item_factors().astype(float)
    model.fold_in(history)
    for user, row in enumerate(history.csr.toarray()[:10]):
        weighted = q.T * (1 + 0.5 * row)
        p = np.linalg.solve(weighted @ q + 2 * np.eye(5), weighted @ (row > 0))
        assert model.score_all(make_grid(train))[user] == pytest.approx(q @ p, abs=1e-4)


@pytest.mark.parametrize("search", ["exact", "lsh"])
def test_user_knn_fold_in_uses_training_users_as_neighbours(search):
    train, history = split_history(replace(testing.sample_ratings(), implicit=True))
    model = fit_copy(UserKnn(k=100, search=search, candidates=8), train)
    model.fold_in(history)
    x, h = 1.0 * (train.csr.toarray() > 0), 1.0 * (history.csr.toarray()[:10] > 0)
    cosines = h @ x.T / np.sqrt(np.outer(h.sum(axis=1), x.sum(axis=1).clip(1)))
    np.fill_diagonal(cosines, 0)
    assert model.score_all(make_grid(train))[:10] == pytest.approx(cosines @ x, abs=1e-4)


@pytest.mark.parametrize(
    "model",
    # The sample's users differ only in latent factors, which biases and Jaccard cannot capture.
    [
        m
        for m in EXACT_MODELS[3:] + APPROXIMATE_MODELS
        if not m.rank_only and m != UserKnn(similarity="jaccard")
    ],
    ids=lambda model: model.name,
)
def test_fold_in_reduces_error_for_new_users(model):
    known = testing.sample_ratings(n_users=200, n_items=60)
    is_new, is_test = known.users < 40, known.items % 5 == 0
    model, test = fit_copy(model, known.select(~is_new)), known.select(is_new & is_test)

    def compute_mse():
        return np.square(mm.predict_pairs(model, test.pairs, 0).values - test.values).mean()

    before = compute_mse()
    model.fold_in(known.select(is_new & ~is_test))
    assert compute_mse() < 0.95 * before


@pytest.mark.parametrize(
    "model",
    [Random(), Popularity(), ItemMean(), *EXACT_MODELS[1:], *APPROXIMATE_MODELS],
    ids=lambda model: model.name,
)
def test_only_feature_models_score_new_items_without_fallback(model):
    train = testing.sample_ratings()
    pair = train.grid(np.array([0]), np.array([train.n_items - 1])).pairs
    (fallback,) = mm.predict_pairs(fit_copy(model, train), pair, 0).fallback
    assert fallback == (model.name not in ("content", "bayes-mf", "hybrid"))


def test_hybrid_folds_in_validation_history_before_fitting_weights():
    train = testing.sample_ratings(n_users=300)
    validation = LazyValidation(train.source_events, NewUsers(test=0.5), FoldConfig())
    train = TrainingSet.from_ratings(train, validation=validation)
    model = fit_copy(Hybrid([ItemMean(), ItemKnnBaseline()]), train)
    item_mean, neighbours, *_ = model.weights[0]
    assert neighbours > 0.8 > item_mean


def compute_shop_ndcg(real_data, **options):
    result = mm.run_rec(data=real_data / "shop" / "events.csv.gz", metric="ndcg@10", **options)
    return {row.spec: row.metrics["ndcg@10"] for row in result.rows}


def test_fold_in_outperforms_popularity_for_new_shop_users(real_data):
    ndcg = compute_shop_ndcg(
        real_data, split="new-users", model=["ease", "ials", "bpr", "popularity"]
    )
    assert min(ndcg["ease"], ndcg["ials"], ndcg["bpr"]) > 1.8 * ndcg["popularity"]


def test_new_shop_items_improve_content_and_preserve_other_metrics(real_data):
    options = {
        "items": real_data / "shop" / "catalogue.csv",
        "split": "temporal:at=2026-05-18",
        "model": ["content", "random", "popularity", "item-knn", "user-knn", "ials", "ease"],
    }
    without, with_new = (
        compute_shop_ndcg(real_data, new_items=is_new, **options) for is_new in (False, True)
    )
    assert with_new.pop("content") > without.pop("content")
    assert with_new == without
