"""Required budgets and tie-breaking, with known and with learned click rates."""

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark.readers.ads.workloads import read_workload
from matchmark_policies.budgeted import Greedy
from matchmark_policies.learners import Empirical, Ucb
from support import CASES


def simulate_learner(workload, learner, trials):
    seeds = [TrialSeed(0, number) for number in range(trials)]
    return [
        simulate_trial(workload, Greedy(), clicks=seed.make_clicks(learner)).revenue / 1e6
        for seed in seeds
    ]


def test_known_rates_spend_entire_budget():
    workload = read_workload(CASES / "stranded-bids.csv", pd.DataFrame({"query": ["x"] * 1000}))
    assert simulate_trial(workload, Greedy()).revenue == 50e6
    assert solve_optimum(workload, AuctionRules())[:2] == (50e6, 50e6)
    assert np.median(simulate_learner(workload, Ucb(), 9)) == 50


def test_bid_above_budget_is_eligible_only_with_known_rate():
    bids = [("A", "x", 4, 0.25), ("B", "x", 0.5)]
    workload = mm.Market.from_bids({"A": 2, "B": 0.5}, bids).with_queries("xxxx")
    assert (
        simulate_trial(workload, Greedy()).revenue
        == solve_optimum(workload, AuctionRules()).upper
        == 2.5e6
    )
    assert simulate_learner(workload, Ucb(), 1) == [0.5]
    assert solve_optimum(workload, AuctionRules(), drawn_clicks=True)[:2] == (0.5e6, 0.5e6)


def test_learner_revenue_is_independent_of_bid_order():
    bids, queries = (
        pd.read_csv(CASES / "best-first-bids.csv"),
        pd.DataFrame({"query": ["k"] * 3000}),
    )
    first, last = (
        simulate_learner(read_workload(rows, queries), Empirical(), 100)
        for rows in (bids, bids[::-1])
    )
    standard_error = np.hypot(np.std(first), np.std(last)) / 10
    assert np.mean(first) == pytest.approx(np.mean(last), abs=3 * standard_error)
