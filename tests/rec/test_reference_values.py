"""End-to-end runs, from files to result rows, against independently computed values."""

import pytest

import matchmark as mm

MOVIELENS_100K = {
    "global-mean": {"rmse": 1.153676},
    "user-mean": {"rmse": 1.062995},
    "item-mean": {
        "rmse": 1.033411,
        "mae": 0.827568,
        "auc": 0.722766,
        "prediction-coverage": 0.9984,
    },
    "baseline:method=means": {"rmse": 0.977211},
    "baseline": {"rmse": 0.959944},
    "popularity": {
        "precision@10": 0.213596,
        "recall@10": 0.118010,
        "ndcg@10": 0.245068,
        "map@10": 0.057511,
        "mrr@10": 0.455310,
        "hit-rate@10": 0.782895,
        "coverage@10": 0.030909,
        "diversity@10": 0.765558,
    },
}


def test_movielens_100k_metrics_match_reference(real_data):
    directory = real_data / "ml-100k"
    files = {
        "data": directory / "u1.base",
        "test": directory / "u1.test",
        "items": directory / "u.item",
    }
    result = mm.run_rec(**files, model=list(MOVIELENS_100K))

    [data] = result.inputs
    assert (data.name, data.users, data.items, data.ratings) == ("u1.base", 943, 1682, 100_000)
    assert result.protocols[0].facts["ranked-users"] == 456
    for row in result.rows:
        expected = MOVIELENS_100K[row.spec]
        tolerance = 0.002 if row.spec == "popularity" else 1e-6
        assert {name: row.metrics[name] for name in expected} == pytest.approx(
            expected, abs=tolerance
        )
        assert row.split == "given"


def test_audit_reports_cold_start_and_ties_on_ml_small():
    result = mm.run_rec(model=["item-mean"], split=["temporal", "holdout"])
    temporal, holdout = ({d.code: d.parameters for d in p.diagnostics} for p in result.protocols)
    assert temporal["unseen-users"]["rate"] == pytest.approx(0.83, abs=0.005)
    assert not holdout.keys() & {"unseen-users", "unseen-items"}
    assert holdout["once-rated"]["rates"].keys() == {"item-mean"}
    assert holdout["tied"]["rates"] == pytest.approx({"item-mean": 1}, abs=0.005)


@pytest.mark.parametrize(
    ("options", "ndcg"),
    [
        ({"seen": "exclude"}, 0.1116),
        ({"seen": "allow"}, 0.1744),
        ({"test_users": "warm", "seen": "exclude"}, 0.1198),
        ({"target": "purchase", "seen": "exclude"}, 0.0735),
        ({"target": "purchase", "seen": "allow"}, 0.1369),
    ],
)
def test_shop_log_ndcg_matches_reference(real_data, options, ndcg):
    result = mm.run_rec(
        data=real_data / "shop" / "events.csv.gz",
        split="temporal:at=2026-05-18",
        model="ease:reg=250,strength=binary",
        metric="ndcg@10",
        **options,
    )
    facts = result.protocols[0].facts
    assert (facts["train-events"], facts["train"]) == (149_618, 57_277)
    assert result.rows[0].metrics["ndcg@10"] == pytest.approx(ndcg, abs=0.002)
