"""Time and peak memory of whole runs on large and on skewed generated data.

    python benchmarks/scale.py 10m 100m [--lists] [--model SPEC ...]
    python benchmarks/scale.py shapes
    python benchmarks/scale.py long-lists [--data DATA] [--model SPEC ...]

Runs measure RMSE, or with --lists nDCG@10, under `holdout`. After both 10m and 100m comes the
growth in time per rating. long-lists compares ndcg@8000 with ndcg@1000.
"""

import json
import sys
import tempfile
import time
from contextlib import suppress

import click
import numpy as np
import psutil
from tabulate import tabulate

AVERAGES = ["global-mean", "user-mean", "item-mean", "baseline", "content"]
NEIGHBOURS = ["user-knn", "item-knn", "user-knn-baseline", "item-knn-baseline"]
RATING_MODELS = [*AVERAGES, *NEIGHBOURS, "mf", "mf-bias"]
TEN_MILLION = (70_000, 10_700, 10**7)
SINGLE_POPULAR_ITEM = "50,000 users who all rated one item, and nine of 5,000 others"
RUNS = {
    "10m": [(TEN_MILLION, RATING_MODELS)],
    "100m": [((480_000, 17_770, 10**8), ["baseline", "item-knn-baseline", "mf-bias"])],
    "shapes": [
        ((25_000, 100, 1_500_000), RATING_MODELS),
        ((10**6, 2_000, 2 * 10**6), RATING_MODELS),
        (SINGLE_POPULAR_ITEM, [model for model in RATING_MODELS if model != "content"]),
    ],
}
RANKING_MODELS = ["popularity", "ials", "item-knn"]
LONG_LIST_DATA = ["ml-small", "synthetic:users=20000,items=10700,ratings=3000000"]


def get_tree_memory(process):
    """Resident bytes of a process and its children. Shared pages count once, on Linux."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                usage = member.memory_full_info()
                total += getattr(usage, "pss", usage.rss)
    return total


def measure_command(arguments):
    """Return the result, seconds and peak bytes of a matchmark command."""
    command = [sys.executable, "-m", "matchmark", *arguments, "--no-cache", "--format=json"]
    with tempfile.TemporaryFile() as out:
        started, peak = time.perf_counter(), 0
        with psutil.Popen(command, stdout=out) as run:
            while run.poll() is None:
                peak = max(peak, get_tree_memory(run))
                time.sleep(0.2)
        out.seek(0)
        return json.load(out), time.perf_counter() - started, peak


def make_data(shape, directory):
    if shape != SINGLE_POPULAR_ITEM:
        return "synthetic:users={},items={},ratings={}".format(*shape)
    rng, users = np.random.default_rng(0), np.repeat(np.arange(50_000), 10)
    items = rng.integers(1, 5001, len(users)) * (np.arange(len(users)) % 10 > 0)
    path = f"{directory}/single-popular-item.csv"
    np.savetxt(path, np.column_stack([users, items, rng.integers(1, 6, len(users))]), "%d", ",")
    return path


def measure_rec(data, models, metric, *options):
    flags = ["--split=holdout", f"--metric={metric}", *(f"--model={model}" for model in models)]
    return measure_command(["rec", "--data", data, *flags, *options])


def warm_up(models, metric, options):
    measure_rec("synthetic:users=1000,items=2000,ratings=30000", models, metric, *options)


def run_shape(shape, models, metric, options):
    """Print a run's table, and return the nanoseconds per rating of each model and of the whole."""
    with tempfile.TemporaryDirectory() as directory:
        result, seconds, peak = measure_rec(make_data(shape, directory), models, metric, *options)
    n_ratings, step = result["inputs"][0]["ratings"], "predict" if metric == "rmse" else "rank"
    rows, per_rating = [], {"whole run": seconds / n_ratings * 1e9}
    for row in result["rows"]:
        spec, timings = row["spec"], row.get("seconds", {})
        if row["status"] == "ok":
            per_rating[spec] = (timings["fit"] + timings["evaluate"]) / n_ratings * 1e9
        steps = [timings.get(name) for name in ("fit", step, "evaluate")]
        rows.append([spec, row["status"], row["metrics"].get(metric), *steps, per_rating.get(spec)])
    rate = f"{per_rating['whole run']:.0f} ns per rating"
    click.echo(f"\n{shape}: {seconds:.1f} s, {rate}, peak {peak / 1e9:.2f} GB")
    headers = ["model", "status", metric, "fit, s", f"{step}, s", "with metrics", "ns per rating"]
    click.echo(tabulate(rows, headers, floatfmt=("", "", ".4f", ".2f", ".2f", ".2f", ".0f")))
    return per_rating


def benchmark_long_lists(sources, models, options):
    warm_up(models, "ndcg@1000", options)
    rows = []
    for data in sources:
        short, long = (measure_rec(data, models, f"ndcg@{k}", *options) for k in (1000, 8000))
        rows.append([data, "whole run", short[1], long[1], long[1] / short[1], long[2] / 1e9])
        for pair in zip(short[0]["rows"], long[0]["rows"], strict=True):
            first, second = (row["seconds"]["evaluate"] for row in pair)
            rows.append(["", f"{pair[0]['spec']}: rank and measure", first, second, second / first])
    headers = ["data", "work", "ndcg@1000, s", "ndcg@8000, s", "ratio", "peak, GB"]
    click.echo(tabulate(rows, headers, floatfmt=".2f"))


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, required=True, type=click.Choice([*RUNS, "long-lists"]))
@click.option("--lists", is_flag=True, help="Measure nDCG@10, not RMSE.")
@click.option("--model", "models", multiple=True, help="Replaces the default models.")
@click.option("--data", multiple=True, default=LONG_LIST_DATA, help="For long-lists.")
@click.option("--jobs", type=int, help="As in matchmark rec.")
def main(sizes, lists, models, data, jobs):
    metric, per_rating = "ndcg@10" if lists else "rmse", {}
    options = [f"--jobs={jobs}"] if jobs else []
    for size in sizes:
        if size == "long-lists":
            benchmark_long_lists(data, models or ["popularity", "ials"], options)
        for shape, default_models in RUNS.get(size, ()):
            selected = models or (RANKING_MODELS if lists else default_models)
            warm_up(selected, metric, options)
            limit = ["--timeout=60"] * (size == "shapes")
            per_rating[size] = run_shape(shape, selected, metric, options + limit)
    if {"10m", "100m"} <= per_rating.keys():
        small, large = per_rating["10m"], per_rating["100m"]
        rows = [[work, large[work] / small[work]] for work in large if work in small]
        click.echo("\n" + tabulate(rows, ["", "time per rating, 100m over 10m"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
