"""Invariants of `Events` and `Ratings`, and the state that a model receives in tuning."""

import logging
from dataclasses import dataclass
from importlib import metadata

import numpy as np
import pytest

import matchmark as mm

DATA = "synthetic:users=50,items=30,ratings=600"


def make_ratings(**fields):
    users, items, times = [0, 0, 0, 0, 1], [2, 1, 2, 0, 1], [1, 2, 3, 4, 5]
    return mm.Events.from_unsorted(users, items, np.ones(5), times, **fields).collapse_pairs()


@pytest.mark.parametrize("undated", [False, True])
def test_select_preserves_sequences_of_selected_pairs(undated):
    ratings = make_ratings(undated=undated)
    assert ratings.select(ratings.items > 0).sequences[0].tolist() == [2, 1, 2]


@pytest.mark.parametrize("implicit", [False, True])
def test_with_values_preserves_sequences(implicit):
    ratings = make_ratings(undated=True, implicit=implicit).with_values(np.arange(4.0))
    assert ratings.sequences[0].tolist() == [2, 1, 2, 0]
    assert ratings.source_events.collapse_pairs().values.tolist() == [0, 1, 2, 3]


def test_from_unsorted_permutes_kinds():
    events = mm.Events.from_unsorted([1, 0], [0, 0], [1, 1], kinds=[0, 1], kind_names=("a", "b"))
    assert events.kinds.tolist() == [1, 0]


@dataclass
class ShiftedMean(mm.Recommender):
    makes_lists = False
    needs_validation = True
    search_space = {"shift": [0.0, 2.0]}
    shift: float = 1.0

    def fit(self, train, rng):
        logging.getLogger("folds").warning("%s", (train.fold, train.for_validation))
        assert train.validation.train.fold == train.fold
        self.value = train.mean + self.shift

    def predict(self, pairs):
        return np.full(len(pairs), self.value)


def test_tuning_passes_fold_number_to_models(caplog):
    result = mm.tune(data=DATA, model=ShiftedMean, split="kfold:k=2", metric="rmse", repeats=1)
    assert not result.failed
    assert set(caplog.messages) == {str(((n, 2), flag)) for n in (1, 2) for flag in (True, False)}


def test_tuning_skips_top_k_metrics_for_model_without_lists():
    result = mm.tune(data=DATA, model=ShiftedMean, metric=["ndcg@10", "rmse"])
    assert {trial.metric for trial in result.tuning} == {"rmse"}
    assert result.rows[0].parameters == {"shift": "0"}


def test_result_records_optuna_version_only_if_used():
    options = {"data": DATA, "model": "baseline", "metric": "rmse", "candidates": 2}
    assert mm.tune(search="optuna", **options).versions["optuna"] == metadata.version("optuna")
    assert "optuna" not in mm.tune(**options).versions
