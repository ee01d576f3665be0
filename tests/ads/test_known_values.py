"""Worked examples, closed forms and published results."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest

import matchmark as mm
from matchmark.ads.data.rules import DEFAULT_RULES, AuctionRules
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.optimum.problem import Problem
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark.plugin.registry import Registry
from matchmark.readers.ads.workloads import read_workload
from matchmark_policies.matching import Ranking

REGISTRY = Registry()


def make_policy(spec):
    return REGISTRY.configure("policy", spec).component


def make_instance(spec):
    return REGISTRY.configure("instance", spec).component


def simulate_revenue(spec, workload, rules=DEFAULT_RULES, trial_index=0):
    return (
        simulate_trial(workload, make_policy(spec), rules, TrialSeed(0, trial_index)).revenue / 1e6
    )


def solve_exact_optimum(workload):
    upper, lower, _ = solve_optimum(workload, AuctionRules())
    assert upper == lower
    return upper / 1e6


def test_greedy_ranks_by_bid_times_rate():
    bids = [("A", "q", 1.0, 0.01), ("B", "q", 0.75, 0.02), ("C", "q", 0.5, 0.025)]
    workload = mm.Market.from_bids(dict.fromkeys("ABC", 10), bids).with_queries("q")
    totals = [simulate_revenue("greedy", workload, AuctionRules(slots)) for slots in (1, 2, 3)]
    assert np.diff([0, *totals]) == pytest.approx([0.015, 0.0125, 0.01])


def test_skip_rule_leaves_budget_unspent_after_small_bid():
    workload = mm.Market.from_bids({"A": 100}, [("A", "x", 1), ("A", "y", 100)]).with_queries("xy")
    assert (
        simulate_revenue("greedy", workload),
        simulate_revenue("greedy", workload, AuctionRules(1, "cap")),
    ) == (
        1,
        100,
    )
    assert solve_exact_optimum(workload) == 100


def test_balance_alternates_between_two_advertisers():
    [row] = mm.run_ads(instance="two-advertisers", policy="balance", trace=True).rows
    assert " ".join((step.shown or ["-"])[0][0] for step in row.ads.trace) == "A B A B B B - -"
    assert (row.metrics["revenue"], row.metrics["optimum"], row.ads.guarantee) == (6, 8, 0.75)


@pytest.mark.parametrize(
    ("spec", "expected_optimum", "revenues"),
    [
        ("two-advertisers:b-first=true", 8, {"greedy": 4}),
        ("greedy-trap", 4, {"greedy": 2}),
        ("unequal-bids", 100, {"balance": 10, "msvv": 100}),
        ("triangular:n=4,budget=12", 48, {"greedy": 24, "balance": 34, "msvv": 34}),
        ("triangular:n=5,budget=60", 300, {"greedy": 180, "balance": 206, "msvv": 206}),
        ("triangular:n=10,budget=2520", 25200, {"greedy": 12600, "balance": 16676, "msvv": 16676}),
    ],
)
def test_instance_revenues_match_known_values(spec, expected_optimum, revenues):
    workload = make_instance(spec).build()
    assert {name: simulate_revenue(name, workload) for name in revenues} == revenues
    assert solve_exact_optimum(workload) == expected_optimum


@pytest.mark.parametrize(("b", "ratio"), [(1, 1 / 2), (2, 5 / 9), (3, 37 / 64), (4, 369 / 625)])
def test_balance_ratio_equals_guarantee_on_b_matching(b, ratio):
    workload = make_instance(f"b-matching:b={b}").build()
    assert simulate_revenue("balance", workload) / solve_exact_optimum(workload) == pytest.approx(
        ratio
    )
    conditions = mm.Conditions(workload.market, 1, "skip", optimum_spends_all=True)
    assert make_policy("balance").guarantee(conditions) == pytest.approx(ratio)


@dataclass
class RankingInOrder(Ranking):
    order: tuple = ()

    def initial_state(self, market, rng):
        return self.order


@pytest.mark.parametrize(("n", "expected"), [(2, "3/2"), (3, "13/6"), (4, "67/24"), (5, "137/40")])
def test_ranking_expectation_matches_closed_form_on_triangular(n, expected):
    workload = make_instance(f"triangular:n={n},budget=1").build()
    total = sum(
        simulate_trial(workload, RankingInOrder(order)).revenue for order in permutations(range(n))
    )
    assert Fraction(total, 10**6 * math.factorial(n)) == Fraction(expected)
    sampled = [
        simulate_revenue("ranking", workload, trial_index=trial_index)
        for trial_index in range(1500)
    ]
    assert np.mean(sampled) == pytest.approx(float(Fraction(expected)), abs=0.05)


@pytest.mark.parametrize(
    ("k", "expected"), [(1, 3 / 4), (2, 25 / 36), (3, 763 / 1152), (100, 0.5167)]
)
def test_random_expectation_matches_closed_form_on_thick_z(k, expected):
    workload = make_instance(f"thick-z:k={k}").build()
    ratios = [
        simulate_revenue("random", workload, trial_index=trial_index) / (2 * k)
        for trial_index in range(3000)
    ]
    assert solve_exact_optimum(workload) == 2 * k
    assert np.mean(ratios) == pytest.approx(expected, abs=4 * np.std(ratios) / 3000**0.5)


class BalanceLastFirst(mm.AdPolicy):
    def score(self, offer):
        return offer.remaining + offer.advertiser / 100


def test_balance_is_best_deterministic_policy_against_adversary():
    adversary, revenues = make_instance("adaptive:n=5,budget=60"), []
    others = ["greedy", "msvv", "primal-dual", "mirror-descent", "min-degree"]
    for policy in (make_policy("balance"), BalanceLastFirst(), *map(make_policy, others)):
        simulation = simulate_trial(adversary.build(), policy, adversary=adversary)
        assert solve_exact_optimum(simulation.workload) == 300
        revenues.append(simulation.revenue / 1e6)
    assert revenues[0] == revenues[1] == max(revenues) == 206


def test_course_data_matches_known_values(real_data):
    directory = real_data / "adwords-course"
    workload = read_workload(directory / "bidder_dataset.csv", directory / "queries.txt")
    market = workload.market
    assert (market.n_advertisers, len(market.bids), len(workload.queries)) == (100, 663, 23_945)
    assert [simulate_revenue(name, workload) for name in ("greedy", "balance", "msvv")] == [
        16734.6,
        12314.9,
        17671.4,
    ]
    assert simulate_revenue("greedy", workload, AuctionRules(1, "cap")) == 16736.8
    upper, lower, _ = solve_optimum(workload, AuctionRules())
    assert upper / 1e6 == pytest.approx(17843.8294, abs=1e-4)
    assert 17833 <= lower / 1e6 < upper / 1e6


@pytest.mark.parametrize(
    ("graph", "published"), [("caltech36", (0.859, 0.879)), ("reed98", (0.859, 0.873))]
)
def test_graph_ratios_match_published_values(real_data, graph, published):
    path = real_data / "graphs" / f"{graph}.mtx"
    result = mm.run_ads(graph=path, policy=["ranking", "min-degree"], order="iid", trials=300)
    assert [row.metrics["ratio"] for row in result.rows] == pytest.approx(published, abs=0.006)
    assert all(row.ads.optimum_exact for row in result.rows)


@pytest.mark.parametrize(("rate", "micros"), [(0.2, 1), (0.25, 2), (0.3, 2), (1.0, 7)])
def test_simulator_and_optimum_round_charges_to_nearest_micro(rate, micros):
    workload = mm.Market.from_bids({"A": 1}, [("A", "x", 7e-6, rate)]).with_queries("x")
    assert simulate_trial(workload, make_policy("greedy")).revenue == micros
    assert Problem.from_workload(workload, AuctionRules(), drawn_clicks=False).costs.tolist() == [
        micros
    ]
