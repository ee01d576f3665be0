"""Running jobs in reusable worker processes, so that a failure affects only its own row."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait

from matchmark._util.memory import format_bytes, get_available_memory
from matchmark._util.progress import TaskProgress
from matchmark.errors import MatchmarkError
from matchmark.execution.local import persistent_workers
from matchmark.execution.local.process import WorkerProcess
from matchmark.execution.tasks import codec, scratch
from matchmark.execution.tasks.calls import Call, FileDigestCache
from matchmark.execution.tasks.dependencies import Dependency, FingerprintCache, Fingerprints
from matchmark.execution.tasks.executor import Job, JobResult, Limits, ProgressCallback
from matchmark.execution.tasks.failures import Failure
from matchmark.execution.tasks.log_records import LogFields, handle_log_record
from matchmark.execution.tasks.task import Status, TaskOutcome
from matchmark.plugin.hookspecs import PROJECT

_POLL_SECONDS = 0.03
_MAX_COMPILE_SECONDS = 600.0
_MIN_FREE_MEMORY_FRACTION = 0.1
_MAX_IDLE_WORKER_BYTES = 300 * 2**20


@dataclass(eq=False)
class _Worker:
    process: WorkerProcess
    job: Job | None = None
    step: str = ""
    partial_payload: bytes | None = None  # the job's last partial value, encoded
    thread_count: int = 0
    third_party: frozenset[str] = frozenset()  # the plugin packages that it has loaded
    has_new_imports: bool = True  # since its imports were last checked for modification
    start_time: float = 0.0
    compile_start: float | None = None

    def get_elapsed_seconds(self) -> float:
        """Return the job's elapsed time, excluding compilation."""
        now = time.monotonic()
        end_time = min(now, max(self.compile_start or now, now - _MAX_COMPILE_SECONDS))
        return end_time - self.start_time

    def fail_job(self, failure: Failure) -> JobResult | None:
        """Detach the worker's job, if any, and return its failed result."""
        job, self.job = self.job, None
        partial_value = codec.decode(self.partial_payload) if self.partial_payload else None
        return JobResult(job, failure.to_outcome(self.step, partial_value)) if job else None


class Pool:
    def __init__(
        self, limits: Limits, bundled: frozenset[str], on_compiling: Callable[[], None]
    ) -> None:
        self.versions: dict[str, str] = {}
        self._limits, self._bundled, self._on_compiling = limits, bundled, on_compiling
        self.on_log_record: Callable[[LogFields], None] = handle_log_record
        self.is_cancelled: Callable[[], bool] = lambda: False
        self._max_workers = limits.cores
        self._scratch = scratch.ScratchFile()
        self._fingerprints, self._hashes = FingerprintCache(), FileDigestCache()
        self._workers: list[_Worker] = []
        self._pending: deque[Job] = deque()
        self._on_progress: ProgressCallback = lambda *_: None
        self._start_time, self._last_poll = time.time_ns(), 0.0
        self._group = persistent_workers.acquire_group()  # starts while data is read
        if limits.memory:  # an earlier run's imports must not count towards the limit
            self._group.kill_idle_workers()

    def is_unchanged(self, dependencies: Fingerprints) -> bool:
        return self._fingerprints.is_unchanged(dependencies)

    def run(self, jobs: Sequence[Job], on_progress: ProgressCallback) -> Iterator[JobResult]:
        self._on_progress = on_progress
        self._pending = deque(sorted(jobs, key=lambda job: sorted(self._get_third_party(job))))
        while (self._pending or self._busy) and not self.is_cancelled():
            self._dispatch_jobs()
            workers = {worker.process.connection: worker for worker in self._workers}
            ready = wait(workers, _POLL_SECONDS)
            results = [self._receive_reports(workers[pipe]) for pipe in workers if pipe in ready]
            if time.monotonic() - self._last_poll >= _POLL_SECONDS:
                self._last_poll = time.monotonic()
                results += [self._enforce_limits(worker) for worker in self._busy]
                results.append(self._relieve_memory_pressure())
            self._dispatch_jobs()  # keep the workers busy while the caller processes the results
            yield from filter(None, results)

    def close(self, interrupted: bool = False) -> None:
        """Kill the workers, except those that the next run can reuse."""
        is_reusable = False
        try:
            for worker in list(self._workers):
                if not interrupted and self._detach_if_reusable(worker):
                    self._workers.remove(worker)
                    self._group.idle.append(worker.process)
                    self._group.imported.update(worker.process.imported)
            for worker in list(self._workers):
                with suppress(MatchmarkError):
                    self._kill_worker(worker)
            # Changes to the server's code are detectable only once a worker has reported it.
            is_reusable = not interrupted and bool(self._group.imported)
        finally:
            if is_reusable:
                persistent_workers.release_group(self._group)
            else:
                self._group.idle += [worker.process for worker in self._workers]
                self._group.close()
            self._scratch.close()

    def _detach_if_reusable(self, worker: _Worker) -> bool:
        """Only bundled code is known to leave no state in a worker."""
        if worker.job or worker.third_party or not worker.process.detach_run():
            return False
        return worker.process.measure_memory() < _MAX_IDLE_WORKER_BYTES

    @property
    def _busy(self) -> list[_Worker]:
        return [worker for worker in self._workers if worker.job]

    def _get_third_party(self, job: Job) -> frozenset[str]:
        return job.call.packages - self._bundled

    def _kill_worker(self, worker: _Worker) -> str:
        self._workers.remove(worker)
        return worker.process.kill()

    def _dispatch_jobs(self) -> None:
        starting = []
        while self._pending and len(self._busy) < self._max_workers:
            job = self._pending.popleft()
            extents = self._scratch.store(job.data)
            worker = self._acquire_worker(self._get_third_party(job))
            worker.job, worker.step, worker.partial_payload = job, "", None
            self._on_progress(job.task_index, TaskProgress())
            starting.append((worker, (job.call, extents, job.log_levels)))
        self._allocate_cores()
        for worker, message in starting:
            worker.process.send(message)
            worker.start_time = time.monotonic()

    def _acquire_worker(self, third_party: frozenset[str]) -> _Worker:
        """One plugin's imports and side effects must not affect another's results or cache key."""
        for worker in [worker for worker in self._workers if not worker.job]:
            if worker.third_party <= third_party:
                worker.third_party = third_party
                return worker
            self._kill_worker(worker)
        self._workers.append(worker := _Worker(self._acquire_process(), third_party=third_party))
        worker.process.attach_run(self._scratch.file.fileno())
        return worker

    def _acquire_process(self) -> WorkerProcess:
        while self._group.idle:
            if (process := self._group.idle.pop(0)).is_alive():
                return process
            process.kill()
        return WorkerProcess(self._group.server)

    def _allocate_cores(self) -> None:
        """Divide the cores among the busy workers, so that the last jobs use the idle cores."""
        busy = self._busy
        for rank, worker in enumerate(busy):
            thread_count = (self._limits.cores + rank) // len(busy)
            if thread_count != worker.thread_count:
                worker.thread_count = thread_count
                worker.process.send(thread_count)

    def _receive_reports(self, worker: _Worker, alive: bool = True) -> JobResult | None:
        try:
            while worker.process.connection.poll():
                report = codec.split_report(worker.process.connection.recv_bytes())
                if result := self._handle_report(worker, *report):
                    return result
        except EOFError, OSError:
            alive = False
        if alive:
            return None
        return worker.fail_job(Failure("crashed", f"worker process {self._kill_worker(worker)}"))

    def _handle_report(self, worker: _Worker, event: str, encoded: bytes) -> JobResult | None:
        if event == "partial":
            worker.partial_payload = encoded
            return None
        payload = codec.decode(encoded)
        match event, worker.job:
            case "imported", _:
                imported = [Dependency(*fields) for fields in payload]
                if not worker.process.imported:  # a new worker has only the server's imports
                    self._group.imported.update(imported)
                worker.process.imported, worker.has_new_imports = imported, True
            case "compiling", _:
                worker.compile_start = time.monotonic()
                self._on_compiling()
            case "compiled", _:
                worker.start_time += time.monotonic() - (worker.compile_start or time.monotonic())
                worker.compile_start = None
            case "step", Job(task_index=index):
                worker.step = payload
                self._on_progress(index, TaskProgress(payload))
            case "loop", Job(task_index=index):
                self._on_progress(index, TaskProgress(worker.step, *payload or ()))
            case "log", _:
                self.on_log_record(payload)
            case "failed", _:
                if (failure := Failure(*payload)).status == "memory":
                    self._kill_worker(worker)
                return worker.fail_job(failure)
            case "ok", Job() as job:
                worker.job = None
                fingerprints = self._get_fingerprints(job.call, worker) if job.call.key else None
                return JobResult(job, TaskOutcome("ok", payload), fingerprints)
        return None

    def _get_fingerprints(self, call: Call, worker: _Worker) -> Fingerprints | None:
        """Return None if a dependency changed during the run, as either version may be loaded."""
        if {path: self._hashes.hash_path(path) for path in call.file_digests} != call.file_digests:
            return None  # on a cluster, the local copy may also differ from the client's
        # matchmark does not read its own files after importing them.
        unchanged = () if worker.has_new_imports else (PROJECT, *self._bundled)
        worker.has_new_imports, imported = False, worker.process.imported
        current = [self._fingerprints.get(d, refresh=d.package not in unchanged) for d in imported]
        return current if all(f.change_time < self._start_time for f in current) else None

    def _enforce_limits(self, worker: _Worker) -> JobResult | None:
        if not worker.process.is_alive():  # its child may be holding the pipe open
            return self._receive_reports(worker, alive=False)
        timeout, memory = self._limits.timeout, self._limits.memory
        if timeout and worker.get_elapsed_seconds() > timeout:
            return self._abort_job(worker, "timeout", f"task exceeded --timeout={timeout:g} s")
        if memory and worker.process.exceeds_memory(memory):
            limit = format_bytes(memory)
            return self._abort_job(worker, "memory", f"task exceeded --memory={limit}")
        return None

    def _relieve_memory_pressure(self) -> JobResult | None:
        available, total = get_available_memory()
        if available > _MIN_FREE_MEMORY_FRACTION * total or not self._busy:
            return None
        usage = {worker: worker.process.measure_memory() for worker in self._busy}
        largest = max(usage, key=usage.__getitem__)
        if usage[largest] < available:  # another program is causing the shortage
            return None
        if largest.job and sum(usage.values()) > 1.25 * usage[largest]:
            # The job may fit with fewer concurrent jobs, so requeue it.
            self._max_workers = len(usage) - 1
            self._pending.append(largest.job)
            self._kill_worker(largest)
            return None
        size = format_bytes(usage[largest])
        return self._abort_job(largest, "memory", f"task killed at {size}: system memory is low")

    def _abort_job(self, worker: _Worker, status: Status, message: str) -> JobResult | None:
        self._kill_worker(worker)
        return worker.fail_job(Failure(status, message))
