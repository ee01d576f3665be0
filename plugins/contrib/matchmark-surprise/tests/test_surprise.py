import matchmark_surprise
import numpy as np
import pandas as pd
import pytest
import surprise

import matchmark as mm
from matchmark import testing


@pytest.mark.parametrize("model", matchmark_surprise.matchmark_recommenders(), ids=lambda m: m.name)
def test_model_passes_conformance_checks(model):
    testing.check(model)


def test_rmse_matches_surprise():
    ratings = testing.sample_ratings(n_users=80, n_items=60)
    frame = pd.DataFrame({"user": ratings.users, "item": ratings.items, "rating": ratings.values})
    is_test = np.arange(len(frame)) % 5 == 0
    train, test = frame[~is_test], frame[is_test]
    peers = {
        "surprise-baseline:reg_i=3": surprise.BaselineOnly({"reg_i": 3}),
        "surprise-knn-baseline:k=60,user_based=false": surprise.KNNBaseline(
            60, sim_options={"user_based": False}
        ),
        "surprise-slope-one": surprise.SlopeOne(),
    }

    result = mm.run_rec(data=train, test=test, model=list(peers), metric="rmse", no_cache=True)

    trainset = surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset()
    for row, peer in zip(result.rows, peers.values(), strict=True):
        predictions = peer.fit(trainset).test(test.itertuples(index=False))
        assert row.metrics["rmse"] == pytest.approx(surprise.accuracy.rmse(predictions))


def test_svd_outperforms_baseline():
    models = ["surprise-svd:n_epochs=30,reg_all=0.08,lr_all=0.01", "surprise-baseline"]
    svd, baseline = mm.run_rec(model=models, no_cache=True).rows
    assert svd.metrics["rmse"] < baseline.metrics["rmse"]


def fit_predict(model, train, pairs):
    model.fit(train, np.random.default_rng(0))
    return model.predict(pairs).values


def test_slope_one_preserves_fractional_ratings():
    train = mm.Ratings([0, 0, 1], [0, 1, 0], [1.0, 1.5, 2.0], 2, 2)
    # The example of Lemire and Maclachlan (2005): 2 + (1.5 - 1).
    assert fit_predict(matchmark_surprise.SlopeOne(), train, mm.Pairs([1], [1])) == [2.5]


@pytest.mark.parametrize("step", [0.5, 0.1])
def test_co_clustering_is_scale_equivariant(step):
    ratings = testing.sample_ratings(n_users=80, n_items=60)
    ratings = ratings.with_values(np.round(ratings.values))
    pairs, model = mm.Pairs(ratings.users, ratings.items), matchmark_surprise.CoClustering()
    scaled = fit_predict(model, ratings.with_values(ratings.values * step), pairs)
    model.truncates = False  # unmodified Surprise, which is correct for integer ratings
    assert scaled == pytest.approx(step * fit_predict(model, ratings, pairs), abs=1e-5)
