"""Impression logs: the policies and the optimum on real days, and whole runs on large logs.

    python benchmarks/impressions.py adx DIRECTORY
    python benchmarks/impressions.py scale

DIRECTORY has pub1-day1.csv.gz, pub1-day2.csv.gz, pub1-capacities.csv, and the same for pub3.
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import optimize, sparse
from tabulate import tabulate

from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.trials import simulate_trial
from matchmark.plugin.registry import Registry
from matchmark.readers.ads.impressions import read_impressions
from scale import measure_command

OPTIMA = {"pub1": 45838447.60, "pub3": 49290360.851}
# The policy, free disposal, a forecast, and each publisher's expected revenue or ratio.
EXPECTED = [
    ("greedy", False, False, 29223103.19, 41122695.58),
    ("greedy", True, False, 45825110.90, 48983047.53),
    ("exp-average", True, False, 0.9885, 0.9795),
    ("dual-prices", False, True, 0.981, 0.990),
    ("resolve", False, True, 0.995, 0.996),
    ("resolve:times=50", False, True, 0.999, 0.998),
    ("mirror-descent", False, False, 0.9904, 0.9867),
    ("mirror-descent", False, True, 0.997, 0.993),
]
POLICIES = ["greedy", "exp-average", "dual-prices", "resolve", "mirror-descent"]


def solve_with_highs(log):
    market, pairs = log.market, np.arange(len(log.market.bids))
    ones = np.ones(len(pairs))
    rows = [sparse.csr_array((ones, (i, pairs))) for i in (market.bid_keywords, market.bidders)]
    limits = np.append(np.ones(rows[0].shape[0]), market.budgets)
    return round(-optimize.linprog(-market.bids, sparse.vstack(rows), limits).fun * 10**6)


def time_call(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def benchmark_adx(directory):
    rows, optima, registry = [], [], Registry()
    for column, (name, expected) in enumerate(OPTIMA.items()):
        suffixes = "day2.csv.gz", "capacities.csv", "day1.csv.gz"
        log = read_impressions(*(str(Path(directory, f"{name}-{suffix}")) for suffix in suffixes))
        solve_optimum(log, AuctionRules())  # loads the kernels
        (upper, lower, _), our_time = time_call(solve_optimum, log, AuctionRules())
        highs, lp_time = time_call(solve_with_highs, log)
        agree = upper == lower == highs == round(expected * 10**6)
        optima.append([name, f"{upper / 10**6:.3f}", our_time, lp_time, lp_time / our_time, agree])
        for spec, disposal, use_forecast, *targets in EXPECTED:
            forecast = log.market.forecast if use_forecast else None
            market = replace(log.market, free_disposal=disposal, forecast=forecast)
            policy = registry.configure("policy", spec).component
            revenue = simulate_trial(replace(log, market=market), policy).revenue
            ratio = revenue / upper
            if targets[column] > 1:
                agrees = round(revenue / 10**6, 2) == targets[column]
            else:
                agrees = abs(ratio - targets[column]) <= 0.001
            rows.append([name, spec, disposal, use_forecast, revenue / 10**6, ratio, agrees])
    headers = ["day", "policy", "disposal", "forecast", "revenue", "ratio", "as expected"]
    print(tabulate(rows, headers, "pipe", floatfmt=["", "", "", "", ".2f", ".4f"]), end="\n\n")
    headers = ["day", "optimum", "ours, CPU s", "HiGHS, CPU s", "ratio", "equal"]
    print(tabulate(optima, headers, "pipe", floatfmt=["", ".3f", ".3f", ".1f", ".0f"]))
    sys.exit(not all(row[-1] for row in rows + optima))


def benchmark_scale():
    rows = []
    for size in 500_000, 5_000_000:
        arguments = ["ads", "--free-disposal", "--instance", f"impressions:impressions={size}"]
        arguments += [f"--policy={name}" for name in POLICIES]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        result, seconds, peak = measure_command(arguments)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        ratios = {row["spec"]: row["metrics"]["ratio"] for row in result["rows"]}
        rows.append([f"{size:,}", seconds, cpu, peak / 1e9, *map(ratios.get, POLICIES)])
    headers = ["impressions", "s", "CPU s", "peak, GB", *POLICIES]
    print(tabulate(rows, headers, "pipe", floatfmt=".4g"))


if __name__ == "__main__":
    {"adx": benchmark_adx, "scale": benchmark_scale}[sys.argv[1]](*sys.argv[2:])
