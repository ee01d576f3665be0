"""Worst ratios by class of input, and the verdict."""

import math
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import matchmark as mm
from matchmark.ads.evaluation.input_classes import classify_market, get_class_guarantees
from matchmark.reports.formats import render_tables
from matchmark.reports.sections.ad_tables import build_ad_tables
from matchmark.reports.sections.ad_text import build_policy_notes
from matchmark.reports.sections.ad_verdict import build_ad_verdict
from matchmark.results.analysis.standings import find_ties
from matchmark.results.schema import Row
from matchmark_policies.budgeted import Msvv


@pytest.fixture(scope="module")
def default_result():
    return mm.run_ads(jobs=1)


def get_table_rows(result, title):
    [table] = [table for table in build_ad_tables(result) if table.title.startswith(title)]
    return {row[0]: row[1:] for row in table.rows}


@pytest.mark.parametrize(
    ("budgets", "bids", "rates", "narrowest"),
    [
        ([2, 2], [2, 2], 1, "matching"),
        ([20, 90], [1, 1], 1, "equal small bids"),
        ([20, 90], [1, 1], 0.5, "small bids"),
        ([20, 90], [1, 2], 1, "small bids"),
        ([19, 90], [1, 1], 1, "any bids"),
        ([1, 2], [1, 2], 1, "any bids"),
    ],
)
def test_market_class_depends_on_bids_budgets_and_rates(budgets, bids, rates, narrowest):
    assert (
        classify_market(mm.Market.from_arrays(budgets, [0, 1], [0, 0], bids, rates))[0] == narrowest
    )


@pytest.mark.parametrize(
    ("instance", "policy", "ratio"),
    [
        ("higher-bid", "greedy", 101 / 201),  # B spends all on x
        ("higher-bid", "msvv", (50 + 101) / 201),  # A gets half of x, and B still spends all
        ("low-bidders", "balance", 1 / 10),
        ("early-rush", "throttle", 1 / 10),
        ("stranded-budget", "msvv", 1 / 100),
        ("deep-z", "greedy", 1 / 2),
    ],
)
def test_worst_case_instance_gives_expected_ratio(default_result, instance, policy, ratio):
    [row] = [row for row in default_result.rows if (row.input, row.spec) == (instance, policy)]
    assert row.metrics["ratio"] == pytest.approx(ratio)


def test_small_bids_table_orders_policies_by_worst_ratio(default_result):
    small = get_table_rows(default_result, "Worst ratio for small bids")
    assert list(small)[:3] == ["msvv", "primal-dual", "greedy"]
    e, fraction = math.e, 0.01
    proven = (1 - 1 / e) * (e ** (1 - fraction) - 1) / (e - 1) * fraction / (e**fraction - 1)
    assert small["msvv"] == ["0.6600", "-", f"{proven:.4f}", "triangular"]
    assert small["balance"] == ["0.1000", "-", "-", "low-bidders"]
    for spec in ("ranking", "random"):
        low, high = map(float, small[spec][1].split(" to "))
        assert abs((low + high) / 2 - (19 * 1 + 10) / 20 / 10) < high - low
    matching = get_table_rows(default_result, "Worst ratio for matching")
    assert next(iter(matching)) == "ranking"
    assert matching["ranking"][2] == f"{1 - 1 / e:.4f}"


def test_equal_bids_guarantee_is_omitted_for_wider_class():
    inputs = ["two-advertisers", "b-matching"]
    for rule, greedy in (("skip", "-"), ("cap", "0.5000")):
        result = mm.run_ads(instance=inputs, policy=["greedy", "balance"], budget_rule=rule, jobs=1)
        assert all(row.ads.guarantee for row in result.rows)
        worst = get_table_rows(result, "Worst ratio for any bids")
        assert worst["balance"] == [f"{37 / 64:.4f}", "-", "-", "b-matching"]
        assert worst["greedy"][2] == greedy


def test_failed_policy_is_excluded_from_safest_verdict(default_result):
    result = default_result.model_copy(deep=True)
    [row] = [row for row in result.rows if (row.input, row.spec) == ("early-rush", "msvv")]
    row.status, row.metrics, row.ads = "timeout", {}, None
    assert build_ad_verdict(result)[0][1].startswith("primal-dual, for small bids")
    assert build_ad_tables(result, details=False)[0].rows[-1][:2] == ["msvv", "timeout"]


def test_default_report_is_compact_and_has_verdict(default_result):
    lines = render_tables(build_ad_tables(default_result, details=False)).splitlines()
    assert len(lines) <= 19 and max(map(len, lines)) <= 80
    assert "zipf is a realistic market" in lines[1]
    zipf = {row.spec: row.metrics["revenue"] for row in default_result.rows if row.input == "zipf"}
    safest, highest_revenue = (statement.text for statement in build_ad_verdict(default_result))
    assert safest == (
        "msvv, for small bids: worst ratio 0.660 (0.61 proven). "
        "Not significantly different: primal-dual."
    )
    gain = zipf["mirror-descent"] / zipf["greedy"] - 1
    assert highest_revenue.startswith(f"mirror-descent, on zipf: +{gain:.1%} over greedy, but ")
    [row] = [
        row for row in default_result.rows if (row.input, row.spec) == ("zipf", "mirror-descent")
    ]
    [horizon] = [item for item in row.ads.diagnostics if item.code == "known-horizon"]
    assert horizon.message in highest_revenue
    assert "side information: msvv" in highest_revenue


def test_user_files_are_realistic_and_get_one_verdict():
    bids = pd.DataFrame({"advertiser": ["A", "B"], "keyword": "q", "bid": [1, 2], "budget": 100})
    queries = pd.DataFrame({"query": ["q"] * 10})
    result = mm.run_ads(bids=bids, queries=queries, policy=["balance", "greedy", "msvv"], jobs=1)
    [data] = result.inputs
    assert data.realistic and data.classes == ["small bids", "any bids"]
    sentence = f"greedy, on {data.name}: ratio 1.0000. Not significantly different: msvv."
    assert build_ad_verdict(result) == [("Best revenue", sentence, "greedy")]


def test_learner_table_is_first_and_sorted_by_revenue():
    learners = ["known", "empirical", "ucb"]
    result = mm.run_ads(instance="zipf:queries=500", policy="msvv", ctr=learners, trials=3, jobs=1)
    revenues = {
        name: row.metrics["revenue"] for name, row in zip(learners, result.rows, strict=True)
    }
    [table] = build_ad_tables(result, details=False)
    assert table == build_ad_tables(result)[0]
    assert [row[0] for row in table.rows] == sorted(revenues, key=revenues.get, reverse=True)
    [(topic, _, subject)] = build_ad_verdict(result)
    assert (topic, subject) == ("Best learner", max(learners[1:], key=revenues.get))


@pytest.mark.parametrize("difference", [0.5, 1.0, 1.5, 3.0])
def test_significance_matches_paired_t_test(difference):
    def make_row(samples):
        fields = {"metrics": {"revenue": sum(samples) / 4}, "samples": {"revenue": samples}}
        return Row(track="ads", spec="p", key="p", input="i", split="", status="ok", **fields)

    baseline, candidate = [10, 50, 90, 30], [amount + difference for amount in (11, 49, 90, 30)]
    not_significant = stats.ttest_rel(candidate, baseline).pvalue >= 0.05
    assert (
        bool(find_ties(make_row(candidate), [make_row(baseline)], "revenue"))
        == not_significant
        == (difference < 1.3)
    )


def test_result_without_classes_has_no_safest_verdict(default_result):
    result = default_result.model_copy(deep=True)
    for data in result.inputs:
        data.classes, data.realistic = [], None
    assert [table.title for table in build_ad_tables(result, details=False)] == [
        "Competitive ratios"
    ]
    assert build_ad_verdict(result) == build_ad_verdict(default_result)[1:]
    stored = mm.Result.load(Path(__file__).parents[1] / "fixtures/format-1/ads.json")
    assert build_ad_verdict(stored)[0][1].startswith("balance, on bids.csv: ratio 0.9020")


def test_policies_with_equal_diagnostics_get_one_note(default_result):
    first, second = build_policy_notes(default_result.rows)
    messages = {
        item.code: item.message for row in default_result.rows for item in row.ads.diagnostics
    }
    assert messages["known-horizon"] in first and messages["assumes-random-order"] in first
    assert messages["reads-bids"] in second
    assert first.startswith("Each of mirror-descent and throttle ")
    assert second.endswith("(on greedy-trap, stranded-budget and thick-z).")


def test_mirror_descent_uses_forecast_only_on_impression_log():
    inputs = ["zipf:queries=200", "impressions:impressions=200"]
    result = mm.run_ads(instance=inputs, policy="mirror-descent", forecast="known", jobs=1)
    codes = [[item.code for item in row.ads.diagnostics] for row in result.rows]
    uses_forecast = ["known-counts" in row_codes for row_codes in codes]
    assert uses_forecast == [False, True]
    assert ["budget rule" in t.protocol for t in build_ad_tables(result, details=False)] == [
        True,
        False,
    ]


def test_policy_revenue_raises_optimum_lower_bound():
    options = {
        "instance": "zipf:queries=500,supply=1.5,bids=2,keywords=20",
        "pricing": "gsp",
        "jobs": 1,
    }
    rows = mm.run_ads(policy=["greedy", "balance", "msvv"], **options).rows
    plan = min(row.metrics["optimum-lower"] for row in rows)
    assert plan < max(row.metrics["revenue"] for row in rows)
    assert [r.metrics["optimum-lower"] for r in rows] == [
        max(plan, r.metrics["revenue"]) for r in rows
    ]


@given(budget=st.integers(1, 10**7), bid=st.integers(1, 1000))
def test_class_guarantees_accept_any_bid_fraction(budget, bid):
    market = mm.Market.from_arrays([budget / 100], [0], [0], [bid / 100], [1])
    policy, conditions = Msvv(), mm.Conditions(market, 1, "cap", False)
    for ratio in get_class_guarantees(policy, conditions).values():
        assert 0 <= ratio <= policy.guarantee(conditions) <= 1 - 1 / math.e


def test_default_policies_run_on_course_data(real_data):
    directory = real_data / "adwords-course"
    result = mm.run_ads(
        bids=directory / "bidder_dataset.csv", queries=directory / "queries.txt", trials=2
    )
    assert not result.failed
    assert next(r for r in result.rows if r.key == "msvv").metrics["revenue"] == 17671.40


def test_single_policy_verdict_names_no_winner():
    result = mm.run_ads(instance="two-advertisers", policy="balance")
    assert build_ad_verdict(result) == [
        ("Policy", "balance, on two-advertisers: ratio 0.7500.", "balance")
    ]
