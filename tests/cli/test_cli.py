import csv
import io
import json
import subprocess
import sys

import pytest

import matchmark as mm
from matchmark.cli import cli as group
from matchmark.options.commands import RunCommand
from matchmark.options.experiment_file import read_experiment
from support import ROOT, run_cli


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "matchmark", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()
    }
    assert "click" in imported
    assert not imported & {"numpy", "scipy", "pandas", "numba", "pyarrow", "sklearn", "matplotlib"}
    assert all(name in result.stdout for name in group.commands)


def test_default_run_prints_every_leaderboard_in_80_columns(tmp_path):
    result = run_cli("run", "--out", "new/result.json", cwd=tmp_path)
    assert result.code == 0
    verdict = result.out.partition("\n\n")[0]
    assert len(verdict.splitlines()) <= 15 and len(result.out.splitlines()) <= 80
    readme = (ROOT / "README.md").read_text()
    for topic in ("Protocol", "Ratings", "Lists", "Safest policy", "Best revenue"):
        assert next(line for line in verdict.splitlines() if topic in line) in readme
    details = run_cli("report", "new/result.json", "--details", cwd=tmp_path).out
    for fragment in (
        "Rating leaderboard",
        "0/1 metrics",
        "ndcg@10",
        "diversity@10",
        "msvv",
        "gain",
    ):
        assert fragment in details
    assert max(map(len, (result.out + details).splitlines())) <= 80
    assert run_cli("report", "new/result.json", cwd=tmp_path).out == result.out


def test_json_and_csv_output_match_result_file(tmp_path, ratings_file):
    out = tmp_path / "result.json"
    models = ["-m", "mf-bias:factors=4,epochs=5", "-m", "global-mean"]
    command = ["rec", "--data", ratings_file, "--split", "holdout:test=0.2", *models]
    stdout = run_cli(*command, "--format", "json", "--out", out).out
    assert stdout == out.read_text() == mm.Result.load(out).to_json() + "\n"

    document = json.loads(stdout, parse_constant=pytest.fail)
    row = document["rows"][0]
    assert document["format"] == 1
    assert {"matchmark", "numpy", "numba"} <= document["versions"].keys()
    assert (row["track"], row["key"], row["input"], row["split"], row["status"]) == (
        ("rec", "mf-bias:epochs=5,factors=4", "ratings.csv", "holdout:test=0.2", "ok")
    )
    assert {"fit", "evaluate"} <= row["seconds"].keys()
    records = list(csv.DictReader(io.StringIO(run_cli(*command, "--format", "csv").out)))
    assert float(records[0]["rmse"]) == row["metrics"]["rmse"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rec -m basline", "did you mean 'baseline'"),
        ("rec --data absent.csv", "no such file"),
        ("rec --memory 2", "with a unit"),
        ("rec --jobs 0", "greater than or equal to 1"),
        ("rec -m popularity --metric rmse", "only ranks"),
        ("rec -m baseline --sweep factors=1,2", "no model has"),
        ("rec --data ratings.csv --out ratings.csv", "one of the inputs"),
        ("rec --out .", "is a directory"),
        ("recommend -m baseline --user nobody", "has no user 'nobody'"),
        ("run absent.toml", "cannot read"),
    ],
)
def test_usage_error_prints_one_line_and_exits_2(ratings_file, arguments, message):
    result = run_cli(*arguments.split(), cwd=ratings_file.parent)
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert message in result.err


def test_recommend_prints_titles_and_explanations():
    result = run_cli("recommend", "-m", "baseline", "--user", "15", "--top", "1", "--explain")
    assert result.code == 0
    [row] = mm.recommend("baseline", 15, top=1, explain=True).itertuples()
    assert row.title in " ".join(result.out.split())
    assert all(reason in result.out for reason in row.reasons)
    assert sum(float(r.rpartition(": ")[2]) for r in row.reasons) == pytest.approx(
        row.score, abs=0.02
    )


@pytest.mark.parametrize(
    ("text", "tracks"),
    [
        ("seed = 3", ["rec", "ads"]),
        ('model = "baseline"', ["rec"]),
        ("\ufeff[ads]\r\n", ["ads"]),
        ('budget-rule = "cap"\n[rec]\nmodel = ["mf"]', ["rec", "ads"]),
    ],
)
def test_experiment_selects_tracks_from_its_options(tmp_path, text, tracks):
    (tmp_path / "e.toml").write_text(text)
    assert read_experiment(RunCommand.validate({"experiment": tmp_path / "e.toml"})).track == tracks


def test_experiment_resolves_relative_paths_and_applies_overrides(tmp_path, ratings_file):
    (tmp_path / "e.toml").write_text(
        'data = "ratings.csv"\nseed = 1\nmodel = ["mf", "baseline"]\ntrain-share = [0.5, 1]\n'
        "[sweep]\nfactors = [2, 4]"
    )
    result = mm.run(tmp_path / "e.toml", seed=2)
    assert result.seed == 2
    assert [row.key for row in result.rows] == ["mf:factors=2", "mf:factors=4", "baseline"] * 2
    assert [p.facts["train-share"] for p in result.protocols] == [0.5, 1]
    assert result.rows[0].metrics["train-rmse"] < result.rows[0].metrics["rmse"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('models = ["mf"]', "did you mean 'model'"),
        ("seed = -1", "seed = -1"),
        ("seed = ", "not valid UTF-8 TOML"),
        ("seed = 1\n[rec]\nseed = 2", "set twice"),
    ],
)
def test_invalid_experiment_error_names_file_and_cause(tmp_path, text, message):
    (tmp_path / "e.toml").write_text(text)
    with pytest.raises(mm.InputError, match=f"e.toml: .*{message}"):
        mm.run(tmp_path / "e.toml")
