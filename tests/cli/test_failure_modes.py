"""System failures and pathological inputs never exit with the regression code."""

import errno
import os
import re
import stat
import subprocess

import pytest
from click.testing import CliRunner

import matchmark as mm
from matchmark import api
from matchmark._util import csv_files
from matchmark._util.files import save_file
from matchmark.cli import cli
from matchmark.plugin.registry import Registry
from matchmark.plugin.specs import get_spec
from matchmark.rec.experiment import planning
from matchmark_recommenders.hybrid import Hybrid
from support import COMMAND, make_ratings_frame, run_cli

FULL_DISK = "/dev/full"
needs_full_disk = pytest.mark.skipif(not os.path.exists(FULL_DISK), reason="requires /dev/full")  # noqa: PTH110


def build_nested_spec(depth):
    return "hybrid(members=[" * depth + "baseline" + "])" * depth


@pytest.mark.parametrize(
    "spec", [build_nested_spec(9), build_nested_spec(5000), "hybrid:members=" + "[" * 5000]
)
def test_deeply_nested_spec_error_names_limit(spec):
    result = CliRunner().invoke(cli, ["rec", "-m", spec])
    assert result.exit_code == 2
    assert re.fullmatch(r"error: .*nest.*\b16\b.*\n", result.output)


def test_get_spec_visits_each_nested_member_once():
    nested = Registry().configure("model", build_nested_spec(8)).component
    assert get_spec(nested).format_with("{}({})") == build_nested_spec(8)

    class CountingHybrid(Hybrid):
        visits = 0

        def __getattribute__(self, name):
            CountingHybrid.visits += name == "members"
            return super().__getattribute__(name)

    model = CountingHybrid()
    for _ in range(7):
        model = Hybrid(members=[model])
    get_spec(model)
    assert CountingHybrid.visits == 1


def test_self_referential_model_is_rejected():
    model = Hybrid()
    model.members.append(model)
    with pytest.raises(mm.SpecError, match="nested too deeply"):
        Registry().configure("model", model)


def test_deeply_nested_experiment_is_rejected(tmp_path):
    (file := tmp_path / "deep.toml").write_text("model = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(mm.InputError, match=r"deep\.toml"):
        mm.run(file)


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (MemoryError("Unable to allocate 8 TiB"), 2, "out of memory. Unable to allocate 8 TiB"),
        (OSError(errno.ENOSPC, "No space left on device"), 2, "error: No space left on device"),
        (EOFError("truncated"), 70, "EOFError: truncated"),
    ],
)
def test_exceptions_map_to_non_regression_exit_codes(monkeypatch, error, code, message):
    def raise_error(**_):
        raise error

    monkeypatch.setattr(api, "run_rec", raise_error)
    result = CliRunner().invoke(cli, ["rec"])
    assert result.exit_code == code and message in result.output


@pytest.mark.parametrize("arguments", [["--help"], ["cache", "info"]])
def test_broken_pipe_exits_141_without_stderr(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@needs_full_disk
def test_stdout_on_full_disk_reports_os_error():
    with open(FULL_DISK, "w") as full:  # noqa: PTH123
        process = subprocess.run([*COMMAND, "cache", "info"], stdout=full, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (2, b"error: No space left on device\n")


@needs_full_disk
def test_result_is_printed_when_save_fails(ratings_file):
    result = run_cli("rec", "--data", ratings_file, "-m", "global-mean", "--out", FULL_DISK)
    assert result.code == 2 and "No space left" in result.err
    assert "Rating leaderboard" in result.out


def test_export_failure_preserves_result(monkeypatch, tmp_path):
    def raise_error(path, _):
        raise mm.InputError(f"{path}: No space left on device")

    monkeypatch.setattr(csv_files, "save_file", raise_error)
    outputs = {"export": tmp_path / "lists", "out": tmp_path / "result.json"}
    with pytest.raises(mm.UnsavedError, match="No space left") as raised:
        mm.run_rec(data=make_ratings_frame(), model="popularity", **outputs)
    assert raised.value.result.rows == mm.Result.load(outputs["out"]).rows != []


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_save_file_preserves_permissions(tmp_path, mode):
    (file := tmp_path / "result.json").touch()
    file.chmod(mode)
    save_file(file, "new")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", mode)


def test_save_file_applies_default_permissions(tmp_path):
    save_file(tmp_path / "saved", "")
    (tmp_path / "touched").touch()
    assert (tmp_path / "saved").stat().st_mode == (tmp_path / "touched").stat().st_mode


@pytest.mark.parametrize(
    ("sample_size", "options", "hint_count"),
    [(10, {}, 1), (10, {"rank_users": 20}, 0), (500, {}, 0)],
)
def test_rank_users_hint_requires_more_users_than_sample_size(
    monkeypatch, sample_size, options, hint_count
):
    notices = []
    monkeypatch.setattr(planning, "_MAX_SCORES_WITHOUT_HINT", 0)
    monkeypatch.setattr(planning, "_SUGGESTED_USER_SAMPLE", sample_size)
    monkeypatch.setattr(planning, "print_notice", notices.append)
    mm.run_rec(data=make_ratings_frame(), model="popularity", **options)
    assert sum("--rank-users" in text for text in notices) == hint_count
