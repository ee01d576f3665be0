"""End-to-end runs of the ad track."""

import os
import shlex

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from support import install_metadata, run_cli

PLUGIN = """
import numpy as np
import matchmark as mm

class Cheapest(mm.AdPolicy):
    name = "cheapest"
    def score(self, offer):
        return -offer.bid

class ReadsRates(mm.AdPolicy):
    name = "reads-rates"
    def start(self, market, rng):
        market.click_rates

class Optimistic(mm.CtrLearner):
    name = "optimistic"
    def estimate(self, shows, clicks, rng):
        return np.ones(len(shows))

class Pair(mm.AdInstance):
    name = "pair"
    def build(self):
        bids = [("A", "q", 2, 1.0), ("B", "q", 3, 0.0)]
        return mm.Market.from_bids({"A": 10, "B": 10}, bids).with_queries("qqq")

matchmark_ad_policies = mm.hookimpl(lambda: [Cheapest, ReadsRates])
matchmark_ctr_learners = mm.hookimpl(lambda: [Optimistic])
matchmark_ad_instances = mm.hookimpl(lambda: [Pair])
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "extras.py").write_text(PLUGIN)
    return tmp_path / "extras.py"


@pytest.mark.parametrize("installed", [True, False])
def test_ad_hooks_load_plugins_and_hide_click_rates(plugin, installed):
    install_metadata(plugin.parent, "extras", plugin="extras")
    process = run_cli(
        *("ads", "--instance", "pair", "--ctr", "optimistic"),
        *("-p", "cheapest", "-p", "greedy", "-p", "reads-rates"),
        *("--trials", "3", "--format", "json", *([] if installed else ["--plugin", plugin])),
        env=os.environ | ({"PYTHONPATH": str(plugin.parent)} if installed else {}),
    )
    metric_names = ("revenue", "optimum", "learning-loss", "allocation-loss")
    # With all estimates at 1, greedy selects B, whose rate is 0; with the true rates it selects A.
    assert [process.rows["greedy"]["metrics"][name] for name in metric_names] == [0, 6, 6, 0]
    assert process.rows["cheapest"]["metrics"]["ratio"] == 1
    assert (process.code, "hidden" in process.rows["reads-rates"]["message"]) == (3, True)


def test_exploration_reduces_learning_loss():
    learners = ["empirical", "epsilon-greedy", "ucb", "thompson"]
    result = mm.run_ads(
        instance="zipf:keywords=5,supply=100", policy="greedy", ctr=learners, trials=20
    )
    empirical, *explorers = (row.metrics["learning-loss"] for row in result.rows)
    assert all(0 < loss < empirical / 2 for loss in explorers)
    for metrics in (row.metrics for row in result.rows):
        total = metrics["revenue"] + metrics["learning-loss"] + metrics["allocation-loss"]
        assert total == pytest.approx(metrics["optimum"])


class PythonGreedy(mm.AdPolicy):
    def score(self, offer):
        return offer.bid * offer.ctr


@pytest.mark.parametrize("order", ["shuffle", "iid"])
def test_streams_are_independent_of_policy_selection(order):
    options = {
        "instance": "triangular:n=4,budget=5",
        "order": order,
        "trials": 12,
        "no_cache": True,
    }
    greedy, equivalent, ranking = mm.run_ads(
        policy=["greedy", PythonGreedy, "ranking"], **options
    ).rows
    assert greedy.samples == equivalent.samples
    assert len(set(greedy.samples["revenue"])) > 1
    assert np.mean(greedy.samples["ratio"]) == pytest.approx(greedy.metrics["ratio"])
    assert greedy.intervals["ratio"][0] < greedy.metrics["ratio"] < greedy.intervals["ratio"][1]
    assert mm.run_ads(policy="ranking", jobs=1, **options).rows[0].samples == ranking.samples


class UnseededPolicy(mm.AdPolicy):
    def score(self, offer):
        return np.random.default_rng().random()


def test_unseeded_policy_runs_all_trials():
    [row] = mm.run_ads(instance="triangular", policy=UnseededPolicy, trials=4).rows
    assert len(row.samples["revenue"]) == 4


def test_zero_optimum_omits_ratio_and_counts_unbid_queries():
    bids = pd.DataFrame({"advertiser": ["A"], "keyword": ["shoes"], "bid": [1], "budget": [5]})
    result = mm.run_ads(
        bids=bids, queries=pd.DataFrame({"query": ["Shoes", "hats"]}), policy="msvv"
    )
    assert result.rows[0].metrics == pytest.approx(
        {"revenue": 0, "optimum": 0, "optimum-lower": 0, "out-early": 0, "pacing-gap": 0.26}
    )
    text = " ".join(mm.render(result).split())
    for expected in ("no ratio", "No bid on 2 of 2 queries", "'Shoes'"):
        assert expected in text


TWO_EQUAL_BUDGETS = {"kind": "equal", "advertisers": 2, "budget": 4}


@pytest.mark.parametrize(
    ("policy", "options", "ratio", "queries"),
    [
        ("greedy", {}, 1 / 2, 2),
        ("balance", TWO_EQUAL_BUDGETS | {"spend_all": True}, 3 / 4, 8),
        # Three queries for both, then four for A alone: BALANCE earns 3 + 2, and the optimum 7.
        ("balance", TWO_EQUAL_BUDGETS, 5 / 7, 7),
    ],
)
def test_worst_case_finds_known_minimal_inputs(tmp_path, policy, options, ratio, queries):
    worst_case = mm.worst_case(policy, save=tmp_path, **options)
    assert worst_case.result.rows[0].metrics["ratio"] == pytest.approx(ratio)
    assert len(worst_case.queries.read_text().split()) == queries


def test_worst_case_finds_low_balance_ratio_on_general_bids(tmp_path):
    assert (
        mm.worst_case("balance", kind="general", save=tmp_path).result.rows[0].metrics["ratio"]
        < 0.2
    )


def test_worst_case_of_python_plugin_is_replayable(plugin):
    directory = plugin.parent
    (directory / "worst-case-cheapest").mkdir()
    (directory / "worst-case-cheapest" / "bids.csv").write_text("existing")
    command = ["-p", "cheapest", "--plugin", plugin, "--kind", "general", "--steps", "300"]
    worst_case = run_cli("worst-case", *command, "--format", "json", cwd=directory)

    replayed = run_cli(
        *shlex.split(worst_case.err.partition("replay it: matchmark")[2]),
        "--format",
        "json",
        cwd=directory,
    )

    assert replayed.rows["cheapest"]["metrics"] == worst_case.rows["cheapest"]["metrics"]
    assert worst_case.rows["cheapest"]["metrics"]["ratio"] < 0.2
    assert (directory / "worst-case-cheapest" / "bids.csv").read_text() == "existing"
