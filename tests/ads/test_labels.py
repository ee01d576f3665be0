"""Row diagnostics: disproved guarantees, reading future queries, and assumed arrival order."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark import testing
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.evaluation.guarantees import is_guarantee_disproved
from matchmark.ads.evaluation.measure import TrialConfig, measure_optimum, measure_policy
from matchmark.ads.experiment.rows import build_row
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.trials import simulate_trial
from matchmark.execution.tasks.task import TaskOutcome
from matchmark.plugin.registry import Registry
from matchmark.results.schema import Protocol
from matchmark_policies.learners import Known
from matchmark_policies.matching import Ranking

REGISTRY = Registry()
GREEDY_WORST_CASE = mm.Market.from_arrays([1, 1], [0, 1, 0], [0, 0, 1]).with_queries(["k1", "k2"])


def measure_ad_facts(policy, workload=GREEDY_WORST_CASE, order="given"):
    configured, setup = (
        REGISTRY.configure("policy", policy),
        TrialConfig(AuctionRules(), order, 20, 0),
    )
    run = measure_policy(workload, configured.component, Known(), setup, None, False)
    outcomes = (
        TaskOutcome("ok", value) for value in (run, measure_optimum(workload, setup, False))
    )
    protocol = Protocol(track="ads", input="trap", split="", order=order)
    return build_row(configured, protocol, workload, *outcomes).ads


def get_codes(*arguments, **options):
    return [diagnostic.code for diagnostic in measure_ad_facts(*arguments, **options).diagnostics]


class FalseGuaranteePolicy(mm.AdPolicy):
    def score(self, offer):
        return offer.bid

    def guarantee(self, conditions):
        return 0.95


def test_disproved_guarantee_is_withdrawn_and_fails_conformance():
    withdrawn, tight = measure_ad_facts(FalseGuaranteePolicy), measure_ad_facts("greedy")
    assert withdrawn.guarantee is None
    [diagnostic] = withdrawn.diagnostics
    assert diagnostic.code == "disproved-guarantee"
    assert diagnostic.parameters == {"guarantee": 0.95, "input": "trap"}
    assert (tight.guarantee, tight.diagnostics) == (0.5, [])
    with pytest.raises(testing.CheckFailed, match=r"guarantee: .*0\.95.*0\.5"):
        testing.check(FalseGuaranteePolicy)


def test_randomised_guarantee_needs_significant_shortfall():
    assert not is_guarantee_disproved(0.63, [10**6] * 2, [2 * 10**6], randomised=True)
    assert is_guarantee_disproved(0.95, [10**6] * 20, [2 * 10**6], randomised=True)


@given(st.integers(0, 10**6))
def test_ranking_exact_expectation_meets_guarantee(seed):
    rows, columns = np.nonzero(np.random.default_rng(seed).random((4, 4)) < 0.6)
    market = mm.Market.from_arrays(np.ones(4), columns, rows, keyword_names="wxyz")
    workload, policy, revenues = market.with_queries("wxyz"), Ranking(), []
    for order in permutations(range(4)):
        policy.initial_state = lambda market, rng, order=order: order
        revenues.append(simulate_trial(workload, policy).revenue)
    claim = policy.guarantee(mm.Conditions(market, 1, "skip", False))
    assert np.mean(revenues) >= claim * solve_optimum(workload, AuctionRules()).upper


class LookaheadPolicy(mm.AdPolicy):
    def start(self, market, rng):
        self.market = market

    def score(self, offer):
        future_bidders = self.market.bidders[self.market.starts[: offer.keyword + 2][-1] :]
        return -np.count_nonzero(future_bidders == offer.advertiser)


def test_impression_log_has_no_reads_bids_diagnostic():
    log = mm.Market.from_arrays([1, 1], [0, 1], [0, 1], costs=1).with_queries(["k1", "k2"])
    assert get_codes(LookaheadPolicy, log) == []


def test_reading_bid_graph_adds_diagnostic():
    assert get_codes(LookaheadPolicy) == ["reads-bids"]
    assert get_codes(LookaheadPolicy, order="iid") == get_codes("primal-dual") == []
    assert (
        get_codes(LookaheadPolicy, GREEDY_WORST_CASE.market.with_queries(["k1", "k1", "k2"])) == []
    )


@pytest.mark.parametrize(("order", "expected"), [("given", True), ("shuffle", False)])
def test_given_order_adds_random_order_diagnostic(order, expected):
    assert ("assumes-random-order" in get_codes("mirror-descent", order=order)) == expected
