"""The commands that fit models or simulate policies."""

import json
import shlex
from typing import Any

import click

from matchmark._util.progress import print_notice
from matchmark.cli.options import add_options, filter_explicit_options
from matchmark.cli.output import evaluate_and_print, redirect_stdout_to_stderr
from matchmark.options import commands
from matchmark.options.ads import MarketOptions
from matchmark.options.common import FormatOption, PrintOptions
from matchmark.options.declarations import Options
lazy from matchmark import api
lazy from matchmark.options.experiment_file import read_experiment
lazy from matchmark.reports.formats import render_tables
lazy from matchmark.reports.sections.recommendations import (
    build_recommendation_tables,
    encode_recommendation_csv,
)
lazy from matchmark.results.result import Result


@click.command()
@add_options(commands.RunCommand, PrintOptions, arguments=["experiment"])
def run(format: str | None, details: bool, **options: Any) -> None:
    """Run an experiment file, or both tracks on the bundled data.

    The file's keys are the options of `rec` and `ads`. Command-line options override them.
    """
    experiment = read_experiment(commands.RunCommand.validate(filter_explicit_options(options)))
    format, details = format or experiment.format, details or experiment.details
    evaluate_and_print(lambda: api.run_experiment(experiment), format, details)


def _build_command(name: str, function: str, group: type[Options]) -> click.Command:
    """Build a command that prints the result of `api.<function>`, with the docstring of `group`."""

    @click.command(name, help=group.__doc__)
    @add_options(group, PrintOptions)
    def command(format: str | None, details: bool, **options: Any) -> None:
        evaluate_and_print(
            lambda: getattr(api, function)(**filter_explicit_options(options)), format, details
        )

    return command


rec = _build_command("rec", "run_rec", commands.RecCommand)
ads = _build_command("ads", "run_ads", commands.AdsCommand)
tune = _build_command("tune", "tune", commands.TuneCommand)


@click.command()
@add_options(commands.WorstCaseCommand, PrintOptions)
def worst_case(format: str | None, details: bool, **options: Any) -> None:
    """Search for the input on which a policy has its lowest ratio."""

    def search_worst_case() -> Result:
        result, bids, queries = api.worst_case(**filter_explicit_options(options))
        argv = ["matchmark", "ads", "-p", options["policy"], "--bids", bids, "--queries", queries]
        argv += [argument for path in options["plugin"] for argument in ("--plugin", path)]
        for name, value in filter_explicit_options(options).items():
            if name in MarketOptions.get_options() and name != "trace":
                argv += [f"--{name.replace('_', '-')}", value]
        if result.rows[0].samples:
            argv += ["--trials", len(result.rows[0].samples["revenue"]), "--seed", result.seed]
        print_notice(f"saved the worst case; to replay it: {shlex.join(map(str, argv))} --trace")
        return result

    evaluate_and_print(search_worst_case, format, details)


@click.command()
@add_options(commands.RecommendCommand, FormatOption)
def recommend(format: str | None, **options: Any) -> None:
    """Show a user's top-k recommendations, or every user's as CSV."""
    with redirect_stdout_to_stderr():
        ranked = api.compute_recommendations(
            commands.RecommendCommand.validate(filter_explicit_options(options))
        )
    model, explain = options["model"], options["explain"]
    format = format or ("csv" if options["all_users"] else "table")
    if format not in ("json", "csv"):
        with_seen = options["seen"] == "allow"
        tables = build_recommendation_tables(model, list(ranked), explain, with_seen)
        click.echo(render_tables(tables, format))
        return
    if format == "json":
        click.echo(json.dumps([item._asdict() for item in ranked], indent=1))
    else:
        for chunk in encode_recommendation_csv(ranked):
            click.echo(chunk, nl=False)
    if not len(ranked.items):
        print_notice("No candidate items: every item is already rated.")
    elif explain and not any(ranked.reasons):
        print_notice(f"{model} does not explain its predictions.")


@click.command()
@add_options(commands.SplitCommand)
def split(**options: Any) -> None:
    """Write a split's training, validation and test sets as files, for use by another tool."""
    with redirect_stdout_to_stderr():
        files = api.split(**filter_explicit_options(options))
    click.echo("\n".join(map(str, files)))
