"""Selecting the warnings that the verdict shows."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from matchmark.results.analysis.winners import get_final_protocols, rank_headline_metrics
from matchmark.results.result import Result
from matchmark.results.schema import Diagnostic, Protocol, Trial

_MAX_WARNINGS = 2


class VerdictWarning(NamedTuple):
    """A diagnostic, with its protocol unless it applies to all."""

    diagnostic: Diagnostic
    protocol: Protocol | None = None


def select_warnings(result: Result) -> list[VerdictWarning]:
    """The most severe of the problems that could change the winner."""
    protocols = get_final_protocols(result)
    protocol_warnings = _collect_protocol_warnings(protocols)
    warnings = [
        *map(VerdictWarning, _detect_failures(result)),
        *protocol_warnings[:1],
        *map(VerdictWarning, _detect_selection_bias(result, protocols)),
        *map(VerdictWarning, detect_range_boundaries([t for t in result.tuning if t.chosen])),
        *protocol_warnings[1:],
    ]
    return warnings[:_MAX_WARNINGS]


def detect_range_boundaries(trials: list[Trial]) -> Iterator[Diagnostic]:
    """One diagnostic for all the `trials` that are at a boundary of their search range."""
    if edges := [[trial.model, trial.edges] for trial in trials if trial.edges]:
        yield Diagnostic(code="range-boundary", parameters={"edges": edges})


def _detect_failures(result: Result) -> Iterator[Diagnostic]:
    if failed := result.failed:
        only_ranking = all(row.metrics and row.track == "rec" for row in failed)
        parameters = {"specs": list(dict.fromkeys(row.spec for row in failed))}
        yield Diagnostic(code="ranking-failed" if only_ranking else "failed", parameters=parameters)


def _detect_selection_bias(result: Result, protocols: list[Protocol]) -> Iterator[Diagnostic]:
    rankings = [] if result.tuning else rank_headline_metrics(result, protocols)
    if swept := next((ranking for ranking in rankings if ranking.best.swept), None):
        count = sum(bool(row.swept) for row in swept.rows)
        yield Diagnostic(code="selected-on-test", parameters={"setting-count": count})


def _collect_protocol_warnings(protocols: list[Protocol]) -> list[VerdictWarning]:
    """The worst major diagnostic of each code: every protocol's first code, then its second..."""
    majors = ([d for d in p.diagnostics if d.severity == "major"] for p in protocols)
    identities = [{diagnostic.identity for diagnostic in p.diagnostics} for p in protocols]
    warnings: dict[object, VerdictWarning] = {}
    for diagnostics in zip_longest(*majors):
        for protocol, diagnostic in zip(protocols, diagnostics, strict=True):
            if diagnostic:
                is_global = all(diagnostic.identity in present for present in identities)
                key = diagnostic.identity if diagnostic.code == "other" else diagnostic.code
                scope = None if is_global else protocol
                if key not in warnings or _get_size(diagnostic) > _get_size(
                    warnings[key].diagnostic
                ):
                    warnings[key] = VerdictWarning(diagnostic, scope)
    return list(warnings.values())


def _get_size(diagnostic: Diagnostic) -> float:
    """Higher for a worse problem of the same code."""
    return diagnostic.parameters.get("rate", 0) - diagnostic.parameters.get("user-count", 0)
