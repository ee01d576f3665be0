"""The realised revenue of a plan, under the same simulator and rules as every policy."""

import math

import numpy as np

from matchmark._util.arrays import Floats
from matchmark._util.jit.kernel import kernel
from matchmark.ads.contracts.policy import CompiledPolicy, Offer, Outcome
from matchmark.ads.data.market import Market, Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.optimum.problem import TOLERANCE, Problem
from matchmark.ads.simulation.trials import simulate_trial

QUOTA, SLACK = 0, 1


class _QuotaPolicy(CompiledPolicy):
    """Allocates each bid its quota, and fills idle slots from the unplanned budgets.

    Taking the largest quotas first fits every feasible plan into the slots.
    """

    def __init__(self, quotas: Floats, slack: Floats) -> None:
        self.state = np.zeros((max(len(quotas), len(slack)), 2))
        self.state[: len(quotas), QUOTA], self.state[: len(slack), SLACK] = quotas, slack

    def start(self, market: Market, rng: np.random.Generator) -> None:
        """Keep the state from `__init__`: quotas by bid, and unplanned budgets by advertiser."""

    @staticmethod
    @kernel
    def score_offer(offer: Offer, state: Floats) -> float:
        quota, cost = state[offer.pair, QUOTA], offer.bid * offer.ctr
        if quota >= 1:
            return quota
        # Among bids without a full quota, prefer those with a fractional remainder.
        affordable = cost > 0 and cost <= state[offer.advertiser, SLACK] + TOLERANCE
        return -1 / (cost * (1 + 10 * max(quota, 0))) if affordable else -math.inf

    @staticmethod
    @kernel
    def update(outcome: Outcome, state: Floats) -> None:
        if state[outcome.pair, QUOTA] < 1:
            state[outcome.advertiser, SLACK] -= outcome.charge
        state[outcome.pair, QUOTA] -= 1


def replay_plan(problem: Problem, plan: Floats, workload: Workload) -> int:
    quotas = np.zeros(len(workload.market.bidders))
    quotas[problem.pairs] = plan + TOLERANCE
    slack = (problem.budgets - problem.sum_costs(np.floor(plan + TOLERANCE))) / MICROS
    return simulate_trial(workload, _QuotaPolicy(quotas, slack), problem.rules).revenue
