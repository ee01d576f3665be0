"""The main loop of a worker process: receive a call, run it, and report the outcome."""

import gc
import importlib
import logging
import os
import queue
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from numba.core import event

from matchmark._util.activity import Activity, clean_up_run, thread_state
from matchmark._util.child_processes import detach_process, kill_on_parent_exit, redirect_process
from matchmark._util.threads import set_threads
from matchmark.execution.tasks import codec, scratch
from matchmark.execution.tasks.dependencies import list_imported_packages
from matchmark.execution.tasks.failures import Failure
from matchmark.execution.tasks.log_records import ForwardingHandler

_PROGRESS_SECONDS = 0.5


class _PoolConnection:
    """The worker's end of the pipe. A request's type determines its meaning.

    int: the thread limit. str, followed by descriptors: the start of a run.
    tuple: a call, the extents of its data and the log levels. None: the end of the run.
    """

    def __init__(self, descriptor: int) -> None:
        self.requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._connection = Connection(descriptor)
        self._send_lock = threading.Lock()
        threading.Thread(target=self._receive_requests, daemon=True).start()

    def send_report(self, event_type: codec.Event, payload: Any = None) -> None:
        message = codec.encode_report(event_type, payload)
        with self._send_lock:
            self._connection.send_bytes(message)

    def _receive_requests(self) -> None:
        try:
            while True:
                message = self._connection.recv()
                if isinstance(message, int):
                    set_threads(message)
                elif isinstance(message, str):
                    with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                        self.requests.put((message, *socket.recv_fds(channel, 1, 3)[1]))
                else:
                    self.requests.put(message)
        finally:
            os.killpg(0, signal.SIGKILL)


class _CompileListener(event.Listener):
    def __init__(self, pipe: _PoolConnection) -> None:
        self._pipe, self._depth = pipe, 0

    def on_start(self, _: event.Event) -> None:
        self._depth += 1
        if self._depth == 1:
            self._pipe.send_report("compiling")

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._pipe.send_report("compiled")


def _report_loops(activity: Activity, pipe: _PoolConnection) -> None:
    """Poll the task's loop periodically, so that a short loop sends no message."""
    last_state = None
    while True:
        time.sleep(_PROGRESS_SECONDS)
        state, loop = None, activity.loop
        elapsed = time.monotonic() - loop.start_time if loop else 0.0
        if loop and loop.done and elapsed > _PROGRESS_SECONDS:
            fraction = loop.done / loop.total
            state = fraction, elapsed * (1 - fraction) / fraction
        if state or last_state:
            pipe.send_report("loop", last_state := state)


class _Worker:
    def __init__(self, pipe: _PoolConnection) -> None:
        self._pipe, self._scratch_fd, self._n_modules = pipe, -1, 0
        self._log_handler = ForwardingHandler(lambda fields: pipe.send_report("log", fields))
        logging.root.addHandler(self._log_handler)
        self._report_imports()

    def attach_run(self, python_path: str, scratch_fd: int, cwd_fd: int, stderr_fd: int) -> None:
        self._scratch_fd = scratch_fd
        redirect_process(cwd_fd, stderr_fd)
        os.environ["PYTHONPATH"], sys.path[:] = python_path, python_path.split(os.pathsep)
        importlib.invalidate_caches()

    def run_call(self, call: Any, extents: scratch.Extents, log_levels: dict[str, int]) -> None:
        self._log_handler.set_levels(log_levels)
        n_modules = self._n_modules
        try:
            try:
                value = call.run(scratch.load_data(extents, self._scratch_fd))
            finally:
                self._report_imports()
            self._pipe.send_report("ok", value)
            del value
        except BaseException as error:
            self._pipe.send_report("failed", Failure.from_exception(error))
        thread_state.activity.loop = None
        gc.collect()  # otherwise this task's cycles count towards the next task's memory
        if n_modules != self._n_modules:
            gc.freeze()  # modules are long-lived, and scanning them costs more than a small task

    def detach_run(self) -> None:
        clean_up_run()
        gc.collect()
        os.close(self._scratch_fd)
        detach_process()
        self._pipe.send_report("idle", not scratch.is_mapped())

    def _report_imports(self) -> None:
        if self._n_modules != len(sys.modules):
            self._n_modules = len(sys.modules)
            self._pipe.send_report("imported", list_imported_packages())


def serve_requests(pipe_fd: int, liveness_fd: int) -> NoReturn:
    os.setsid()
    kill_on_parent_exit(liveness_fd)
    pipe = _PoolConnection(pipe_fd)
    event.register("numba:compile", _CompileListener(pipe))
    thread_state.activity.listener = pipe.send_report
    threading.Thread(target=_report_loops, args=(thread_state.activity, pipe), daemon=True).start()
    with suppress(OSError):  # make this process the first choice of Linux's OOM killer
        Path("/proc/self/oom_score_adj").write_text("1000")
    worker = _Worker(pipe)
    while True:
        match pipe.requests.get():
            case None:
                worker.detach_run()
            case (str() as python_path, *descriptors):
                worker.attach_run(python_path, *descriptors)
            case (call, extents, log_levels):
                worker.run_call(call, extents, log_levels)
                del call
