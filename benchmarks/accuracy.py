"""Every accuracy target of the bundled recommenders, compared with their default results.

    python benchmarks/accuracy.py DATA_DIRECTORY

DATA_DIRECTORY holds ml-100k/ (as GroupLens ships it), ml-1m/ratings.csv.gz (user,item,rating) and
lastfm/user_artists.dat. The 1M split holds out every fifth row, the first included. Data with no
test file or named split uses `holdout`. With the matchmark-implicit plugin installed, `ials` is
also compared with that library. The exit code is 1 if a target is missed.
"""

import operator
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from tabulate import tabulate

import matchmark as mm

SGD = "mf-bias:factors=100,epochs=20,lr=0.005,reg=0.02"
SURPRISE_SGD = 0.8745
"""Surprise 1.1.5's RMSE with those settings on the 1M split. peers.py remeasures it."""
MEMBERS = ["bayes-mf", "item-knn-learned", "mf-bias"]
IALS = "ials:factors=64,rounds=15,reg=50,alpha=3,strength=binary"
IMPLICIT = "implicit-als:factors=64,iterations=15,regularization=50,alpha=4"
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Target(NamedTuple):
    """A bound: a constant, or `factor` x another model's value. If None, report the value only."""

    model: str
    relation: str = ""
    bound: float | str | None = None
    factor: float = 1.0


def check_targets(label: str, metric: str, targets: list[Target], **data: object) -> Iterator[list]:
    names = [name for target in targets for name in (target.model, target.bound)]
    models = list(dict.fromkeys(name for name in names if isinstance(name, str)))
    if "test" not in data:
        data.setdefault("split", "holdout")
    result = mm.run_rec(model=models, metric=metric, no_cache=True, **data)
    for row in result.failed:
        raise click.ClickException(f"{label}: {row.spec}: {row.message}")
    values = {row.spec: row.metrics[metric] for row in result.rows}
    for model, relation, bound, factor in targets:
        expected, verdict = "", ""
        if bound is not None:
            limit = factor * values.get(bound, bound)
            expected = f"{relation} {limit:.4f}"
            if isinstance(bound, str):
                expected += f" ({'' if factor == 1 else f'{factor:g} x '}{bound.partition(':')[0]})"
            verdict = "met" if RELATIONS[relation](values[model], limit) else "MISSED"
        yield [label, model, metric, values[model], expected, verdict]


def read_with_noise(path: Path, rng: np.random.Generator) -> pd.DataFrame:
    """Read a MovieLens 100K file, and replace a third of its ratings with random values."""
    rows = pd.read_csv(path, sep="\t", names=["user", "item", "rating", "time"])
    replaced = rng.random(len(rows)) < 1 / 3
    return rows.assign(rating=np.where(replaced, rng.integers(1, 6, len(rows)), rows["rating"]))


def check_all_targets(directory: Path) -> Iterator[list]:
    ml_100k = directory / "ml-100k"
    features = {"items": ml_100k / "u.item", "users": ml_100k / "u.user"}
    u1 = {"data": ml_100k / "u1.base", "test": ml_100k / "u1.test"}
    million = pd.read_csv(directory / "ml-1m" / "ratings.csv.gz")
    split = {"data": million[million.index % 5 > 0], "test": million[::5]}
    lastfm = {"data": directory / "lastfm" / "user_artists.dat", "implicit": True}
    scaled = pd.read_csv(ml_100k / "u.data", sep="\t", names=["user", "item", "rating", "time"])
    scaled["rating"] *= 20

    u1_targets = [
        Target("mf-bias", "<=", 0.925),
        Target("mf", "<=", 0.940),
        Target("item-knn", "<=", 0.965),
        Target("user-knn", "<=", 0.965),
        Target("content", "<", "user-mean"),
        Target("mf-time"),
        Target("bellkor", "<", "mf-bias"),
        Target("bayes-mf", "<=", 0.895),
        Target("hybrid", "<=", 0.886),
    ]
    million_targets = [
        Target("mf-bias", "<=", 0.857),
        Target(SGD, "<=", SURPRISE_SGD + 0.002),
        Target("item-knn-learned", "<", "item-knn"),
        Target("bellkor", "<", "mf-bias"),
        Target("bayes-mf", "<=", 0.828),
        Target("hybrid", "<=", 0.823),
        *(Target("hybrid", "<=", member) for member in MEMBERS),
    ]
    yield from check_targets("100K u1", "rmse", u1_targets, **u1, **features)
    untimed = {k: pd.read_csv(path, sep="\t", header=None)[[0, 1, 2]] for k, path in u1.items()}
    yield from check_targets("100K u1, no times", "rmse", [Target("hybrid")], **untimed, **features)
    yield from check_targets("1M", "rmse", million_targets, **split)
    rng = np.random.default_rng(0)
    noisy = {role: read_with_noise(path, rng) for role, path in u1.items()}
    sgd_models = ["mf", "mf-bias", "mf-time", "bellkor"]
    noise_targets = [Target(model, "<=", "baseline", factor=1.0015) for model in sgd_models]
    reported = [Target(model) for model in ("baseline", "mf-bias:epochs=40", "hybrid")]
    yield from check_targets("100K u1, noisy", "rmse", noise_targets + reported, **noisy)

    beats_baseline, mf_time = Target("mf-bias", "<", "baseline"), Target("mf-time")
    yield from check_targets("ml-small", "rmse", [beats_baseline, mf_time])
    temporal = [Target("mf-bias"), mf_time]
    yield from check_targets("ml-small, temporal", "rmse", temporal, split="temporal")
    yield from check_targets("100K x 20", "rmse", [beats_baseline], data=scaled)
    for cold_split in "cold-items", "cold-users":
        options = {"data": ml_100k / "u.data", "split": cold_split, **features}
        blend = [Target("hybrid", "<", "baseline")]
        yield from check_targets(f"100K, {cold_split}", "rmse", blend, **options)
    drifting = [Target("mf-time", "<", "mf-bias")]
    yield from check_targets("synthetic:drift=1", "rmse", drifting, data="synthetic:drift=1")

    top_k = [Target(model, ">", "popularity", factor=1.5) for model in ("ials", "ease")]
    if "implicit-als" in set(mm.list_plugins()["name"]):
        top_k.append(Target(IALS, ">=", IMPLICIT, factor=0.99))
    for label, data in ("100K u1", u1), ("1M", split), ("lastfm", lastfm):
        yield from check_targets(label, "ndcg@10", top_k, **data)


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(directory: Path) -> None:
    rows = list(check_all_targets(directory))
    print(tabulate(rows, ["data", "model", "metric", "measured", "target", ""], floatfmt=".4f"))
    sys.exit(any(row[-1] == "MISSED" for row in rows))


if __name__ == "__main__":
    main()
