"""The cost of a search over six values of `reg` for `ease`, compared with six separate runs.

    python benchmarks/search.py DATA_DIRECTORY

Times whole commands on MovieLens 1M, without the cache. CPU time includes the workers'.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil

REG_VALUES = ["30", "100", "300", "1000", "3000", "10000"]


def time_rec(*arguments):
    """Return wall and CPU seconds. Workers are killed at exit, so their CPU time is polled."""
    command = [sys.executable, "-m", "matchmark", "rec", "--no-cache", "--metric", "ndcg@10"]
    started, cpu = time.perf_counter(), {}
    process = psutil.Popen([*command, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            for member in (process, *process.children(recursive=True)):
                cpu[member.pid] = sum(member.cpu_times()[:2])
        time.sleep(0.03)
    if process.returncode:
        raise click.ClickException(f"{arguments} failed")
    return time.perf_counter() - started, sum(cpu.values())


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data):
    source = ["--data", data / "ml-1m", "--split", "holdout"]
    time_rec("-m", "ease")  # JIT warm-up
    runs = [time_rec(*source, "-m", f"ease:reg={reg}") for reg in REG_VALUES]
    wall, cpu = map(sum, zip(*runs, strict=True))
    click.echo(f"six runs: {wall:.1f} s, CPU {cpu:.1f} s")
    sweep = f"reg={','.join(REG_VALUES)}"
    for name, flags in {"--sweep": [], "--sweep --tune": ["--tune"]}.items():
        elapsed, cpu_used = time_rec(*source, "-m", "ease", "--sweep", sweep, *flags)
        cpu_text = f"CPU {cpu_used:.1f} s ({cpu_used / cpu:.2f})"
        click.echo(f"{name}: {elapsed:.1f} s ({elapsed / wall:.2f}), {cpu_text}")


if __name__ == "__main__":
    main()
