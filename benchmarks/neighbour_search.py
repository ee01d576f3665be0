"""Approximate neighbour search: how user kNN grows with the users, and what `search=lsh` saves.

    python benchmarks/neighbour_search.py growth
    python benchmarks/neighbour_search.py lsh [--data NAME|PATH] [-m SPEC]...

A fifth of the ratings is held out. Times are CPU-seconds, without compiling.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import click
import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import matchmark as mm
from matchmark.options.rec import DataOptions
from matchmark.plugin.registry import Registry
from matchmark.readers.config import ReadConfig
from matchmark.readers.interactions.loading import load_dataset
from matchmark.rec.ranking.request import RankingConfig, RankingRequest
from matchmark.rec.ranking.strategy import rank_items
from matchmark_recommenders.neighbours.knn import Knn, UserKnn, UserKnnBaseline

SHAPES = [(100_000, 2_000, 200_000), (2_500, 100, 150_000), (7_000, 10_700, 1_000_000)]
"""Users, items and ratings, before users and ratings are multiplied by ten."""
TEN_MILLION = "synthetic:users=70000,items=10700,ratings=10000000"
SAMPLED_RATINGS = 50_000


def time_call[Return](function: Callable[..., Return], *arguments: object) -> tuple[Return, float]:
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def load_split(data: str) -> tuple[mm.Ratings, mm.Ratings]:
    ratings = load_dataset(DataOptions(data=data).to_config(ReadConfig), Registry()).ratings
    held_out = np.random.default_rng(0).random(len(ratings)) < 0.2
    return ratings.select(~held_out), ratings.select(held_out)


def compute_rmse(model: Knn, train: mm.Ratings, test: mm.Ratings) -> float:
    model.fit(train, np.random.default_rng(0))
    predicted = model.predict(test.pairs).values
    return float(np.sqrt(np.mean((predicted.clip(*train.scale) - test.values) ** 2)))


def sample_users(test: mm.Ratings, fraction: float) -> mm.Ratings:
    return test.select((np.random.default_rng(0).random(test.n_users) < fraction)[test.users])


def time_model(model: Knn, train: mm.Ratings, test: mm.Ratings) -> mm.Floats:
    """Time fit and predict, and the top 10 of every tenth test user, scaled to all users."""
    users = np.unique(test.users)[::10].copy()
    config = RankingConfig(np.arange(train.n_items, dtype=np.int32), allow_seen=False, tie_seed=0)
    predict_time = time_call(compute_rmse, model, train, test)[1]
    rank_time = time_call(rank_items, model, RankingRequest(train, users, config, 10))[1]
    return np.array([predict_time, 10 * rank_time])


@click.group(help=__doc__)
def main() -> None:
    threadpool_limits(1)  # as in a run: BLAS gets its threads through mm.parallel
    for data in "synthetic:users=500,items=50,ratings=9000", "synthetic:ratings=6000":
        for search in "exact", "lsh":
            time_model(UserKnn(search=search, candidates=100), *load_split(data))


@main.command("growth")
def benchmark_growth() -> None:
    """Default user kNN on ten times the users. Targets: 12 x the time, 0.003 of exact's RMSE.

    Both RMSEs are over the same sample of users, as exact search would take too long for all.
    """
    table = []
    for users, items, ratings in SHAPES:
        small, (train, test) = (
            load_split(f"synthetic:users={n * users},items={items},ratings={n * ratings}")
            for n in (1, 10)
        )
        sample = sample_users(test, SAMPLED_RATINGS / len(test))
        for model in UserKnn(), UserKnnBaseline():
            time_model(model, *small)  # a shape may compile additional kernels
            before, after = time_model(model, *small), time_model(model, train, test)
            exact = replace(model, search="exact")
            gap = compute_rmse(model, train, sample) - compute_rmse(exact, train, sample)
            times = np.column_stack([before, after, after / before]).ravel()
            table.append([model.name, f"{10 * users:,} x {items:,}", *times, gap])
    headers = ["model", "users x items", "RMSE: a tenth, s", "all, s", "ratio"]
    headers += ["top-10: a tenth, s", "all, s", "ratio", "RMSE - exact"]
    click.echo(tabulate(table, headers, "github", floatfmt=[*[".2f"] * 8, "+.4f"]))


@main.command("lsh")
@click.option("--data", default=TEN_MILLION, show_default=True)
@click.option("-m", "specs", multiple=True, default=["user-knn", "item-knn"], show_default=True)
def benchmark_lsh(data: str, specs: list[str]) -> None:
    """Fit and predict with each search. Targets: 3 x exact's speed, 0.005 of its RMSE."""
    try:
        models = [Registry().configure("model", spec).component for spec in specs]
        train, test = load_split(data)
    except mm.MatchmarkError as error:
        raise click.UsageError(str(error)) from None
    if not all(isinstance(model, Knn) for model in models):
        raise click.UsageError("-m takes user-knn, item-knn and their -baseline variants")
    table = []
    for spec, model in zip(specs, models, strict=True):
        results = {
            search: time_call(compute_rmse, replace(model, search=search), train, test)
            for search in ("exact", "lsh", "active")
        }
        exact_error, exact_time = results["exact"]
        for search, (error, seconds) in results.items():
            table.append([spec, search, error, error - exact_error, seconds, exact_time / seconds])
    headers = ["model", "search", "RMSE", "RMSE - exact", "s", "speed"]
    click.echo(tabulate(table, headers, "github", floatfmt=["", "", ".4f", "+.4f", ".1f", ".1f"]))


if __name__ == "__main__":
    main()
