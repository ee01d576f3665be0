"""How evenly budgets are spent over a stream."""

import numpy as np

from matchmark._util.arrays import Floats, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.data.market import Market
from matchmark.ads.data.money import MICROS

_SAMPLE_COUNT, _LATE_SAMPLE = 100, 90


class Pacing:
    """Budget samples at each 1% of the horizon, which the simulation loop records."""

    def __init__(self, market: Market, required: Integers, horizon: int) -> None:
        """`required` is each bid's minimum remaining budget. A `horizon` of 0 disables sampling."""
        self._market, self._required = market, required
        self._gaps, self._late_budgets = np.zeros(_SAMPLE_COUNT), market.budget_micros.copy()
        self.samples = horizon, self._gaps, self._late_budgets

    def compute_metrics(self) -> dict[str, float]:
        """Call it after the last query."""
        market, required = self._market, self._required
        bidders, n = market.bidders, market.n_advertisers
        funded_at_start = np.bincount(bidders, market.budget_micros[bidders] >= required, n) > 0
        funded_late = np.bincount(bidders, self._late_budgets[bidders] >= required, n) > 0
        exhausted = funded_at_start & ~funded_late
        return {"out-early": float(exhausted.sum()), "pacing-gap": float(self._gaps.mean())}


@kernel
def sample_budgets(
    served: int, remaining: Integers, budgets: Floats, samples: tuple[int, Floats, Integers]
) -> int:
    """Record the samples due after `served` queries. Return when the next is due, or -1."""
    horizon, gaps, late_budgets = samples
    if not horizon:
        return -1
    for sample in range(max(1, served * _SAMPLE_COUNT // horizon), _SAMPLE_COUNT + 1):
        due = sample * horizon // _SAMPLE_COUNT
        if due > served:
            return due
        if due == served:
            gap, funded = 0.0, 0
            for bidder in range(len(remaining)):
                if budgets[bidder] > 0:
                    gap += abs(1 - remaining[bidder] / MICROS / budgets[bidder] - served / horizon)
                    funded += 1
                if sample == _LATE_SAMPLE:
                    late_budgets[bidder] = remaining[bidder]
            gaps[sample - 1] = gap / max(funded, 1)
    return -1
