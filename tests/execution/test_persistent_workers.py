"""Later runs in a process reuse its workers, and behave as with new ones."""

import errno
import io
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import matchmark as mm
from matchmark.execution.local import persistent_workers
from matchmark.execution.session import ExecutionConfig, Session
from matchmark.execution.tasks.task import NO_DATA, SharedData, Task
from support import has_exited, wait_until, write_plugin

CONFIG = ExecutionConfig(
    inputs=[],
    plugin=[],
    seed=0,
    jobs=1,
    timeout=None,
    memory=None,
    no_cache=True,
    scheduler=None,
    in_process=False,
)
PROBES = """
import os, sys
_retained = []
def evaluate_code(data, code) -> object:
    return eval(code, globals(), {"data": data})
"""


@pytest.fixture(scope="module")
def evaluate_code(tmp_path_factory):
    """Evaluate an expression in a worker, in a separate run."""
    directory = tmp_path_factory.mktemp("persistent")
    (directory / "worker_probes.py").write_text(PROBES)
    persistent_workers.close_idle_groups()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        function = __import__("worker_probes").evaluate_code

        def run(code, data=NO_DATA):
            with Session(CONFIG) as session:
                return session.execute([Task("evaluate_code", data, function, code)], "")[
                    0
                ].get_value(code)

        yield run


def test_reused_worker_gets_current_directory_sys_path_and_stderr(
    evaluate_code, tmp_path, monkeypatch, capfd
):
    worker = evaluate_code("os.getpid()")
    (tmp_path / "added_module.py").write_text("VALUE = 1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    actual = evaluate_code(
        "[os.getpid(), os.getcwd(), __import__('added_module').VALUE, print('hello')]"
    )
    assert actual == [worker, str(tmp_path), 1, None]
    assert "hello" in capfd.readouterr().err
    assert psutil.Process(worker).cwd() == "/"

    (tmp_path / "added_module.py").write_text("VALUE = 22")
    assert evaluate_code("__import__('added_module').VALUE") == 22
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / "added_module.py").write_text("VALUE = 3")
    monkeypatch.syspath_prepend(tmp_path / "first")
    assert evaluate_code("__import__('added_module').VALUE") == 3


def test_environment_or_site_packages_change_restarts_workers(evaluate_code, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)
    evaluate_code("0")
    monkeypatch.setenv("LEVEL", "8")
    level, worker = evaluate_code("[os.environ['LEVEL'], os.getpid()]")
    assert level == "8"
    (site / "another").mkdir()
    assert evaluate_code("os.getpid()") != worker


def test_worker_is_replaced_if_dead_or_retaining_data(evaluate_code):
    data = SharedData("ones", lambda: np.ones(1000))
    worker = evaluate_code("data.sum() and os.getpid()", data)
    assert evaluate_code("_retained.append(data) or os.getpid()", data) == worker
    assert not psutil.pid_exists(worker)

    worker = psutil.Process(evaluate_code("os.getpid()"))
    worker.kill()
    wait_until(lambda: has_exited(worker))
    assert evaluate_code("1 + 1") == 2


@pytest.mark.skipif(not psutil.LINUX, reason="it reads /proc")
def test_idle_worker_releases_scratch_file(ratings_file):
    persistent_workers.close_idle_groups()
    mm.run_rec(data=ratings_file, model="ease", metric="ndcg@3", no_cache=True, jobs=1)
    [worker] = [process._pid for process in persistent_workers._idle_groups[0].idle]
    mm.run_ads(instance="two-advertisers", policy="greedy", no_cache=True, jobs=1)
    open_files = [str(link.readlink()) for link in Path(f"/proc/{worker}/fd").iterdir()]
    open_files += Path(f"/proc/{worker}/maps").read_text().splitlines()
    assert [
        name for name in open_files if tempfile.gettempdir() in name and "(deleted)" in name
    ] == []


def test_concurrent_runs_and_edited_plugin_use_current_source(ratings_file, tmp_path):
    def compute_mae(mean):
        source = f"class Flat(Sound):\n name = 'flat'\n def fit(self, *_): self.mean = {mean}"
        plugin = write_plugin(tmp_path / f"flat{mean % 2}.py", source)
        result = mm.run_rec(data=ratings_file, plugin=plugin, model="flat", metric="mae")
        return result.rows[0].metrics["mae"]

    with ThreadPoolExecutor(2) as threads:
        low, high = threads.map(compute_mae, (0, 5))
    assert low + high == pytest.approx(4)  # predictions are clipped to 1 and 5
    assert compute_mae(6) == high


CALLER = """
import os, socket, sys, time
import matchmark as mm
socket.setdefaulttimeout(0.01)
def run():
    result = mm.run_rec(data=sys.argv[1], model="item-mean", metric="mae", no_cache=True)
    return result.rows[0].metrics
first = run()
if not (child := os.fork()):
    sys.exit(run() != first)
print(os.waitpid(child, 0)[1], run() == first, flush=True)
if not (child := os.fork()):
    os.read(0, 1)
    os._exit(0)
print(child, flush=True)
time.sleep(600)
"""


def test_forked_caller_neither_uses_nor_retains_parent_workers(ratings_file):
    command = [sys.executable, "-c", CALLER, ratings_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        try:
            assert caller.stdout.readline() == b"0 True\n"
            fork = int(caller.stdout.readline())
            workers = [p for p in psutil.Process(caller.pid).children(True) if p.pid != fork]
        finally:
            caller.kill()
        assert len(workers) == 2
        wait_until(lambda: all(map(has_exited, workers)), seconds=10)


def test_interrupt_kills_worker_and_next_run_succeeds(evaluate_code):
    worker = evaluate_code("os.getpid()")
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        evaluate_code(
            f"os.kill({os.getpid()}, {signal.SIGUSR1:d}) or __import__('time').sleep(600)"
        )
    signal.signal(signal.SIGUSR1, handler)
    assert not psutil.pid_exists(worker)
    assert evaluate_code("1 + 1") == 2


class FullDisk(io.FileIO):
    def write(self, _):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_disk_or_memory_exhaustion_error_names_cause_and_directory(
    evaluate_code, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(mm.MatchmarkError, match=f"{tmp_path}: this machine ran out of memory"):
        evaluate_code("1", SharedData("huge", lambda: np.empty(2**60, np.uint8)))
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda: io.BufferedWriter(FullDisk(os.devnull, "w"))
    )
    with pytest.raises(mm.MatchmarkError, match=f"{tmp_path}: No space left on device; set TMPDIR"):
        evaluate_code("1")
