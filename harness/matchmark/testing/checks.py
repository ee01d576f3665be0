"""The conformance check protocol and its runner."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from matchmark.errors import describe_exception

NOT_APPLICABLE = sentinel("NOT_APPLICABLE")
"""Returned by a check if the component lacks the optional method under test."""
Check = Callable[[Any], object]
"""Takes a configured component, which it must not mutate, and raises on failure."""


class CheckFailed(AssertionError):
    """A plugin violates its contract."""


class Verdict(NamedTuple):
    """A check's name, and its failure message or None."""

    check: str
    failure: str | None


def require(condition: Any, message: str) -> None:
    if not condition:
        raise CheckFailed(message)


def check_name(check: Check) -> str:
    """Return the name of `check` in reports: `check_same_seed` gives `same-seed`."""
    return check.__name__.removeprefix("check_").replace("_", "-")


def run_checks(checks: Iterable[Check], component: Any) -> list[Verdict]:
    """Return a verdict for each applicable check. An exception fails only its own check."""
    verdicts = []
    for check in checks:
        try:
            if check(component) is not NOT_APPLICABLE:
                verdicts.append(Verdict(check_name(check), None))
        except Exception as error:
            cause = str(error) if isinstance(error, CheckFailed) else describe_exception(error)
            verdicts.append(Verdict(check_name(check), cause))
    return verdicts
