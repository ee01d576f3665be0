"""Notes and warnings are reported in every output format."""

import csv
import io

import pytest

import matchmark as mm
from support import make_ratings_frame, run_cli, write_plugin


@pytest.fixture
def headerless_file(tmp_path):
    make_ratings_frame(30, 20).to_csv(path := tmp_path / "ratings.csv", header=False, index=False)
    return path


def test_csv_format_prints_notes_and_warnings_to_stderr(headerless_file, tmp_path):
    out = tmp_path / "result.json"
    options = ["-m", "item-mean", "--metric", "rmse", "--out", out]
    run = run_cli("rec", "--data", headerless_file, *options, "--format", "csv")
    assert [row["spec"] for row in csv.DictReader(io.StringIO(run.out))] == ["item-mean"]
    assert "No header" in run.err

    [protocol] = mm.Result.load(out).protocols
    report = run_cli("report", out, "--format", "csv")
    assert "No header" in report.err
    assert protocol.warnings and all(warning in report.err for warning in protocol.warnings)
    assert report.out == run.out


def test_recommend_prints_notes_to_stderr(headerless_file, tmp_path):
    plugin = write_plugin(tmp_path / "mute.py", "class Mute(Sound):\n    name = 'mute'\n")
    options = ["--plugin", plugin, "-m", "mute", "--user", "u1", "--explain", "--format", "json"]
    stderr = run_cli("recommend", "--data", headerless_file, *options).err
    assert "No header" in stderr and "does not explain" in stderr


@pytest.mark.parametrize("text", ["", "\ufeff \n", "# model = ['mf']\n"])
def test_empty_experiment_is_rejected(tmp_path, text):
    (path := tmp_path / "experiment.toml").write_text(text)
    with pytest.raises(mm.InputError, match="no options set"):
        mm.run(path)
