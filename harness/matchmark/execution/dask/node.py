"""The worker side of a Dask run. It uses a local pool, so limits and failures behave the same."""

import pickle
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

lazy from distributed import Reschedule, get_worker

from matchmark._util.arrays import compute_digest
from matchmark._util.files import save_file
from matchmark._util.progress import TaskProgress
from matchmark._util.versions import get_library_versions
from matchmark.errors import InputError
from matchmark.execution.dask.inputs import get_local_copy
from matchmark.execution.local.pool import Pool
from matchmark.execution.tasks.calls import Call
from matchmark.execution.tasks.dependencies import Fingerprints, compute_source_digest
from matchmark.execution.tasks.executor import Job, JobResult, Limits
from matchmark.execution.tasks.log_records import LogFields
from matchmark.execution.tasks.task import SharedData, TaskOutcome
from matchmark.plugin.hookspecs import PROJECT
from matchmark.plugin.one_file import PluginFile

_IDLE_TIMEOUT_SECONDS = 5.0
_RESCHEDULE_SECONDS = 0.1


@dataclass(frozen=True)
class RunConfig:
    id: str
    limits: Limits
    bundled: frozenset[str]
    sources: dict[str, str | None] = field(default_factory=dict, compare=False)


class JobReport(NamedTuple):
    """A job's result. It includes the log records, as Dask events may arrive after the run."""

    outcome: TaskOutcome[Any]
    dependencies: Fingerprints | None
    log_records: list[LogFields]
    versions: dict[str, str]


_idle_pools: dict[Pool, tuple[RunConfig, threading.Timer]] = {}
_idle_lock = threading.Lock()


def validate_sources(sources: dict[str, str | None]) -> None:
    """Raise `InputError` unless each package's source digest equals the client's, in `sources`."""
    for package, expected in sorted(sources.items()):
        if (actual := compute_source_digest(package)) != expected:
            problem = "another version of" if actual else "no"
            raise InputError(f"found {problem} package {package}; install the client's version")


def run_job(run: RunConfig, call: Call, inputs: list[str], log_levels: dict[str, int]) -> JobReport:
    """Run `call` on one core until done or cancelled. `inputs` names its data and plugin files."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    try:
        data, *files = (get_local_copy(worker, name) for name in inputs)
    except KeyError:  # the input's task is pending, and needs this thread
        time.sleep(_RESCHEDULE_SECONDS)
        raise Reschedule from None
    try:
        validate_sources(run.sources)  # this worker may have joined after the client's check
    except InputError as error:
        raise InputError(f"the Dask worker {worker.address}: {error}") from None
    directory = Path(worker.local_directory)
    local_files = tuple(_materialize_file(pickle.loads(file), directory) for file in files)
    shared_data = SharedData(inputs[0], lambda: pickle.loads(data))
    job = Job(0, replace(call, files=local_files), shared_data, log_levels)

    def report_progress(_: int, progress: TaskProgress) -> None:
        worker.log_event(PROJECT, {"key": task.key, "progress": list(progress)})

    log_records: list[LogFields] = []
    pool, results = _acquire_pool(run), []
    pool.on_log_record, pool.is_cancelled = log_records.append, lambda: task.state == "cancelled"
    try:
        results = list(pool.run([job], report_progress))
    finally:
        if results:
            _release_pool(pool, run)
        else:
            pool.close(interrupted=True)
    result = results[0] if results else JobResult(job, TaskOutcome("error", message="cancelled"))
    return JobReport(result.outcome, result.dependencies, log_records, get_library_versions())


def _materialize_file(file: PluginFile, directory: Path) -> PluginFile:
    """numba's cache and tracebacks need the source in a file on this machine."""
    if file.path.is_file() and file.path.read_bytes() == file.source:
        return file
    path = directory / compute_digest(repr(file.source)) / file.path.name
    if not path.exists():
        save_file(path, file.source)
    return replace(file, path=path)


def _acquire_pool(run: RunConfig) -> Pool:
    with _idle_lock:
        for pool, (owner, timer) in _idle_pools.items():
            if owner == run:
                timer.cancel()
                del _idle_pools[pool]
                return pool
    return Pool(run.limits, run.bundled, on_compiling=lambda: None)


def _release_pool(pool: Pool, run: RunConfig) -> None:
    """Keep `pool` for the next job of `run`, with a timeout since the client may have exited."""

    def close_idle_pool() -> None:
        with _idle_lock:
            if _idle_pools.pop(pool, None):
                pool.close()

    timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, close_idle_pool)
    timer.daemon = True
    with _idle_lock:
        _idle_pools[pool] = (run, timer)
    timer.start()
