"""The Dask executor, with a real scheduler and two workers on loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib import metadata

import pytest
from distributed import Client

from matchmark._util.activity import begin_step
from matchmark._util.child_processes import get_python_path
from matchmark.execution.dask.cluster import DaskExecutor
from matchmark.execution.tasks.calls import Call
from matchmark.execution.tasks.executor import Job, Limits
from matchmark.execution.tasks.task import SharedData
from support import COMMAND, install_metadata, run_cli, wait_until, write_plugin

PLUGIN = """
import logging, psutil

class Logs(Sound):
    name = "logs"
    def fit(self, train, rng):
        logging.info("fitting on a cluster")
        super().fit(train, rng)

@dataclass
class Slow(Sound):
    name = "slow"
    n: int = 0
    def fit(self, train, rng):
        Path(os.environ["WORKSPACE"], f"running-under-{psutil.Process().parent().ppid()}").touch()
        time.sleep(0.5)
        self.mean = train.mean + rng.random() / self.n

class Exits(Sound):
    name = "exits"
    def fit(self, train, rng):
        os._exit(7)

class Hangs(Sound):
    name = "hangs"
    def fit(self, train, rng):
        time.sleep(600)

class NoLists(Sound):
    name = "no-lists"
    def score_all(self, grid):
        os._exit(8)
"""


@contextmanager
def start_dask(*arguments, directory):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    environment = os.environ | {
        "WORKSPACE": str(directory),
        "DASK_TEMPORARY_DIRECTORY": str(directory),
    }
    with subprocess.Popen(
        command, cwd=directory, env=environment, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    scheduler_file = directory / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(
            start_dask(
                "scheduler", "--port", "0", "--scheduler-file", scheduler_file, directory=directory
            )
        )
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        workers = [
            stack.enter_context(
                start_dask("worker", address, "--nthreads", "1", "--no-nanny", directory=directory)
            )
            for _ in range(2)
        ]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, workers, directory


def test_failure_statuses_and_caching_match_local_execution(cluster, tmp_path, ratings_file):
    plugin = write_plugin(tmp_path / "models.py", PLUGIN)
    command = ["rec", "--data", ratings_file, "--scheduler", cluster[0], "--format", "json"]
    command += ["--metric", "mae", "--metric", "ndcg@3", "-m", "baseline"]
    failing = ["-m", "exits", "-m", "hangs", "-m", "no-lists"]
    completed = run_cli(*command, "--plugin", plugin, *failing, "--timeout", "5")
    assert completed.code == 3
    assert [row["status"] for row in completed.rows.values()] == [
        "ok",
        "crashed",
        "timeout",
        "crashed",
    ]
    assert list(completed.rows["no-lists"]["metrics"]) == ["mae"]
    assert run_cli(*command).rows["baseline"]["cached"]


def test_queries_match_local_execution(cluster, tmp_path):
    lines = [f"{u},{(u + t) % 17},{1_700_000_000 + 900 * t}" for u in range(30) for t in range(12)]
    (path := tmp_path / "log.csv").write_text("\n".join(["user,item,timestamp", *lines]))
    command = ["rec", "--data", path, "--implicit", "--split", "next", "--seen", "allow"]
    command += ["-m", "markov", "--metric", "mrr@5", "--format", "json", "--no-cache"]
    remote, local = run_cli(*command, "--scheduler", cluster[0]), run_cli(*command)
    assert remote.rows["markov"]["metrics"]["mrr@5"] == 1  # item i + 1 always follows item i
    assert remote.rows["markov"]["metrics"] == local.rows["markov"]["metrics"]


def test_client_receives_log_records_and_library_versions(cluster, tmp_path, ratings_file):
    plugin = write_plugin(tmp_path / "models.py", PLUGIN)
    command = ["rec", "--data", ratings_file, "--scheduler", cluster[0], "--format", "json"]
    completed = run_cli(*command, "--plugin", plugin, "-m", "logs", "--metric", "mae")
    assert "models: INFO: fitting on a cluster" in completed.err
    assert json.loads(completed.out)["versions"]["numpy (Dask workers)"] == metadata.version(
        "numpy"
    )


@pytest.mark.parametrize(
    "problem", ["no package client_only", "another version of package mismatched"]
)
def test_missing_or_mismatched_worker_package_is_rejected(cluster, tmp_path, ratings_file, problem):
    package = problem.split()[-1]
    write_plugin(tmp_path / f"{package}.py", PLUGIN)
    install_metadata(tmp_path, package, plugin=package)
    write_plugin(
        cluster[2] / "mismatched.py", PLUGIN + "# changed"
    )  # in the workers' working directory
    completed = run_cli(
        *("rec", "--data", ratings_file, "-m", "slow:n=1", "--scheduler", cluster[0]),
        env=os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{get_python_path()}"},
    )
    assert completed.code == 2
    assert problem in completed.err


def test_data_is_transferred_once_and_progress_is_reported(cluster):
    size, steps = 2**20, set()
    data = SharedData("large", lambda: "x" * size)
    call = Call(partial(tuple, (begin_step, (), {})), (), frozenset(), None, {})
    length_call = replace(call, load=partial(tuple, (len, (), {})))

    def has_data(dask_worker):
        return any(sys.getsizeof(value) >= size for value in dask_worker.data.values())

    def count_transfers(dask_worker):
        return sum(entry["total"] >= size for entry in dask_worker.transfer_incoming_log)

    with (
        Client(cluster[0]) as observer,
        closing(DaskExecutor(cluster[0], Limits(1), frozenset())) as executor,
    ):
        for _ in range(3):
            jobs = [Job(index, length_call, data, {}) for index in range(4)]
            assert [result.outcome.value for result in executor.run(jobs, lambda *_: None)] == [
                size
            ] * 4
            observer.amm.run_once()
            wait_until(lambda: all(len(holders) < 2 for holders in observer.who_has().values()))
            wait_until(lambda: all(observer.run(has_data).values()), seconds=10)
        # One worker receives the data from the client, and the other from that worker.
        assert sorted(observer.run(count_transfers).values()) == [0, 1]

        step_job = Job(0, call, SharedData("step", lambda: "fitting"), {})
        list(executor.run([step_job], lambda _, progress: steps.add(progress.step)))
    assert "fitting" in steps


def test_sweep_with_killed_worker_equals_local_run(cluster, tmp_path, ratings_file):
    address, workers, directory = cluster
    plugin = write_plugin(tmp_path / "models.py", PLUGIN)
    experiment = tmp_path / "sweep.toml"
    experiment.write_text(
        'data = "ratings.csv"\nplugin = "models.py"\nformat = "json"\nno-cache = true\n'
        "sweep.slow.n = [1, 2, 3, 4, 5, 6]\nsweep.mf-bias.factors = [2, 8]\n"
    )
    local_rows = run_cli("run", experiment, env=os.environ | {"WORKSPACE": str(tmp_path)}).rows

    command = [*COMMAND, "run", experiment, "--scheduler", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        wait_until((directory / f"running-under-{workers[0].pid}").exists)
        plugin.unlink()  # the workers must not need the client's files
        ratings_file.unlink()
        workers[0].kill()
        rows = json.loads(run.communicate(timeout=120)[0])["rows"]

    assert run.returncode == 0
    assert {row["spec"]: row["metrics"] for row in rows} == {
        s: r["metrics"] for s, r in local_rows.items()
    }
    assert len(rows) == 8
