"""Loading a plugin in a child process first, as a crash or a hang cannot be caught in this one.

The result is cached on disk, with the size and ctime of every file that the plugin imported.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from matchmark._util.child_processes import describe_exit_code, get_python_path, kill_on_parent_exit
from matchmark._util.files import cache_folder, write_atomically
from matchmark.plugin import hookspecs

_MAX_TIMEOUT, _MIN_TIMEOUT = 45.0, 5.0
_POLL_SECONDS = 0.05

Loader = Callable[[], object]


def probe_plugin(load: Loader, name: str, timeout: float | None, retry: bool) -> str | None:
    """Describe the crash or timeout, if any, in loading the plugin or calling its hooks.

    `name` identifies the plugin. Without `retry`, a cached fault is returned without a new probe.
    """
    key = hashlib.sha256(os.fsencode(f"{sys.executable} {name}")).hexdigest()
    cache_path = cache_folder() / "plugins" / key
    with suppress(OSError, ValueError, TypeError):
        fault, files = json.loads(cache_path.read_bytes())
        if not (fault and retry) and files == _stat_files(files):
            return fault
    timeout = min(max(timeout or _MAX_TIMEOUT, _MIN_TIMEOUT), _MAX_TIMEOUT)
    fault, files = _probe_in_child(load, timeout)
    with suppress(OSError):
        cache_path.unlink(missing_ok=True)
        if fault or files:
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(cache_path, json.dumps([fault, files]).encode(), private=True)
    return fault


def _stat_files(files: Iterable[str]) -> dict[str, list[int]]:
    states = {}
    for file in files:
        with suppress(OSError):
            stat = Path(file).stat()
            states[file] = [stat.st_size, stat.st_ctime_ns]
    return states


def _probe_in_child(load: Loader, timeout: float) -> tuple[str | None, dict[str, list[int]]]:
    pipe, child_pipe = Pipe()
    liveness_reader, liveness_pipe = Pipe(duplex=False)
    with child_pipe, liveness_reader:
        descriptors = child_pipe.fileno(), liveness_reader.fileno()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # a working plugin prints it again when loaded
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": get_python_path()},
            pass_fds=descriptors,
            start_new_session=True,
        )
    step, deadline = "", time.monotonic() + timeout
    with pipe, liveness_pipe:
        try:
            pipe.send(load)
            while time.monotonic() < deadline:
                has_exited = child.poll() is not None  # its child may be holding the pipe open
                if pipe.poll(_POLL_SECONDS):
                    if isinstance(message := pipe.recv(), dict):
                        return None, message
                    step = message
                elif has_exited:
                    break
            else:
                return f"{step or 'import'} exceeded the timeout of {timeout:g} s", {}
        except EOFError, OSError:
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    if not step:  # the child exited before it reached the plugin
        return None, {}
    return f"{step} crashed: the process {describe_exit_code(child.returncode)}", {}


def _call_hooks(load: Loader, report_step: Callable[[str], None]) -> bool:
    """Return whether nothing raised. Exceptions are not fatal: the registry reports them."""
    manager, succeeded = hookspecs.PluginManager(), True
    report_step("import")
    try:
        plugin = load()
        manager.register(plugin)
    except Exception, SystemExit:
        return False
    for hook in manager.get_hookcallers(plugin) or ():
        report_step(hook.name)
        for implementation in hook.get_hookimpls():
            try:
                implementation.function()
            except Exception, SystemExit:
                succeeded = False
    return succeeded


def main(descriptor: int, liveness_pipe: int) -> None:
    kill_on_parent_exit(liveness_pipe)
    pipe: Connection[Any, Any] = Connection(descriptor)
    files = []
    if _call_hooks(pipe.recv(), pipe.send):
        # Installing a package modifies its site directory, and may satisfy an optional import.
        files = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and name.partition(".")[0] not in sys.stdlib_module_names:
                files.append(file)
    pipe.send(_stat_files(files))
    os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
