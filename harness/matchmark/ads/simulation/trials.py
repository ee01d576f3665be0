"""One policy on one stream. All randomness comes from the seed and the trial's number."""

from typing import Literal, NamedTuple

import numpy as np

from matchmark._util.arrays import Indexes
from matchmark.ads.contracts.instance import AdaptiveInstance
from matchmark.ads.contracts.policy import AdPolicy, CtrLearner
from matchmark.ads.data.market import Market, Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.data.rules import DEFAULT_RULES, AuctionRules
from matchmark.ads.simulation.simulator import Clicks, Simulation

Order = Literal["given", "shuffle", "iid"]
_STREAM, _POLICY, _CLICKS = range(3)


class TrialSeed(NamedTuple):
    seed: int = 0
    number: int = 0

    def make_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, stream])

    def order_queries(self, workload: Workload, order: Order) -> Workload:
        """Return the workload in `order`. It is the same for every policy in this trial."""
        if order == "given":
            return workload
        rng, queries = self.make_rng(_STREAM), workload.queries
        if order == "shuffle":
            return Workload(workload.market, rng.permutation(queries))
        drawn = rng.integers(len(queries), size=len(queries), dtype=np.int32)
        return Workload(workload.market, queries[drawn])

    def make_clicks(self, learner: CtrLearner | None) -> Clicks | None:
        """Return this trial's click sampler, or None if the rates are known."""
        if learner is None or learner.uses_true_rates:
            return None
        rng = self.make_rng(_CLICKS)
        return Clicks(int(rng.integers(2**62)), rng, learner)


FIRST_TRIAL = TrialSeed()


def simulate_trial(
    workload: Workload,
    policy: AdPolicy,
    rules: AuctionRules = DEFAULT_RULES,
    trial: TrialSeed = FIRST_TRIAL,
    clicks: Clicks | None = None,
    adversary: AdaptiveInstance | None = None,
    *,
    limit: int | None = None,
    interpreted: bool = False,
    paced: bool = False,
) -> Simulation:
    """Serve the stream, or `limit` queries. `interpreted` runs even a compiled policy as Python."""
    rng = trial.make_rng(_POLICY)
    simulation = Simulation(workload, policy, rules, rng, clicks, interpreted, paced)
    if adversary is None:
        simulation.serve(workload.queries[:limit])
    else:
        simulation.workload = _serve_rounds(simulation, workload.queries[:limit], adversary)
    return simulation


def _serve_rounds(
    simulation: Simulation, queries: Indexes, adversary: AdaptiveInstance
) -> Workload:
    """Return the realised input, with a keyword for each round."""
    market = simulation.workload.market
    rounds = np.split(queries, np.flatnonzero(np.diff(queries)) + 1)
    bidding, remaining = np.ones(market.n_advertisers, bool), market.budgets.copy()
    active_bids = []
    for batch in rounds:
        pairs = np.arange(*market.starts[batch[0] : batch[0] + 2])
        active_bids.append(pairs[bidding[market.bidders[pairs]]])
        simulation.serve(batch)
        remaining[bidding] = simulation.left[bidding] / MICROS
        bidding[list(adversary.withdraw(remaining.copy(), bidding.copy()))] = False
        simulation.left[~bidding] = 0  # an advertiser without budget makes no offer
    pairs, indexes = np.concatenate(active_bids), np.arange(len(rounds))
    keywords = np.repeat(indexes, [len(bids) for bids in active_bids])
    names = [market.keywords[batch[0]] for batch in rounds]
    bids = market.bidders[pairs], keywords, market.bids[pairs], market.click_rates[pairs]
    realised = Market.from_arrays(
        market.budgets, *bids, advertiser_names=market.advertisers, keyword_names=names
    )
    return Workload(realised, np.repeat(indexes, [len(batch) for batch in rounds]))
