"""Generated impression logs with day-to-day drift."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Interval

import matchmark as mm

_MICROS, _SEGMENTS_PER_ADVERTISER = 10**6, 5


@dataclass(frozen=True)
class _LazyNames(Sequence[str]):
    """Generated on access, since millions of strings would use more memory than the log."""

    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        number = range(1, self.length + 1)[index]
        return f"i{number}" if isinstance(number, int) else tuple(f"i{n}" for n in number)


@dataclass
class Impressions(mm.AdInstance):
    """A day of an impression log, with the day before as its forecast.

    Each impression is from an audience segment that a few advertisers target, at values that are
    log-normal around a mean for each. Overnight the segments' sizes and those means drift.
    """

    name = "impressions"
    cacheable = True
    slow = True
    realistic = True
    impressions: Annotated[int, Interval(ge=1, le=mm.MAX_BIDS)] = 20_000
    """In each day."""
    advertisers: Annotated[int, Interval(ge=1, le=10_000)] = 20
    bids: mm.Count = 2
    """The number of advertisers that bid on each impression, or all if there are fewer."""
    supply: Annotated[float, Interval(gt=0, le=10)] = 0.5
    """The total capacity divided by the impressions of a day."""
    drift: Annotated[float, Interval(ge=0, le=1)] = 0.2
    """The standard deviation of the overnight change in the logarithm of each size and mean."""
    seed: Annotated[int, Ge(0)] = 0

    def build(self) -> mm.Workload:
        n, width = self.impressions, min(self.bids, self.advertisers)
        if n * width > mm.MAX_BIDS:
            raise mm.SpecError(f"impressions: impressions x bids = {n} x {width} > {mm.MAX_BIDS:,}")
        rng = np.random.default_rng(self.seed)
        segments = _SEGMENTS_PER_ADVERTISER * self.advertisers
        targeting = [rng.choice(self.advertisers, width, False) for _ in range(segments)]
        bidders = np.sort(np.array(targeting, np.int32))
        sizes = rng.lognormal(0, 1, segments)
        means = rng.lognormal(0, 0.5, (segments, 1)) * rng.lognormal(0, 0.3, bidders.shape)
        reach = np.bincount(bidders.ravel(), sizes.repeat(width), self.advertisers)
        weights = reach * rng.lognormal(0, 0.5, self.advertisers)
        capacities = np.ceil(self.supply * n * weights / weights.sum()).astype(np.int64)
        drifts = [rng.lognormal(0, self.drift, array.shape) for array in (sizes, means)]
        names = tuple(f"a{number + 1}" for number in range(self.advertisers))
        starts = np.arange(n + 1) * width
        rates, costs = np.ones(n * width), np.full(n * width, _MICROS)

        def draw_day(sizes: mm.Floats, means: mm.Floats) -> mm.Market:
            segment = rng.choice(segments, n, p=sizes / sizes.sum())
            values = np.ceil(means[segment] * rng.lognormal(0, 0.5, (n, width)) * _MICROS)
            drawn = bidders[segment].ravel(), values.astype(np.int64).ravel()
            arrays = capacities * _MICROS, starts, *drawn, rates
            for array in (*arrays, costs):
                array.flags.writeable = False
            return mm.Market(names, _LazyNames(n), *arrays, cost_micros=costs, unit_costs=True)

        yesterday, today = draw_day(sizes, means), draw_day(sizes * drifts[0], means * drifts[1])
        stream = mm.Workload(today, np.arange(n, dtype=np.int32))
        return stream.with_forecast(mm.Forecast(yesterday, np.ones(n)))
