"""The gate's output for CI systems: JUnit XML, and GitHub's step summary."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from matchmark._util.files import save_file
from matchmark.errors import InputError, MatchmarkError
from matchmark.reports.renderers import markdown
from matchmark.reports.renderers.junit import render_junit
from matchmark.reports.sections.comparison import ERROR_TRACK, build_comparison_tables
from matchmark.results.gate.comparison import Comparison, Finding

_MAX_LINES = 200
"""Of a table's rows, and of its notes. GitHub drops a step's summary above 1 MiB."""


def convert_error_to_comparison(error: MatchmarkError, command: str) -> Comparison:
    """One failure, so that CI shows the cause and not the report of an earlier run."""
    cause = " ".join(str(error).split())
    finding = Finding(ERROR_TRACK, command, "both results", "any", "failed", message=cause)
    return Comparison([finding], [])


@contextmanager
def publish_errors(experiment: Path, junit: Path) -> Iterator[None]:
    """An error in this block is published before it is raised."""
    try:
        yield
    except MatchmarkError as error:
        publish_comparison(convert_error_to_comparison(error, "gate"), experiment, junit)
        raise


def publish_comparison(comparison: Comparison, experiment: Path, junit: Path) -> None:
    """Write the JUnit file, and add to the step summary if there is one."""
    save_file(junit, render_junit(comparison))
    if not (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    verdict, *others = build_comparison_tables(comparison)
    rest = ["The rest is in the log."] * (max(len(verdict.rows), len(verdict.notes)) > _MAX_LINES)
    rows, notes = verdict.rows[:_MAX_LINES], verdict.notes[:_MAX_LINES] + rest
    verdict = replace(verdict, title=f"{experiment.name}: {verdict.title}", rows=rows, notes=notes)
    try:
        with Path(summary).open("a", encoding="utf-8") as file:
            file.writelines(f"\n{markdown.render_table(t)}\n" for t in (verdict, *others))
    except OSError as error:
        raise InputError(f"{summary}: cannot write the step summary: {error.strerror}") from None
