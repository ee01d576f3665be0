"""Matching with a forecast: preserve the advertisers with the highest future demand."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

import matchmark as mm
from matchmark import chance
from matchmark_policies.forecasts import ForecastPolicy, get_forecast

# A state is one column: each advertiser's demand, each type's rate, the edges, and then these.
_ADVERTISERS, _TYPES, _EDGES, _HORIZON, _ROUNDS, _FLOOR, _QUERY = range(-7, 0)


@dataclass
class PredictedDegree(ForecastPolicy):
    """The advertiser for whom the forecast has the fewest queries.

    Aamand, Chen and Indyk.
    """

    name = "predicted-degree"
    cacheable = True
    scores_only_fall = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        types, counts = get_forecast(market).market, get_forecast(market).counts
        return np.bincount(types.bidders, counts[types.bid_keywords], market.n_advertisers)

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        return -state[offer.advertiser, 0]


def _count_matches(market: mm.Market, streams: int) -> mm.Floats:
    """Count each bid's occurrences in maximum matchings of `streams` forecast samples."""
    forecast = get_forecast(market)
    types, n = forecast.market, market.n_advertisers
    shape, degrees = (types.n_keywords, n), np.diff(types.starts)
    edge_keys = types.bid_keywords.astype(np.int64) * n + types.bidders
    rng, matched = np.random.default_rng(0), np.zeros(len(edge_keys))
    for _ in range(streams):
        counts = rng.multinomial(market.horizon or 0, forecast.expected(1))
        # More queries of a type than it has neighbours cannot be matched.
        stream = rng.permutation(np.repeat(np.arange(shape[0]), np.minimum(counts, degrees)))
        columns = rng.permutation(n)
        graph = csr_array((np.ones(len(edge_keys)), columns[types.bidders], types.starts), shape)
        graph.sort_indices()
        queries = csgraph.maximum_bipartite_matching(graph[stream], "row")[columns]
        winners = np.flatnonzero(queries >= 0)
        matched[np.searchsorted(edge_keys, stream[queries[winners]] * n + winners)] += 1
    return matched[: len(market.bidders)]


@dataclass
class Swor(ForecastPolicy):
    """At random, as often as the query's type gets each advertiser in the best matchings.

    Tang, Wu and Wu's sampling without replacement.
    """

    name = "swor"
    cacheable = True
    needs_horizon = True
    arrivals = "random"
    streams: mm.Count = 1000
    """The number of streams sampled from the forecast and matched, once for all trials."""

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        weights = market.once(_count_matches, self.streams)
        return np.append(weights, np.full(market.n_advertisers, rng.integers(2**53)))

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        weight, draw = state[offer.pair, 0], chance(int(state[-1, 0]), offer.query, offer.pair)
        # The minimum of exponential variables selects each offer in proportion to its weight.
        return math.log1p(-draw) / weight if weight > 0 else -math.inf


@mm.kernel
def compute_demands(
    edges: mm.Indexes, expected: mm.Floats, n_advertisers: int, rounds: int, floor: float
) -> mm.Floats:
    """Return each advertiser's expected demand. An edge is a (type, free advertiser) pair."""
    availability, demand = np.ones(n_advertisers), np.zeros(n_advertisers)
    for _ in range(rounds):
        supply = np.full(len(expected), floor)
        for edge in range(len(edges)):
            supply[edges[edge, 0]] += availability[edges[edge, 1]]
        demand[:] = 0
        for edge in range(len(edges)):
            i, j = edges[edge, 0], edges[edge, 1]
            demand[j] += expected[i] / (supply[i] - availability[j])
        availability = 1 / (1 + demand)
    return demand


@mm.kernel
def _unpack_state(state: mm.Floats) -> tuple[mm.Floats, mm.Floats, mm.Indexes]:
    """Return views of the advertisers' demands, the types' query fractions and the free edges."""
    flat, n = state.reshape(-1), int(state[_ADVERTISERS, 0])
    first = n + int(flat[_TYPES])
    edges = flat[first : first + int(flat[_EDGES])].view(np.uint32).reshape(-1, 2)
    return flat[:n], flat[n:first], edges  # type: ignore[return-value]


@mm.kernel
def _update_demands(state: mm.Floats, query: int) -> None:
    demand, rates, edges = _unpack_state(state)
    expected = rates * (state[_HORIZON, 0] - query - 1)
    exact = compute_demands(edges, expected, len(demand), int(state[_ROUNDS, 0]), state[_FLOOR, 0])
    demand[:] = exact.astype(np.float32)  # so that summation order breaks no tie
    state[_QUERY, 0] = query


def _build_state(market: mm.Market, rounds: int, floor: float) -> mm.Floats:
    forecast = get_forecast(market)
    types, n = forecast.market, market.n_advertisers
    edges = np.column_stack([types.bid_keywords, types.bidders]).astype(np.uint32)
    edges = edges[(forecast.counts[types.bid_keywords] > 0) & (market.budgets[types.bidders] > 0)]
    # Shuffling reduces data dependencies between consecutive additions.
    packed = np.random.default_rng(0).permutation(edges.view(np.float64).ravel())
    settings = [n, types.n_keywords, len(edges), market.horizon or 0, rounds, floor, -1]
    return np.concatenate([np.zeros(n), forecast.expected(1), packed, settings])


class _LeastDemand(ForecastPolicy):
    needs_horizon = True
    arrivals = "random"

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        if state[_QUERY, 0] != offer.query:
            _update_demands(state, offer.query)
        return -state[offer.advertiser, 0]

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: mm.Floats) -> None:
        if outcome.remaining > 0 and outcome.remaining >= outcome.charge:
            return  # it can pay as much again, so it is still free
        edges, kept = _unpack_state(state)[2], 0
        for edge in range(len(edges)):
            i, j = edges[edge, 0], edges[edge, 1]
            edges[kept, 0], edges[kept, 1] = i, j
            kept += int(j != outcome.advertiser)
        state[_EDGES, 0] = kept


@dataclass
class Share(_LeastDemand):
    """The least demand, if each expected query is divided evenly among its free advertisers."""

    name = "share"
    cacheable = True

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return market.once(_build_state, 1, 1.0)  # supply = the number of free neighbours


@dataclass
class Cavity(_LeastDemand):
    """The least demand, weighting each query by the risk that its other advertisers are taken."""

    name = "cavity"
    cacheable = True
    rounds: mm.Count = 6
    """The number of fixed-point iterations between demands and availability probabilities."""
    floor: mm.Positive = 0.01
    """Added to a type's other supply, which bounds the demand of a type that has none."""

    def initial_state(self, market: mm.Market, rng: np.random.Generator) -> mm.Array:
        return market.once(_build_state, self.rounds, self.floor)
