from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.experiment.sweeps import build_default_grid
from support import make_ratings_frame


@dataclass
class Constant(mm.Recommender):
    name = "constant"
    search_space = {"value": [1.0, 3.4, 5.0, 1e9]}
    value: float = 0.0

    def fit(self, train, rng):
        self.max_time = train.times.max()

    def predict(self, pairs):
        return np.full(len(pairs), self.value)


class TimeOrderChecker(Constant):
    name = "time-order-checker"

    def predict(self, pairs):
        assert pairs.times.min() > self.max_time
        return super().predict(pairs)


def test_tuning_selects_best_hyperparameters_per_fold():
    options = {"data": make_ratings_frame(), "metric": "rmse", "split": "kfold:k=3"}
    tuned = mm.tune(model=Constant, **options)
    assert [(t.fold, t.spec) for t in tuned.tuning if t.chosen] == [
        (fold, "constant:value=3.4") for fold in (1, 2, 3)
    ]
    assert sum(trial.value is None for trial in tuned.tuning) == 3
    assert tuned.rows[0].metrics == mm.run_rec(model=Constant(3.4), **options).rows[0].metrics
    assert "constant:value=3.4" in mm.render(tuned)


@pytest.mark.parametrize("split", ["temporal", "temporal:at=2004-01-01"])
def test_validation_set_uses_same_split_as_test_set(split):
    tuned = mm.tune(data=make_ratings_frame(), model=TimeOrderChecker, metric="rmse", split=split)
    assert sum(trial.value is not None for trial in tuned.tuning) == 4
    assert not tuned.failed


class FailingModel(Constant):
    name = "failing"

    def fit(self, train, rng):
        raise ValueError("injected fit failure")


def test_empty_or_failed_search_does_not_affect_other_rows():
    models = ["global-mean", FailingModel, Constant]
    result = mm.run_rec(data=make_ratings_frame(), model=models, metric="rmse", tune=True)
    assert {row.spec: row.status for row in result.rows} == {
        "global-mean": "ok",
        "constant (tuned)": "ok",
        "failing (tuned)": "error",
    }


def test_explicit_sweep_ignores_budget_and_reports_boundary():
    options = {"data": make_ratings_frame(), "model": Constant, "metric": "rmse", "candidates": 2}
    result = mm.tune(**options, sweep=["value=0.5,1", "value=2"])
    assert [trial.edges for trial in result.tuning] == [{}, {}, {"value": "highest"}]
    assert "highest value" in mm.render(result)


@pytest.mark.parametrize("budget", [1, 7, 500])
def test_default_grid_has_defaults_first_and_distinct_candidates(budget):
    registry, data = Registry(), make_ratings([1, 2, 3]).summary
    model = registry.configure("model", "item-knn")
    first, *others = build_default_grid(registry, model, data, budget, 0).variants
    assert first.model is model
    assert len({str(v.model.parameters) for v in (first, *others)}) == min(budget, 18)
    assert 1 + len(others) == min(budget, 18)


def make_ratings(values):
    return mm.Ratings.from_unsorted([0, 0, 1], [0, 1, 1], values)


@pytest.mark.parametrize(
    ("values", "keys"), [([1, 1, 1], {"reg"}), ([1, 2, 3], {"reg", "strength"})]
)
def test_default_grid_omits_ineffective_hyperparameters(values, keys):
    registry = Registry()
    model, data = registry.configure("model", "ease"), make_ratings(values).summary
    assert build_default_grid(registry, model, data, 24, 0).space.keys() == keys


def test_trials_are_independent_of_test_set():
    frame = make_ratings_frame()
    train, test = frame.iloc[100:], frame.iloc[:100]
    user, item, rating = frame.columns[:3]
    new_users = test.assign(**{user: "0" + test[user].astype(str), rating: 10 * test[rating]})
    new_items = test.assign(**{item: "0" + test[item].astype(str)})
    other_test = pd.concat([test[:20], new_users, new_items])
    datasets = [{"data": train, "test": test_set} for test_set in (test, other_test)]
    models = ["mf-bias", "ials", "ease"]
    result = mm.tune(data=datasets, model=models, metric=["rmse", "ndcg@10"], candidates=3)
    before, after = (
        [(t.spec, t.value, t.chosen) for t in result.tuning if t.input == data.name]
        for data in result.inputs
    )
    assert len(before) == 9 and before == after


def test_reuse_caches_by_ratings_and_key():
    counter = iter(range(9))
    calls = [([1, 2, 3], "a"), ([1, 2, 3], "a"), ([1, 2, 4], "a"), ([1, 2, 4], "b")]
    assert [mm.reuse(make_ratings(v), key, counter.__next__) for v, key in calls] == [0, 0, 1, 2]


def test_reuse_preserves_ease_scores():
    train = make_ratings([1, 2, 5])

    def compute_scores(spec):
        model = Registry().configure("model", spec).component
        model.fit(train, None)
        return model.predict(train.pairs).values.tolist()

    specs = ["ease:reg=1", "ease:reg=9", "ease:reg=9,strength=binary"]
    assert [*map(compute_scores, specs)] == [*map(compute_scores, specs[::-1])][::-1]
