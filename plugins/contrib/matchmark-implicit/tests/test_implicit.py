import matchmark_implicit
import numpy as np
import pytest

import matchmark as mm
from matchmark import testing

MODELS = matchmark_implicit.matchmark_recommenders()
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Method expects CSR")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_model_passes_conformance_checks(model):
    testing.check(model)


@pytest.mark.parametrize("cls", MODELS, ids=lambda model: model.name)
def test_score_all_matches_library_scores(cls):
    train, model = testing.sample_ratings(), cls()
    model.fit(train, np.random.default_rng(0))
    items, scores = model._fitted.recommend(3, model._interactions[3].astype(float), N=5)
    assert model.score_all(mm.Grid([3], items))[0] == pytest.approx(scores, abs=1e-5)


def test_als_outperforms_popularity():
    models = ["implicit-als:factors=16,regularization=5", "popularity"]
    als, popularity = mm.run_rec(model=models, metric="ndcg@10", no_cache=True).rows
    assert als.metrics["ndcg@10"] > 1.3 * popularity.metrics["ndcg@10"]
