"""Markets (advertisers, budgets and bids), query streams and forecasts."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from matchmark._util.arrays import Flags, Floats, Indexes, Integers, compute_digest, read_only
from matchmark.ads.data.money import MAX_TOTAL_BUDGET, MICROS, Locate, reject_first, to_micros
from matchmark.errors import InputError

MAX_BIDS = 50_000_000
MAX_QUERIES = 500_000_000
BidRow = tuple[str, str, float] | tuple[str, str, float, float]


@dataclass(frozen=True, eq=False)
class Market:
    """Advertisers, their budgets and their bids. Make one with `from_bids` or `from_arrays`.

    The bids on keyword `k` are those from `starts[k]` to `starts[k + 1]`, in order of advertiser.
    """

    advertisers: Sequence[str]
    keywords: Sequence[str]
    budget_micros: Integers
    starts: Integers
    bidders: Indexes
    bid_micros: Integers
    known_rates: Floats | None
    """Each bid's click rate. A policy that has to learn them is given None."""
    horizon: int | None = None
    """The number of queries. Set only for a policy with `needs_horizon`."""
    cost_micros: Integers | None = field(default=None, kw_only=True)
    """Only in an impression log: the budget that each bid consumes, independent of its value.

    A keyword is then one impression, and a bid its value. A policy receives none in advance.
    """
    unit_costs: bool = field(default=False, kw_only=True)
    """Whether it is an impression log with all costs 1 and integer capacities."""
    free_disposal: bool = field(default=False, kw_only=True)
    """Whether an advertiser may exceed its capacity, keeping only its highest values."""
    forecast: Forecast | None = None
    """The traffic to expect. Only a policy that sets `needs_forecast` is given it."""
    slots: int = 1
    """The number of ads for each query. Set in the market that a policy receives."""
    _prepared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_bids(cls, budgets: Mapping[str, float], bids: Iterable[BidRow]) -> Self:
        """Build a market from `budgets` by name and `bids` of (advertiser, keyword, bid[, ctr])."""
        rows = [(*row, 1.0)[:4] for row in bids]
        names, keyword_names, amounts, rates = zip(*rows, strict=True) if rows else ((),) * 4
        advertisers = {name: index for index, name in enumerate(budgets)}
        keywords = {keyword: index for index, keyword in enumerate(dict.fromkeys(keyword_names))}
        if unknown_names := [name for name in names if name not in advertisers]:
            raise InputError(f"advertiser {unknown_names[0]!r} is in bids but not in budgets")
        bidders = [advertisers[name] for name in names]
        columns = [*budgets.values()], bidders, [keywords[k] for k in keyword_names], amounts, rates
        return cls.from_arrays(*columns, advertiser_names=[*advertisers], keyword_names=[*keywords])

    @classmethod
    def from_arrays(
        cls,
        budgets: ArrayLike,
        advertisers: ArrayLike,
        keywords: ArrayLike,
        bids: ArrayLike = 1.0,
        click_rates: ArrayLike = 1.0,
        *,
        costs: ArrayLike | None = None,
        advertiser_names: Sequence[str] | None = None,
        keyword_names: Sequence[str] | None = None,
        locate_bid: Locate = lambda index: f"bid {index}",
        locate_budget: Locate = lambda index: f"advertiser {index}",
    ) -> Self:
        """Build a market from `budgets`, one for each advertiser, and parallel arrays of bids.

        `advertisers` and `keywords` index `advertiser_names` and `keyword_names`. `bids`,
        `click_rates` and `costs` broadcast; `costs` makes it an impression log. Bids of 0 are
        dropped. `locate_bid` and `locate_budget` map an index to its location, for errors.
        """
        budgets = np.asarray(budgets, np.float64)
        bidders, rows = np.asarray(advertisers, np.int64), np.asarray(keywords, np.int64)
        rates = np.broadcast_to(np.asarray(click_rates, np.float64), bidders.shape)
        amounts = np.broadcast_to(np.asarray(bids, np.float64), bidders.shape)
        names, labels = advertiser_names, keyword_names
        if names is None:
            names = [f"a{index + 1}" for index in range(len(budgets))]
        if labels is None:
            labels = [f"k{index + 1}" for index in range(rows.max(initial=-1) + 1)]

        bid_micros = to_micros(amounts, "bid" if costs is None else "value", locate_bid)
        budget_micros = to_micros(budgets, "budget", locate_budget)
        _validate_total(budgets, "budgets", locate_budget)
        reject: Callable[[Flags, Locate], None] = partial(reject_first, locate_bid)
        invalid = ~((rates >= 0) & (rates <= 1))
        reject(invalid, lambda i: f"the click rate {rates[i]:.15g} is outside 0..1")
        invalid = (bidders < 0) | (bidders >= len(budgets)) | (rows < 0) | (rows >= len(labels))
        reject(invalid, lambda i: f"advertiser {bidders[i]} or keyword {rows[i]} is out of range")
        pair = rows * len(budgets) + bidders
        order = np.argsort(pair, kind="stable")
        repeated = np.zeros(len(pair), bool)
        repeated[order[1:]] = pair[order[1:]] == pair[order[:-1]]
        reject(repeated, lambda i: f"{names[bidders[i]]!r} already bids on {labels[rows[i]]!r}")
        order = order[bid_micros[order] > 0]
        cost_micros = None if costs is None else _to_cost_micros(costs, amounts, locate_bid)[order]
        return cls(
            tuple(names),
            tuple(labels),
            read_only(budget_micros, np.int64),
            read_only(np.searchsorted(rows[order], np.arange(len(labels) + 1)), np.int64),
            read_only(bidders[order], np.int32),
            read_only(bid_micros[order], np.int64),
            read_only(rates[order], np.float64),
            cost_micros=None if cost_micros is None else read_only(cost_micros, np.int64),
            unit_costs=cost_micros is not None
            and bool((cost_micros == MICROS).all() and not (budget_micros % MICROS).any()),
        )

    @property
    def is_impression_log(self) -> bool:
        return self.cost_micros is not None

    def without_bids(self) -> Self:
        """Return this impression log with only its advertisers and budgets."""
        empty = self.bid_micros[:0].copy()
        starts, bidders = np.zeros(1, np.int64), np.zeros(0, np.int32)
        market = replace(self, keywords=(), starts=starts, bidders=bidders, known_rates=np.zeros(0))
        return replace(market, bid_micros=empty, cost_micros=empty)

    @property
    def n_advertisers(self) -> int:
        return len(self.budget_micros)

    @property
    def n_keywords(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def budgets(self) -> Floats:
        """Each advertiser's budget, in the input's currency."""
        return read_only(self.budget_micros / MICROS, np.float64)

    @cached_property
    def bids(self) -> Floats:
        """Each bid, in the input's currency."""
        return read_only(self.bid_micros / MICROS, np.float64)

    @cached_property
    def bid_keywords(self) -> Indexes:
        """The keyword that each bid is on."""
        return read_only(np.repeat(np.arange(self.n_keywords), np.diff(self.starts)), np.int32)

    @property
    def click_rates(self) -> Floats:
        """Each bid's click rate, unless they are hidden."""
        if self.known_rates is None:
            raise AttributeError("the click rates are hidden: use the estimate in offer.ctr")
        return self.known_rates

    @cached_property
    def max_bid_fraction(self) -> float:
        """The maximum of bid / budget, clipped to 1."""
        budgets = self.budgets[self.bidders]
        return float((self.bids / np.maximum(budgets, self.bids))[budgets > 0].max(initial=0.0))

    @cached_property
    def equal_bids(self) -> bool:
        """Whether all bids are the same, and every ad shown is clicked."""
        return bool((self.bid_micros == self.bid_micros[:1]).all() & (self.click_rates == 1).all())

    def once[Prepared](self, prepare: Callable[..., Prepared], *arguments: Hashable) -> Prepared:
        """Return `prepare(self, *arguments)`, cached across trials. Do not modify the result."""
        key = prepare, arguments
        if key not in self._prepared:
            self._prepared[key] = prepare(self, *arguments)
        return self._prepared[key]

    def with_queries(self, queries: Iterable[str]) -> Workload:
        """Return the workload of this market and `queries`, which are keyword names."""
        indexes = {keyword: index for index, keyword in enumerate(self.keywords)}
        return Workload(self, np.array([indexes[query] for query in queries], np.int32))


@dataclass(frozen=True, eq=False)
class Forecast:
    """An earlier stream without its order: `counts` for each keyword of `market`.

    That market has the stream's advertisers. It starts with the stream's keywords and bids, under
    the same indexes, except in an impression log, whose keywords are the earlier impressions.
    """

    market: Market
    counts: Floats

    @cached_property
    def length(self) -> float:
        return float(self.counts.sum())

    def expected(self, n_queries: float) -> Floats:
        """Return each keyword's expected count among `n_queries` queries."""
        return self.counts * n_queries / self.length

    def compute_digest(self) -> str:
        market = self.market
        bids = market.starts, market.bidders, market.bid_micros, market.known_rates
        return compute_digest(*bids, market.cost_micros, self.counts)


def _sort_by_value(log: Market) -> tuple[Market, Integers]:
    """Return `log` sorted by value, which hides the arrival order, and the original indexes."""
    assert log.cost_micros is not None
    totals = np.bincount(log.bid_keywords, log.bid_micros, log.n_keywords)
    order = np.argsort(totals)
    pairs = np.argsort(np.argsort(order)[log.bid_keywords], kind="stable")
    return replace(
        log,
        keywords=("",) * len(order),
        starts=read_only(np.append(0, np.diff(log.starts)[order].cumsum()), np.int64),
        bidders=read_only(log.bidders[pairs], np.int32),
        bid_micros=read_only(log.bid_micros[pairs], np.int64),
        cost_micros=read_only(log.cost_micros[pairs], np.int64),
        forecast=None,
    ), order


def _validate_total(amounts: Floats, field_name: str, locate: Locate) -> None:
    reason = f"the {field_name} are too large: their sum exceeds {MAX_TOTAL_BUDGET:,}"
    reject_first(locate, np.cumsum(amounts) > MAX_TOTAL_BUDGET, lambda _: reason)


def _to_cost_micros(costs: ArrayLike, values: Floats, locate: Locate) -> Integers:
    _validate_total(values, "values", locate)
    micros = to_micros(np.atleast_1d(np.asarray(costs, np.float64)), "cost", locate)
    micros = np.broadcast_to(micros, values.shape)
    reject_first(locate, (micros == 0) & (values > 0), lambda _: "the cost is 0; expected above 0")
    return micros


@dataclass(frozen=True, eq=False)
class Workload:
    """A market, and the keyword index of each query in order of arrival."""

    market: Market
    queries: Indexes
    notes: tuple[str, ...] = ()
    """The reader's assumptions and omissions, one sentence each."""

    def __post_init__(self) -> None:
        queries = np.asarray(self.queries)
        if queries.ndim != 1 or not 0 < len(queries) <= MAX_QUERIES:
            raise InputError(
                f"queries has shape {queries.shape}; expected 1-D, of length 1 to {MAX_QUERIES:,}"
            )
        if queries.min() < 0 or queries.max() >= self.market.n_keywords:
            raise InputError(f"queries has a keyword index outside 0..{self.market.n_keywords - 1}")
        object.__setattr__(self, "queries", read_only(queries, np.int32))

    @cached_property
    def counts(self) -> Integers:
        """The number of queries for each keyword."""
        return np.bincount(self.queries, minlength=self.market.n_keywords)

    @property
    def n_offers(self) -> int:
        """The number of offers if no budget is exhausted."""
        return int(self.counts @ np.diff(self.market.starts))

    @property
    def n_unbid_queries(self) -> int:
        """The number of queries without a bid."""
        return int(self.counts[np.diff(self.market.starts) == 0].sum())

    def to_forecast(self) -> Forecast:
        """Convert this stream to a forecast, for itself or for another stream."""
        if self.market.is_impression_log:
            market, order = _sort_by_value(self.market)
            return Forecast(market, read_only(self.counts[order], np.float64))
        return Forecast(replace(self.market, forecast=None), read_only(self.counts, np.float64))

    def with_forecast(self, forecast: Forecast | None = None) -> Workload:
        """Return a copy with `forecast`, which defaults to this stream's counts."""
        return replace(self, market=replace(self.market, forecast=forecast or self.to_forecast()))

    def with_bids(self, mask: Flags) -> Workload:
        """Return a copy with only the bids flagged in `mask`."""
        market = self.market
        filtered = replace(
            market,
            starts=read_only(np.searchsorted(np.flatnonzero(mask), market.starts), np.int64),
            bidders=read_only(market.bidders[mask], np.int32),
            bid_micros=read_only(market.bid_micros[mask], np.int64),
            known_rates=read_only(market.click_rates[mask], np.float64),
        )
        if forecast := market.forecast:  # its bids must keep the stream's indexes
            extra_bids = np.ones(len(forecast.market.bidders) - len(mask), bool)
            earlier = Workload(forecast.market, self.queries).with_bids(np.append(mask, extra_bids))
            filtered = replace(filtered, forecast=replace(forecast, market=earlier.market))
        return replace(self, market=filtered)

    def compute_hashes(self) -> dict[str, str]:
        """Return digests of the market's numeric arrays and of the queries."""
        market = self.market
        bids = market.starts, market.bidders, market.bid_micros, market.known_rates
        digest = compute_digest(market.budget_micros, *bids)
        if market.is_impression_log:
            digest = compute_digest(digest, market.cost_micros, str(market.free_disposal))
        return {"bids": digest, "queries": compute_digest(self.queries)}
