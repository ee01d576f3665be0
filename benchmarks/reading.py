"""Loading a CSV of ratings: matchmark against `pandas.read_csv` with string ids plus `factorize`.

    python benchmarks/reading.py [--rows 1000000 --rows 10000000] [--runs 3]

Each load runs in a separate process, alternating readers. Imports are not timed. matchmark also
validates every row, sorts the ratings and detects duplicate pairs; pandas does not. The exit code
is 1 if a target is missed. Each other layout is loaded at `--layout-rows` and at ten times as many.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from tabulate import tabulate
lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.csv
lazy import scipy.io
lazy import scipy.sparse

lazy import matchmark as mm
lazy from matchmark._util.threads import count_usable_cores
lazy from matchmark_datasets.synthetic import Synthetic

MIN_SPEEDUP = 2.0
MAX_GB_PER_10M_ROWS = 1.5
MAX_GROWTH = 1.5
FILE_LAYOUTS = ("lists.txt", "ratings.mtx", "ratings.npz", "records.json", "indexed.parquet")
LAYOUTS = (*FILE_LAYOUTS, "parts", "split")


def write_ratings(path: Path, rows: int) -> None:
    """Write shuffled ratings with times, in the proportions of MovieLens 10M."""
    ratings = Synthetic(users=max(rows // 143, 100), items=10_700, ratings=rows).load().events
    order = np.random.default_rng(0).permutation(rows)
    columns = {"userId": ratings.users, "movieId": ratings.items, "rating": ratings.values}
    table = pa.table({**columns, "timestamp": ratings.times}).take(order)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_layouts(directory: Path, rows: int) -> None:
    """Write the same ratings in each of `LAYOUTS`."""
    write_ratings(directory / "ratings.csv", rows)
    frame = pd.read_csv(directory / "ratings.csv")
    lists = frame.groupby("userId").movieId.agg(lambda items: " ".join(map(str, items)))
    (directory / "lists.txt").write_text(
        "".join(f"{user} {items}\n" for user, items in lists.items())
    )
    matrix = scipy.sparse.coo_array((frame.rating, (frame.userId, frame.movieId)))
    scipy.io.mmwrite(directory / "ratings.mtx", matrix)
    scipy.sparse.save_npz(directory / "ratings.npz", matrix.tocsr())
    frame.to_json(directory / "records.json", orient="records")
    frame.set_index("userId").to_parquet(directory / "indexed.parquet")
    frame.assign(day=frame.index // 10_000).to_parquet(directory / "parts", partition_cols=["day"])
    (directory / "split").mkdir()
    frame[: rows // 5].to_csv(directory / "split/test.csv", index=False)
    frame[rows // 5 :].to_csv(directory / "split/train.csv", index=False)


def time_load(reader: str, path: Path) -> dict[str, object]:
    """Time one load in this process. Lazy imports are resolved before the timer starts."""
    if reader == "matchmark":
        read_dataset = mm.read_dataset
        count_usable_cores()  # imports joblib
        started = time.perf_counter()
        ratings = read_dataset(path).events
        counts = [len(ratings), ratings.n_users, ratings.n_items]
    else:
        read_csv = pd.read_csv
        started = time.perf_counter()
        frame = read_csv(path, dtype={"userId": str, "movieId": str})
        counts = [len(frame), *(len(pd.factorize(frame[ids])[1]) for ids in ("userId", "movieId"))]
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    return {"seconds": seconds, "gb": gigabytes, "n": counts}


def run_step(step: str, path: Path, rows: int) -> dict:
    command = [sys.executable, __file__, "--rows", str(rows), "--step", step, str(path)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure_csv(rows: int, runs: int) -> dict[str, float]:
    """Return the median times and the maximum peak memory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "ratings.csv"
        run_step("write", path, rows)
        readers = "matchmark", "pandas"
        pairs = [[run_step(reader, path, rows) for reader in readers] for _ in range(runs)]
    if any(ours["n"] != theirs["n"] for ours, theirs in pairs):
        raise click.ClickException(f"the two readers disagree on the counts: {pairs[0]}")
    ours, theirs = (statistics.median(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
    return {
        "rows": rows,
        "matchmark s": ours,
        "pandas s": theirs,
        "speed-up": theirs / ours,
        "matchmark GB": max(pair[0]["gb"] for pair in pairs),
        "pandas GB": max(pair[1]["gb"] for pair in pairs),
        "ns per row": ours / rows * 1e9,
    }


def measure_layouts(rows: int) -> dict[str, float]:
    """Return the load time of each layout, in seconds."""
    with tempfile.TemporaryDirectory() as temporary:
        run_step("write-layouts", directory := Path(temporary), rows)
        return {name: run_step("matchmark", directory / name, rows)["seconds"] for name in LAYOUTS}


@click.command(help=__doc__)
@click.option("--rows", type=int, multiple=True, default=(1_000_000, 10_000_000))
@click.option("--layout-rows", default=300_000)
@click.option("--runs", default=3)
@click.option("--step", type=(str, Path), hidden=True)
def main(rows: tuple[int, ...], layout_rows: int, runs: int, step: tuple[str, Path] | None) -> None:
    if step:
        writer = {"write": write_ratings, "write-layouts": write_layouts}.get(step[0])
        click.echo(json.dumps(writer(step[1], rows[0]) if writer else time_load(*step)))
        return
    results = [measure_csv(count, runs) for count in sorted(rows)]
    click.echo(tabulate(results, "keys", floatfmt=".2f", intfmt=","))
    small, large = measure_layouts(layout_rows), measure_layouts(10 * layout_rows)
    scaling = [(name, small[name], large[name], large[name] / small[name]) for name in LAYOUTS]
    click.echo(tabulate(scaling, ("layout", "s", "10 x the rows, s", "ratio"), floatfmt=".2f"))
    first, last = results[0], results[-1]
    growth = last["ns per row"] / first["ns per row"]
    max_gb = MAX_GB_PER_10M_ROWS * max(last["rows"] / 1e7, 1)
    targets = {
        f"at least {MIN_SPEEDUP:g} x pandas": all(r["speed-up"] >= MIN_SPEEDUP for r in results),
        "each layout scales linearly": all(r[-1] < 10 * MAX_GROWTH for r in scaling),
        f"under {max_gb:g} GB": last["matchmark GB"] < max_gb,
        f"time per row grows {growth:.2f} x, under {MAX_GROWTH}": growth < MAX_GROWTH,
    }
    for target, is_met in targets.items():
        click.echo(f"{'met' if is_met else 'MISSED'}: {target}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
