"""The policies that read a forecast, compared with their expected ratios.

    python benchmarks/forecasts.py DATA

DATA holds `graphs/caltech36.mtx`, `graphs/reed98.mtx` and the directory `adwords-course`.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tabulate import tabulate

import matchmark as mm

GRAPHS = {
    "caltech36": {"predicted-degree": 0.930, "swor": 0.930, "share": 0.960, "cavity": 0.971},
    "reed98": {"predicted-degree": 0.928, "swor": 0.928, "share": 0.956, "cavity": 0.969},
}
TRIALS = 300


def evaluate_policies(name, expected, tolerance, **options):
    for row in mm.run_ads(policy=list(expected), no_cache=True, **options).rows:
        ratio, target = row.metrics["ratio"], expected[row.spec]
        seconds = row.seconds["simulate"] * options.get("trials", 1)
        yield name, row.spec, ratio, target, abs(ratio - target) <= tolerance, round(seconds, 1)


def evaluate_keyword_forecasts(directory):
    files = {"bids": directory / "bidder_dataset.csv", "queries": directory / "queries.txt"}
    expected = {"plan": 0.999, "resolve": 0.998}
    yield from evaluate_policies("known", expected, 0.001, forecast="known", **files)
    queries = files["queries"].read_text().splitlines()
    counts = Counter(queries)
    tripled = [*queries, *(q for q in sorted(counts)[::2] for _ in range(2 * counts[q]))]
    for name, history, expected in [
        ("first 1,000", queries[:1000], {"plan": 0.969, "resolve": 0.993}),
        ("half tripled", tripled, {"plan": 0.942, "resolve": 0.983}),
    ]:
        with tempfile.TemporaryDirectory() as temporary:
            (forecast := Path(temporary, "forecast.txt")).write_text("\n".join(history))
            yield from evaluate_policies(name, expected, 0.001, forecast=forecast, **files)


def main(data):
    rows = list(evaluate_keyword_forecasts(data / "adwords-course"))
    for name, expected in GRAPHS.items():
        graph = data / "graphs" / f"{name}.mtx"
        options = {"graph": graph, "forecast": "known", "order": "iid", "trials": TRIALS}
        rows += evaluate_policies(name, expected, 0.003, **options)
    print(tabulate(rows, ["input", "policy", "ratio", "expected", "agrees", "seconds"], "pipe"))
    return not all(row[4] for row in rows)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
