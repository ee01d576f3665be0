"""Tracebacks, log records and --in-process."""

import logging
import subprocess

import pytest

import matchmark as mm
from support import COMMAND, run_cli, write_plugin

DATA = "synthetic:users=60,items=40,ratings=900"
SOURCE = """
import logging

def divide(numerator):
    return numerator / 0

class Raising(Sound):
    name = "raising"
    def fit(self, train, rng):
        try:
            divide(1)
        except ZeroDivisionError as error:
            raise ValueError("no fit") from error

class Pausing(Sound):
    name = "pausing"
    def fit(self, train, rng):
        breakpoint()
        super().fit(train, rng)

class Logging(Sound):
    name = "logging"
    def fit(self, train, rng):
        logger = logging.getLogger("acme")
        logger.debug("detail %d", 1)
        logger.info("epoch %d", 2, extra={"loss": 0.5})
        super().fit(train, rng)
"""


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_plugin(tmp_path / "models.py", SOURCE)
    return "rec", "--data", DATA, "--plugin", "models.py", "--metric", "rmse"


@pytest.mark.parametrize("mode", [(), ("--in-process",)])
def test_failed_row_keeps_the_plugin_frames_with_short_paths(arguments, tmp_path, mode):
    completed = run_cli(*arguments, *mode, "-m", "raising", "--details", "--out", "result.json")
    traceback = mm.Result.load("result.json").rows[0].traceback
    assert completed.code == 3
    assert traceback in completed.out
    assert traceback.count('File "') == traceback.count('File "./models.py"') == 3
    assert "return numerator / 0" in traceback
    assert traceback.endswith("ValueError: no fit")
    assert str(tmp_path) not in (tmp_path / "result.json").read_text()
    assert "numerator" not in run_cli("report", "result.json").out


def test_breakpoint_in_worker_suggests_in_process(arguments):
    completed = run_cli(*arguments, "-m", "pausing", "--format", "json")
    assert "--in-process" in completed.rows["pausing"]["message"]


def test_pdb_stops_inside_fit_in_process(arguments):
    commands = "p ('n_items', train.n_items)\ncontinue\n"
    completed = run_cli(
        *arguments, "-m", "pausing", "--in-process", "--format", "json", input=commands
    )
    assert "('n_items', 40)" in completed.err
    assert completed.rows["pausing"]["status"] == "ok"


def test_quitting_pdb_interrupts_the_run(arguments):
    command = [*COMMAND, *arguments, "-m", "pausing", "--in-process"]
    assert subprocess.run(command, input=b"quit\ny\n", capture_output=True).returncode == 130


def test_in_process_values_equal_those_of_workers():
    options = {"data": DATA, "model": ["mf-bias", "ease", "ials", "item-knn"], "repeats": 2}
    in_process, in_workers = (mm.run_rec(in_process=flag, **options) for flag in (True, False))
    assert [row.samples for row in in_process.rows] == [row.samples for row in in_workers.rows]
    options = {"instance": "triangular", "policy": ["msvv", "ranking"], "trials": 3}
    in_process, in_workers = (mm.run_ads(in_process=flag, **options) for flag in (True, False))
    assert [row.metrics for row in in_process.rows] == [row.metrics for row in in_workers.rows]


@pytest.mark.parametrize("mode", [(), ("--in-process",)])
def test_cli_prints_info_records_once(arguments, mode):
    completed = run_cli(*arguments, *mode, "-m", "logging")
    assert completed.err.count("models: INFO: epoch 2") == 1
    assert "detail" not in completed.err


@pytest.mark.parametrize(
    ("level", "expected"), [(logging.DEBUG, ["detail 1", "epoch 2"]), (logging.WARNING, [])]
)
def test_records_reach_the_handlers_of_the_caller(arguments, caplog, level, expected):
    caplog.set_level(level, "acme")
    mm.run_rec(data=DATA, plugin="models.py", model="logging", metric="rmse")
    assert [record.getMessage() for record in caplog.records] == expected
    assert all(record.loss == 0.5 for record in caplog.records[1:])
