"""Running tasks serially in the calling process, for debuggers and profilers."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits

from matchmark._util import threads
from matchmark._util.activity import Activity, clean_up_run, thread_state
from matchmark.execution.local.process import SINGLE_THREAD_VARIABLES
from matchmark.execution.tasks import codec, scratch
from matchmark.execution.tasks.dependencies import Fingerprints
from matchmark.execution.tasks.executor import Job, JobResult, ProgressCallback
from matchmark.execution.tasks.failures import Failure, is_debugger_exit
from matchmark.execution.tasks.task import TaskOutcome


class InProcessExecutor:
    """As in a worker, a job gets read-only data and a copy of its arguments."""

    def __init__(self, thread_count: int) -> None:
        self.versions: dict[str, str] = {}
        self._thread_count = thread_count
        self._scratch = scratch.ScratchFile()

    def is_unchanged(self, dependencies: Fingerprints) -> bool:
        return False

    def run(self, jobs: Sequence[Job], on_progress: ProgressCallback) -> Iterator[JobResult]:
        for job in jobs:
            data = scratch.load_data(self._scratch.store(job.data), self._scratch.file.fileno())
            with _limit_threads(self._thread_count):
                outcome = _run_job(job, data)
            yield JobResult(job, outcome)

    def close(self, interrupted: bool = False) -> None:
        clean_up_run()
        thread_state.activity = Activity()
        self._scratch.close()


def _run_job(job: Job, data: Any) -> TaskOutcome[Any]:
    reports: dict[str, bytes] = {}
    activity = thread_state.activity
    activity.listener = lambda event, value: reports.update({event: codec.encode(value)})
    try:
        return TaskOutcome("ok", codec.decode(codec.encode(job.call.run(data))))
    except (Exception, SystemExit) as error:
        if is_debugger_exit(error):
            raise KeyboardInterrupt from None
        last = {event: codec.decode(report) for event, report in reports.items()}
        return Failure.from_exception(error).to_outcome(last.get("step", ""), last.get("partial"))


@contextmanager
def _limit_threads(thread_count: int) -> Iterator[None]:
    """Run BLAS and OpenMP on one thread, as workers do, so that metric values are identical."""
    # If first imported under these variables, scipy's BLAS would remain single-threaded.
    importlib.import_module("scipy.linalg")
    previous_count = threads.threads()
    threads.set_threads(thread_count)
    try:
        with threadpool_limits(1), mock.patch.dict(os.environ, SINGLE_THREAD_VARIABLES):
            yield
    finally:
        threads.set_threads(previous_count)
