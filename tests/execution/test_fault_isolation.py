"""A plugin's failure affects only its row, and a run leaks no process or file."""

import signal
import subprocess

import psutil
import pytest

import matchmark as mm
from matchmark._util import progress
from matchmark.execution.local import pool
from support import COMMAND, has_exited, run_cli, wait_until, write_plugin

FAULTY = """
print("noise at import")
os.write(1, b"more noise at import")
__import__("atexit").register(print, "noise at exit")

class Raises(Sound):
    name = "raises"
    def fit(self, train, rng):
        raise ValueError("invalid value")

class Segfaults(Sound):
    name = "segfaults"
    def fit(self, train, rng):
        ctypes.string_at(0)

class Exits(Sound):
    name = "exits"
    def fit(self, train, rng):
        os._exit(0)

class Hangs(Sound):
    name = "hangs"
    def fit(self, train, rng):
        Path(__file__).with_name("hanging").touch()
        ctypes.PyDLL(None).sleep(600)  # holding the GIL

class Allocates(Sound):
    name = "allocates"
    def fit(self, train, rng):
        self.arrays = [np.ones(2**22) for _ in range(30)]
        time.sleep(600)

class Mutates(Sound):
    name = "mutates"
    def fit(self, train, rng):
        train.values[:] = 0

class AllNan(Sound):
    name = "all-nan"
    def fit(self, train, rng):
        self.mean = np.nan

class Diverges(Sound):
    name = "diverges"
    def fit(self, train, rng):
        self.mean = 1e30

class Prints(Sound):
    name = "prints"
    def fit(self, train, rng):
        print("noise")
        ctypes.CDLL(None).puts(b"noise from C")
        train.csr.data[:] = 0
        super().fit(train, rng)
"""
FAILURES = {
    "raises": ("error", "ValueError: invalid value (faulty.py, line"),
    "segfaults": ("crashed", "signal 11"),
    "exits": ("crashed", "exited with code 0"),
    "hangs": ("timeout", "--timeout=8 s"),
    "allocates": ("memory", "--memory=500 MB"),
    "mutates": ("error", "read-only"),
    "all-nan": ("error", "NaN for every pair"),
    "diverges": ("error", "diverged"),
    "mf-bias:lr=50": ("error", "diverged"),
}


def build_model_options(*specs):
    return [argument for spec in specs for argument in ("-m", spec)]


def test_failures_set_row_status_and_leave_other_rows_unchanged(tmp_path, ratings_file):
    plugin = write_plugin(tmp_path / "faulty.py", FAULTY)
    common = ["rec", "--data", ratings_file, "--format", "json", "--no-cache"]
    valid_specs = ["global-mean", "baseline", "mf-bias"]
    expected_rows = run_cli(*common, *build_model_options(*valid_specs)).rows

    limits = ["--timeout", "8", "--memory", "500MB", "--plugin", plugin]
    completed = run_cli(*common, *limits, *build_model_options(*FAILURES, "prints", *valid_specs))

    assert completed.code == 3
    for spec, (status, expected_text) in FAILURES.items():
        assert (completed.rows[spec]["status"], completed.rows[spec]["metrics"]) == (status, {})
        assert expected_text in completed.rows[spec]["message"]
    for spec in valid_specs:
        assert completed.rows[spec]["metrics"] == expected_rows[spec]["metrics"]
    assert completed.rows["prints"]["metrics"] == expected_rows["global-mean"]["metrics"]
    assert "noise" in completed.err


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signalled_run_leaks_no_worker_or_file(tmp_path, ratings_file, monkeypatch, signal_number):
    plugin = write_plugin(tmp_path / "faulty.py", FAULTY)
    output_path = tmp_path / "out" / "result.json"
    output_path.parent.mkdir()
    output_path.write_text("the old result")
    monkeypatch.setenv("TMPDIR", str(output_path.parent))
    arguments = [
        "rec",
        "--data",
        ratings_file,
        "--plugin",
        plugin,
        "-m",
        "hangs",
        "--out",
        output_path,
    ]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        wait_until((tmp_path / "hanging").exists)
        workers = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal_number)

    assert workers
    wait_until(lambda: all(map(has_exited, workers)), seconds=10)
    assert run.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    assert [path.read_text() for path in output_path.parent.iterdir()] == ["the old result"]


def test_task_is_killed_when_system_memory_is_low(tmp_path, ratings_file, monkeypatch):
    def get_limited_memory():
        used = sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
        return 1.2 * 2**30 - used, 1.2 * 2**30

    monkeypatch.setattr(pool, "get_available_memory", get_limited_memory)
    plugin = write_plugin(tmp_path / "faulty.py", FAULTY)
    result = mm.run_rec(
        data=ratings_file, plugin=plugin, model=["allocates", "item-mean"], timeout=60
    )
    assert [row.status for row in result.rows] == ["memory", "ok"]


FORKING = """
class Shares(Sound):
    name = "shares"
    writes = False
    def fit(self, train, rng):
        Sound.fit(self, train, rng)
        array, children = np.ones(200 * 2**20, np.uint8), []
        for _ in range(3):
            if not (child := os.fork()):
                if self.writes:
                    array += 1
                time.sleep(60 if self.writes else 1.2)
                os._exit(0)
            children.append(child)
        for child in children:
            os.waitpid(child, 0)

class Copies(Sound):
    name = "copies"
    writes = True
    def fit(self, train, rng):
        Shares.fit(self, train, rng)
"""


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux reports shared pages")
def test_pages_shared_with_forked_children_count_once(tmp_path, ratings_file):
    plugin = write_plugin(tmp_path / "forking.py", FORKING)
    options = {"split": "last:n=1", "metric": "rmse", "memory": "600MB"}
    result = mm.run_rec(data=ratings_file, plugin=plugin, model=["shares", "copies"], **options)
    assert [row.status for row in result.rows] == ["ok", "memory"]


LOOPING = """
class Loops(Sound):
    name = "loops"
    def fit(self, train, rng):
        for epoch in mm.progress(range(4)):
            while epoch == 1 and not Path(__file__).with_name("reported").exists():
                time.sleep(0.02)
        super().fit(train, rng)
"""


def test_worker_loop_progress_is_logged(tmp_path, ratings_file, monkeypatch):
    def record_notice(line):
        if "loops: fitting 25%, about" in line:
            (tmp_path / "reported").touch()

    monkeypatch.setattr(progress, "_LOG_DELAY_SECONDS", 0.1)
    monkeypatch.setattr(progress, "_MAX_LOG_INTERVAL", 0.1)
    monkeypatch.setattr(progress, "print_notice", record_notice)
    plugin = write_plugin(tmp_path / "looping.py", LOOPING)
    result = mm.run_rec(data=ratings_file, plugin=plugin, model="loops", metric="mae", timeout=60)
    assert result.rows[0].status == "ok"
