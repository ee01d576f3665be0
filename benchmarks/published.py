"""Our models on published top-k and next-item splits, compared with the published values.

    python benchmarks/published.py DATA_DIRECTORY [--only WORD] [--model WORD] [--validation]

It runs whichever exist of gowalla/, ncf-ml-1m/ and sequences/{beauty,toys,lastfm,ml-1m}.txt.gz.
--validation does not use the test sets: it runs rerank and its members on a validation set.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
from tabulate import tabulate

import matchmark as mm
from matchmark_protocols.time_splits import Last
from matchmark_recommenders.rerank.rerank import get_default_members


class PublishedSplit(NamedTuple):
    name: str
    files: dict[str, str]
    options: dict[str, str]
    metrics: list[str]
    models: dict[str, str]
    """Each label, and its spec."""
    quoted: list[tuple[str, float, float, str]]
    """A model, its two metric values, and their source."""


def define_next_item_split(name, settings, *quoted):
    keys = ("window", "decay", "back", "alpha", "beta", "history", "recency")
    rules = ",".join(f"{key}={value}" for key, value in zip(keys, settings, strict=True))
    return PublishedSplit(
        name,
        {"data": f"sequences/{name}.txt.gz"},
        {"layout": "sequences", "split": "last:n=1,valid=1"},
        ["hit-rate@10", "ndcg@10"],
        {"markov": "markov", "sequence-rules": f"sequence-rules:{rules}", "rerank": "rerank"},
        list(quoted),
    )


BARS, WEAREC = "BARS leaderboard", "WEARec paper"
REPOSITORIES = "S3-Rec or eSASRec repository, or WEARec paper"
SPLITS = [
    PublishedSplit(
        "gowalla",
        {"data": "gowalla/train.txt.gz", "test": "gowalla/test.txt.gz"},
        {},
        ["recall@20", "ndcg@20"],
        {
            "popularity": "popularity",
            "item-knn": "item-knn:k=100",
            "rp3beta": "rp3beta:alpha=0.7,beta=0.3,k=1000",
            "plain P": "graph-filter:order=0,rank=0,degree=0",
            "Turbo-CF": "graph-filter:user-power=0.6,power=0.7,order=0,rank=0,degree=0",
            "GF-CF": "graph-filter:rank=256,ideal=0.3,ideal-degree=0.5,order=0,degree=0",
            "ChebyCF": "graph-filter:order=8,flatness=1.5,rank=512,ideal=0.2,degree=0.4,"
            "ideal-degree=0.4",
            "rerank": "rerank",
        },
        [
            ("item kNN", 0.1570, 0.1214, BARS),
            ("LightGCN", 0.1820, 0.1547, BARS),
            ("GF-CF", 0.1849, 0.1518, BARS),
            ("ChebyCF", 0.1941, 0.1616, "its paper, SIGIR 2025"),
        ],
    ),
    PublishedSplit(
        "ncf-ml-1m, sampled",
        {
            "data": "ncf-ml-1m/train.rating.gz",
            "test": "ncf-ml-1m/test.rating.gz",
            "negatives": "ncf-ml-1m/test.negative.gz",
        },
        {},
        ["hit-rate@10", "ndcg@10"],
        {"popularity": "popularity", "ease": "ease:reg=1000,strength=binary"},
        [("NeuMF", 0.7093, 0.4349, "second-hand")],
    ),
    define_next_item_split(
        "beauty",
        (40, 0.8, 0.25, 0.25, 0.1, 20, 0.5),
        ("SASRec", 0.0605, 0.0318, REPOSITORIES),
        ("WEARec", 0.1041, 0.0614, WEAREC),
    ),
    define_next_item_split(
        "toys",
        (40, 0.9, 0.25, 0.25, 0.1, 10, 0.7),
        ("SASRec", 0.0675, 0.0374, REPOSITORIES),
        ("SASRec, sampled softmax", 0.0970, 0.0580, REPOSITORIES),
    ),
    define_next_item_split(
        "lastfm",
        (40, 0.9, 0.25, 0.5, 0.3, 10, 0.9),
        ("SASRec", 0.0688, 0.0390, REPOSITORIES),
        ("WEARec", 0.0899, 0.0465, WEAREC),
    ),
    define_next_item_split(
        "ml-1m",
        (10, 0.8, 0, 0.75, 0.2, 20, 0.7),
        ("SASRec", 0.2137, 0.1116, REPOSITORIES),
        ("WEARec", 0.2952, 0.1696, WEAREC),
        ("WEARec, 200 items of history", 0.3334, 0.1904, WEAREC),
    ),
]


@dataclass
class OnValidation(Last):
    """Uses the validation set of `last:n=1,valid=1` as the test set."""

    name = "on-validation"

    def parts(self, events, rng):
        for parts in self.for_validation().parts(events, rng):
            yield mm.Parts(parts.train, parts.valid)

    def for_validation(self):
        return Last(n=1, valid=1)


def measure_model(label, options, model, metrics):
    """Run `model` alone, so that it gets every core."""
    row = mm.run_rec(**options, model=model, metric=metrics, no_cache=True).rows[0]
    if row.status != "ok":
        raise click.ClickException(f"{row.spec}: {row.message}")
    cells = ["{:.4f} ({:.4f} to {:.4f})".format(row.metrics[m], *row.intervals[m]) for m in metrics]
    seconds = row.seconds["fit"] + row.seconds["rank"]
    return [label or row.spec, *cells, f"{seconds:.1f}", "measured"]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--only", default="", help="Run only the splits whose name has this word.")
@click.option("--model", default="", help="Run only the models whose label has this word.")
@click.option("--validation", is_flag=True)
def main(data, only, model, validation):
    for name, files, options, metrics, models, quoted in SPLITS:
        options = options | {role: data / file for role, file in files.items()}
        if only not in name or not options["data"].exists():
            continue
        selected = list(models.items())
        if validation:
            if "rerank" not in models:
                continue
            options |= {"test": None, "split": "holdout" if "test" in files else OnValidation()}
            events = mm.read_dataset(options["data"], layout=options.get("layout")).ratings
            members = get_default_members(events.summary)
            selected, quoted = [*(("", member) for member in members), ("rerank", "rerank")], []
        rows = [measure_model(key, options, m, metrics) for key, m in selected if model in key]
        rows += [
            [label, f"{a:.4f}", f"{b:.4f}", "", f"quoted: {ref}"] for label, a, b, ref in quoted
        ]
        headers = [name, *metrics, "fit + rank, s", "source"]
        click.echo(tabulate(rows, headers, "pipe", disable_numparse=True) + "\n")


if __name__ == "__main__":
    main()
