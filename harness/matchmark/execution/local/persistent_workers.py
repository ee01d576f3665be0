"""Reusing the fork server and idle workers across runs, while they are equivalent to new ones.

The working directory, stderr and `sys.path` may change: a worker receives them in each run.
"""

import atexit
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
lazy import resource

import psutil

from matchmark.errors import MatchmarkError
from matchmark.execution.local.process import ForkServer, WorkerProcess, get_worker_environment
from matchmark.execution.tasks.dependencies import Dependency, is_installed, is_still_current


class WorkerGroup:
    """A fork server and its idle workers, which hold no data."""

    def __init__(self) -> None:
        if not hasattr(os, "fork"):
            raise MatchmarkError("workers need Linux or macOS; on Windows, run matchmark in WSL")
        self._inherited_state, self._start_time = _get_inherited_state(), time.time_ns()
        self.server = ForkServer()
        self.idle: list[WorkerProcess] = []
        self.imported: set[Dependency] = set()

    def is_reusable(self) -> bool:
        return (
            self.server.is_alive()  # False in a fork of the caller
            and self._inherited_state == _get_inherited_state()
            and all(is_still_current(dependency, self._start_time) for dependency in self.imported)
        )

    def kill_idle_workers(self) -> None:
        while self.idle:
            with suppress(MatchmarkError):
                self.idle.pop().kill()

    def close(self) -> None:
        self.kill_idle_workers()
        self.server.close()


_idle_groups: list[WorkerGroup] = []
"""At most one group. `pop` and `append` are atomic, so two threads never acquire the same one."""


def acquire_group() -> WorkerGroup:
    with suppress(IndexError):
        if (group := _idle_groups.pop()).is_reusable():
            return group
        group.close()
    return WorkerGroup()


def release_group(group: WorkerGroup) -> None:
    close_idle_groups()
    _idle_groups.append(group)


@atexit.register
def close_idle_groups() -> None:
    with suppress(IndexError):
        while True:
            _idle_groups.pop().close()


def _get_inherited_state() -> object:
    """Return the state that a child process inherits, or reads only at start-up."""
    process = psutil.Process()
    sites = [Path(entry) for entry in sys.path if is_installed(str(entry))]
    return (
        sys.executable,
        get_worker_environment(),
        [site.stat().st_mtime_ns for site in sites if site.exists()],  # changed by pip
        [resource.getrlimit(n) for name, n in vars(resource).items() if name.startswith("RLIMIT_")],
        (os.geteuid(), os.getegid(), process.nice(), psutil.LINUX and process.cpu_affinity()),
    )
