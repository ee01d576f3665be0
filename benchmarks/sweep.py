"""The time and the main process's memory of a sweep of a trivial model, at two sizes.

python benchmarks/sweep.py [--settings 10000]

It has the default metrics, and enough users for the bootstrap to reach its full size.
"""

import subprocess
import sys
import tempfile

import click
from tabulate import tabulate

SWEEP_SCRIPT = """
import os, resource, sys, time, matchmark as mm
settings, os.environ["MATCHMARK_CACHE_DIR"] = int(sys.argv[1]), sys.argv[2]
started = time.perf_counter()
mm.run_rec(
    data="synthetic:users=1500,items=100,ratings=15000",
    split="holdout",
    model="baseline:rounds=2",
    sweep={"item-damping": [1 + n / 100 for n in range(settings)]},
    out=f"{sys.argv[2]}/result.json",
)
usage = resource.getrusage(resource.RUSAGE_SELF)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


@click.command(help=__doc__)
@click.option("--settings", default=10_000, show_default=True)
def main(settings):
    rows = []
    for size in (settings // 10, settings):
        with tempfile.TemporaryDirectory() as cache:
            output = subprocess.check_output([sys.executable, "-c", SWEEP_SCRIPT, str(size), cache])
        seconds, cpu, megabytes = map(float, output.split())
        rows.append([size, seconds, 1000 * seconds / size, 1000 * cpu / size, megabytes])
    headers = ["settings", "s", "ms each", "main process's CPU ms each", "its MB (target: 1,024)"]
    click.echo(tabulate(rows, headers, floatfmt=".1f"))


if __name__ == "__main__":
    main()
