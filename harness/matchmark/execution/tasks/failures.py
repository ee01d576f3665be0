"""Converting a task's exception to the status, message and traceback of its row."""

import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
lazy import bdb

from matchmark._util.files import shorten_path
from matchmark.errors import describe_exception
from matchmark.execution.tasks.task import Status, TaskOutcome

_CORE_DIRECTORY = Path(__file__).parents[2]


class Failure(NamedTuple):
    status: Status
    message: str
    traceback: str | None = None

    @classmethod
    def from_exception(cls, error: BaseException) -> Failure:
        if is_debugger_exit(error):
            message = "task reached a breakpoint, but a worker has no terminal; add --in-process"
            return cls("error", message)
        status: Status = "memory" if isinstance(error, MemoryError) else "error"
        return cls(status, describe_exception(error), _format_traceback(error))

    def to_outcome(self, step: str, partial_value: Any) -> TaskOutcome[Any]:
        """Build the outcome of a task that failed in `step`, after it reported `partial_value`."""
        # An exception's message already names its source line.
        include_step = step and (partial_value is not None or self.status != "error")
        message = f"{self.message}, while {step}" if include_step else self.message
        return TaskOutcome(self.status, partial_value, message, self.traceback)


def is_debugger_exit(error: BaseException) -> bool:
    """Whether pdb raised `error`, because the user quit or its input ended."""
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, SystemExit | bdb.BdbQuit) and any(
        frame.f_code.co_filename == bdb.__file__ for frame, _ in frames
    )


def _format_traceback(error: BaseException) -> str:
    """Format the frames outside the core, or all frames if there are only core frames."""
    summary = traceback.TracebackException.from_exception(error)
    stacks = [link.stack for link in _walk_chain(summary)]
    has_plugin_frames = not all(_is_core_frame(frame) for stack in stacks for frame in stack)
    for stack in stacks:
        stack[:] = [frame for frame in stack if not (has_plugin_frames and _is_core_frame(frame))]
        for frame in stack:
            frame.filename = shorten_path(frame.filename)
    return "".join(summary.format()).rstrip()


def _walk_chain(summary: traceback.TracebackException) -> Iterator[traceback.TracebackException]:
    yield summary
    for linked in (summary.__cause__, summary.__context__, *(summary.exceptions or ())):
        if linked is not None:
            yield from _walk_chain(linked)


def _is_core_frame(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).is_relative_to(_CORE_DIRECTORY)
