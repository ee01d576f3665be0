"""Worst-case inputs for online policies, and a long-tailed model of a real market."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Interval

import matchmark as mm

AdvertiserCount = Annotated[int, Interval(ge=1, le=5_000)]
Budget = Annotated[int, Interval(ge=1, le=100_000)]
Size = Annotated[int, Interval(ge=1, le=10_000_000)]


def _build_rounds(budget: int, bidders: Sequence[int], lengths: Sequence[int]) -> mm.Workload:
    """Round i sends `lengths[i]` queries, on which the first `bidders[i]` advertisers bid 1."""
    rounds = np.arange(len(bidders))
    advertisers = np.concatenate([np.arange(count) for count in bidders])
    market = mm.Market.from_arrays(np.full(bidders[0], budget), advertisers, rounds.repeat(bidders))
    return mm.Workload(market, np.repeat(rounds.astype(np.int32), lengths))


@dataclass
class TwoAdvertisers(mm.AdInstance):
    """A bids on x, B on x and y; xxxxyyyy holds BALANCE to 3/4."""

    name = "two-advertisers"
    cacheable = True
    budget: Budget = 4
    b_first: bool = False
    """List B before A, so that ties go to B: greedy's worst case."""

    def build(self) -> mm.Workload:
        budgets = dict.fromkeys("BA" if self.b_first else "AB", self.budget)
        market = mm.Market.from_bids(budgets, [("A", "x", 1), ("B", "x", 1), ("B", "y", 1)])
        return market.with_queries("x" * self.budget + "y" * self.budget)


@dataclass
class GreedyTrap(mm.AdInstance):
    """A matching of size 4, of which greedy finds 2."""

    name = "greedy-trap"
    cacheable = True

    def build(self) -> mm.Workload:
        edges = ["a1", "c1", "b2", "d2", "a3", "b4"]
        bids = [(edge[0], edge[1], 1.0) for edge in edges]
        return mm.Market.from_bids(dict.fromkeys("abcd", 1), bids).with_queries("1234")


@dataclass
class UnequalBids(mm.AdInstance):
    """BALANCE prefers a large budget to a tenfold bid."""

    name = "unequal-bids"
    cacheable = True

    def build(self) -> mm.Workload:
        market = mm.Market.from_bids({"A": 110, "B": 100}, [("A", "q", 1), ("B", "q", 10)])
        return market.with_queries("q" * 10)


@dataclass
class HigherBid(mm.AdInstance):
    """A bid 1% higher holds greedy to 1/2 under any tie-breaking rule."""

    name = "higher-bid"
    cacheable = True
    clicks: Budget = 100
    """The number of clicks that each budget buys."""

    def build(self) -> mm.Workload:
        budgets = {"A": self.clicks, "B": self.clicks * 101 / 100}
        market = mm.Market.from_bids(budgets, [("A", "x", 1), ("B", "x", 1.01), ("B", "y", 1.01)])
        return market.with_queries("x" * self.clicks + "y" * self.clicks)


@dataclass
class LowBidders(mm.AdInstance):
    """One tenfold bid among many, which a policy that ignores bids misses."""

    name = "low-bidders"
    cacheable = True
    n: AdvertiserCount = 19
    """The number of advertisers that bid 1. Their budgets exceed that of the one that bids 10."""

    def build(self) -> mm.Workload:
        budgets, bids = [1100] * self.n + [1000], [1] * self.n + [10]
        market = mm.Market.from_arrays(budgets, np.arange(self.n + 1), np.zeros(self.n + 1), bids)
        return market.with_queries(["k1"] * 100)


@dataclass
class EarlyRush(mm.AdInstance):
    """All demand comes in the first tenth, which a policy that paces misses."""

    name = "early-rush"
    cacheable = True

    def build(self) -> mm.Workload:
        market = mm.Market.from_arrays([100], [0], [0], keyword_names=["matched", "unmatched"])
        return market.with_queries(["matched"] * 100 + ["unmatched"] * 900)


@dataclass
class StrandedBudget(mm.AdInstance):
    """A small charge leaves too little for a bid of the whole budget."""

    name = "stranded-budget"
    cacheable = True

    def build(self) -> mm.Workload:
        return mm.Market.from_bids({"A": 100}, [("A", "x", 1), ("A", "y", 100)]).with_queries("xy")


@dataclass
class Triangular(mm.AdInstance):
    """Each round has one bidder fewer; tends to 1 - 1/e."""

    name = "triangular"
    cacheable = True
    n: AdvertiserCount = 10
    budget: Budget = 100

    def build(self) -> mm.Workload:
        return _build_rounds(self.budget, range(self.n, 0, -1), [self.budget] * self.n)


@dataclass
class Adaptive(mm.AdaptiveInstance):
    """Triangular, but drops the advertiser with the largest remaining budget."""

    name = "adaptive"
    cacheable = True
    n: AdvertiserCount = 10
    budget: Budget = 100

    def build(self) -> mm.Workload:
        return _build_rounds(self.budget, [self.n] * self.n, [self.budget] * self.n)

    def withdraw(self, remaining: mm.Floats, bidding: mm.Flags) -> Sequence[int]:
        return [int(np.where(bidding, remaining, -1).argmax())]


@dataclass
class BMatching(mm.AdInstance):
    """BALANCE's exact worst case for budgets of b clicks."""

    name = "b-matching"
    cacheable = True
    b: Annotated[int, Interval(ge=1, le=5)] = 3

    def build(self) -> mm.Workload:
        b = self.b
        bidders = [b**phase * (b + 1) ** (b - phase) for phase in range(b + 1)]
        return _build_rounds(b, bidders, [*bidders[1:], b * bidders[-1]])


@dataclass
class ThickZ(mm.AdInstance):
    """A matching that holds a random choice to 1/2."""

    name = "thick-z"
    cacheable = True
    k: AdvertiserCount = 20
    budget: Budget = 1

    def build(self) -> mm.Workload:
        k = self.k
        block = np.arange(k)
        advertisers = np.concatenate([np.tile(block, k), k + block, block])
        keywords = np.concatenate([np.repeat(block, k), block, k + block])
        market = mm.Market.from_arrays(np.full(2 * k, self.budget), advertisers, keywords)
        return mm.Workload(market, np.arange(2 * k, dtype=np.int32).repeat(self.budget))


@dataclass
class DeepZ(ThickZ):
    """As thick-z, with small bids, which do not improve a random choice."""

    name = "deep-z"
    k: AdvertiserCount = 10
    budget: Budget = 100


@dataclass
class Zipf(mm.AdInstance):
    """A realistic market of any size, with click rates.

    Keyword popularity follows Zipf's law. Bids are log-normal around a value for each keyword,
    and click rates average 10%. An advertiser's budget is log-normal around a proportional split
    of the revenue, so that only some budgets bind.
    """

    name = "zipf"
    realistic = True
    cacheable = True
    queries: Annotated[int, Interval(ge=1, le=mm.MAX_QUERIES)] = 20_000
    advertisers: Size = 50
    keywords: Size = 200
    bids: mm.Count = 5
    """On each keyword, or one from every advertiser if there are fewer."""
    exponent: Annotated[float, Interval(ge=0, le=10)] = 1.0
    supply: Annotated[float, Interval(gt=0, le=1000)] = 1.0
    """The total budget divided by the revenue of one slot with unlimited budgets."""
    seed: Annotated[int, Ge(0)] = 0

    def build(self) -> mm.Workload:
        shape = self.keywords, min(self.bids, self.advertisers)
        if shape[0] * shape[1] > mm.MAX_BIDS:
            raise mm.SpecError(f"zipf: keywords x bids = {shape[0]} x {shape[1]} > {mm.MAX_BIDS:,}")
        rng = np.random.default_rng(self.seed)
        bidders = np.array([rng.choice(self.advertisers, shape[1], False) for _ in range(shape[0])])
        keyword_values = rng.lognormal(0, 0.5, (shape[0], 1))
        bids = np.maximum(np.round(keyword_values * rng.lognormal(0, 0.3, shape), 2), 0.01)
        rates = np.maximum(np.round(rng.beta(4, 36, shape), 4), 0.0001)
        popularity = np.arange(1, shape[0] + 1) ** -float(self.exponent)
        popularity /= popularity.sum()

        costs = bids * rates
        demand = self.queries * popularity * costs.max(axis=1)
        revenues = (costs.T * demand / costs.sum(axis=1)).T
        proportional = np.bincount(bidders.ravel(), revenues.ravel())
        budgets = np.zeros(self.advertisers)
        budgets[: len(proportional)] = proportional * rng.lognormal(0, 0.7, len(proportional))
        budgets *= self.supply * demand.sum() / budgets.sum()
        # Under `skip` the price of one click is unspendable, so add it to each budget.
        reserve = np.zeros(self.advertisers)
        np.maximum.at(reserve, bidders.ravel(), bids.ravel())

        keywords = np.repeat(np.arange(shape[0]), shape[1])
        columns = bidders.ravel(), keywords, bids.ravel(), rates.ravel()
        market = mm.Market.from_arrays(np.round(budgets + reserve, 2), *columns)
        counts = rng.multinomial(self.queries, popularity)
        queries = np.repeat(np.arange(shape[0], dtype=np.int32), counts)
        rng.shuffle(queries)
        return mm.Workload(market, queries)


_SMALL = TwoAdvertisers, GreedyTrap, UnequalBids, HigherBid, LowBidders, EarlyRush, StrandedBudget
INSTANCES = *_SMALL, Triangular, ThickZ, DeepZ, BMatching, Adaptive, Zipf
