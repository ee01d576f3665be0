"""The unit of work that a worker runs and the cache stores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Literal

from matchmark.errors import ModelError

Status = Literal["ok", "error", "timeout", "memory", "crashed"]


@dataclass(frozen=True, eq=False)
class SharedData[Data]:
    """A large input of several tasks, built at most once and mapped read-only into workers."""

    digest: str
    """A hash of everything that `make` returns."""
    make: Callable[[], Data]


NO_DATA: SharedData[object] = SharedData("", tuple)


class Task[Value]:
    """The call `function(data, ...)`.

    `function` is at the top level of its module, and its return type is made of named tuples,
    JSON values and numpy arrays. The arguments may hold plugin objects and dataclasses too.
    """

    def __init__[Data, **Arguments](
        self,
        label: str,
        data: SharedData[Data],
        function: Callable[Concatenate[Data, Arguments], Value],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> None:
        self.label = label
        self.data: SharedData[Any] = data
        self.function: Callable[..., Value] = function
        self.arguments, self.keywords = arguments, keywords


@dataclass(frozen=True)
class TaskOutcome[Value]:
    """A task's status and value. A failed task has a message, and its last partial value if any."""

    status: Status
    value: Value | None = None
    message: str | None = None
    traceback: str | None = None
    cached: bool = False

    def get_value(self, label: str) -> Value:
        """Return the value, or raise a `ModelError` that names `label` if the task failed."""
        if self.status != "ok":
            error = ModelError(f"{label} failed with {self.status}: {self.message}")
            if self.traceback:
                error.add_note(self.traceback)
            raise error
        return self.value  # type: ignore[return-value]
