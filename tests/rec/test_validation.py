"""`train.validation` is held out from the training set with the run's split."""

import numpy as np
import pytest

import matchmark as mm
from matchmark.testing import sample_ratings
from matchmark_recommenders.averages import GlobalMean
from support import make_ratings_frame


def to_pair_set(ratings):
    return set(zip(ratings.users.tolist(), ratings.items.tolist(), strict=True))


class ValidationSpy(GlobalMean):
    name = "validation-spy"
    needs_validation = True

    def fit(self, train, rng):
        super().fit(train, rng)
        for outer in train, train.validation.train:
            inner, held_out = outer.validation.train, outer.validation.test
            assert to_pair_set(inner) | to_pair_set(held_out) == to_pair_set(outer)
            assert (
                len(held_out) == len(outer) - len(inner) == pytest.approx(len(outer) / 5, rel=0.5)
            )
        self.is_temporal = inner.times.max() < held_out.times.min()
        self.is_item_disjoint = not set(inner.items) & set(held_out.items)

    def predict(self, pairs):
        return np.full(len(pairs), 2 + self.is_temporal + 2 * self.is_item_disjoint)


class MeanPrediction(mm.RatingMetric):
    name = "mean-prediction"
    higher_is_better = True

    def measure(self, scored):
        return scored.predicted.mean()


def test_nested_validation_sets_use_split_of_run():
    frame, options = make_ratings_frame(), {"model": ValidationSpy, "metric": MeanPrediction}
    splits = ["holdout", "temporal:at=2004-01-01", "cold-items"]
    rows = mm.run_rec(data=frame, split=splits, **options).rows
    rows += mm.run_rec(data=frame[200:], test=frame[:200], **options).rows
    assert [row.metrics.get("mean-prediction", row.message) for row in rows] == [2, 3, 4, 2]


def test_validation_score_equals_metric_on_validation_set():
    validation, model = mm.with_validation(sample_ratings()).validation, GlobalMean()
    model.fit(validation.train, None)
    errors = validation.test.values - validation.train.values.mean()
    assert validation.score(model, "rmse") == pytest.approx(np.sqrt(np.mean(errors**2)))
    hits = validation.lists(model, 3).hits
    assert validation.score(model, "precision@3") == pytest.approx(hits.mean())


def test_derived_ratings_have_no_validation_set():
    train = mm.with_validation(sample_ratings())
    assert train.select(train.users > 3).validation is None
    assert train.with_values(-train.values).validation is None
