"""The worker task that searches small inputs for a policy's lowest ratio."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from matchmark._util.activity import begin_step, progress
from matchmark.ads.contracts.policy import AdPolicy
from matchmark.ads.data.market import Market, Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum.branch_and_bound import maximise_revenue
from matchmark.ads.simulation.trials import TrialSeed, simulate_trial

Kind = Literal["matching", "equal", "general"]
_SEARCH_TRIALS, _FINAL_TRIALS = 12, 400
_MAX_TEMPERATURE, _MIN_TEMPERATURE = 0.05, 0.003
_INVALID_RATIO = 2.0
_MAX_BRANCHES = 20_000
"""At this limit the incumbent replaces the optimum, so a ratio can only be overestimated."""


class Case(NamedTuple):
    """Integer budgets, and for each query each advertiser's integer bid (0 for none)."""

    budgets: tuple[int, ...]
    queries: tuple[tuple[int, ...], ...]

    def to_workload(self) -> Workload:
        """Queries with equal bids become one keyword."""
        keywords = list(dict.fromkeys(self.queries))
        bids = np.array(keywords)
        rows, advertisers = np.nonzero(bids)
        names = [f"q{index + 1}" for index in range(len(keywords))]
        columns = self.budgets, advertisers, rows, bids[bids > 0]
        market = Market.from_arrays(*columns, keyword_names=names)
        return Workload(market, np.array([keywords.index(query) for query in self.queries]))


@dataclass(frozen=True)
class SearchSpace:
    """The inputs to search. Only under `general` do bids and budgets vary, up to `budget`."""

    kind: Kind
    advertisers: int
    budget: int
    length: int
    rules: AuctionRules
    spend_all: bool
    """Whether to admit only inputs whose optimum spends every budget, as some proofs assume."""

    def draw_case(self, rng: np.random.Generator) -> Case:
        n = self.advertisers
        queries = [tuple(self._draw_bid(rng) for _ in range(n)) for _ in range(self.length)]
        return Case((self.budget,) * n, tuple(queries))

    def draw_neighbour(self, case: Case, rng: np.random.Generator) -> Case:
        budgets, queries = list(case.budgets), list(case.queries)
        target, source = rng.integers(len(queries), size=2)
        bidder, move = int(rng.integers(len(budgets))), rng.random()
        if move < 0.5:
            queries[target] = _replace_at(queries[target], bidder, self._draw_bid(rng))
        elif move < 0.7:
            queries[target] = queries[source]
        elif move < 0.85 or self.kind != "general":
            queries.insert(source, queries.pop(target))
        else:
            budgets[bidder] = int(rng.integers(1, self.budget + 1))
        return Case(tuple(budgets), tuple(queries))

    def generate_reductions(self, case: Case) -> Iterator[Case]:
        """Yield `case` without one query, advertiser or bid, or with a smaller amount."""
        budgets, queries = case
        for index in range(len(queries) if len(queries) > 1 else 0):
            yield Case(budgets, _remove_at(queries, index))
        for bidder in range(len(budgets) if len(budgets) > 1 else 0):
            reduced = tuple(_remove_at(query, bidder) for query in queries)
            yield Case(_remove_at(budgets, bidder), reduced)
        for index, query in enumerate(queries):
            for bidder in np.flatnonzero(query).tolist():
                for bid in sorted({0, query[bidder] - 1}):
                    lowered = _replace_at(query, bidder, bid)
                    yield Case(budgets, _replace_at(queries, index, lowered))
        for bidder, budget in enumerate(budgets if self.kind == "general" else ()):
            if budget > 1:
                yield Case(_replace_at(budgets, bidder, budget - 1), queries)

    def _draw_bid(self, rng: np.random.Generator) -> int:
        if rng.random() < 0.5:
            return 0
        # Log-uniform, since bad cases set very small bids against very large ones.
        return int((self.budget + 1) ** rng.random()) if self.kind == "general" else 1


def _replace_at(values: tuple[Any, ...], index: int, value: Any) -> tuple[Any, ...]:
    return (*values[:index], value, *values[index + 1 :])


def _remove_at(values: tuple[Any, ...], index: int) -> tuple[Any, ...]:
    return values[:index] + values[index + 1 :]


def search_worst_case(
    _: object, policy: AdPolicy, space: SearchSpace, steps: int, seed: list[int]
) -> tuple[float, Case] | None:
    """Anneal from a random input, and then shrink the worst one. Return its ratio and the input."""
    rng = np.random.default_rng(seed)
    trial_seed = int(rng.integers(2**62))  # differs from the run's, so its ratio is unbiased

    @cache
    def compute_ratio(case: Case, trials: int) -> float:
        bids, budgets = np.array(case.queries), np.array(case.budgets)
        optimum = maximise_revenue(bids, budgets, space.rules, _MAX_BRANCHES)
        if not optimum:
            return _INVALID_RATIO
        if space.spend_all and (unspent := sum(case.budgets) - optimum):
            return _INVALID_RATIO + unspent / sum(case.budgets)  # a gradient towards valid inputs
        workload, revenues = case.to_workload(), []
        for index in range(trials):
            trial = TrialSeed(trial_seed, index)
            simulation = simulate_trial(workload, policy, space.rules, trial)
            revenues.append(simulation.revenue)
            if not simulation.randomised:
                break
        return min(sum(revenues) / (len(revenues) * optimum * MICROS), 1)

    begin_step("annealing")
    current = space.draw_case(rng)
    ratios = {current: compute_ratio(current, _SEARCH_TRIALS)}
    for temperature in progress(np.geomspace(_MAX_TEMPERATURE, _MIN_TEMPERATURE, steps)):
        candidate = space.draw_neighbour(current, rng)
        ratios[candidate] = compute_ratio(candidate, _SEARCH_TRIALS)
        if ratios[candidate] - ratios[current] <= -temperature * math.log(1 - rng.random()):
            current = candidate

    # The minimum of noisy estimates is biased low, so evaluate the finalists with more trials.
    def evaluate(case: Case) -> float:
        return compute_ratio(case, _FINAL_TRIALS)

    def keeps_low_ratio(case: Case) -> bool:
        trial_counts = _SEARCH_TRIALS, _FINAL_TRIALS  # the cheaper estimate first
        return all(compute_ratio(case, n) <= compute_ratio(worst, n) for n in trial_counts)

    begin_step("shrinking")
    worst = min(sorted(ratios, key=ratios.__getitem__)[:3], key=evaluate)
    while smaller := next(filter(keeps_low_ratio, space.generate_reductions(worst)), None):
        worst = smaller
    return (evaluate(worst), worst) if evaluate(worst) < _INVALID_RATIO else None
