"""Positions, second prices, reserves and pacing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.ads.data.config import AdConfig
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark.options.commands import AdsCommand
from matchmark.readers.ads.workloads import read_workload
from matchmark.testing.samples import sample_workload
from matchmark_datasets.ad_instances import Zipf
from matchmark_policies.budgeted import Balance, Greedy, Msvv
from matchmark_policies.learners import Thompson
from matchmark_policies.pacing import Throttle

BIDS = [("A", "q", 1.0, 1.0), ("B", "q", 1.2, 0.5), ("C", "q", 0.2, 1.0)]
BUDGETS = {"A": 2, "B": 10, "C": 10}
EXAMPLE = mm.Market.from_bids(BUDGETS, BIDS).with_queries("qqq")
AUCTIONS = [("first", 0), ("gsp", 0), ("first", 300_000), ("gsp", 300_000)]


def simulate_revenue(policy, workload, pricing, reserve, positions=(1.0,)):
    rules = AuctionRules(len(positions), "skip", positions, pricing, reserve)
    eligible = workload.with_bids(workload.market.bid_micros >= reserve)
    return simulate_trial(eligible, policy, rules).revenue / 1e6


@pytest.mark.parametrize(
    ("cls", "revenues"), [(Greedy, [3.3, 1.6, 3.2, 1.5]), (Balance, [1.7, 1.7, 3.3, 2.25])]
)
def test_auction_revenues_match_worked_example(cls, revenues):
    assert [
        simulate_revenue(cls(), EXAMPLE, *auction, (1, 0.5)) for auction in AUCTIONS
    ] == revenues
    assert solve_optimum(EXAMPLE, AuctionRules(2, "skip", (1, 0.5))).upper == 3.5e6


def test_gsp_revenue_can_exceed_first_price_optimum():
    workload = mm.Market.from_bids({"A": 1.9}, [("A", "q", 1)]).with_queries("qq")
    assert (
        simulate_revenue(Greedy(), workload, "gsp", 900_000),
        solve_optimum(workload, AuctionRules()).upper,
    ) == (1.8, 1e6)
    assert solve_optimum(workload, AuctionRules(pricing="gsp", reserve=900_000)).upper == 1.9e6


def test_auction_revenues_and_pacing_match_course_data(real_data):
    directory = real_data / "adwords-course"
    course = read_workload(directory / "bidder_dataset.csv", directory / "queries.txt")
    revenues = [simulate_revenue(Greedy(), course, *auction) for auction in AUCTIONS]
    assert revenues == [16734.6, 14498.7, 16651.3, 14666.3]
    revenues = [simulate_revenue(Greedy(), course, *auction, (1, 0.5)) for auction in AUCTIONS[:2]]
    assert revenues == [17832.55, 16899.25]
    assert solve_optimum(course, AuctionRules(2, "skip", (1, 0.5))).upper == pytest.approx(
        17850e6, abs=1
    )
    for cls, out_early, gap in (Greedy, 43, 0.2567), (Msvv, 0, 0.0736), (Throttle, 0, 0.0577):
        metrics = simulate_trial(course, cls(), paced=True).pacing.compute_metrics()
        assert metrics == pytest.approx({"out-early": out_early, "pacing-gap": gap}, abs=5e-5)
    assert simulate_trial(course, Throttle()).revenue == 16677.4e6


@pytest.mark.parametrize("length", [7, 100, 230])
def test_pacing_metrics_match_definition(length):
    workload = mm.Market.from_bids({"A": 5}, [("A", "q", 1)]).with_queries("q" * length)
    served = np.arange(1, 101) * length // 100
    gap = np.abs(np.minimum(served, 5) / 5 - served / length).mean()
    greedy, throttle = (
        simulate_trial(workload, cls(), paced=True).pacing.compute_metrics()
        for cls in (Greedy, Throttle)
    )
    assert greedy == pytest.approx({"out-early": 1, "pacing-gap": gap})
    assert throttle["pacing-gap"] < gap


@given(st.integers(0, 999), st.sampled_from(["skip", "cap"]), st.sampled_from(["first", "gsp"]))
def test_auction_respects_budgets_and_upper_bound(seed, budget_rule, pricing):
    workload = sample_workload(seed, n_queries=20)
    rules = AuctionRules(3, budget_rule, (0.9, 0.3, 0.3), pricing)
    compiled, interpreted = (
        simulate_trial(workload, Msvv(), rules, interpreted=mode) for mode in (False, True)
    )
    learning = simulate_trial(
        workload, Msvv(), rules, clicks=TrialSeed(seed).make_clicks(Thompson()), interpreted=True
    )
    assert compiled.left.tolist() == interpreted.left.tolist()
    assert min(compiled.left.min(), learning.left.min()) >= 0
    upper, lower, _ = solve_optimum(workload, rules)
    assert max(lower, compiled.revenue) <= upper


def test_run_reports_auction_settings():
    bids = pd.DataFrame(BIDS, columns=["advertiser", "keyword", "bid", "ctr"])
    result = mm.run_ads(
        bids=bids.assign(budget=BUDGETS.values()),
        queries=pd.DataFrame({"query": ["q"] * 3}),
        policy="greedy",
        **{"positions": "1,0.5", "pricing": "gsp", "reserve": 0.3, "jobs": 1},
    )
    metrics = result.rows[0].metrics
    assert (metrics["revenue"], metrics["optimum"], metrics["out-early"]) == (1.5, 3.5, 1)
    text = " ".join(mm.render(result).split())
    assert "2 slots, budget rule skip, positions 1,0.5, pricing gsp, reserve 0.3" in text
    assert "pacing-gap" in text


def test_reserve_is_reported_in_notes_and_comparison():
    options = {
        "bids": pd.DataFrame(
            {"advertiser": "A", "keyword": ["x", "y"], "bid": [1, 3], "budget": 9}
        ),
        "queries": pd.DataFrame({"query": ["x", "y"]}),
    }
    low, high = (mm.run_ads(**options, policy="greedy", reserve=r, jobs=1) for r in (0.5, 2))
    assert "No bid at or above the reserve on 1 of 2 queries." in high.inputs[0].notes
    with pytest.raises(mm.MatchmarkError, match=r"reserve.*0\.5.*2"):
        mm.compare(low, high)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": "1,0.5,0.6"}, r"0\.6.*0\.5|0\.5.*0\.6"),
        ({"positions": "1,0"}, "greater than 0"),
        ({"positions": "2,1"}, "less than or equal to 1"),
        ({"positions": "1,0.5", "slots": 3}, "2 slots.*--slots.3"),
        ({"reserve": -1}, "greater than or equal to 0"),
        ({"reserve": 1e-7}, "--reserve.*decimals"),
        ({"graph": "g.mtx", "pricing": "gsp"}, "--pricing.*--graph"),
        ({"weights": "use"}, "--weights.*--graph"),
    ],
)
def test_invalid_auction_options_are_rejected(options, message):
    with pytest.raises(mm.InputError, match=message):
        AdsCommand.validate(options).to_config(AdConfig)


@pytest.mark.parametrize("positions", [(1.0,), (1.0, 0.5), (0.9, 0.6, 0.6, 0.1)])
def test_smoothed_auction_bound_is_close_to_lp_bound(positions, monkeypatch):
    workload = Zipf(queries=2000, advertisers=20, keywords=40).build()
    rules = AuctionRules(len(positions), "skip", positions, "gsp")
    exact = solve_optimum(workload, rules)
    monkeypatch.setattr("matchmark.ads.optimum._MAX_LP_BIDS", 0)
    assert exact.upper - 1 <= solve_optimum(workload, rules).upper <= 1.001 * exact.upper
