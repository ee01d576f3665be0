"""The client side of running jobs on a Dask cluster. `node` is the worker side."""

import queue
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

lazy import distributed

from matchmark._util.progress import TaskProgress
from matchmark._util.versions import get_library_versions
from matchmark.errors import InputError, MatchmarkError, describe_exception
from matchmark.execution.dask import node
from matchmark.execution.dask.inputs import InputReplicator
from matchmark.execution.tasks import dependencies
from matchmark.execution.tasks.executor import Job, JobResult, Limits, ProgressCallback
from matchmark.execution.tasks.log_records import handle_log_record
from matchmark.execution.tasks.task import TaskOutcome
from matchmark.plugin.hookspecs import PROJECT

_WORKER_TIMEOUT = 30
_CONNECT_TIMEOUT = 10
_POLL_SECONDS = 1.0
_MAX_ATTEMPTS = 3


class DaskExecutor:
    """An executor on the workers of a `dask scheduler`. It needs no shared file system."""

    def __init__(self, address: str, limits: Limits, bundled: frozenset[str]) -> None:
        try:
            client = distributed.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except ImportError:
            raise InputError('--scheduler requires Dask: pip install ".[dask]"') from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._client, self._address = client, address
        self._run = node.RunConfig(uuid.uuid4().hex, replace(limits, cores=1), bundled)
        self._last_poll = time.monotonic()
        self._is_unchanged: dict[str, bool] = {}
        self.versions: dict[str, str] = {}
        self._inputs = InputReplicator(self._client)
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()  # futures and progress events
        self._client.subscribe_topic(PROJECT, lambda event: self._events.put(event[1]))

    def is_unchanged(self, fingerprints: dependencies.Fingerprints) -> bool:
        """Whether `fingerprints` match the code on at least one worker."""
        key = repr(fingerprints)
        if not self.versions:  # every task of the run may be cached
            for versions in self._run_on_workers(get_library_versions).values():
                self._record_versions(versions)
        if key not in self._is_unchanged:
            check = dependencies.FingerprintCache().is_unchanged
            self._is_unchanged[key] = any(self._run_on_workers(check, fingerprints).values())
        return self._is_unchanged[key]

    def run(self, jobs: Sequence[Job], on_progress: ProgressCallback) -> Iterator[JobResult]:
        """Dask reruns the jobs of a dead worker."""
        if not jobs:
            return
        packages = {PROJECT}.union(*(job.call.packages for job in jobs))
        packages -= {file.module_name for job in jobs for file in job.call.files}
        importable = filter(dependencies.locate_package, packages)
        sources = {package: dependencies.compute_source_digest(package) for package in importable}
        self._run_on_workers(node.validate_sources, sources)
        self._run = replace(self._run, sources=sources)
        factories: dict[Hashable, Callable[[], Any]] = {}
        for job in jobs:
            factories[job.data.digest] = job.data.make
            factories |= {file: partial(lambda value: value, file) for file in job.call.files}
        self._inputs.replicate_inputs(factories)
        running = {(future := self._submit_job(job)).key: (future, job, 1) for job in jobs}
        while running:
            event = self._wait_for_event(factories)
            if isinstance(event, dict):
                if entry := running.get(event["key"]):
                    on_progress(entry[1].task_index, TaskProgress(*event["progress"]))
                continue
            future, job, attempts = running.pop(event.key)
            if future.status == "finished":
                report = future.result()
                self._record_versions(report.versions)
                for fields in report.log_records:
                    handle_log_record(fields)
                yield JobResult(job, report.outcome, report.dependencies)
            elif future.status == "error":
                yield JobResult(job, self._to_failed_outcome(future.exception()))
            elif attempts < _MAX_ATTEMPTS:  # the result was lost with its worker
                running[(future := self._submit_job(job)).key] = future, job, attempts + 1
            else:
                raise MatchmarkError(f"the cluster at {self._address} lost a task {attempts} times")

    def close(self, interrupted: bool = False) -> None:
        """Disconnect, which cancels all running jobs."""
        self._client.close()

    def _record_versions(self, worker_versions: dict[str, str]) -> None:
        """Workers may differ, so each entry lists every version that was seen."""
        for library, version in worker_versions.items():
            seen = self.versions.get(key := f"{library} (Dask workers)", version).split(", ")
            self.versions[key] = ", ".join(sorted({*seen, version}))

    def _submit_job(self, job: Job) -> Any:
        inputs = [self._inputs.get_name(key) for key in (job.data.digest, *job.call.files)]
        call = replace(job.call, files=())
        function = partial(node.run_job, self._run, call, inputs, job.log_levels)
        future = self._client.submit(function, key=f"{PROJECT}-{uuid.uuid4().hex}")
        future.add_done_callback(self._events.put)
        return future

    def _wait_for_event(self, factories: Mapping[Hashable, Callable[[], Any]]) -> Any:
        while True:
            if time.monotonic() - self._last_poll > _POLL_SECONDS:
                self._wait_for_workers()
                self._inputs.replicate_inputs(factories)
                self._last_poll = time.monotonic()
            with suppress(queue.Empty):
                return self._events.get(timeout=_POLL_SECONDS)

    def _to_failed_outcome(self, error: BaseException) -> TaskOutcome[Any]:
        if isinstance(error, distributed.KilledWorker):
            return TaskOutcome("crashed", message="every Dask worker that ran the task died")
        raise InputError(f"on the cluster at {self._address}: {describe_exception(error)}")

    def _wait_for_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
        except TimeoutError:
            message = f"the scheduler at {self._address} has had no worker for {_WORKER_TIMEOUT} s"
            raise InputError(message) from None
        except Exception as error:
            raise InputError(f"lost the connection to {self._address}: {error}") from None

    def _run_on_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        self._wait_for_workers()
        replies = self._client.run(function, *arguments, on_error="return")
        for worker, reply in replies.items():
            if isinstance(reply, Exception) and not isinstance(reply, OSError):
                raise InputError(f"the Dask worker {worker}: {describe_exception(reply)}")
        return {worker: r for worker, r in replies.items() if not isinstance(r, OSError)}
