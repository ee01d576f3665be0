"""Validation of the values that a plugin returns."""

from types import SimpleNamespace

import numpy as np
import pytest

import matchmark as mm
from matchmark import testing
from support import CASES, run_cli

DATA = "synthetic:users=50,items=30,ratings=600"
DUPLICATES = CASES / "plugins" / "duplicate_candidates.py"


class ItemCounts(mm.Recommender):
    rank_only = True

    def fit(self, train, rng):
        self.train = train

    def predict(self, pairs):
        return self.train.item_counts[pairs.items]


def test_duplicate_candidates_count_once():
    result = mm.run_rec(plugin=DUPLICATES, model="two-sources", split="holdout", metric="ndcg@10")
    assert result.rows[0].metrics["ndcg@10"] == pytest.approx(0.1394, abs=5e-5)


def test_plugins_check_rejects_duplicate_candidates():
    completed = run_cli("plugins", "check", "two-sources", "--plugin", DUPLICATES)
    assert completed.code == 1
    assert "listed: listed returned 1140 duplicate" in completed.out  # 38 users x 30 items


def test_checks_of_absent_methods_are_not_reported():
    optional = {"fold-in", "listed", "pruning", "sparse-scores", "explain"}
    assert optional.isdisjoint(verdict.check for verdict in testing.verdicts(ItemCounts))
    assert "fold-in" in set(mm.check_plugins("baseline")["check"])


def test_tensors_with_gradients_are_detached():
    class Tensor:
        def __init__(self, values):
            self.values = values

        def detach(self):
            return SimpleNamespace(cpu=lambda: self.values)

    class TensorCounts(ItemCounts):
        def predict(self, pairs):
            return Tensor(super().predict(pairs))

        def score_all(self, grid):
            return Tensor(self.predict(grid.pairs).values.reshape(grid.shape))

    testing.check(TensorCounts)
    rows = mm.run_rec(data=DATA, model=[TensorCounts, ItemCounts], in_process=True).rows
    assert rows[0].metrics == rows[1].metrics != {}


def make_sparse_scores(model):
    rows = model.train.by_user
    return mm.SparseScores(np.zeros(30), rows._replace(starts=rows.starts * 2), model.train.by_item)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"listed": lambda _, users: np.full((len(users), 2), 30)}, "item 30"),
        ({"listed": lambda _, users: np.full((len(users), 2), -2)}, "item -2"),
        ({"listed": lambda _, users: np.ones((len(users), 2))}, "dtype float64"),
        ({"listed": lambda _, users: np.arange(3)}, "shape (3,)"),
        ({"serves": lambda _, users: users}, "serves returned int32"),
        ({"item_factors": lambda _: np.ones((3, 2))}, "shape (3, 2)"),
        ({"batch_by": "items", "pruning": lambda _: mm.Pruning([1], None)}, "shape (1,)"),
        ({"least_batch": 0}, "least_batch=0"),
        ({"sparse_scores": make_sparse_scores}, "starts that ascend"),
    ],
)
def test_malformed_model_output_fails_the_row(members, expected):
    model = type("Malformed", (ItemCounts,), members)
    [row] = mm.run_rec(data=DATA, model=model, metric="ndcg@5", in_process=True).rows
    assert row.status == "error"
    assert expected in row.message


@pytest.mark.parametrize("mean", [mm.Mean([0, 1], [1.0]), mm.Mean([-1], [1.0])])
def test_malformed_mean_fails_the_row(mean):
    class Malformed(mm.RatingMetric):
        higher_is_better = True

        def measure(self, scored):
            return mean

    [row] = mm.run_rec(data=DATA, model="baseline", metric=Malformed, in_process=True).rows
    assert row.status == "error"
    assert "Mean" in row.message
