"""The two-stage ranker."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark.rec.contracts.split import GivenSplit
from matchmark.rec.evaluation.validation import create_training_set
from matchmark.rec.splitting.folds import plan_folds
from matchmark.rec.splitting.targets import FoldConfig
from matchmark_recommenders.non_personalised import Random
from matchmark_recommenders.rerank.ranker import Network
from matchmark_recommenders.rerank.rerank import Rerank
from support import make_ratings_frame


def test_gradient_matches_finite_differences_of_softmax_loss():
    rng = np.random.default_rng(0)
    network = Network(*(rng.normal(size=shape) for shape in [(3, 4), 4, 4, 3]))
    x, present = rng.normal(size=(2, 5, 3)), np.arange(5) < np.array([[5], [3]])
    hits = np.array([[1, 0, 0, 1, 0], [0, 1, 0, 0, 0]], bool)

    def compute_loss():
        z = np.where(present, network.compute_scores(x), -np.inf)
        log_softmax = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
        return -np.mean([row[hit].mean() for row, hit in zip(log_softmax, hits, strict=True)])

    for weights, gradient in zip(network, network.compute_gradient(x, present, hits), strict=True):
        before = compute_loss()
        weights += (step := 1e-6 * rng.normal(size=weights.shape))
        assert compute_loss() - before == pytest.approx(np.sum(gradient * step), rel=1e-3)


def test_reranker_is_independent_of_test_set():
    frame = make_ratings_frame(300, 60).drop(columns="rating")

    def fit_reranker(test):
        data = mm.read_dataset(frame[600:], test)
        plan = plan_folds(data.events, split := GivenSplit(data.given_test), "", FoldConfig())[0]
        model = Rerank()
        model.fit(
            create_training_set(plan.build_fold(), split.for_validation()), np.random.default_rng(0)
        )
        return [*model.ranker.network, model.score_all(mm.Grid(np.arange(300), np.arange(60)))]

    for first, second in zip(fit_reranker(frame[:300]), fit_reranker(frame[300:600]), strict=True):
        assert np.array_equal(first, second)


@dataclass
class AnticorrelatedModel(mm.Recommender):
    """Scores the items of the user's group lowest."""

    name = "backwards"
    rank_only = True

    def fit(self, train, rng):
        pass

    def predict(self, pairs):
        return 1.0 + (pairs.users % 4 != pairs.items % 4)


def test_reranker_inverts_anticorrelated_member():
    users, items = np.nonzero(np.random.default_rng(0).random((400, 40)) < 0.3)
    frame = pd.DataFrame({"user": users, "item": items})[users % 4 == items % 4]
    frame = pd.concat([frame, pd.DataFrame({"user": range(400), "item": np.arange(400) % 40})])
    models = [AnticorrelatedModel(), Rerank([AnticorrelatedModel(), Random()])]
    member, rerank = mm.run_rec(data=frame, model=models, metric="recall@10").rows
    assert member.metrics["recall@10"] < 0.1
    assert rerank.metrics["recall@10"] > 0.95  # each group has ten items
