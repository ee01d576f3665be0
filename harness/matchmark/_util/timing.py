"""Timing that excludes numba's compilation and cache loading, which are not the model's cost."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event


class _CompilerTimer(event.Listener):
    """Sums the wall time during which any thread holds or awaits numba's compiler lock."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0
        self._lock = threading.Lock()

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self.seconds -= time.perf_counter()

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self.seconds += time.perf_counter()


@contextmanager
def measure_seconds(seconds: dict[str, float], step: str) -> Iterator[None]:
    """Add the block's elapsed time to `seconds[step]`."""
    start_time = time.perf_counter()
    with event.install_listener("numba:compiler_lock", _CompilerTimer()) as timer:
        yield
    elapsed = time.perf_counter() - start_time - timer.seconds
    seconds[step] = seconds.get(step, 0.0) + max(elapsed, 0.0)
