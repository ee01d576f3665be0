"""A result's command and experiment file must reproduce its metric values."""

import shlex
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark import api
from matchmark.cli import cli as program
from matchmark.cli.options import filter_explicit_options as get_explicit_options
from matchmark.options.commands import Experiment, RunCommand
from matchmark.options.experiment_file import read_experiment
from matchmark.options.origin import describe_origin
from matchmark.options.reproduction import build_reproduction
from support import ROOT, make_ratings_frame, run_cli

SPECIAL_FILE_NAME = "it's $(my) ratings; é.csv"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_ratings_frame().to_csv(SPECIAL_FILE_NAME, index=False)
    return tmp_path


def make_empty_result(**options):
    """A result with no rows, as if these options had been run."""
    return mm.Result(format=1, origin=describe_origin(Experiment.validate(options)))


def get_metric_values(result):
    return {row.identity: row.metrics for row in result.rows}


@pytest.mark.parametrize(
    ("function", "command", "options"),
    [
        (
            "run_rec",
            "rec",
            {
                "data": SPECIAL_FILE_NAME,
                "model": "mf:epochs=2",
                "sweep": {"factors": [2, 3]},
                "repeats": 1,
            },
        ),
        ("run_ads", "ads", {"instance": "triangular:n=5", "policy": "random", "trials": 7}),
        ("worst_case", "worst-case", {"policy": "greedy", "steps": 9, "advertisers": 3}),
    ],
)
def test_command_reproduces_metric_values(function, command, options, working_directory):
    result = getattr(api, function)(**options, seed=3, jobs=1)
    result = getattr(result, "result", result)
    reproduction = build_reproduction(result)
    program, *arguments = shlex.split(reproduction.command)
    assert (program, arguments[0], "--jobs" in arguments) == ("matchmark", command, False)
    assert run_cli(*arguments, "--jobs", 1, "--out", "again.json").code == 0
    assert not result.failed
    assert get_metric_values(mm.Result.load("again.json")) == get_metric_values(result)


def test_experiment_file_reproduces_metric_values(working_directory):
    data = [{"data": SPECIAL_FILE_NAME, "test_users": "warm", "relevant": 3}]
    result = mm.tune(data=data, model="baseline", candidates=2, seed=2, jobs=1)
    reproduction = build_reproduction(result)
    assert reproduction[::2] == ("matchmark run experiment.toml", True)
    Path("experiment.toml").write_text(reproduction.experiment)
    assert get_metric_values(mm.run("experiment.toml", jobs=1)) == get_metric_values(result)


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ({}, "run"),
        ({"seed": 4, "tune": True, "repeats": 1, "jobs": 2, "out": "r.json"}, "run"),
        ({"track": "rec", "tune": True}, "rec"),
        ({"track": "rec", "tune": True, "model": ["mf", "knn:k=3"], "search": "optuna"}, "tune"),
        ({"track": "rec", "wide": True, "unrated": [-1, "n/a"], "train_share": [0.5, 1]}, "rec"),
        ({"track": "rec", "events": {"view": 1, "buy": 2.5}, "columns": "a,b,-,-,c"}, "rec"),
        ({"track": "rec", "negatives": 99, "new_items": True, "seen": "allow"}, "rec"),
        ({"track": "ads", "positions": [1, 0.5], "reserve": 0.25, "forecast": "known"}, "ads"),
        ({"track": "rec", "wide": -1}, None),
        ({"track": "rec", "columns": ["a,b", "c"]}, None),
        ({"track": "rec", "sweep": {"mf": {"factors": [1, 2]}}}, None),
        ({"model": "mf", "policy": "msvv"}, None),
    ],
)
def test_command_and_file_round_trip_options(options, command, working_directory):
    result = make_empty_result(**options)
    reproduction = build_reproduction(result)
    Path("experiment.toml").write_text(reproduction.experiment)
    from_file = read_experiment(RunCommand.validate({"experiment": "experiment.toml"}))
    assert describe_origin(from_file).options == result.origin.options
    assert reproduction.needs_file == (command is None)
    if command:
        _, name, *arguments = shlex.split(reproduction.command)
        context = program.commands[name].make_context(name, arguments, **program.context_settings)
        parsed = get_explicit_options(context.params)
        implied = {"run": {}, "tune": {"track": "rec", "tune": True}}.get(name, {"track": name})
        assert (name, make_empty_result(**parsed, **implied).origin.options) == (
            command,
            result.origin.options,
        )


@given(st.text("'\"$`\\;&|*#!~ \né-", max_size=8))
def test_shell_and_toml_quoting_round_trip(text):
    result = mm.Result(format=1, origin={"command": "rec", "options": {"data": [text]}})
    reproduction = build_reproduction(result)
    assert tomllib.loads(reproduction.experiment)["data"] == [text]
    assert reproduction.needs_file == ("\n" in text)
    if not reproduction.needs_file:
        script = f'matchmark() {{ printf %s "$3"; }}; {reproduction.command}'
        assert subprocess.check_output(["sh", "-c", script], text=True) == text


def test_python_objects_are_recorded_as_placeholders():
    from matchmark_recommenders import matchmark_recommenders

    cls = next(cls for cls in matchmark_recommenders() if cls.name == "mf")
    sweep = {"epochs": [np.int64(2), None]}
    result = make_empty_result(
        track="rec", data=make_ratings_frame(), model=[cls, cls(factors=3)], sweep=sweep
    )
    assert result.origin.options == {
        "track": ["rec"],
        "data": ["<from Python: DataFrame>"],
        "model": ["<from Python: mf>", "<from Python: mf:factors=3>"],
        "sweep": {"epochs": ["2", "none"]},
    }
    assert all(text.startswith("# Put a path or a spec") for text in build_reproduction(result)[:2])


def test_paths_omit_working_and_home_directories(working_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(working_directory.parent))
    paths = {
        "test": working_directory / "t.csv",
        "items": working_directory.parent / "i.csv",
        "users": "../u.csv",
    }
    options = make_empty_result(**paths).origin.options
    assert options == {"test": "./t.csv", "items": "~/i.csv", "users": "../u.csv"}
    assert "--items ~/i.csv" in build_reproduction(make_empty_result(track="rec", **paths)).command


def test_old_result_has_no_reproduction():
    assert build_reproduction(mm.Result.load(ROOT / "tests/fixtures/format-1/rec.json")) is None


@pytest.mark.parametrize(
    ("name", "expected"), [("auto", "--split holdout:test=0.2"), ("cold", "--seen exclude")]
)
def test_command_names_the_defaults_of_an_earlier_release(name, expected):
    result = mm.Result.load(ROOT / f"tests/fixtures/format-1/0.2.0/gate/{name}.json")
    assert build_reproduction(result).command.endswith(expected)
