"""The false positive rate and the statistical power of `matchmark gate`.

    python benchmarks/gate_power.py DATA_DIRECTORY

On MovieLens 100K u1, with every default metric gated. Each stochastic model gets many seeds.
A baseline and a current result then draw disjoint seeds, as many as the gate's refit rules request.
Pairs of deterministic models are compared by the gate, and by scipy's paired t-test over all users.
"""

import tempfile
from itertools import permutations
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy import stats

import matchmark as mm
from matchmark.results.gate.comparison import GateRules
from matchmark.results.gate.repeats import MAX_SEEDS, GateRefitRule, count_baseline_seeds

STOCHASTIC = ["mf-bias", "mf-bias:lr=0.12,epochs=3,factors=8", "mf:lr=0.05,epochs=3,factors=8"]
NEIGHBOUR_COUNTS = [10, 14, 17, 20, 23, 26, 30, 35, 40, 50, 60, 80]
PAIRED_METRICS = ["ndcg@10", "recall@10", "precision@10", "mrr@10", "novelty@10"]
DRAWS, LOSS = 2000, 0.005


def replay_run(pool, seeds, refits, rmse_loss=0.0):
    """Rebuild a run's result from the fits in `pool`, in the order of `seeds`."""
    (source,) = pool.rows
    n_fits, n_requested = 0, 1
    while n_requested > n_fits:
        n_fits = n_requested
        samples = {name: [v[s] for s in seeds[:n_fits]] for name, v in source.samples.items()}
        samples["rmse"] = [value + rmse_loss for value in samples["rmse"]]
        metrics = {name: sum(values) / n_fits for name, values in samples.items()}
        update = {"metrics": metrics, "samples": samples if n_fits > 1 else {}}
        row = source.model_copy(update=update)
        n_requested = refits([row], pool.metrics)[row.key]
    return pool.model_copy(update={"rows": [row]})


def simulate_gate(pool, draws, loss):
    """Return a row per draw: verdicts and fit counts for a reseeded and a degraded model."""
    rng, records = np.random.default_rng(0), []
    for _ in range(draws):
        base, current = np.split(rng.permutation(pool.rows[0].seeds), 2)
        baseline = replay_run(pool, base, count_baseline_seeds)
        refits = GateRefitRule(GateRules(baseline))
        reseeded, worse = (replay_run(pool, current, refits, rmse_loss) for rmse_loss in (0, loss))
        regressions = mm.compare(baseline, worse).regressions
        record = {
            "false positives": not mm.compare(baseline, reseeded).passed,
            "detected": any(finding.metric == "rmse" for finding in regressions),
            "baseline fits": baseline.rows[0].seeds,
            "reseeded fits": reseeded.rows[0].seeds,
            "worse fits": worse.rows[0].seeds,
        }
        records.append(record)
    return pd.DataFrame(records)


def compare_deterministic_models(files):
    """For each ordered pair of models and each metric: the one-sided p-value, and the verdict."""
    runs = []
    for model in (f"item-knn-baseline:k={k}" for k in NEIGHBOUR_COUNTS):
        with tempfile.TemporaryDirectory() as directory:
            result = mm.run_rec(**files, model=model, metric=PAIRED_METRICS, export=directory)
            result.rows[0].key = "model"
            runs.append((result, pd.read_csv(next(Path(directory).rglob("per-user.csv")))))
    records = []
    for (base, old), (current, new) in permutations(runs, 2):
        failed = {finding.metric for finding in mm.compare(base, current).regressions}
        for name in PAIRED_METRICS:
            test = stats.ttest_rel(old[name], new[name], nan_policy="omit", alternative="greater")
            records.append({"p": test.pvalue, "failed": name in failed})
    return pd.DataFrame(records)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data):
    names = {"data": "u1.base", "test": "u1.test", "items": "u.item"}
    files = {role: data / "ml-100k" / name for role, name in names.items()}
    for model in STOCHASTIC:
        pool = mm.run_rec(**files, model=model, repeats=2 * MAX_SEEDS)
        deviation = np.std(pool.rows[0].samples["rmse"], ddof=1)
        click.echo(f"{model}: RMSE has sd {deviation:.4f} between seeds")
        click.echo(simulate_gate(pool, DRAWS, LOSS).mean().to_string())
    verdicts = compare_deterministic_models(files)
    bands = pd.cut(verdicts.p, [0, 0.025, 0.05, 0.1, 1], include_lowest=True)
    click.echo(verdicts.groupby(bands, observed=True).failed.agg(["sum", "count"]).to_string())


if __name__ == "__main__":
    main()
