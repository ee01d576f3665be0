"""The `matchmark` command. Each subcommand imports the library only when it runs."""

import gc
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from matchmark._util.text import escape_control_characters
from matchmark.cli import cache, data, evaluation, gate, plugins, results
from matchmark.errors import MatchmarkError

EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 70, 130, 141


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Map exceptions to exit codes. The default, 1, is reserved for a regression."""
    try:
        yield
        return
    except click.ClickException, click.exceptions.Exit:
        raise
    except MatchmarkError as error:
        code, message = error.exit_code, f"error: {error}"
    except KeyboardInterrupt:
        code, message = EXIT_INTERRUPTED, "interrupted"
    except BrokenPipeError:
        code, message = EXIT_BROKEN_PIPE, ""
    except MemoryError as error:
        code, message = MatchmarkError.exit_code, f"error: out of memory. {error}".strip()
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        code, message = MatchmarkError.exit_code, f"error: {prefix}{error.strerror or error}"
    except Exception:
        code, message = EXIT_INTERNAL_ERROR, f"{traceback.format_exc()}error: a bug in matchmark"
    with suppress(OSError):
        for line in message.split("\n") if message else ():
            click.echo(escape_control_characters(line), err=True)
    raise click.exceptions.Exit(code)


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _translate_errors():  # --help prints here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _translate_errors():
            return super().invoke(ctx)


_COMMANDS = [
    *(evaluation.run, evaluation.rec, evaluation.ads, evaluation.worst_case, evaluation.tune),
    *(evaluation.recommend, evaluation.split),
    *(gate.gate, gate.compare, results.report, data.data, plugins.plugins, cache.cache),
]


@click.group(
    cls=_CommandGroup, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="matchmark")
def cli() -> None:
    """Benchmark recommenders and online ad allocation. Start with `matchmark run`."""


def main() -> None:
    """Run the CLI as the process's entry point."""
    # The workers do the arithmetic; here BLAS threads would only spin while numpy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    try:
        cli(prog_name="matchmark")
    finally:
        for stream in filter(None, [sys.stdout, sys.stderr]):
            try:
                stream.flush()
            except OSError:  # a second failed flush at shutdown would change the exit code
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
                stream.flush()
        os.dup2(2, 1)  # keep plugins' exit-time output off stdout
        gc.freeze()  # skip the garbage collection of imported objects at shutdown
