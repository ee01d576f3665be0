"""A running task's step, loop progress and partial value. A worker forwards them to its pool."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Loop:
    """`done` counts the completed iterations, out of `total`."""

    total: int
    done: int = 0
    start_time: float = field(default_factory=time.monotonic)


@dataclass
class Activity:
    """The state of one thread's task. Other threads may read `loop` at any time."""

    loop: Loop | None = None
    listener: Callable[[Literal["step", "partial"], Any], None] = lambda *_: None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.activity, self.in_parallel = Activity(), False


thread_state = _ThreadState()
_cleanup_callbacks: list[Callable[[], None]] = []


def register_run_cleanup(callback: Callable[[], None]) -> None:
    """Register a `callback` that frees data cached between tasks, as a worker outlives its run."""
    _cleanup_callbacks.append(callback)


def clean_up_run() -> None:
    for callback in _cleanup_callbacks:
        callback()


def begin_step(name: str) -> None:
    """Report the `name` of the task's next step, such as "fitting"."""
    thread_state.activity.listener("step", name)


def report_partial_value(value: Any) -> None:
    """Report a `value` of the task's return type, to be used if the task later fails."""
    thread_state.activity.listener("partial", value)


@contextmanager
def track_loop(total: int) -> Iterator[Loop]:
    """Track only the outermost loop with `total` > 1, which determines the remaining time."""
    activity, loop = thread_state.activity, Loop(total)
    if activity.loop is None and total > 1:
        activity.loop = loop
    try:
        yield loop
    finally:
        if activity.loop is loop:
            activity.loop = None


def progress[Item](items: Collection[Item]) -> Iterator[Item]:
    """Iterate over `items`, such as `range(epochs)`, and report progress and remaining time."""
    with track_loop(len(items)) as loop:
        for item in items:
            yield item
            loop.done += 1
