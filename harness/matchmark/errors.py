"""matchmark's exception classes, and helpers for their messages."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class MatchmarkError(Exception):
    """An error that the user can fix. The CLI prints its message and exits with `exit_code`."""

    exit_code = 2


class InputError(MatchmarkError):
    """An invalid file, table or option. The message names the file, the row and the cause."""


class UnsavedError(InputError):
    """The run completed, but an output file could not be written. `result` holds its result."""

    result: Any


class SpecError(MatchmarkError):
    """A spec with an unknown name or key, or an invalid parameter value."""


class ModelError(MatchmarkError):
    """A model or policy diverged or violated its contract. In a run this becomes an error row."""

    exit_code = 3


class NotComparableError(MatchmarkError):
    """Two results cannot be compared, because they measure different things."""

    exit_code = 4


def format_suggestion(invalid_name: str, choices: Iterable[str]) -> str:
    """Suggest the closest match to `invalid_name`, or else list all `choices`."""
    names = sorted(choices)
    if matches := difflib.get_close_matches(invalid_name.lower(), names, n=1, cutoff=0.5):
        return f"did you mean '{matches[0]}'?"
    return f"choose from {', '.join(names)}" if names else "no choices are available"


@contextmanager
def translate_plugin_errors(
    context: str,
    error_type: type[MatchmarkError] = SpecError,
    passthrough: tuple[type[Exception], ...] = (MatchmarkError,),
) -> Iterator[None]:
    """Raise `raises` with `failure` for any exception that is not a `passthrough`."""
    try:
        yield
    except passthrough:
        raise
    except (Exception, SystemExit) as error:
        raise error_type(f"{context}: {describe_exception(error)}") from error


@contextmanager
def attach_unsaved_result(result: object) -> Iterator[None]:
    """Re-raise an `InputError` as an `UnsavedError` that holds `result`."""
    try:
        yield
    except InputError as error:
        unsaved_error = UnsavedError(str(error))
        unsaved_error.result = result
        raise unsaved_error from None


def describe_exception(error: BaseException) -> str:
    """Format a plugin's exception on one line: its type, message and source location."""
    if isinstance(error, MatchmarkError):
        return str(error)
    message = " ".join(str(error).split())
    text = f"{type(error).__name__}: {message}" if message else type(error).__name__
    paths, core_directory = sysconfig.get_paths(), f"{Path(__file__).parent}/"
    frames = traceback.extract_tb(error.__traceback__)
    external = [f for f in frames if not f.filename.startswith((core_directory, "<"))]
    if isinstance(error, SyntaxError) or not external:
        return text
    # A frame in the plugin is more informative than one in a library that the plugin called.
    library_paths = paths["purelib"], paths["stdlib"]
    user_frames = [frame for frame in external if not frame.filename.startswith(library_paths)]
    frame = (user_frames or external)[-1]
    return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
