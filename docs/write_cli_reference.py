"""Write docs/cli.md from the commands' help: `python docs/write_cli_reference.py`."""

from collections.abc import Iterator
from pathlib import Path

import click

from matchmark.cli import cli


def format_sections(context: click.Context) -> Iterator[str]:
    command = context.command
    if not isinstance(command, click.Group):
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
        return
    for name in command.list_commands(context):
        if subcommand := command.get_command(context, name):
            yield from format_sections(click.Context(subcommand, context, name))


def reference() -> str:
    heading = "# Command reference\n\nGenerated from the code by `docs/write_cli_reference.py`.\n"
    root = click.Context(cli, info_name="matchmark", terminal_width=96, **cli.context_settings)
    return "\n".join([heading, *format_sections(root)])


if __name__ == "__main__":
    Path(__file__).with_name("cli.md").write_text(reference())
