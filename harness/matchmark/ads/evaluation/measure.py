"""The ad track's tasks: one policy on one input, and one input's optimum."""

from typing import Any, NamedTuple

import numpy as np

from matchmark._util.activity import progress
from matchmark._util.timing import measure_seconds
from matchmark.ads.contracts.instance import AdaptiveInstance
from matchmark.ads.contracts.policy import AdPolicy, Conditions, CtrLearner
from matchmark.ads.data.market import Workload
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.evaluation.input_classes import get_class_guarantees
from matchmark.ads.optimum import Optimum, solve_optimum
from matchmark.ads.optimum.exhaustive import MAX_EXHAUSTIVE_QUERIES
from matchmark.ads.simulation.trace import MAX_TRACE_STEPS, Recorder, TraceStep
from matchmark.ads.simulation.trials import Order, TrialSeed, simulate_trial

_PROBE_COUNT, _PROBE_LENGTH = 10, 200


class TrialConfig(NamedTuple):
    rules: AuctionRules
    order: Order
    trials: int
    seed: int


class Optima(NamedTuple):
    """The optimum of each trial's stream, or a single one if it is the same in all."""

    values: list[Optimum]
    seconds: dict[str, float]


class Guarantees(NamedTuple):
    unconditional: float | None = None
    if_optimum_spends_all: float | None = None
    by_class: dict[str, float] = {}


class PolicyRun(NamedTuple):
    """A policy's revenues in micros: one for each trial, or only one if it is deterministic."""

    revenues: list[int]
    known_ctr_revenues: list[int]
    """With a learner, the revenues with the true click rates and the same seeds."""
    is_random: bool
    seconds: dict[str, float]
    spend: tuple[list[float], list[float]]
    """Fractions of the horizon, and of the total budget spent by then."""
    pacing: dict[str, float]
    """Means over the trials. Empty against an adversary, which sets budgets to 0."""
    guarantees: Guarantees
    randomised: bool
    """Whether the policy itself is randomised, so that a guarantee is of its expectation."""
    read_ahead: bool
    """Whether it read the bids of a market in which they reveal the queries."""
    trace: list[TraceStep]
    optima: Optima | None
    """Set only against an adversary, whose realised input depends on the policy."""


def measure_optimum(workload: Workload, setup: TrialConfig, drawn_clicks: bool) -> Optima:
    # Only exhaustive search depends on the order of the queries.
    is_tiny = len(workload.queries) <= MAX_EXHAUSTIVE_QUERIES
    capped = setup.rules.budget_rule == "cap"
    order_matters = is_tiny and capped and (workload.market.click_rates < 1).any()
    varies = setup.order == "iid" or (setup.order == "shuffle" and order_matters)
    trials = [TrialSeed(setup.seed, index) for index in range(setup.trials if varies else 1)]
    seconds: dict[str, float] = {}
    with measure_seconds(seconds, "optimum"):
        streams = (trial.order_queries(workload, setup.order) for trial in progress(trials))
        anneal = len(trials) == 1
        optima = [solve_optimum(stream, setup.rules, drawn_clicks, anneal) for stream in streams]
    return Optima(optima, seconds)


def measure_policy(
    workload: Workload,
    policy: AdPolicy,
    learner: CtrLearner,
    setup: TrialConfig,
    adversary: AdaptiveInstance | None,
    trace: bool,
) -> PolicyRun | None:
    """Run the trials. Return None if there is an `adversary` and `policy` is randomised."""
    revenues, known_ctr_revenues, pacings = [], [], []
    randomised = read_ahead = False
    unseeded = learner.uses_true_rates and _has_unseeded_randomness(workload, policy, setup)
    period_costs: Any = 0
    seconds: dict[str, float] = {}
    for index in progress(range(setup.trials)):
        trial = TrialSeed(setup.seed, index)
        stream, clicks = trial.order_queries(workload, setup.order), trial.make_clicks(learner)
        arguments = stream, policy, setup.rules, trial
        with measure_seconds(seconds, "simulate"):
            simulation = simulate_trial(*arguments, clicks, adversary, paced=True)
        if adversary and (simulation.randomised or unseeded):
            return None
        revenues.append(simulation.revenue)
        pacings.append({} if adversary else simulation.pacing.compute_metrics())
        period_costs = period_costs + simulation.period_costs / 1.0
        if clicks:  # repeat the trial with the true click rates and the same seeds
            known_ctr_clicks = clicks._replace(learner=None)
            known_ctr_revenues.append(simulate_trial(*arguments, known_ctr_clicks).revenue)
        randomised |= simulation.randomised or unseeded
        read_ahead |= simulation.read_ahead and setup.order != "iid"
        is_random = bool(clicks) or randomised or setup.order != "given"
        if not is_random:
            break

    seconds["simulate"] /= len(revenues)
    optima, realised = None, simulation.workload
    if adversary:
        with measure_seconds(seconds, "optimum"):
            optima = Optima([solve_optimum(realised, setup.rules)], {})
    guarantees = Guarantees()
    if not clicks and not realised.market.is_impression_log and setup.rules.charges_the_bid:
        conditions = Conditions(realised.market, *setup.rules[:2], optimum_spends_all=False)
        guarantee, by_class = policy.guarantee(conditions), get_class_guarantees(policy, conditions)
        # Whether the optimum spends every budget is known only after the optimum's task.
        if_spends_all = policy.guarantee(conditions._replace(optimum_spends_all=True))
        guarantees = Guarantees(guarantee, if_spends_all, by_class)
    spend = _compute_spend(period_costs / len(revenues), simulation.period, workload)
    steps = []
    if trace:
        trial, recorder = TrialSeed(setup.seed, 0), Recorder(policy, workload.market)
        stream, clicks = trial.order_queries(workload, setup.order), trial.make_clicks(learner)
        arguments = stream, recorder, setup.rules, trial
        simulate_trial(*arguments, clicks, adversary, limit=MAX_TRACE_STEPS)
        steps = recorder.get_steps(stream)
    pacing = {name: sum(metrics[name] for metrics in pacings) / len(pacings) for name in pacings[0]}
    measurements = revenues, known_ctr_revenues, is_random, seconds, spend, pacing
    return PolicyRun(*measurements, guarantees, randomised, read_ahead, steps, optima)


def _has_unseeded_randomness(workload: Workload, policy: AdPolicy, setup: TrialConfig) -> bool:
    """Return whether repeats of one trial differ, as when `policy` does not draw from `rng`."""
    arguments = workload, policy, setup.rules, TrialSeed(setup.seed)
    probes = (simulate_trial(*arguments, limit=_PROBE_LENGTH) for _ in range(_PROBE_COUNT))
    return len({probe.left.tobytes() for probe in probes}) > 1


def _compute_spend(costs: Any, period: int, workload: Workload) -> tuple[list[float], list[float]]:
    served = np.arange(len(costs) + 1) * period / len(workload.queries)
    spent = np.cumsum([0, *costs]) / max(int(workload.market.budget_micros.sum()), 1)
    return served.clip(max=1).round(3).tolist(), spent.round(4).tolist()
