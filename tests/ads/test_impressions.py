"""Impression logs, against reference implementations of each policy and of the optimum."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse

import matchmark as mm
from matchmark import testing
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark.readers.ads.impressions import read_impressions
from matchmark.testing.samples import sample_impression_log
from matchmark_datasets.impressions import Impressions
from matchmark_policies.budgeted import Greedy
from matchmark_policies.disposal import PRICE, ExpAverage
from matchmark_policies.dual_prices import DualPrices
from matchmark_policies.prices import MirrorDescent
from matchmark_policies.resolve import Resolve

LOG = "impression,advertiser,value\n1,A,2\n1,B,1\n2,A,4\n3,A,5\n"
CAPACITIES = "advertiser,capacity\nA,2\nB,1\n"


def with_free_disposal(log, free=True):
    return replace(log, market=replace(log.market, free_disposal=free))


def write_files(directory, **texts):
    texts = {"impressions": LOG, "capacities": CAPACITIES} | texts
    for name, text in texts.items():
        (directory / f"{name}.csv").write_text(text)
    return {name: str(directory / f"{name}.csv") for name in texts}


def compute_reference_revenue(log, name):
    market, length = log.market, len(log.queries)
    capacities = market.budgets.astype(int)
    retained, offered = [[0] * c for c in capacities], [[] for _ in capacities]
    prices, allocated = np.zeros(len(capacities)), np.zeros(len(capacities))
    for t, impression in enumerate(log.queries):
        if (name == "dual-prices" and t == 0) or (name == "resolve" and t % (length // 10) == 0):
            remaining = np.maximum(capacities - allocated, 0)
            prices = mm.capacity_prices(market.forecast, remaining, length - t)
        best, winner = 0, None
        for pair in range(*market.starts[impression : impression + 2]):
            bidder, value = market.bidders[pair], market.bids[pair]
            offered[bidder].append(value)
            has_capacity = market.free_disposal or allocated[bidder] < capacities[bidder]
            if has_capacity and value - prices[bidder] > best:
                best, winner = value - prices[bidder], (bidder, value)
        won = np.zeros(len(capacities))
        if winner:
            bidder, value = winner
            won[bidder], c = 1, capacities[bidder]
            retained[bidder] = sorted([*retained[bidder], value], reverse=True)[:c]
            if name == "greedy":
                prices[bidder] = retained[bidder][-1] * market.free_disposal
            if name == "exp-average":
                prices[bidder] = np.average(retained[bidder], weights=(1 + 1 / c) ** np.arange(c))
        allocated += won
        if name == "mirror-descent":
            means = np.array([np.mean(values or [0]) for values in offered])
            prices = (prices + means / np.sqrt(capacities) * (won - capacities / length)).clip(0)
    return round(sum(map(sum, retained)) * 10**6)


def compute_reference_optimum(log, integral=False):
    market, n = log.market, len(log.market.bids)
    by_impression = sparse.csr_array(
        (np.ones(n), (market.bid_keywords, range(n))), (market.n_keywords, n)
    )
    by_advertiser = sparse.csr_array((market.cost_micros / 1e6, (market.bidders, range(n))))
    limits = [
        (by_impression, 0, log.counts),
        (by_advertiser, 0, market.budgets[: by_advertiser.shape[0]]),
    ]
    best = optimize.milp(
        -market.bids, constraints=limits, integrality=integral, options={"mip_rel_gap": 0}
    )
    return round(-best.fun * 10**6)


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("cls", [Greedy, ExpAverage, MirrorDescent, DualPrices, Resolve])
def test_log_policies_match_reference_formulas(cls, free):
    for seed in range(2):
        log = Impressions(300, advertisers=4, supply=0.3, seed=seed).build()
        if cls is MirrorDescent:
            log = replace(log, market=replace(log.market, forecast=None))
        log = with_free_disposal(log, free)
        assert simulate_trial(log, cls()).revenue == compute_reference_revenue(log, cls.name)


def test_log_revenues_match_worked_example(tmp_path):
    log, policy = read_impressions(*write_files(tmp_path).values()), ExpAverage()
    simulate_trial(with_free_disposal(log), policy, limit=2)
    assert policy.state[1, PRICE] == pytest.approx(2.8)
    assert [simulate_trial(with_free_disposal(log, free), Greedy()).revenue for free in (0, 1)] == [
        6e6,
        9e6,
    ]
    assert solve_optimum(log, AuctionRules())[:2] == (10e6, 10e6)


def test_mirror_descent_starts_at_dual_prices():
    log = Impressions(200, advertisers=3).build()
    market = replace(log.market, horizon=200)
    descent, duals = (cls().initial_state(market, None) for cls in (MirrorDescent, DualPrices))
    assert duals.any() and (descent[:, 0] == duals).all()


@pytest.mark.parametrize("order", ["given", "iid"])
@pytest.mark.parametrize("supply", [0.3, 1.0])
def test_log_optimum_equals_full_lp(order, supply):
    log = TrialSeed().order_queries(Impressions(2500, 6, supply=supply).build(), order)
    assert solve_optimum(log, AuctionRules())[:2] == (compute_reference_optimum(log),) * 2


def test_log_optimum_handles_tied_values():
    log = sample_impression_log(1, 4, 1500)
    source = log.market
    market = mm.Market.from_arrays(
        source.budgets * 20, source.bidders, source.bid_keywords, source.bids // 8, costs=1
    )
    log = replace(log, market=market)
    assert solve_optimum(log, AuctionRules())[:2] == (compute_reference_optimum(log),) * 2


def test_capacity_prices_attain_dual_bound():
    log = Impressions(1500, 5).build()
    market = log.market
    prices = mm.capacity_prices(log.to_forecast(), market.budgets / 2, 750)
    margins = (market.bids - prices[market.bidders]).reshape(-1, 2).max(axis=1).clip(0)
    assert prices @ market.budgets + margins.sum() == pytest.approx(
        compute_reference_optimum(log) / 1e6
    )


@pytest.mark.parametrize("length", [15, 1500])
def test_costs_consume_budget(length):
    source, rng = sample_impression_log(2, 3, length).market, np.random.default_rng(0)
    costs, budgets = rng.integers(50, 300, len(source.bids)) / 100, np.full(3, length / 4)
    market = mm.Market.from_arrays(
        budgets, source.bidders, source.bid_keywords, source.bids, costs=costs
    )
    log = mm.Workload(market, np.arange(market.n_keywords)).with_forecast()
    upper, lower, _ = solve_optimum(log, AuctionRules())
    assert upper == pytest.approx(compute_reference_optimum(log, integral=length == 15), abs=2)
    assert lower == upper if length == 15 else 0.99 * upper < lower <= upper
    greedy, priced = (simulate_trial(log, cls()) for cls in (Greedy, DualPrices))
    assert (greedy.left >= 0).all() and max(greedy.revenue, priced.revenue) <= upper
    assert length == 15 or priced.revenue > 0.98 * upper > greedy.revenue


def test_policy_cannot_read_future_impressions():
    class MarketRecorder(Greedy):
        needs_forecast = True

        def start(self, market, rng):
            super().start(market, rng)
            self.market = market

    log, policy = sample_impression_log(), MarketRecorder()
    simulate_trial(log.with_forecast(), policy)
    assert not (policy.market.n_keywords or policy.market.bids.size or policy.market.keywords)
    forecast_market = policy.market.forecast.market
    assert sorted(forecast_market.bids) == sorted(log.market.bids)
    assert (
        np.diff(np.bincount(forecast_market.bid_keywords, forecast_market.bid_micros)) >= 0
    ).all()


@pytest.mark.parametrize("cls", [ExpAverage, DualPrices])
def test_log_policies_pass_conformance_checks(cls):
    testing.check(cls)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"impressions": LOG + "4,C,1\n"}, "row 6: .*'C'.*capacit"),
        ({"impressions": LOG + "4,A,-1\n"}, "row 6: the value -1 is negative"),
        ({"impressions": LOG + "1,A,3\n"}, "row 6: 'A' already bids on '1'"),
        ({"impressions": "impression,advertiser,value,cost\n1,A,2,0\n"}, "row 2: the cost is 0"),
        ({"capacities": CAPACITIES + "A,3\n"}, "row 4: .*'A'"),
        ({"capacities": CAPACITIES + "C,\n"}, "row 4: the capacity is missing"),
        ({"capacities": CAPACITIES + "C,1.5\n"}, "row 4: .*capacity.*1.5"),
        ({"earlier": "shoes\nboots\n"}, "forecast.*impression, "),
        ({"earlier": "impression,advertiser,value\n1,Z,2\n"}, "row 2: .*'Z'"),
    ],
)
def test_invalid_log_is_rejected_with_row_number(tmp_path, texts, message):
    with pytest.raises(mm.InputError, match=message):
        read_impressions(**write_files(tmp_path, **texts))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slots": 2}, "--slots does not apply"),
        ({"pricing": "gsp"}, "--pricing does not apply"),
        ({"ctr": "ucb"}, "--ctr does not apply"),
        ({"capacities": None}, "--capacities"),
        ({"policy": "dual-prices"}, "dual-prices.*--forecast"),
        ({"instance": "zipf", "free_disposal": True}, "--free-disposal.*zipf"),
    ],
)
def test_inapplicable_options_are_rejected(tmp_path, options, message):
    with pytest.raises(mm.MatchmarkError, match=message):
        mm.run_ads(**write_files(tmp_path) | options)


def test_fractional_budget_disables_unit_costs():
    markets = [mm.Market.from_arrays([budget], [0], [0], costs=1) for budget in (2, 0.5)]
    assert [market.unit_costs for market in markets] == [True, False]


def test_compare_reports_free_disposal_difference(tmp_path):
    options = write_files(tmp_path) | {"policy": "greedy", "jobs": 1}
    results = [mm.run_ads(**options, free_disposal=free) for free in (False, True)]
    with pytest.raises(mm.MatchmarkError, match="free-disposal"):
        mm.compare(*results)


def test_trace_names_impressions(tmp_path):
    [row] = mm.run_ads(**write_files(tmp_path), policy="greedy", trace=True, jobs=1).rows
    assert [step.query for step in row.ads.trace] == ["1", "2", "3"]


def test_run_ads_reads_log_files(tmp_path):
    files = write_files(tmp_path, forecast=LOG.replace("B", "Z"))
    result = mm.run_ads(**files, free_disposal=True, policy=["greedy", "resolve"], jobs=1)
    assert [row.status for row in result.rows] == ["ok", "ok"]
    assert result.rows[0].metrics["ratio"] == 0.9
    assert "free disposal, order=given" in " ".join(mm.render(result).split())
