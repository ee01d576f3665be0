"""The rules under which ads are shown and charged."""

from typing import Literal, NamedTuple

import numpy as np

from matchmark._util.arrays import Floats

BudgetRule = Literal["skip", "cap"]


class AuctionRules(NamedTuple):
    slots: int = 1
    budget_rule: BudgetRule = "skip"
    positions: tuple[float, ...] = ()
    """Each slot's click-rate multiplier. If empty, all are 1."""
    pricing: Literal["first", "gsp"] = "first"
    reserve: int = 0
    """The minimum price of a click, in micros. The market must hold no lower bid."""

    @property
    def multipliers(self) -> Floats:
        return np.array(self.positions or [1] * self.slots, np.float64)

    @property
    def tiers(self) -> list[tuple[int, float]]:
        """The positions as (n, gain) pairs: each of the top n ads adds `gain` to its multiplier.

        There is one for each distinct multiplier, lowest first, so the first has every slot.
        """
        multipliers, slot_counts = np.unique(self.multipliers, return_counts=True)
        slots, gains = slot_counts[::-1].cumsum()[::-1], np.diff(multipliers, prepend=0)
        return list(zip(slots.tolist(), gains.tolist(), strict=True))

    @property
    def charges_the_bid(self) -> bool:
        """Whether every impression earns bid x rate, as proofs and exact optima assume."""
        return self.pricing == "first" and min(self.positions, default=1) == 1


DEFAULT_RULES = AuctionRules()
