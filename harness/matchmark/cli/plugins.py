"""`matchmark plugins`: list, check and create plugins."""

import json
import shlex
from typing import Any

import click

from matchmark._util.text import escape_control_characters, format_count
from matchmark.cli.options import add_options, add_single_option, filter_explicit_options
from matchmark.cli.output import redirect_stdout_to_stderr
from matchmark.options.common import FormatOption, PluginOption, WorkerOptions
lazy from matchmark import api
lazy from matchmark.plugin.scaffold import new_plugin
lazy from matchmark.reports.formats import render_csv, render_tables
lazy from matchmark.reports.sections.plugin_tables import build_plugin_tables, list_plugin_records

EXIT_FAILED_CHECK = 1


@click.group()
def plugins() -> None:
    """List, check or create plugins."""


@plugins.command("list")
@add_options(PluginOption, FormatOption)
def list_plugins(plugin: tuple[str, ...], format: str | None) -> None:
    """List every component that a spec can name, with its parameters."""
    with redirect_stdout_to_stderr():
        records = list_plugin_records(api.load_registry(plugin))
    if format in ("json", "csv"):
        click.echo(json.dumps(records, indent=1) if format == "json" else render_csv(records))
    else:
        click.echo(render_tables(build_plugin_tables(records), format or "table"))


@plugins.command("check")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@add_options(WorkerOptions)
def check_plugins(names: tuple[str, ...], **options: Any) -> None:
    """Run the conformance checks on plugins.

    NAME is a spec or a package. By default, all are checked. Exits with 1 if a check fails.
    """
    with redirect_stdout_to_stderr():
        report = api.run_checks(names, WorkerOptions.validate(filter_explicit_options(options)))
    failure_count = 0
    for subject, verdicts in report.items():
        failures = [verdict for verdict in verdicts if verdict.failure]
        failure_count += len(failures)
        passed = ", ".join(verdict.check for verdict in verdicts if not verdict.failure)
        detail = passed if names and passed else f"{len(verdicts) - len(failures)} passed"
        status = "FAIL" if failures else "ok"
        click.echo(escape_control_characters(f"{status:4} {subject} ({detail})"))
        for name, failure in failures:
            click.echo(escape_control_characters(f"     {name}: {failure}"))
    click.echo(f"{format_count(sum(map(len, report.values())), 'check')}, {failure_count} failed")
    if failure_count:
        click.get_current_context().exit(EXIT_FAILED_CHECK)


@plugins.command("new")
@click.argument("name")
@add_single_option("--folder", metavar="PATH", help="Output directory.  [default: NAME]")
def create_plugin(name: str, folder: str | None) -> None:
    """Write an installable package with a model, a policy and tests."""
    scaffold = new_plugin(name, folder)
    target = str(scaffold.folder) if scaffold.folder.is_absolute() else f"./{scaffold.folder}"
    click.echo(
        f"Wrote the model {scaffold.model} and the policy {scaffold.policy}. Next:\n"
        f"  pip install -e {escape_control_characters(shlex.quote(target))}\n"
        f"  matchmark plugins check {scaffold.package}\n"
        "  matchmark run"
    )
