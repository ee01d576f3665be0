"""The pool's handles to the fork server and to a worker process."""

import os
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import psutil

from matchmark._util.child_processes import describe_exit_code, get_python_path
from matchmark.errors import MatchmarkError
from matchmark.execution.local import fork_server
from matchmark.execution.tasks import codec
from matchmark.execution.tasks.dependencies import Dependency

# BLAS sums in an order that depends on its thread count, and results must not depend on --jobs.
SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"), "1"
)
_TREE_SCAN_SECONDS = 0.5
_DETACH_TIMEOUT_SECONDS = 2.0

_handles: weakref.WeakSet[ForkServer | WorkerProcess] = weakref.WeakSet()


def get_worker_environment() -> dict[str, str]:
    """Return this process's environment, without a variable that pytest changes in every test."""
    environment = {"KMP_INIT_AT_FORK": "FALSE"}  # joblib sets it, perhaps only after a run began
    environment |= os.environ | SINGLE_THREAD_VARIABLES
    environment.pop("PYTEST_CURRENT_TEST", None)
    return environment


class ForkServer:
    def __init__(self) -> None:
        self._control, child_end = socket.socketpair()
        for end in (self._control, child_end):
            end.setblocking(True)  # overrides socket.setdefaulttimeout
        with child_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", fork_server.__name__, str(child_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=get_worker_environment() | {"PYTHONPATH": get_python_path()},
                pass_fds=[child_end.fileno()],
                start_new_session=True,
            )
        _handles.add(self)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send_request(self, request: int, descriptors: Sequence[int] = ()) -> int:
        try:
            socket.send_fds(self._control, [b"%d" % request], descriptors)
            return int(self._control.recv(fork_server.MAX_MESSAGE_BYTES))
        except OSError, ValueError:
            raise MatchmarkError("the fork server that starts the workers has died") from None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.close_handle()

    def close_handle(self) -> None:
        """Close the handle. A fork of the caller must, or it would keep the server alive."""
        self._control.close()
        self._process.returncode = 0  # this process must not wait for it


class WorkerProcess:
    """A worker in its own process group: Ctrl-C bypasses it, and `kill` includes its children."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self.connection, child_end = Pipe()
        liveness_reader, self._liveness_pipe = Pipe(duplex=False)
        _handles.add(self)
        with child_end, liveness_reader:
            self._pid = server.send_request(0, (child_end.fileno(), liveness_reader.fileno()))
        self.imported: list[Dependency] = []
        self._process_tree = [psutil.Process(self._pid)]
        self._last_scan = time.monotonic()

    def attach_run(self, scratch_fd: int) -> None:
        """Send the scratch file, and this process's `sys.path`, working directory and stderr."""
        self.send(get_python_path())
        directory_fd = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
        with socket.socket(fileno=os.dup(self.connection.fileno())) as channel, suppress(OSError):
            channel.setblocking(True)  # overrides socket.setdefaulttimeout
            socket.send_fds(channel, [b"."], (scratch_fd, directory_fd, 2))
        os.close(directory_fd)

    def detach_run(self) -> bool:
        """Tell the worker to release the run's data, and return whether it did."""
        self.send(None)
        with suppress(EOFError, OSError):
            while self.connection.poll(_DETACH_TIMEOUT_SECONDS):
                event, payload = codec.split_report(self.connection.recv_bytes())
                if event == "idle":
                    return bool(codec.decode(payload))
        return False

    def send(self, message: Any) -> None:
        """Send `message`. A dead worker is detected by `is_alive`, not here."""
        with suppress(OSError):
            self.connection.send(message)

    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            return self._process_tree[0].status() != psutil.STATUS_ZOMBIE
        return False

    def measure_memory(self) -> int:
        """Return the bytes used by the worker and its children, excluding the shared input."""
        tree = self._get_process_tree()
        return sum(map(_get_pss_bytes if len(tree) > 1 else _get_resident_bytes, tree))

    def exceeds_memory(self, limit: int) -> bool:
        """Check the resident sizes first: they bound `measure_memory` and are faster to read."""
        resident_bytes = sum(map(_get_resident_bytes, self._get_process_tree()))
        return resident_bytes > limit and self.measure_memory() > limit

    def _get_process_tree(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if time.monotonic() - self._last_scan > _TREE_SCAN_SECONDS:
                self._last_scan = time.monotonic()
                self._process_tree[1:] = self._process_tree[0].children(recursive=True)
        return self._process_tree

    def kill(self) -> str:
        """Kill the process group, and describe the exit status, which may predate the call."""
        if self.connection.closed:  # a fork of the caller does not own the worker
            return "was disowned"
        for send_signal in (os.kill, os.killpg):  # a new worker may not have a process group yet
            with suppress(ProcessLookupError, PermissionError):
                send_signal(self._pid, signal.SIGKILL)
        self.close_handle()
        return describe_exit_code(self._server.send_request(self._pid))

    def close_handle(self) -> None:
        self.connection.close()
        self._liveness_pipe.close()


def _close_all_handles() -> None:
    for handle in _handles:
        handle.close_handle()


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_close_all_handles)


def _get_resident_bytes(process: psutil.Process) -> int:
    """Return the resident bytes of `process`, excluding file-backed pages."""
    with suppress(psutil.Error):
        usage = process.memory_info()
        return usage.rss - getattr(usage, "shared", 0)
    return 0


def _get_pss_bytes(process: psutil.Process) -> int:
    """Like `_get_resident_bytes`, but on Linux a page shared by n processes counts as 1/n."""
    with suppress(OSError):  # psutil's own `pss` would include the input's pages
        for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss_Anon:"):
                return 1024 * int(line.split()[1])
    return _get_resident_bytes(process)
