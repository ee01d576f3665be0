"""Invariants that hold for every market and every policy."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark import testing
from matchmark.ads import optimum
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import programs
from matchmark.ads.optimum.prices import solve_smoothed_dual
from matchmark.ads.optimum.problem import Problem
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark_datasets.ad_instances import Zipf
from matchmark_policies import matchmark_ad_policies, matchmark_ctr_learners
from matchmark_policies.budgeted import Balance

KEYWORDS = mm.Market.from_arrays([1], [0], [0])
POLICIES = [
    cls
    for cls in matchmark_ad_policies()
    if cls.needs_forecast is not True and not cls().unsuited(KEYWORDS)
]
parametrize_policies = pytest.mark.parametrize("cls", POLICIES, ids=lambda cls: cls.name)
rules = st.builds(
    lambda *fields: AuctionRules(*fields), st.integers(1, 3), st.sampled_from(["skip", "cap"])
)


@st.composite
def workloads(draw, kinds=("equal", "bids", "rates"), max_queries=7, max_budget=12):
    kind, rng = draw(st.sampled_from(kinds)), np.random.default_rng(draw(st.integers(0, 10**6)))
    n_advertisers = rng.integers(1, 5)
    keywords, advertisers = np.nonzero(rng.random((3, n_advertisers)) < 0.7)
    market = mm.Market.from_arrays(
        rng.integers(0, max_budget + 1, rng.choice([1, n_advertisers]))
        * np.ones(n_advertisers)
        / 2,
        advertisers,
        keywords,
        1 if kind == "equal" else rng.integers(1, 30, len(keywords)) / 10,
        rng.integers(0, 9, len(keywords)) / 8 if kind == "rates" else 1,
        keyword_names=list("xyz"),
    )
    return mm.Workload(market, rng.integers(3, size=rng.integers(1, max_queries + 1)))


def solve_by_brute_force(workload, rules):
    market = workload.market

    @cache
    def search(query, remaining):
        if query == len(workload.queries):
            return 0
        pairs = np.flatnonzero(market.bid_keywords == workload.queries[query])
        options = []
        for winners in (c for size in range(rules.slots + 1) for c in combinations(pairs, size)):
            after = list(remaining)
            for pair in winners:
                bidder, bid = market.bidders[pair], int(market.bid_micros[pair])
                price = min(bid, remaining[bidder]) if rules.budget_rule == "cap" else bid
                after[bidder] -= int(price * market.click_rates[pair] + 0.5)
                if after[bidder] < 0:
                    break
            else:
                options.append(sum(remaining) - sum(after) + search(query + 1, tuple(after)))
        return max(options)

    return search(0, tuple(market.budget_micros.tolist()))


@given(workloads(), rules)
def test_tiny_optimum_equals_brute_force(workload, rules):
    assert (
        optimum.solve_optimum(workload, rules)[:2] == (solve_by_brute_force(workload, rules),) * 2
    )


@given(workloads(kinds=["equal", "bids"], max_queries=10), rules)
def test_max_flow_and_milp_equal_brute_force(workload, rules):
    with mock.patch.object(optimum, "solve_exhaustively", return_value=None):
        assert (
            optimum.solve_optimum(workload, rules)[:2]
            == (solve_by_brute_force(workload, rules),) * 2
        )


@given(workloads(kinds=["bids", "rates"]), rules, st.sampled_from([0, 10**6]))
def test_lp_bounds_bracket_optimum(workload, rules, max_lp_bids):
    with mock.patch.multiple(
        optimum,
        solve_exhaustively=lambda *_: None,
        _MAX_MILP_BIDS=0,
        _MAX_LP_BIDS=max_lp_bids,
    ):
        upper, lower, _ = optimum.solve_optimum(workload, rules)
    assert lower <= solve_by_brute_force(workload, rules) <= upper


@pytest.mark.parametrize("slots", [1, 3])
def test_smoothed_bound_is_close_to_lp_bound(slots):
    problem = Problem.from_workload(
        Zipf(10**5, 200, 300, 8, supply=slots).build(), AuctionRules(slots), False
    )
    exact, smoothed = (
        problem.compute_bound(solve(problem)[1])
        for solve in (programs.solve_lp, solve_smoothed_dual)
    )
    assert exact <= smoothed <= 1.001 * exact


@dataclass
class OutcomeRecorder(mm.AdPolicy):
    policy: mm.AdPolicy
    outcomes: list = field(default_factory=list)
    needs_horizon = True
    needs_forecast = "optional"

    def start(self, market, rng):
        self.policy.start(market, rng)

    def score(self, offer):
        return self.policy.score(offer)

    def observe(self, outcome):
        self.outcomes.append(outcome)
        self.policy.observe(outcome)


@parametrize_policies
@given(workloads(max_queries=40), rules, st.sampled_from(matchmark_ctr_learners()))
def test_simulation_respects_budgets_bidders_and_slots(cls, workload, rules, learner):
    workload = workload.with_forecast()
    market, recorder = workload.market, OutcomeRecorder(cls())
    compiled = simulate_trial(workload, cls(), rules, clicks=TrialSeed().make_clicks(learner()))
    simulate_trial(workload, recorder, rules, clicks=TrialSeed().make_clicks(learner()))

    paid = np.zeros(market.n_advertisers, int)
    for outcome in recorder.outcomes:
        bidders = market.bidders[market.bid_keywords == workload.queries[outcome.query]]
        assert outcome.advertiser in bidders
        paid[outcome.advertiser] += round(outcome.charge * 1e6)
    assert (paid <= market.budget_micros).all()
    assert max(Counter(o.query for o in recorder.outcomes).values(), default=0) <= rules.slots
    assert len({(o.query, o.advertiser) for o in recorder.outcomes}) == len(recorder.outcomes)
    assert compiled.compiled
    assert (compiled.left == market.budget_micros - paid).all()


@given(workloads(max_queries=250, max_budget=120) | workloads(), rules)
def test_revenue_is_between_guarantee_and_optimum(workload, rules):
    upper, lower, _ = optimum.solve_optimum(workload, rules)
    conditions = mm.Conditions(
        workload.market, *rules[:2], lower == workload.market.budget_micros.sum()
    )
    for cls in POLICIES:
        revenue = simulate_trial(workload.with_forecast(), cls(), rules).revenue
        assert revenue <= upper
        if cls.name != "ranking":  # whose guarantee is of the expectation
            assert revenue >= (cls().guarantee(conditions) or 0) * lower - 1


@parametrize_policies
def test_bundled_policies_pass_conformance_checks(cls):
    testing.check(cls)


def test_false_scores_only_fall_is_detected_and_not_inherited():
    class IncreasingScorePolicy(Balance):
        guarantee = mm.AdPolicy.guarantee

        @staticmethod
        @mm.kernel
        def score_offer(offer, state):
            return (offer.budget - offer.remaining + 1) / offer.budget

    testing.check(IncreasingScorePolicy)
    with pytest.raises(testing.CheckFailed, match="compiled-equals-plain"):
        testing.check(type("FalselyMonotone", (IncreasingScorePolicy,), {"scores_only_fall": True}))


class StatefulPolicy(mm.AdPolicy):
    call_count = 0

    def score(self, offer):
        self.call_count += 1
        return offer.advertiser if self.call_count < 300 else -offer.advertiser


@pytest.mark.parametrize(
    ("members", "failure"),
    [
        (
            {"choose": lambda self, offers, slots: offers},
            "legal-choices: illegal choice.*slots=1",
        ),
        ({"choose": lambda s, offers, slots: offers[:1] * 2}, "legal-choices: .*advertiser twice"),
        ({"choose": lambda s, o, slots: [o[0]._replace(bid=99)]}, "legal-choices: .*not one of"),
        ({"score": lambda self, offer: float("nan")}, "legal-choices: .*NaN"),
        ({"score": lambda self, offer: np.random.default_rng().random()}, "same-seed"),
        ({}, "restart"),
    ],
)
def test_conformance_check_detects_fault(members, failure):
    with pytest.raises(testing.CheckFailed, match=failure):
        testing.check(type("Faulty", (StatefulPolicy,), members))
