"""`matchmark cache`: inspect and clear the task cache."""

import json

import click

from matchmark._util.text import escape_control_characters, format_count
from matchmark.cli.options import add_single_option
lazy from matchmark import api
lazy from matchmark._util.memory import format_bytes


@click.group()
def cache() -> None:
    """Inspect or clear the task cache."""


@cache.command("info")
@add_single_option("--format", type=click.Choice(["table", "json"]), default="table")
def show_info(format: str) -> None:
    """Show the cache's directory, size and size limit."""
    info = api.cache_info()
    size, limit, downloads = (format_bytes(info[n]) for n in ("bytes", "limit", "download-bytes"))
    lines = [
        f"directory  {escape_control_characters(info['folder'])}",
        f"tasks      {info['tasks']:,}, {size} (limit {limit})",
        f"downloads  {downloads}",
    ]
    click.echo(json.dumps(info, indent=2) if format == "json" else "\n".join(lines))


@cache.command("clear")
def clear_cache() -> None:
    """Remove every cached task result. Downloads and compiled kernels are kept."""
    click.echo(f"removed {format_count(api.clear_cache(), 'finished task')}")
