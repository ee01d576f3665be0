"""The interface that all executors implement."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from matchmark._util.progress import TaskProgress
from matchmark.execution.tasks.calls import Call
from matchmark.execution.tasks.dependencies import Fingerprints
from matchmark.execution.tasks.task import SharedData, TaskOutcome


class Job(NamedTuple):
    task_index: int
    call: Call
    data: SharedData[Any]
    log_levels: dict[str, int]


class JobResult(NamedTuple):
    """A job's outcome. `dependencies` is None if the outcome must not be cached."""

    job: Job
    outcome: TaskOutcome[Any]
    dependencies: Fingerprints | None = None


ProgressCallback = Callable[[int, TaskProgress], None]
"""Receives a job's task index and progress whenever the progress changes."""


@dataclass(frozen=True)
class Limits:
    """`cores` limits the whole pool; `timeout` (seconds) and `memory` (bytes) limit each job."""

    cores: int
    timeout: float | None = None
    memory: int | None = None


class Executor(Protocol):
    """Runs jobs: in local workers, on a Dask cluster, or in the calling process."""

    versions: dict[str, str]
    """The library versions of any remote machines that it used."""

    def is_unchanged(self, dependencies: Fingerprints) -> bool:
        """Whether `dependencies` match the code that this executor would run."""

    def run(self, jobs: Sequence[Job], on_progress: ProgressCallback) -> Iterator[JobResult]:
        """Yield each job's result in order of completion."""

    def close(self, interrupted: bool = False) -> None:
        """Release all resources. If `interrupted`, keep no worker for a later run."""
