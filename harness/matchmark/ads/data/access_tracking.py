"""Detection of a policy that reads future queries from its market."""

from typing import Any

from matchmark.ads.data.market import Market

_BID_GRAPH_ATTRIBUTES = frozenset({"starts", "bidders", "bid_keywords"})


class TrackedMarket(Market):
    bids_read = False

    @classmethod
    def from_market(cls, market: Market) -> TrackedMarket:
        view = cls.__new__(cls)
        vars(view).update(vars(market), max_bid_fraction=market.max_bid_fraction)
        return view

    @property
    def n_keywords(self) -> int:
        return len(self.keywords)

    def __getattribute__(self, name: str) -> Any:
        if name in _BID_GRAPH_ATTRIBUTES:
            vars(self)["bids_read"] = True
        return super().__getattribute__(name)
