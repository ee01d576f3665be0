"""Accuracy of the factor models' default hyperparameters on real data."""

import matchmark as mm


def evaluate_models(metric, models, **options):
    result = mm.run_rec(model=models, metric=metric, **options)
    assert not result.failed
    return {row.spec: row.metrics[metric] for row in result.rows}


def get_movielens_paths(real_data, **names):
    names |= {"items": "u.item", "users": "u.user"}
    return {option: real_data / "ml-100k" / name for option, name in names.items()}


def test_factor_models_meet_rmse_targets_on_movielens_100k(real_data):
    targets = {"mf": 0.940, "mf-bias": 0.925, "bayes-mf": 0.895, "hybrid": 0.886}
    files = get_movielens_paths(real_data, data="u1.base", test="u1.test")
    errors = evaluate_models("rmse", [*targets, "mf-time", "bellkor"], **files)
    assert {spec: errors[spec] for spec in targets if errors[spec] > targets[spec]} == {}
    assert max(errors["mf-time"], errors["bellkor"]) < errors["mf-bias"]
    assert min(errors, key=errors.get) == "hybrid"


def test_hybrid_outperforms_baseline_on_cold_items(real_data):
    blend = "hybrid:members=[mf-bias(factors=50),content]"
    files = get_movielens_paths(real_data, data="u.data")
    errors = evaluate_models("rmse", [blend, "baseline"], split="cold-items", **files)
    assert errors[blend] < errors["baseline"] - 0.02


def test_mf_bias_outperforms_baseline_on_bundled_data():
    errors = evaluate_models("rmse", ["mf-bias", "baseline"])
    assert errors["mf-bias"] < errors["baseline"] - 0.01


def test_top_k_models_outperform_popularity(real_data):
    lastfm = {"data": real_data / "lastfm" / "user_artists.dat", "implicit": True}
    for files in lastfm, get_movielens_paths(real_data, data="u1.base", test="u1.test"):
        ndcg = evaluate_models("ndcg@10", ["ials", "bpr", "ease", "popularity"], **files)
        assert min(ndcg["ials"], ndcg["bpr"], ndcg["ease"]) > 1.5 * ndcg["popularity"]
