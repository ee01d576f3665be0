"""Conformance checks for ad instances."""

import copy

import numpy as np

from matchmark.ads.contracts.instance import AdaptiveInstance, AdInstance
from matchmark.ads.data.market import Workload
from matchmark.testing.checks import NOT_APPLICABLE, require


def check_workload(instance: AdInstance) -> None:
    """`build` returns a `Workload`."""
    require(isinstance(copy.deepcopy(instance).build(), Workload), "build must return a Workload")


def check_same_input(instance: AdInstance) -> None:
    """The same parameters give the same bids and queries."""
    first, second = (copy.deepcopy(instance).build().compute_hashes() for _ in range(2))
    require(first == second, "two build() calls differ; make the seed a parameter")


def check_withdraw(instance: AdInstance) -> object:
    """`withdraw` returns valid advertiser indexes."""
    if not isinstance(adversary := copy.deepcopy(instance), AdaptiveInstance):
        return NOT_APPLICABLE
    budgets = adversary.build().market.budgets
    for index in adversary.withdraw(budgets.copy(), np.ones(len(budgets), bool)):
        require(index in range(len(budgets)), f"withdraw returned invalid advertiser {index!r}")
    return None
