"""The knapsack bound and the annealed plan, where a budget buys only a few impressions."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import matchmark as mm
from matchmark.ads import optimum
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import programs
from matchmark.ads.optimum.annealing import anneal_plan
from matchmark.ads.optimum.exhaustive import solve_exhaustively
from matchmark.ads.optimum.knapsacks import compute_knapsack_bound
from matchmark.ads.optimum.problem import Problem
from matchmark.ads.optimum.replay import replay_plan
from matchmark.readers.ads.workloads import read_workload


def make_tiny_workload(seed):
    """Bids in tenths or micros, with click rates or none, and budgets of a few bids."""
    rng = np.random.default_rng(seed)
    keywords, advertisers = np.nonzero((rng.random((3, 3)) < 0.7) | np.eye(3, dtype=bool))
    bids = rng.uniform(0.2, 1.5, len(keywords)).round(rng.choice([1, 6]))
    rates = rng.choice([0.3, 0.7, 1], len(bids)) if rng.random() < 0.5 else 1
    market = mm.Market.from_arrays(
        rng.integers(150, 300, 3) / 100, advertisers, keywords, bids, rates
    )
    return mm.Workload(market, rng.integers(3, size=6))


@pytest.mark.parametrize("rule", ["skip", "cap"])
@pytest.mark.parametrize("slots", [1, 2])
def test_bounds_bracket_optimum_and_tighten_lp_gap(slots, rule):
    rules, lp_gaps, gaps = AuctionRules(slots, rule), 0, 0
    for workload in map(make_tiny_workload, range(25)):
        problem = Problem.from_workload(workload, rules, drawn_clicks=False)
        plan, prices = programs.solve_lp(problem)
        with mock.patch.multiple(optimum, solve_exhaustively=lambda *_: None, _MAX_MILP_BIDS=0):
            upper, lower, _ = optimum.solve_optimum(workload, rules)
        assert lower <= solve_exhaustively(workload, rules) <= upper
        lp_gaps += problem.compute_bound(prices) - replay_plan(problem, plan, workload)
        gaps += upper - lower
        if rule == "skip":  # the annealed plan is feasible without repair
            integer_plan = anneal_plan(problem, plan, prices)
            assert replay_plan(problem, integer_plan, workload) >= integer_plan @ problem.costs
    assert gaps < (lp_gaps / 2 if rule == "skip" else lp_gaps)


def test_knapsack_bound_respects_integrality():
    bids = [("A", "x", 0.6), ("A", "y", 0.7)]
    problem = Problem.from_workload(
        mm.Market.from_bids({"A": 1}, bids).with_queries("xxyy"), AuctionRules(), False
    )
    prices = programs.solve_lp(problem)[1]
    assert (problem.compute_bound(prices), compute_knapsack_bound(problem, prices, 0)) == (
        1_000_000,
        700_000,
    )


def test_drawn_clicks_keep_lp_bound():
    # A is shown until its first click, which earns 1; only one expected cost of 0.6 would fit.
    workload = mm.Market.from_bids({"A": 1}, [("A", "x", 1, 0.6)]).with_queries("x" * 100)
    assert optimum.solve_optimum(workload, AuctionRules(), drawn_clicks=True).upper == 1_000_000
    assert optimum.solve_optimum(workload, AuctionRules())[:2] == (600_000, 600_000)


def test_bounds_are_tight_on_course_data_with_small_budgets(real_data):
    directory = real_data / "adwords-course"
    course = read_workload(directory / "bidder_dataset.csv", directory / "queries.txt")
    budgets = course.market.budget_micros // 100
    budgets.flags.writeable = False
    market = dataclasses.replace(course.market, budget_micros=budgets)
    workload = mm.Workload(market, course.queries[:240])
    upper, lower, _ = bounds = optimum.solve_optimum(workload, AuctionRules())
    # An integer program puts the optimum between 161.10 and 161.40. The LP's gap is 19.61.
    assert 159e6 <= lower <= 161.4e6
    assert 161.1e6 <= upper <= 162e6
    assert optimum.solve_optimum(workload, AuctionRules()) == bounds
