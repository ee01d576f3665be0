import inspect
import subprocess
import sys
from functools import partial

import click
import pytest
from click.testing import CliRunner

import matchmark as mm
from matchmark.cli.options import add_options
from matchmark.options.declarations import Many, Options, accept_options, declare_option
from support import make_ratings_frame

SCRIPT = """
import numpy as np, pandas as pd, matchmark as mm

def evaluate_constant(value):
    class Constant(mm.Recommender):
        def fit(self, train, rng): pass
        def predict(self, pairs): return np.full(len(pairs), value)

    data = pd.DataFrame({"user": list("aabb"), "item": list("xyxy"), "rating": [1, 5, 5, 1]})
    return mm.run_rec(data=data[:2], test=data[2:], model=Constant, metric="rmse").to_frame()

class NoAds(mm.AdPolicy):
    def score(self, offer): return -np.inf

print(evaluate_constant(3).rmse[0], evaluate_constant(1).rmse[0] ** 2 // 1)
print(mm.run_ads(instance="two-advertisers", policy=[NoAds, "balance"]).to_frame().revenue.tolist())
"""


@pytest.mark.parametrize("from_file", [True, False], ids=["script", "no file, as in a notebook"])
def test_locally_defined_classes_run_without_stale_cache_hits(tmp_path, from_file):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, *(["script.py"] if from_file else ["-c", SCRIPT])]
    process = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert process.stdout == "2.0 8.0\n[0.0, 6.0]\n"


def test_dataframe_and_file_give_equal_metrics(ratings_file):
    from_frame, from_file = (
        mm.run_rec(data=d, model="mf") for d in (make_ratings_frame(), ratings_file)
    )
    assert from_frame.rows[0].metrics == from_file.rows[0].metrics


@pytest.mark.parametrize(
    ("call", "keyword"),
    [
        (mm.run_rec, "policy"),
        (mm.run_rec, "format"),
        (mm.run_ads, "search"),
        (mm.run_ads, "model"),
        (mm.tune, "slots"),
        (mm.describe_data, "split"),
        (partial(mm.recommend, "baseline", 1), "suite"),
        (partial(mm.worst_case, "greedy"), "instance"),
        (mm.check_plugins, "out"),
    ],
)
def test_inapplicable_keyword_is_rejected(call, keyword):
    with pytest.raises(mm.InputError, match=f"unknown option '{keyword}'"):
        call(**{keyword: None})


def test_declaration_derives_flag_keyword_and_validation():
    class BatchOptions(Options):
        batch_size: Many[mm.Count] = declare_option([], "Batch size.", "N")

    get_sizes = accept_options(BatchOptions)(lambda options: options.batch_size)
    command = click.command()(
        add_options(BatchOptions)(lambda **values: print(get_sizes(**values)))
    )
    assert CliRunner().invoke(command, "--batch-size 2 --batch-size 3").output == "[2, 3]\n"
    assert "Batch size; repeatable." in CliRunner().invoke(command, "--help").output
    assert (get_sizes(batch_size=4), list(inspect.signature(get_sizes).parameters)) == (
        [4],
        ["batch_size"],
    )
    with pytest.raises(mm.InputError, match="batch-size = 0: should be greater"):
        get_sizes(batch_size=0)


def test_every_public_name_loads():
    assert all(getattr(mm, name) is not None for name in mm.__all__)


def test_run_on_bundled_data_does_not_import_pandas():
    source = "import sys, matchmark as mm; mm.render(mm.run_rec(model='baseline', metric='rmse'))"
    subprocess.run(
        [sys.executable, "-c", f"{source}; assert 'pandas' not in sys.modules"], check=True
    )
