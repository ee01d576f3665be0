"""The import path, output, exit status and lifetime of child processes."""

import os
import signal
import sys
from pathlib import Path
lazy import fcntl


def get_python_path() -> str:
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)


def kill_on_parent_exit(liveness_fd: int) -> None:
    """Have Linux kill this process group when the pipe closes, even while C code holds the GIL."""

    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(liveness_fd, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(liveness_fd, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(liveness_fd, fcntl.F_SETFL, os.O_ASYNC)


def describe_exit_code(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"


def redirect_process(directory_fd: int, output_fd: int) -> None:
    """Set the working directory, stdout and stderr from the descriptors, and close those."""
    os.fchdir(directory_fd)
    for stream in (1, 2):
        os.dup2(output_fd, stream)
    os.close(directory_fd)
    os.close(output_fd)


def detach_process() -> None:
    """Release the parent's working directory and output, which an idle process must not hold."""
    redirect_process(os.open("/", os.O_RDONLY), os.open(os.devnull, os.O_WRONLY))
