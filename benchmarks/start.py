"""The CPU time of a first run, and of the default models on MovieLens 1M; a second call's time.

python benchmarks/start.py DATA_DIRECTORY [--old PATH_TO_MATCHMARK] [--only first|1m|second]

CPU time is that of the whole process tree, which needs Linux.
"""

import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import click
from tabulate import tabulate

MODELS = [
    *("global-mean", "user-mean", "item-mean", "baseline", "content", "mf", "mf-bias"),
    *("user-knn", "item-knn", "user-knn-baseline", "item-knn-baseline"),
    *("popularity", "random", "ials"),
]
"""The default models of the first release."""
PR_SET_CHILD_SUBREAPER = 36
API_SCRIPT = """
import time, matchmark as mm
for _ in range(6):
    started = time.perf_counter()
    mm.run_rec(model="baseline", split="holdout", metric="rmse", no_cache=True)
    print(time.perf_counter() - started)
"""


def get_child_cpu_seconds():
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_timed(command, cache):
    """Return the output and CPU seconds of `command`, with every cache under `cache`."""
    variables = {"NUMBA_CACHE_DIR": f"{cache}/kernels", "MATCHMARK_CACHE_DIR": f"{cache}/tasks"}
    before = get_child_cpu_seconds()
    process = subprocess.run(command, env=os.environ | variables, cwd=cache, capture_output=True)
    if process.returncode:
        raise click.ClickException(process.stderr.decode())
    return process.stdout, get_child_cpu_seconds() - before


def time_first_run(matchmark, cache, _):
    runs = {"first": [], "with compiled kernels": ["--no-cache"], "with cached tasks": []}
    command = [matchmark, "run"]
    return {
        f"`run`, {name}, CPU s": run_timed([*command, *options], cache)[1]
        for name, options in runs.items()
    }


def time_ml_1m(matchmark, cache, data):
    command = [matchmark, "rec", *(f"--model={model}" for model in MODELS), "--repeats=1"]
    command += ["--split=holdout", "--no-cache", "--format=json", "--data", data / "ml-1m"]
    run_timed(command, cache)  # JIT warm-up
    output, seconds = run_timed(command, cache)
    rows = {f"{row['spec']}, s": row["seconds"] for row in json.loads(output)["rows"]}
    return {"`rec` on 1M, CPU s": seconds} | {n: s["fit"] + s["evaluate"] for n, s in rows.items()}


def time_second_call(matchmark, cache, _):
    command = [matchmark.with_name("python"), "-c", API_SCRIPT]
    _, second, *later = map(float, run_timed(command, cache)[0].split())
    return {"second API call, s": second, "later calls' mean, s": sum(later) / len(later)}


BENCHMARKS = {"first": time_first_run, "1m": time_ml_1m, "second": time_second_call}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--old", type=click.Path(exists=True, path_type=Path), help="Executable to compare.")
@click.option("--only", type=click.Choice(list(BENCHMARKS)), multiple=True)
def main(data, old, only):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphans' time counts
    with tempfile.TemporaryDirectory() as new_cache, tempfile.TemporaryDirectory() as old_cache:
        for benchmark in (BENCHMARKS[name] for name in BENCHMARKS if not only or name in only):
            current = benchmark(Path(sys.executable).with_name("matchmark"), new_cache, data)
            rows = [*current.items()]
            if old:
                previous = benchmark(old.absolute(), old_cache, data)
                rows = [(key, value, previous[key], value / previous[key]) for key, value in rows]
            headers = ["", "current", "old", "ratio"][: len(rows[0])]
            click.echo(tabulate(rows, headers, floatfmt=".3f") + "\n")


if __name__ == "__main__":
    main()
