"""Progress reporting on stderr."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

lazy from rich import console, live, spinner, table, text
lazy from rich.progress_bar import ProgressBar

from matchmark._util.text import escape_control_characters

_LOG_DELAY_SECONDS, _MAX_LOG_INTERVAL = 10.0, 60.0
_MAX_DISPLAYED_TASKS = 4


def print_notice(message: str) -> None:
    print(f"matchmark: {escape_control_characters(message)}", file=sys.stderr, flush=True)


class TaskProgress(NamedTuple):
    """A task's step and, inside a loop, the completed fraction and the remaining seconds."""

    step: str = ""
    fraction: float | None = None
    seconds_left: float | None = None

    def __str__(self) -> str:
        if self.seconds_left is None:
            return self.step or "running"
        remaining = _format_time(self.seconds_left)
        return f"{self.step} {self.fraction:.0%}, about {remaining} left".lstrip()


class BatchProgress:
    """The progress of a batch of tasks. One thread updates it while another displays it."""

    def __init__(self, label: str, total: int | None) -> None:
        self.label, self.total, self.done = label, total, 0
        self.task_labels: list[str] = []
        self.running: dict[int, TaskProgress] = {}  # by task index
        self.start_time = time.monotonic()

    def update_task(self, task_index: int, state: TaskProgress) -> None:
        self.running[task_index] = state

    def finish_task(self, task_index: int) -> None:
        self.running.pop(task_index, None)
        self.done += 1

    def format_lines(self, elapsed: float) -> list[str]:
        """Format the totals, followed by the longest-running tasks."""
        running = list(self.running.copy().items())
        fields = [f"{self.done:,} of {self.total:,} done"] if self.total else []
        fields.append(f"{_format_time(elapsed)} so far")
        estimates = [state.seconds_left for _, state in running if state.seconds_left is not None]
        pending_count = (self.total or 0) - self.done
        if self.done and pending_count > len(estimates):
            estimate = max([elapsed / self.done * pending_count, *estimates])
            fields.append(f"about {_format_time(estimate)} left")
        tasks = [f"{self.task_labels[i]}: {state}" for i, state in running[:_MAX_DISPLAYED_TASKS]]
        overflow = [f"{len(running) - len(tasks)} more"] * (len(running) > len(tasks))
        return [f"{self.label}: {', '.join(fields)}", *tasks, *overflow]


class LogSchedule:
    """When the next log line is due. Consecutive short batches share one, and so count as one."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self.due_time = self._start_time + _LOG_DELAY_SECONDS

    def advance(self) -> None:
        now = time.monotonic()
        self.due_time = now + min(now - self._start_time, _MAX_LOG_INTERVAL)


def show_progress(
    label: str, total: int | None, schedule: LogSchedule | None = None
) -> AbstractContextManager[BatchProgress]:
    """Show a transient bar on a terminal; otherwise log a line periodically during long work."""
    batch = BatchProgress(label, total)
    if total != 0 and sys.stderr.isatty():
        return _show_bar(batch)
    return _log_periodically(batch, schedule or LogSchedule())


@contextmanager
def _show_bar(batch: BatchProgress) -> Iterator[BatchProgress]:
    indicator = spinner.Spinner("dots")

    def render_bar() -> Any:
        summary, *tasks = (
            text.Text(escape_control_characters(line), no_wrap=True, overflow="ellipsis")
            for line in batch.format_lines(time.monotonic() - batch.start_time)
        )
        header = table.Table.grid(padding=(0, 1))
        header.add_row(indicator, ProgressBar(batch.total, batch.done, width=20), summary)
        return console.Group(header, *(text.Text("  ", no_wrap=True) + line for line in tasks))

    with live.Live(get_renderable=render_bar, console=console.Console(stderr=True), transient=True):
        yield batch


@contextmanager
def _log_periodically(batch: BatchProgress, schedule: LogSchedule) -> Iterator[BatchProgress]:
    stopped = threading.Event()

    def log_progress() -> None:
        # A new batch has no progress to report yet, hence the minimum delay.
        while not stopped.wait(max(schedule.due_time - time.monotonic(), _LOG_DELAY_SECONDS / 20)):
            with suppress(OSError):
                print_notice("; ".join(batch.format_lines(time.monotonic() - batch.start_time)))
            schedule.advance()

    (thread := threading.Thread(target=log_progress, daemon=True)).start()
    try:
        yield batch
    finally:
        stopped.set()
        thread.join()


def _format_time(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
