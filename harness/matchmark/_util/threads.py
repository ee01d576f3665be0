"""Thread-level parallelism for the harness and for plugins."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any

lazy from joblib import cpu_count

from matchmark._util.activity import thread_state, track_loop

_thread_limit: int | None = None


@cache
def count_usable_cores() -> int:
    """Count the cores that this process may use, within its container's CPU quota."""
    return cpu_count()


@cache
def _get_thread_pool(_pid: int) -> ThreadPoolExecutor:
    """Return one pool per process, since a fork does not inherit its parent's threads."""
    return ThreadPoolExecutor(max_workers=os.cpu_count(), thread_name_prefix="matchmark")


def threads() -> int:
    """Return the number of threads that the running task may use: its fraction of `--jobs`."""
    return _thread_limit or count_usable_cores()


def set_threads(count: int) -> None:
    """Set the thread limit to `count`. It also raises that of a `parallel` call in progress."""
    global _allowance
    _thread_limit = count


def spans(total: int, size: int) -> list[slice]:
    """Split `range(total)` into slices of at most `size` elements."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def parallel[Item, Value](work: Callable[[Item], Value], parts: Sequence[Item]) -> list[Value]:
    """Return `[work(part) for part in parts]`, computed on up to `threads()` threads.

    Derive `parts` from the data, not from the thread count, so results do not depend on `--jobs`.
    """
    if thread_state.in_parallel:
        return [work(part) for part in parts]
    results: list[Any] = [None] * len(parts)
    pending = iter(range(len(parts)))
    futures: list[Future[None]] = []

    # Neither closure refers to itself: a cycle would retain the caller's arrays until the next GC.
    def process_pending(before_each: Callable[[int], None]) -> None:
        thread_state.in_parallel = True
        try:
            for index in pending:
                before_each(index)
                results[index] = work(parts[index])
                loop.done += 1
        finally:
            thread_state.in_parallel = False
            for _ in pending:  # after an exception, stop the other threads from continuing
                pass

    def add_threads(index: int) -> None:
        while (active := len(futures) + 1) < len(parts) - index and active < threads():
            futures.append(_get_thread_pool(os.getpid()).submit(process_pending, lambda _: None))

    with track_loop(len(parts)) as loop:
        try:
            process_pending(add_threads)
        finally:
            wait(futures)
    for future in futures:
        future.result()
    return results
