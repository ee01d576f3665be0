"""The commands that compare a result with its baseline."""

from typing import Any

import click

from matchmark.cli.options import add_options, add_single_option, filter_explicit_options
from matchmark.cli.output import run_and_print
from matchmark.options.commands import CompareCommand, GateCommand
lazy from matchmark import api
lazy from matchmark.results.gate.comparison import Comparison

EXIT_REGRESSION = 1

_format_option = add_single_option(
    "--format", type=click.Choice(["table", "markdown"]), help="Output format.  [default: table]"
)


@click.command()
@add_options(GateCommand, arguments=["experiment"])
@_format_option
def gate(format: str | None, **options: Any) -> None:
    """Run an experiment, and fail if it is worse than its baseline.

    The baseline is EXPERIMENT.json, in the same directory. Writes JUnit XML, and appends to
    $GITHUB_STEP_SUMMARY if that is set. Exits as `compare` does.
    """
    _exit_on_regression(run_and_print(lambda: api.gate(**filter_explicit_options(options)), format))


@click.command()
@add_options(CompareCommand, arguments=["baseline", "current"])
@_format_option
def compare(format: str | None, **options: Any) -> None:
    """Fail if a result is worse than its baseline.

    Exits with 1 on a regression, and with 4 if the two results are not comparable.
    """
    _exit_on_regression(
        run_and_print(lambda: api.compare(**filter_explicit_options(options)), format)
    )


def _exit_on_regression(comparison: Comparison) -> None:
    if not comparison.passed:
        click.get_current_context().exit(EXIT_REGRESSION)
