"""Metric values depend only on the seed, and no test rating leaks into fitting or tuning."""

import numpy as np
import pytest

import matchmark as mm
from support import make_ratings_frame

MODELS = ["mf-bias", "mf", "random", "item-knn-baseline", "user-knn", "ials"]


def get_metrics(result):
    assert not result.failed
    return {row.spec: row.metrics for row in result.rows}


def test_metrics_are_independent_of_jobs_and_other_models():
    serial = get_metrics(mm.run_rec(model=MODELS, jobs=1, no_cache=True))
    assert get_metrics(mm.run_rec(model=MODELS[::-1], jobs=3, no_cache=True)) == serial
    # In the runs above, mf is in a near tie and gets 5 repeats.
    single_model = mm.run_rec(model="mf", jobs=4, no_cache=True, repeats=5)
    assert get_metrics(single_model)["mf"] == serial["mf"]


def make_split_options(invert):
    frame = make_ratings_frame()
    is_test = np.arange(len(frame)) % 5 == 0
    test = frame[is_test]
    return {
        "data": frame[~is_test],
        "test": test.assign(rating=12 - 2 * test.rating) if invert else test,
    }


class Fingerprint(mm.RatingMetric):
    name = "fingerprint"
    higher_is_better = True

    def measure(self, scored):
        return scored.predicted @ np.arange(len(scored.predicted))


def test_held_out_ratings_do_not_affect_fitted_models():
    options = {"metric": [Fingerprint, "train-rmse", "rmse"], "suite": "full"}
    before, after = (
        get_metrics(mm.run_rec(**make_split_options(invert), **options)) for invert in (False, True)
    )
    assert len(before) > 12
    for spec in before:
        assert before[spec].pop("rmse") != after[spec].pop("rmse")
        assert before[spec] == after[spec]


@pytest.mark.parametrize("search", ["grid", "optuna"])
def test_held_out_ratings_do_not_affect_tuning(search):
    options = {"model": "mf-bias", "sweep": {"reg": [0.001, 0.1, 10.0]}, "metric": "rmse"}
    before, after = (
        mm.tune(**make_split_options(invert), **options, search=search, candidates=6)
        for invert in (False, True)
    )
    assert before.tuning == after.tuning
    assert len(before.tuning) == (3 if search == "grid" else 6)
    assert before.rows[0].metrics != after.rows[0].metrics
