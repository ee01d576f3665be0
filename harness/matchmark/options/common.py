"""Option types, and the execution and output options that both tracks accept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from annotated_types import Ge, Interval

from matchmark._util.memory import parse_size
from matchmark.options import parsers
from matchmark.options.declarations import Options, Parsed, declare_option
from matchmark.plugin.component import Component, Count, Positive


class DataFrameLike(Protocol):
    @property
    def columns(self) -> Any: ...


ComponentSpec = str | Component | type[Component]
"""A spec string or, from Python, a component instance or class."""
ComponentSpecs = Parsed[ComponentSpec | Sequence[ComponentSpec], list[Any]]
Table = Parsed[str | Path | DataFrameLike | None, Any]
File = Parsed[str | Path | None, Path | None]
Files = Parsed[str | Path | Sequence[str | Path], list[Path]]
BoundedCount = Annotated[int, Interval(ge=1, le=10_000)]
Fraction = Annotated[float, Interval(gt=0, le=1)]


def declare_table(help: str, default: str | None = None, metavar: str = "PATH") -> Any:
    return declare_option(default, help, metavar, parse=parsers.parse_source, is_input=True)


class SeedOption(Options):
    seed: Annotated[int, Ge(0)] = declare_option(0, "Random seed.", "N")


class PluginOption(Options):
    plugin: Files = declare_option([], "Load a single-file plugin.", "FILE.py", is_input=True)


class WorkerOptions(PluginOption, SeedOption):
    jobs: Count | None = declare_option(None, "Total CPU cores.", "N", show_default="all")
    timeout: Positive | None = declare_option(None, "Timeout for each task.", "SECONDS")
    memory: Parsed[int | str | None, Count | None] = declare_option(
        None, "Task memory limit, such as 2GB.", "SIZE", show_default="available", parse=parse_size
    )
    no_cache: bool = declare_option(False, "Neither read nor write the task cache.")
    scheduler: str | None = declare_option(None, "Run the tasks on this Dask cluster.", "ADDRESS")
    in_process: bool = declare_option(False, "Run tasks serially in this process, for debugging.")


class ResultOptions(WorkerOptions):
    out: File = declare_option(None, "Also save the result.", "RESULT.json")


class RunOptions(ResultOptions):
    suite: Literal["quick", "full"] = declare_option(
        "quick", "Default models and policies: full adds the slow ones."
    )


class FormatOption(Options):
    format: Literal["table", "json", "csv", "markdown", "latex"] = declare_option(
        "table", "Output format."
    )


class PrintOptions(FormatOption):
    details: bool = declare_option(False, "Print every table and warning.")
