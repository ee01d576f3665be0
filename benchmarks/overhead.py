"""The overhead of intervals, slices, the audit and chart data in the default run.

    python benchmarks/overhead.py DATA_DIRECTORY

Runs the default models on MovieLens 1M in this process, on one thread, and times those stages.
"""

import time
from functools import wraps
from pathlib import Path
from unittest import mock

import click

import matchmark as mm
from matchmark.rec.evaluation import breakdowns, evaluate
from matchmark.rec.experiment import run as rec_track

TIMED_FUNCTIONS = [
    (evaluate, "_sum_by_group"),
    (evaluate, "_record_slices"),
    (breakdowns, "compute_prediction_rates"),
    (breakdowns, "compute_list_rates"),
    (breakdowns, "compute_charts"),
    (rec_track, "build_leaderboard"),
    (rec_track, "audit_protocol"),
]


def record_durations(function, durations):
    @wraps(function)
    def wrapper(*arguments):
        started = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - started)
        return result

    return wrapper


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data):
    durations = []
    for module, name in TIMED_FUNCTIONS:
        mock.patch.object(module, name, record_durations(getattr(module, name), durations)).start()
    for _ in range(2):  # the first iteration loads the compiled kernels
        durations.clear()
        started = time.perf_counter()
        mm.run_rec(data=data / "ml-1m", split="holdout", jobs=1, in_process=True, no_cache=True)
        total = time.perf_counter() - started
    overhead = sum(durations)
    click.echo(f"{overhead:.2f} s of {total:.2f} s: overhead {overhead / (total - overhead):.1%}")


if __name__ == "__main__":
    main()
