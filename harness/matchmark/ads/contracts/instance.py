"""The contracts of the plugins that build a market and its queries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from matchmark._util.arrays import Flags, Floats
from matchmark.ads.data.market import Workload
from matchmark.plugin.component import Component


class AdInstance(Component, ABC):
    """A market with its queries. Subclass it as a dataclass, whose fields are the parameters."""

    _kind = "instance"
    realistic: ClassVar[bool] = False
    """Whether it models real traffic. It is then reported separately from the worst cases."""

    @abstractmethod
    def build(self) -> Workload:
        """Build the workload. Equal parameters must give equal workloads."""


class AdaptiveInstance(AdInstance):
    """An adaptive adversary. A round is a run of consecutive queries for one keyword.

    The optimum is that of the realised input. `--order` and randomised policies do not apply.
    """

    @abstractmethod
    def withdraw(self, remaining: Floats, bidding: Flags) -> Sequence[int]:
        """After a round, return the indexes of the advertisers that stop bidding permanently.

        `remaining` has each advertiser's budget, and `bidding` flags those that still bid.
        """
