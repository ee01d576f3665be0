"""Printing a command's result, and keeping everything else off stdout."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress

import click

from matchmark._util.progress import print_notice
from matchmark.errors import ModelError, UnsavedError
lazy from matchmark.reports.formats import list_remarks, render
lazy from matchmark.results.gate.comparison import Comparison
lazy from matchmark.results.result import Result


@contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Send what plugins print, from Python or from C, to stderr."""
    sys.stdout.flush()
    original_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(original_stdout, 1)
        os.close(original_stdout)


def print_result(result: Result | Comparison, format: str | None, details: bool = False) -> None:
    """Print `result`. Notes and warnings go to stderr if `format` cannot contain them."""
    click.echo(render(result, format or "table", details))
    has_no_notes = format == "csv" or (format in ("latex", "markdown") and not details)
    if has_no_notes and isinstance(result, Result):
        for remark in list_remarks(result):
            print_notice(remark)


def run_and_print[Output: (Result, Comparison)](
    work: Callable[[], Output], format: str | None, details: bool = False
) -> Output:
    """Call `work` and print its result, even if saving the result failed."""
    try:
        with redirect_stdout_to_stderr():
            output = work()
    except UnsavedError as error:
        with suppress(OSError):  # do not mask the UnsavedError
            print_result(error.result, format, details)
        raise
    print_result(output, format, details)
    return output


def evaluate_and_print(evaluate: Callable[[], Result], format: str | None, details: bool) -> None:
    """Print the result of `evaluate`, then raise ModelError if a row failed."""
    result = run_and_print(evaluate, format, details)
    if result.failed:
        raise ModelError(f"{len(result.failed)} of {len(result.rows)} rows failed")
