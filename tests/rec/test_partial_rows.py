"""A model that fails during ranking keeps its rating metrics."""

import re

import pandas as pd
import pytest

import matchmark as mm
from matchmark.execution.local import pool
from support import make_ratings_frame, write_plugin

PLUGIN = """
@dataclass
class Ranker(Sound):
    name, cacheable = "ranker", True
    fault: str = ""
    def fit(self, train, rng):
        self.means = (mm.sum_by(train.items, train.values, train.n_items) + train.mean) / (
            train.item_counts + 1
        )
        rated = {(train.user_ids[u], train.item_ids[i]) for u, i in zip(train.users, train.items)}
        self.has_marker = MARKER_PAIR in rated
        if self.fault == "fit" and self.has_marker:
            raise ValueError("injected fit failure")
    def predict(self, pairs):
        return self.means[pairs.items]
    def score_all(self, grid):
        if self.fault == "crash":
            os._exit(5)
        if self.fault == "memory":
            raise MemoryError
        if self.fault in ("error", "fit") or (self.fault == "one-fold" and self.has_marker):
            raise ValueError("injected score_all failure")
        if self.fault == "hang":
            time.sleep(600)
        return np.tile(self.means[grid.items], (len(grid.users), 1))

class Seeded(Sound):
    name = "seeded"
    def fit(self, train, rng):
        self.mean = train.mean + rng.random() / 1000
    def score_all(self, grid):
        with Path(__file__).with_name("ranked").open("a") as log:
            log.write("x")
        raise ValueError("injected score_all failure")
"""
STATUS_BY_FAULT = {"crash": "crashed", "memory": "memory", "error": "error", "one-fold": "error"}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    directory = tmp_path_factory.mktemp("partial")
    make_ratings_frame().to_csv(directory / "ratings.csv", index=False)
    marker_pair = tuple(make_ratings_frame().iloc[0, :2])
    plugin = write_plugin(directory / "ranker.py", f"MARKER_PAIR = {marker_pair}\n{PLUGIN}")
    return {"data": directory / "ratings.csv", "plugin": plugin, "metric": ["rmse", "ndcg@5"]}


@pytest.fixture(scope="module")
def kfold_run(options):
    models = [
        "global-mean",
        "ranker",
        *(f"ranker:fault={fault}" for fault in (*STATUS_BY_FAULT, "fit")),
    ]
    export = options["data"].parent / "export"
    return mm.run_rec(model=models, split="kfold:k=2", export=export, **options), export


@pytest.mark.parametrize("fault", STATUS_BY_FAULT)
def test_ranking_failure_preserves_rating_metrics(kfold_run, fault):
    rows = {row.spec: row for row in kfold_run[0].rows}
    complete, row = rows["ranker"], rows[f"ranker:fault={fault}"]
    assert row.status == STATUS_BY_FAULT[fault]
    assert "ranking" in row.message
    for field in ("metrics", "intervals", "folds", "p_values"):
        assert getattr(row, field) == {"rmse": getattr(complete, field)["rmse"]}
    assert row.slices == {
        name: {"rmse": values["rmse"]}
        for name, values in complete.slices.items()
        if "rmse" in values
    }
    assert ("rank" in row.seconds, "tied" in row.audit) == (False, False)


def test_fit_failure_in_one_fold_discards_all_metrics(kfold_run):
    row = kfold_run[0].rows[-1]
    assert (row.metrics, row.intervals) == ({}, {})
    assert "injected fit failure" in row.message


def test_partial_row_exports_predictions_without_lists(kfold_run):
    complete, partial = kfold_run[1] / "ranker", kfold_run[1] / "ranker_fault=one-fold"
    assert sorted(file.name for file in partial.glob("*.csv")) == [
        "per-user.csv",
        "predictions.csv",
    ]
    assert (partial / "predictions.csv").read_text() == (complete / "predictions.csv").read_text()
    expected = pd.read_csv(complete / "per-user.csv").drop(columns="ndcg@5")
    assert pd.read_csv(partial / "per-user.csv").equals(expected)


def test_partial_row_can_lead_and_is_reported_but_not_cached(options, tmp_path, monkeypatch):
    def get_fake_elapsed_seconds(worker):
        return 100 * bool(worker.third_party and worker.step == "ranking")

    def run_model(model):
        return mm.run_rec(model=["global-mean", model], timeout=60, **options)

    with monkeypatch.context() as patch:
        patch.setattr(pool._Worker, "get_elapsed_seconds", get_fake_elapsed_seconds)
        result = run_model("ranker:fault=hang")
    row = result.rows[1]
    assert row.status == "timeout"
    assert "60" in row.message and "ranking" in row.message
    text = mm.render(result)
    verdict = rf"ranker:fault=hang [a-z, ]*best[a-z, ]* rmse {row.metrics['rmse']:.4f}"
    assert re.search(verdict, " ".join(text.split()))
    assert row.message in text
    assert result.to_records()[1]["rmse"] == row.metrics["rmse"]
    mm.report(result, tmp_path / "page.html")
    assert row.message in (tmp_path / "page.html").read_text()

    rerun = [run_model("ranker:fault=error").rows[1] for _ in range(2)][1]
    assert (rerun.status, rerun.cached) == ("error", False)


def test_gate_fails_on_partial_row_and_compares_its_baseline_metrics(kfold_run):
    partial = kfold_run[0].model_copy(update={"rows": kfold_run[0].rows[:3]})
    assert not mm.compare(partial, partial).passed

    def replace_partial_row(row):
        row = row.model_copy(update={"key": partial.rows[2].key})
        return partial.model_copy(update={"rows": [*partial.rows[:2], row]})

    assert mm.compare(partial, replace_partial_row(partial.rows[1])).passed
    assert not mm.compare(partial, replace_partial_row(partial.rows[0])).passed


def test_near_tie_repeats_partial_row_without_ranking_again(options):
    row = mm.run_rec(model=["global-mean", "seeded"], **options).rows[1]
    assert (row.status, len(row.samples["rmse"])) == ("error", 5)
    assert options["plugin"].with_name("ranked").read_text() == "x"
