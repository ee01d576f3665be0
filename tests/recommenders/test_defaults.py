"""Default hyperparameters on rarely rated items, on noisy ratings and on clean ratings."""

import numpy as np
import pytest

import matchmark as mm
from matchmark_datasets.ml_small import MlSmall
from matchmark_recommenders.baseline import Baseline
from matchmark_recommenders.bellkor import Bellkor
from matchmark_recommenders.factors import descent, mf, mf_bias
from matchmark_recommenders.factors._kernels import sgd
from matchmark_recommenders.factors.mf import Mf
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.factors.mf_time import MfTime
from matchmark_recommenders.neighbours.knn import ItemKnn, ItemKnnBaseline, UserKnn, UserKnnBaseline
from recommenders.synthetic import compute_rmse, fit_model, make_grid, make_ratings, split_ratings

SGD_MODELS = [Mf, MfBias, MfTime, Bellkor]


@pytest.fixture(scope="module")
def ml_small():
    return MlSmall().load().ratings


@pytest.fixture(scope="module")
def ml_100k(real_data):
    rows = np.loadtxt(real_data / "ml-100k" / "u.data", dtype=int)
    return mm.Ratings.from_unsorted(*rows.T)


def compute_hit_lift(model, train, test):
    """Return the top-10 hits of every third user, divided by those of a random ranking."""
    users = np.arange(0, train.n_users, 3)
    relevant = test.csr[users].toarray() >= 4
    candidate = (train.csr[users].toarray() == 0) & (train.item_counts > 0)
    scores = model.score_all(train.grid(users, np.arange(train.n_items)))
    top = np.argpartition(np.where(candidate, -scores, np.inf), 10)[:, :10]
    random_hits = 10 * (relevant & candidate).sum(axis=1) / candidate.sum(axis=1)
    return np.take_along_axis(relevant, top, axis=1).sum() / random_hits.sum()


@pytest.mark.parametrize("data", ["ml_small", "ml_100k"])
@pytest.mark.parametrize("cls", [UserKnn, ItemKnn, UserKnnBaseline, ItemKnnBaseline])
def test_damped_knn_outranks_random_without_rmse_regression(cls, data, request):
    model, split = cls(), split_ratings(request.getfixturevalue(data))
    assert compute_rmse(model, *split) <= compute_rmse(cls(damping=0), *split)
    assert compute_hit_lift(model, *split) >= 5


@pytest.mark.parametrize("cls", SGD_MODELS)
@pytest.mark.parametrize(("noise", "shift"), [(1 / 3, 0), (1 / 2, -3.3)])
def test_sgd_is_no_worse_than_baseline_on_noisy_ratings(cls, noise, shift, ml_100k):
    rng, size = np.random.default_rng(0), len(ml_100k)
    values = np.where(rng.random(size) < noise, rng.integers(1, 6, size), ml_100k.values)
    split = split_ratings(ml_100k.with_values(values + shift))
    assert compute_rmse(cls(), *split) < compute_rmse(Baseline(), *split) + 0.002


@pytest.mark.parametrize("cls", SGD_MODELS)
def test_sgd_outperforms_baseline_on_small_training_set(cls, ml_small):
    split = split_ratings(ml_small, np.arange(len(ml_small)) % 20 > 0)
    assert compute_rmse(cls(), *split) < compute_rmse(Baseline(), *split)


@pytest.mark.parametrize("cls", SGD_MODELS)
def test_early_stopping_matches_fixed_epochs_on_clean_ratings(cls, ml_small):
    for split in split_ratings(ml_small), split_ratings(make_ratings()):
        assert compute_rmse(cls(), *split) < compute_rmse(cls(epochs=40), *split) + 0.002


@pytest.mark.parametrize("cls", [Mf, MfBias, Bellkor])
def test_sgd_equals_baseline_with_empty_validation_set(cls):
    train = make_ratings(3, 3, density=1)
    scores = [fit_model(model, train).score_all(make_grid(train)) for model in (cls(), Baseline())]
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.parametrize("cls", SGD_MODELS)
def test_explicit_epochs_run_plain_sgd_on_all_ratings(cls, monkeypatch):
    train, epochs, original = make_ratings(), [], sgd.run_sgd_steps

    def record_step(users, items, lr, bias_lr, block):
        epochs.append((len(block.targets), lr))
        return original(users, items, lr, bias_lr, block)

    monkeypatch.setattr(sgd, "run_sgd_steps", record_step)
    for module in mf, mf_bias, descent:
        monkeypatch.setattr(module, "fit_biases", None)
    fit_model(cls(epochs=3, lr=0.005), train)
    assert epochs == [(len(train), np.float32(0.005))] * 3


@pytest.mark.parametrize(
    ("model", "max_lr"),
    [(mf_bias.MfBias(), 0.02), (mf_bias.MfBias(lr=0.015), 0.015), (mf.Mf(), 0.01)],
)
def test_only_mf_bias_doubles_small_learning_rate_on_large_data(model, max_lr, monkeypatch):
    lrs, original = [], sgd.run_sgd_steps

    def record_step(users, items, lr, bias_lr, block):
        lrs.append(lr)
        return original(users, items, lr, bias_lr, block)

    monkeypatch.setattr(sgd, "run_sgd_steps", record_step)
    monkeypatch.setattr(descent, "_FAST_MIN_RATINGS", 0)
    fit_model(model, make_ratings())
    assert (max(lrs), lrs[-1]) == pytest.approx((max_lr, model.lr / 10))
