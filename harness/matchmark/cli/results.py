"""The command that shows saved results."""

import click

from matchmark._util.progress import print_notice
from matchmark.cli.options import add_options, add_single_option
from matchmark.cli.output import print_result
from matchmark.options.common import PrintOptions
lazy from matchmark import api
lazy from matchmark.reports.formats import render_history
lazy from matchmark.results.result import Result


@click.command()
@click.argument("results", metavar="RESULT.json...", nargs=-1, required=True)
@add_single_option("--html", metavar="PATH", help="Write a self-contained HTML page.")
@add_options(PrintOptions)
def report(results: tuple[str, ...], html: str | None, format: str | None, details: bool) -> None:
    """Show a saved result, or the history of several, or write an HTML report."""
    if html:
        api.report(results, html=html)
        print_notice(f"wrote {html}")
        if not format:
            return
    loaded = [Result.load(path) for path in results]
    if len(loaded) == 1:
        print_result(loaded[0], format, details)
    else:
        click.echo(render_history(loaded, format or "table", details))
