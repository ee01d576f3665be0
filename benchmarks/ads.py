"""`msvv` on a large `zipf` market, compared with a plain Python loop that evaluates its formula.

    python benchmarks/ads.py

The two alternate on chunks of the stream, so that drift in machine speed affects both equally,
and their revenues must agree. Then each size runs as a whole command, optimum included.
"""

import math
import time

import numpy as np
from tabulate import tabulate

from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.simulation.simulator import Simulation
from matchmark.ads.simulation.trials import simulate_trial
from matchmark_datasets.ad_instances import Zipf
from matchmark_policies.budgeted import Msvv
from scale import measure_command

SIZES = (10**6, 3 * 10**6, 10**7)
MARKET = {"advertisers": 10_000, "keywords": 10_000, "bids": 20}
CHUNK_COUNT = 10


def run_python_msvv(queries, by_keyword, remaining, budgets):
    exp = math.exp
    for keyword in queries:
        best_score, winner, charge = 0.0, None, 0.0
        for advertiser, cost in by_keyword[keyword]:
            if remaining[advertiser] >= cost:
                score = cost * (1 - exp(-remaining[advertiser] / budgets[advertiser]))
                if score > best_score:
                    best_score, winner, charge = score, advertiser, cost
        if winner is not None:
            remaining[winner] -= int(charge + 0.5)


def time_call(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def time_implementations(workload):
    """Return the seconds of the simulator and of the Python loop."""
    market = workload.market
    budgets, remaining = market.budget_micros.tolist(), market.budget_micros.tolist()
    columns = (market.bidders, market.bid_micros * market.click_rates)
    bids = list(zip(*(column.tolist() for column in columns), strict=True))
    by_keyword = [bids[market.starts[k] : market.starts[k + 1]] for k in range(market.n_keywords)]
    simulation = Simulation(workload, Msvv(), AuctionRules(), np.random.default_rng(0))
    jit_time = loop_time = 0.0
    for chunk in np.array_split(workload.queries, CHUNK_COUNT):
        jit_time += time_call(simulation.serve, chunk)
        loop_time += time_call(run_python_msvv, chunk.tolist(), by_keyword, remaining, budgets)
    assert math.isclose(sum(budgets) - sum(remaining), simulation.revenue, rel_tol=1e-4)
    return jit_time, loop_time


def main():
    simulate_trial(Zipf().build(), Msvv())  # JIT warm-up
    rows, settings = [], ",".join(f"{key}={value}" for key, value in MARKET.items())
    for queries in SIZES:
        jit_time, loop_time = time_implementations(Zipf(queries, **MARKET).build())
        instance = f"zipf:queries={queries},{settings}"
        result, total, peak = measure_command(["ads", "-p", "msvv", "--instance", instance])
        metrics = result["rows"][0]["metrics"]
        gap = 100 * (1 - metrics["optimum-lower"] / metrics["optimum"])
        speedup = loop_time / jit_time
        rows.append([f"{queries:,}", jit_time, loop_time, speedup, total, peak / 1e9, gap])
    headers = ["queries", "msvv, s", "loop, s", "ratio", "command, s", "peak, GB", "bounds' gap, %"]
    print(tabulate(rows, headers, "pipe", floatfmt=".3g"))


if __name__ == "__main__":
    main()
