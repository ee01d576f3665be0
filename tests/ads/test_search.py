"""The worst-case search, and the branch and bound that it uses."""

import numpy as np
import pytest

from matchmark._util.activity import thread_state
from matchmark.ads.data.money import MICROS
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.experiment.search import Case, SearchSpace, search_worst_case
from matchmark.ads.optimum.branch_and_bound import maximise_revenue
from matchmark.ads.optimum.exhaustive import solve_exhaustively
from matchmark.ads.simulation.trials import simulate_trial
from matchmark_policies.budgeted import Greedy, Msvv


@pytest.mark.parametrize("rule", ["skip", "cap"])
@pytest.mark.parametrize("slots", [1, 2, 5])
def test_branch_and_bound_matches_exhaustive_search(slots, rule):
    rng, rules, truncated_count = np.random.default_rng(slots), AuctionRules(slots, rule), 0
    for _ in range(60):
        shape = rng.integers(1, 9), rng.integers(1, 5)
        bids, budgets = rng.integers(-3, 10, shape).clip(0), rng.integers(1, 15, shape[1])
        case = Case(tuple(budgets), tuple(map(tuple, bids)))
        expected = solve_exhaustively(case.to_workload(), rules) // MICROS
        assert maximise_revenue(bids, budgets, rules, 10**6) == expected
        truncated = maximise_revenue(bids, budgets, rules, 3)
        assert truncated <= expected
        truncated_count += truncated < expected
    assert truncated_count


def test_search_of_largest_space_returns_exact_low_ratio():
    space = SearchSpace("general", 8, 20, 40, AuctionRules(), spend_all=False)
    ratio, case = search_worst_case(None, Msvv(), space, 1500, [0, 0])
    workload = case.to_workload()
    assert ratio == simulate_trial(workload, Msvv()).revenue / solve_exhaustively(
        workload, AuctionRules()
    )
    assert ratio < 0.25


def test_search_reports_progress_steps():
    observed = set()

    class ProgressRecorder(Greedy):
        def start(self, market, rng):
            if loop := thread_state.activity.loop:
                observed.add((loop.done, loop.total))
            super().start(market, rng)

    search_worst_case(
        None,
        ProgressRecorder(),
        SearchSpace("general", 4, 20, 8, AuctionRules(), False),
        30,
        [0, 0],
    )
    assert len(observed) > 10
    assert observed <= {(step, 30) for step in range(30)}
