"""Conformance checks for ad policies."""

import copy
import itertools
from collections.abc import Iterator

import numpy as np

from matchmark._util.arrays import Integers
from matchmark.ads.contracts.policy import AdPolicy, Conditions
from matchmark.ads.data.market import Market, Workload
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.evaluation.guarantees import is_guarantee_disproved
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.simulator import is_compiled
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial
from matchmark.testing.checks import NOT_APPLICABLE, CheckFailed, require
from matchmark.testing.samples import sample_impression_log, sample_workload

_ALL_RULES = [AuctionRules(slots, rule) for slots in (1, 3) for rule in ("skip", "cap")]
_GUARANTEE_TRIALS = 200


def _make_workload(policy: AdPolicy, seed: int = 0) -> Workload:
    """Return a keyword workload, or an impression log if `policy` does not support keywords."""
    keywords = sample_workload(seed)
    return (
        sample_impression_log(seed) if policy.unsuited(keywords.market) else keywords
    ).with_forecast()


def _list_rules(policy: AdPolicy) -> list[AuctionRules]:
    return _ALL_RULES[:1] if _make_workload(policy).market.is_impression_log else _ALL_RULES


def _simulate_budgets(policy: AdPolicy, rules: AuctionRules, interpreted: bool = False) -> Integers:
    return simulate_trial(_make_workload(policy), policy, rules, interpreted=interpreted).left


def check_legal_choices(policy: AdPolicy) -> None:
    """Scores are numbers, and the chosen ads are distinct offers that fit the slots."""
    for seed, rules in enumerate(_list_rules(policy)):
        simulate_trial(_make_workload(policy, seed), copy.deepcopy(policy), rules)


def check_same_seed(policy: AdPolicy) -> None:
    """The same stream and generator give the same allocation."""
    first, second = (_simulate_budgets(copy.deepcopy(policy), AuctionRules()) for _ in range(2))
    require(np.array_equal(first, second), "two runs with the same seed differ; draw from rng")


def check_restart(policy: AdPolicy) -> None:
    """A second stream keeps no state from the first."""
    clone = copy.deepcopy(policy)
    simulate_trial(_make_workload(policy, seed=1), clone, AuctionRules())
    reused, fresh = (_simulate_budgets(p, AuctionRules()) for p in (clone, copy.deepcopy(policy)))
    require(np.array_equal(reused, fresh), "state persists between streams; reset it in start")


def check_compiled_equals_plain(policy: AdPolicy) -> object:
    """The compiled and the interpreted policy produce the same allocation."""
    if not is_compiled(policy):
        return NOT_APPLICABLE
    for rules in _list_rules(policy):
        compiled = _simulate_budgets(copy.deepcopy(policy), rules)
        interpreted = _simulate_budgets(copy.deepcopy(policy), rules, interpreted=True)
        require(np.array_equal(compiled, interpreted), "compiled and interpreted choices differ")
    return None


def check_guarantee(policy: AdPolicy) -> object:
    """The policy reaches its guaranteed competitive ratio on a few adversarial inputs."""
    if type(policy).guarantee is AdPolicy.guarantee:
        return NOT_APPLICABLE
    for workload, rules in itertools.product(_generate_hard_workloads(), _ALL_RULES):
        market, clone = workload.market, copy.deepcopy(policy)
        if clone.guarantee(Conditions(market, rules.slots, rules.budget_rule, True)) is None:
            continue
        optimum = solve_optimum(workload, rules).lower
        spends_all = optimum == market.budget_micros.sum()
        claim = clone.guarantee(Conditions(market, rules.slots, rules.budget_rule, spends_all))
        randomised = simulate_trial(workload, clone, rules).randomised
        trials = (TrialSeed(0, index) for index in range(_GUARANTEE_TRIALS if randomised else 1))
        revenues = [simulate_trial(workload, clone, rules, trial).revenue for trial in trials]
        if claim is not None and is_guarantee_disproved(claim, revenues, [optimum], randomised):
            ratio = np.mean(revenues) / optimum
            raise CheckFailed(f"claimed ratio {claim:.4g}, measured {ratio:.4g}")
    return None


def _generate_hard_workloads() -> Iterator[Workload]:
    """Yield upper-triangular instances in both orders, and a small bid that blocks a large one."""
    for n, budget in (2, 4), (6, 1), (6, 20):
        rounds, bidders = np.triu_indices(n)
        for advertisers in bidders, n - 1 - bidders:
            market = Market.from_arrays(np.full(n, budget), advertisers, rounds)
            yield Workload(market, np.repeat(np.arange(n, dtype=np.int32), budget))
    bids = [("A", "x", 1.0), ("A", "y", 100.0), ("B", "x", 0.5)]
    yield Market.from_bids({"A": 100, "B": 1}, bids).with_queries("xy")
