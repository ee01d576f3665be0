"""Time matchmark against the libraries in peers.txt, and print the ratios.

    python benchmarks/peers.py DATA_DIRECTORY [--only WORD] [--runs N]

DATA_DIRECTORY holds ml-1m/ratings.csv.gz (user,item,rating), ml-100k/u.data and the LightGCN split
as gowalla/train.txt.gz and test.txt.gz. The peers are installed from PyPI into .venv-peers,
unless --python names an interpreter that has them.

The benchmarks on ten million generated ratings take minutes, so they run only if WORD begins with
10M, as in `--only 10M` or `--only "10M, ease"`, and once each.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
from tabulate import tabulate

from scale import TEN_MILLION, make_data, measure_rec

SCRIPTS = Path(__file__).parent
CORES = 2
SGD = "mf-bias:factors=100,epochs=20,lr=0.005,reg=0.02"
FOUR_MODELS = ["baseline", "item-knn-baseline:damping=0", "user-knn-baseline:damping=0", SGD]
EASE, BPR = ["ease:reg=500,strength=binary"], ["bpr:factors=64,epochs=100"]
ITEM_KNN, USER_KNN = ["item-knn:damping=0"], ["user-knn:damping=0"]
IALS = ["ials:factors=64,rounds=15,reg=50,alpha=3,strength=binary"]
# Cornac's ItemKNN is omitted: it reads every similarity for each user.
GOWALLA_JOBS = {
    "item-knn:k=100": ["implicit-cosine", "similaripy-cosine", "irspack-cosine"],
    "rp3beta:alpha=0.7,beta=0.3,k=1000": ["similaripy-rp3beta", "irspack-rp3beta"],
}
TEN_MILLION_JOBS = {
    "popularity": ["irspack-popularity"],
    IALS[0]: ["implicit-ials", "irspack-ials"],
    EASE[0]: ["irspack-ease"],
    **GOWALLA_JOBS,
}
NDCG, TOP_K_METRICS = ["ndcg@10"], ["ndcg@10", "precision@10", "map@10"]
RANK_STEPS = ("fit", "rank")
PACKAGES = ("scikit-surprise", "lenskit", "cornac", "implicit", "myfm", "similaripy", "irspack")


class Case(NamedTuple):
    work: str
    job: str
    models: list[str]
    metrics: list[str]
    steps: tuple[str, ...] = ()
    """The timed steps. If empty, the whole process is timed."""

    @property
    def is_large(self):
        return self.job.endswith("10m")


CASES = [
    Case("whole process, four models", "surprise-split", FOUR_MODELS, ["rmse"]),
    Case("whole process, five folds of 100K", "surprise-folds", FOUR_MODELS, ["rmse"]),
    Case("item kNN: fit + predict", "lenskit-item", ITEM_KNN, ["rmse"], ("fit", "predict")),
    Case("user kNN: fit + predict", "lenskit-user", USER_KNN, ["rmse"], ("fit", "predict")),
    Case("item kNN: fit + top-10", "lenskit-item-top", ITEM_KNN, NDCG, RANK_STEPS),
    Case("user kNN: fit + top-10", "lenskit-user-top", USER_KNN, NDCG, RANK_STEPS),
    Case("SGD factors: fit", "cornac", [SGD], ["rmse"], ("fit",)),
    Case("ease: fit + top-20", "irspack-ease", EASE, ["ndcg@20"], RANK_STEPS),
    Case("ease: fit + top-20", "cornac-ease", EASE, ["ndcg@20"], RANK_STEPS),
    # irspack's BPR is LightFM's, which it does not install.
    Case("bpr: fit + top-20", "cornac-bpr", BPR, ["ndcg@20"], RANK_STEPS),
    Case("bpr: fit + top-20", "implicit-bpr", BPR, ["ndcg@20"], RANK_STEPS),
    Case("ials: fit", "implicit", IALS, NDCG, ("fit",)),
    Case("ials: top-k metrics", "implicit", IALS, TOP_K_METRICS, ("evaluate",)),
    Case("bayes-mf: fit + predict", "myfm", ["bayes-mf"], ["rmse"], ("fit", "predict")),
    *(
        Case(f"Gowalla, {model}: fit + top-20", job, [model], ["ndcg@20"], RANK_STEPS)
        for model, jobs in GOWALLA_JOBS.items()
        for job in jobs
    ),
    Case("10M, ials: fit", "implicit-ials-10m", IALS, NDCG, ("fit",)),
    *(
        Case(f"10M, {model.split(':')[0]}: fit + top-10", f"{job}-10m", [model], NDCG, RANK_STEPS)
        for model, jobs in TEN_MILLION_JOBS.items()
        for job in jobs
    ),
    Case(
        "10M, item kNN on ratings: fit + top-10 (the peer's from 2,000 users, scaled up)",
        "lenskit-item-10m",
        ITEM_KNN,
        NDCG,
        RANK_STEPS,
    ),
]


def write_inputs(data, directory):
    """The 1M split holds out every fifth row, the first included."""
    with gzip.open(data / "ml-1m" / "ratings.csv.gz", "rt") as file:
        header, *lines = file
    (directory / "test.csv").write_text("".join([header, *lines[::5]]))
    del lines[::5]
    (directory / "train.csv").write_text("".join([header, *lines]))
    shutil.copyfile(data / "ml-100k" / "u.data", directory / "u.data")
    for archive in (data / "gowalla").glob("*.txt.gz"):
        (directory / archive.stem).write_bytes(gzip.decompress(archive.read_bytes()))


def write_generated(source, directory):
    command = [sys.executable, "-m", "matchmark", "split", "--data", source, "--out", directory]
    command += ["--split", "holdout"]
    subprocess.run(command, check=True, capture_output=True)


@cache
def time_command(run, *command, **environment):
    """Return seconds and JSON output. Benchmarks with the same `command` share each `run`."""
    started = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        raise click.ClickException(f"{command} failed:\n{process.stderr[-2000:]}")
    return time.perf_counter() - started, json.loads(process.stdout[process.stdout.index("{") :])


def time_matchmark(case, directory, run, **environment):
    data = ["--data", directory / "train.csv", "--test", directory / "test.csv"]
    if case.job == "surprise-folds":
        data = ["--data", directory / "u.data", "--split", "kfold:k=5"]
    if case.work.startswith("Gowalla"):
        data = ["--data", directory / "train.txt", "--test", directory / "test.txt"]
        data += ["--layout", "lists"]
    if case.is_large and not case.job.startswith("lenskit"):
        data += ["--implicit"]
    command = [sys.executable, "-m", "matchmark", "rec", *data, "--no-cache", "--format=json"]
    command += [f"--jobs={CORES}", *(f"--model={model}" for model in case.models)]
    command += [f"--metric={metric}" for metric in case.metrics]
    total, result = time_command(run, *command, **environment)
    step_total = sum(result["rows"][0]["seconds"][step] for step in case.steps)
    return step_total or total, [row["metrics"][case.metrics[0]] for row in result["rows"]]


def time_peer(case, directory, run, python):
    command = [python, SCRIPTS / "peer_jobs.py", case.job, directory, str(CORES)]
    total, report = time_command(run, *command, LK_NUM_THREADS=str(CORES))
    return sum(report["seconds"][step] for step in case.steps) or total, report["scores"]


def install_peers():
    directory = SCRIPTS.parent / ".venv-peers"
    if not (directory / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.check_call([directory / "bin/pip", "install", "-qr", SCRIPTS / "peers.txt"])
        (directory / "installed").touch()
    return directory / "bin" / "python"


def run_case(case, directory, python, runs):
    time_matchmark(case, directory.with_name("small") if case.is_large else directory, "warm-up")
    inputs = case, directory
    pairs = [(time_matchmark(*inputs, n), time_peer(*inputs, n, python)) for n in range(runs)]
    our_time, their_time = (median(pair[side][0] for pair in pairs) for side in (0, 1))
    scores = [" ".join(f"{score:.4f}" for score in side[1]) for side in pairs[0]]
    times = [f"{our_time:.3g}", f"{their_time:.3g}", f"{their_time / our_time:.1f}"]
    return [case.work, case.job.partition("-")[0], *times, case.metrics[0], *scores]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--only", default="", help="Run only benchmarks whose name or peer has this word.")
@click.option("--runs", type=int, help="By default 3, or 1 at ten million.")
@click.option("--python", type=click.Path(exists=True))
def main(data, only, runs, python):
    python = python or install_peers()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    installed = f"{{d.name: d.version for d in m.distributions() if d.name.lower() in {PACKAGES}}}"
    versions = f"import importlib.metadata as m; print({installed})"
    subprocess.run([python, "-c", versions], check=True)
    with tempfile.TemporaryDirectory() as name:
        directory, rows, is_large = Path(name) / "inputs", [], only.startswith("10M")
        directory.mkdir()
        if is_large:
            write_generated(large_data := make_data(TEN_MILLION, name), directory)
            write_generated("synthetic", directory.with_name("small"))
        else:
            write_inputs(data, directory)
        for case in CASES:
            if case.is_large != is_large or only not in f"{case.work} {case.job}":
                continue
            rows.append(run_case(case, directory, python, runs or (1 if is_large else 3)))
            click.echo(rows[-1], err=True)
        headers = ["work", "peer", "ours, s", "peer, s", "ratio", "score", "ours", "peer"]
        click.echo(tabulate(rows, headers, "pipe", disable_numparse=True))
        if only in CASES[0].work + CASES[0].job:
            first, _ = time_matchmark(CASES[0], directory, 0, NUMBA_CACHE_DIR=f"{directory}/empty")
            click.echo(f"\nThe first process, which compiles, takes {first:.1f} s.")
        if is_large and only in "10M, defaults":
            models = [model.split(":")[0] for model in TEN_MILLION_JOBS]
            _, seconds, peak = measure_rec(large_data, models, "ndcg@10", "--implicit")
            click.echo(f"\nAll five with defaults: {seconds:.1f} s, peak {peak / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
