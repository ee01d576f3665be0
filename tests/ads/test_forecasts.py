"""Forecast input, the policies that read it, and forecast noise."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matchmark as mm
from matchmark.ads.data.config import AdConfig
from matchmark.ads.experiment.forecast_noise import add_noise, compute_forecast_error
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark.options.commands import AdsCommand
from matchmark.readers.ads.workloads import read_workloads
from matchmark.reports.renderers.html import render_html
from matchmark_datasets.ad_instances import Zipf
from matchmark_policies.forecast_matching import (
    Cavity,
    PredictedDegree,
    Share,
    Swor,
    compute_demands,
)
from matchmark_policies.learners import Empirical
from matchmark_policies.plans import Plan
from matchmark_policies.resolve import Resolve

MARKET = mm.Market.from_bids({"A": 2, "B": 2}, [("A", "x", 1), ("B", "x", 1), ("B", "y", 1)])
STREAM = MARKET.with_queries("xxyy")
BANNER = "%%MatrixMarket matrix coordinate pattern general\n"


@dataclass
class MarketRecorder(mm.AdPolicy):
    needs_forecast = True

    def start(self, market, rng):
        self.market, self.prepared = market, market.once(MarketRecorder.prepare)

    @staticmethod
    def prepare(market):
        return object()

    def score(self, offer):
        return 0


def read_texts(directory, **texts):
    for name, text in texts.items():
        (directory / name).write_text(text)
    options = AdsCommand.validate({name: str(directory / name) for name in texts}, "ads")
    [(_, workload)] = read_workloads(options.to_config(AdConfig))
    return workload


def test_forecast_is_given_only_on_request_without_hidden_rates():
    requesting, non_requesting, workload = (
        MarketRecorder(),
        MarketRecorder(),
        STREAM.with_forecast(),
    )
    non_requesting.needs_forecast = False
    simulate_trial(workload, non_requesting)
    simulate_trial(workload, requesting, clicks=TrialSeed().make_clicks(Empirical()))
    assert non_requesting.market.forecast is None
    assert requesting.market.forecast.expected(10).tolist() == [5, 5]
    assert requesting.market.forecast.market.known_rates is None


def test_iid_trials_reuse_forecast_and_cached_preparation():
    policy, workload, prepared = MarketRecorder(), STREAM.with_forecast(), []
    for trial in map(TrialSeed, range(5)):
        simulate_trial(trial.order_queries(workload, "iid"), policy, trial=trial)
        assert policy.market.forecast.counts.tolist() == [2, 2]
        prepared.append(policy.prepared)
    assert len(set(prepared)) == 1


def test_forecast_length_includes_unknown_queries(tmp_path):
    files = {"bids": "advertiser,keyword,bid,budget\nA,x,1,5\nA,y,1,5\n", "queries": "x\ny\n"}
    forecast = read_texts(tmp_path, **files, forecast="y\nz\ny\nx\n").market.forecast
    assert forecast.expected(8)[:2].tolist() == [2, 4]
    with pytest.raises(mm.InputError, match=r"forecast.*quer"):
        read_texts(tmp_path, **files, forecast="z\n")


def test_graph_forecast_matches_rows_by_entries(tmp_path):
    graph = BANNER + "2 3 3\n1 1\n1 2\n2 2\n"
    forecast = read_texts(tmp_path, graph=graph, forecast=BANNER + "3 3 3\n1 2\n2 2\n3 3\n")
    assert np.array_equal(forecast.market.forecast.counts, [0, 2, 0, 0, 1])
    for text, message in {"1 3 1\n1 3\n": "forecast.*advertiser", "1 2 1\n1 1\n": "2 col"}.items():
        with pytest.raises(mm.InputError, match=message):
            read_texts(tmp_path, graph=graph, forecast=BANNER + text)


def test_missing_or_inapplicable_forecast_is_rejected():
    with pytest.raises(mm.SpecError, match="--forecast FILE"):
        mm.run_ads(instance="two-advertisers", policy=MarketRecorder())
    with pytest.raises(mm.InputError, match="--forecast known"):
        mm.run_ads(instance="two-advertisers", forecast=__file__)
    with pytest.raises(mm.InputError, match=r"--degrade.*--forecast"):
        mm.run_ads(degrade=2)


def test_demands_match_worked_example():
    edges = np.array([[0, 0], [0, 1], [1, 1], [1, 2]], np.uint32)
    actual = compute_demands(edges, np.array([1.0, 2.0]), 3, 6, 0.01)
    assert actual == pytest.approx([41.2147, 94.5893, 82.4293], abs=1e-4)


def compute_share_demands(graph, rates):
    return (graph * (rates / np.maximum(graph.sum(1), 1))[:, None]).sum(0)


def compute_cavity_demands(graph, rates):
    x = np.ones(graph.shape[1])
    for _ in range(6):
        others = (graph * x) @ (1 - np.eye(len(x)))
        d = (graph * rates[:, None] / (0.01 + others)).sum(0)
        x = 1 / (1 + d)
    return d


@pytest.mark.parametrize(
    ("cls", "formula"),
    [
        (Share, compute_share_demands),
        (Cavity, compute_cavity_demands),
        (PredictedDegree, lambda g, r: r @ g),
    ],
)
@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_matching_policies_match_reference_formulas(cls, formula, seed):
    rng = np.random.default_rng(seed)
    graph, queries, counts = rng.random((8, 12)) < 0.3, rng.integers(8, size=9), rng.random(8)
    rows, columns = graph.nonzero()
    market = mm.Market.from_arrays(np.ones(12), columns, rows, keyword_names=list("abcdefgh"))
    free = np.ones(12, bool)
    for index, row in enumerate(queries):
        remaining = 1 if cls is PredictedDegree else len(queries) - index - 1
        demand = formula(graph & free, counts * remaining / counts.sum()).astype(np.float32)
        if (offered := graph[row] & free).any():
            free[np.where(offered, demand, np.inf).argmin()] = False
    workload = mm.Workload(market, queries).with_forecast(mm.Forecast(market, counts))
    assert np.array_equal(simulate_trial(workload, cls()).left > 0, free)


def test_resolve_uses_remaining_budgets_and_horizon():
    bids = [("A", "x", 1), ("B", "x", 2), ("B", "y", 3)]
    market = mm.Market.from_bids({"A": 9, "B": 8}, bids)
    workload = market.with_queries("yyxx").with_forecast(market.with_queries("x").to_forecast())
    static, resolving = Plan(), Resolve(times=2)
    for policy in (static, resolving):
        simulate_trial(workload, policy, limit=3)
    # Quotas of B on y, B on x and A on x, after y y x. With 2 left, B can pay for one x.
    assert static.state[2:, 0].tolist() == [-2, 3, 0]
    assert resolving.state[2:, 0].tolist() == [0, 1, 0]


def test_swor_samples_by_weight_and_declines_zero_weight():
    market = mm.Market.from_arrays(np.ones(3), [0, 1, 2], [0, 0, 1])
    workload = mm.Workload(market, [0, 1]).with_forecast(mm.Forecast(market, np.array([1.0, 0])))
    policy = Swor(streams=3)
    assert simulate_trial(workload, policy).left[2] > 0
    policy.state[:2, 0] = 1, 3
    offers = [[mm.Offer(j, 1, 1, 1, 1, 0, query, j) for j in (0, 1)] for query in range(2000)]
    winners = [policy.choose(pair, 1)[0].advertiser for pair in offers]
    assert np.mean(winners) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("policy", [Plan(), Resolve(times=2), Cavity()], ids=repr)
def test_exact_forecast_gives_optimal_revenue(policy):
    market = mm.Market.from_bids({"B": 4, "A": 4}, [("A", "x", 1), ("B", "x", 1), ("B", "y", 1)])
    assert simulate_trial(market.with_queries("xxxxyyyy").with_forecast(), policy).revenue == 8e6


@pytest.mark.parametrize(("length", "times"), [(10, 3), (7, 7), (3, 10), (5, 1)])
def test_resolve_replans_at_regular_intervals(length, times):
    planned = [0]

    class ReplanRecorder(Resolve):
        def replan(self, query, remaining):
            planned.append(query)

    simulate_trial(MARKET.with_queries("x" * length).with_forecast(), ReplanRecorder(times))
    assert planned == sorted({j * length // times for j in range(times)})


def test_forecast_error_is_total_variation_distance():
    assert compute_forecast_error(MARKET.with_queries("xxxy").to_forecast(), STREAM) == 0.25
    assert compute_forecast_error(STREAM.to_forecast(), STREAM) == 0


def test_degrade_charts_ratio_and_adds_baseline():
    instance = Zipf(2000, 10, 20, 3)
    result = mm.run_ads(instance=instance, policy="plan", forecast="known", degrade=2, jobs=1)
    plan, msvv = result.rows
    assert result.protocols[0].settings["forecast"] == "known"
    assert "known-counts" in [diagnostic.code for diagnostic in plan.ads.diagnostics]
    assert (msvv.spec, "forecast" in msvv.charts) == ("msvv", False)

    workload, chart = instance.build(), plan.charts["forecast"]
    worst = workload.with_forecast(add_noise(workload.to_forecast(), 3, seed=0))
    revenue = simulate_trial(worst, Plan()).revenue / 1e6
    assert chart.x[0] == pytest.approx(0) and chart.x == sorted(chart.x)
    assert chart.y[0] == plan.metrics["ratio"] > chart.y[2]
    assert chart.y[2] == pytest.approx(revenue / plan.metrics["optimum"])
    assert chart.x[2] == pytest.approx(compute_forecast_error(worst.market.forecast, workload))
    page = render_html([result], lambda _: None)
    assert "What a wrong forecast costs" in page and f"{chart.y[2]:.4f}" in page
