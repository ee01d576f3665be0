"""Conformance checks for plugin authors.

from matchmark import testing

def test_my_model():
    testing.check(MyModel())
"""

from typing import Any

from matchmark.ads.contracts.instance import AdInstance
from matchmark.ads.contracts.policy import AdPolicy, CtrLearner
from matchmark.errors import SpecError
from matchmark.rec.contracts.metric import Metric
from matchmark.rec.contracts.recommender import Recommender
from matchmark.rec.contracts.split import Split
from matchmark.rec.data.dataset import DataSource
from matchmark.testing import (
    data_checks,
    instance_checks,
    learner_checks,
    metric_checks,
    model_checks,
    policy_checks,
    split_checks,
)
from matchmark.testing.checks import Check, CheckFailed, Verdict, check_name, run_checks
from matchmark.testing.samples import sample_ratings, sample_workload

__all__ = [
    "CheckFailed",
    "Verdict",
    "check",
    "check_name",
    "checks_for",
    "sample_ratings",
    "sample_workload",
    "verdicts",
]

# The checks of a base class are the `check_*` functions of its module, in definition order.
_CHECK_MODULES = {
    Recommender: model_checks,
    Metric: metric_checks,
    Split: split_checks,
    DataSource: data_checks,
    AdPolicy: policy_checks,
    CtrLearner: learner_checks,
    AdInstance: instance_checks,
}


def checks_for(component: Any) -> list[Check]:
    """Return the checks for `component`, a plugin class or instance, to parametrize a test."""
    cls = component if isinstance(component, type) else type(component)
    for base, module in _CHECK_MODULES.items():
        if issubclass(cls, base):
            return [check for name, check in vars(module).items() if name.startswith("check_")]
    raise SpecError(f"{cls.__name__} is not a subclass of a matchmark plugin base class")


def verdicts(component: Any) -> list[Verdict]:
    """Run every applicable check on `component`: an instance, or a class with default values."""
    instance = component() if isinstance(component, type) else component
    return run_checks(checks_for(component), instance)


def check(component: Any) -> None:
    """Raise `CheckFailed`, naming each check that `component`, a class or instance, fails."""
    if failures := [f"{name}: {failure}" for name, failure in verdicts(component) if failure]:
        raise CheckFailed("\n".join(failures))
