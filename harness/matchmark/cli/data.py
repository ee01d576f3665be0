"""`matchmark data`: list, describe and fetch datasets."""

import json
from typing import Any

import click

from matchmark.cli.options import add_options, add_single_option, filter_explicit_options
from matchmark.cli.output import redirect_stdout_to_stderr
from matchmark.options.commands import DescribeCommand
from matchmark.options.common import PluginOption
lazy from matchmark import api
lazy from matchmark.reports.sections.description import render_description
lazy from matchmark.reports.sections.plugin_tables import render_data_table


@click.group()
def data() -> None:
    """List, describe and fetch datasets."""


@data.command("list")
@add_options(PluginOption)
def list_data(plugin: tuple[str, ...]) -> None:
    """Show the names that --data accepts."""
    with redirect_stdout_to_stderr():
        table = render_data_table(api.load_registry(plugin))
    click.echo(table)


@data.command("describe")
@click.argument("source", metavar="[NAME|PATH]", required=False)
@add_options(DescribeCommand)
@add_single_option("--format", type=click.Choice(["table", "json"]), default="table")
def describe_data(source: str | None, format: str, **options: Any) -> None:
    """Summarize a dataset: column roles, counts, rating scale, sparsity and long tail."""
    if source is not None and options["data"]:
        raise click.UsageError(f"got both the argument {source!r} and --data; expected one")
    with redirect_stdout_to_stderr():
        summary = api.describe_data(**{"data": source, **filter_explicit_options(options)})
    click.echo(json.dumps(summary, indent=2) if format == "json" else render_description(summary))


@data.command("fetch")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@add_options(PluginOption)
def fetch_data(names: tuple[str, ...], plugin: tuple[str, ...]) -> None:
    """Download datasets, verify them, and print their paths."""
    for name in names:
        with redirect_stdout_to_stderr():
            path = api.fetch_data(name, plugin)
        click.echo(path or f"{name} needs no download", err=path is None)
