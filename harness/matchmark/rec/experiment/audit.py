"""Finding where the metric values of a protocol could mislead."""

from collections.abc import Iterator, Mapping

from matchmark.results.analysis.leaders import find_contenders, get_headline_metrics
from matchmark.results.measurements import AuditRates, Facts
from matchmark.results.schema import Diagnostic, MetricInfo, Protocol, Row

_LARGE_FRACTION, _MIN_REPORTED_FRACTION = 0.1, 0.001
_MIN_USERS = 100
# The highest rates that need no warning.
_PREDICTION_LIMITS = AuditRates(fallback=0.1, clipped=0.05)
_LIST_LIMITS = AuditRates(tied=0.25, once_rated=0.25)
_FILE_LIMITS = AuditRates(
    missing_users=0, short_lists=0, missing_pairs=0, unknown_users=0, unknown_items=0,
    excluded_items=0, repeated_items=0,
)  # fmt: skip


def audit_protocol(
    protocol: Protocol, rows: list[Row], metrics: Mapping[str, MetricInfo]
) -> list[Diagnostic]:
    """The diagnostics of `protocol` and its `rows`, the most severe first."""
    contenders = {
        metrics[metric].on_lists: find_contenders(metrics, rows, metric)
        for metric in get_headline_metrics(metrics, rows)
    }
    has_lists = any(metric.on_lists for metric in metrics.values())
    diagnostics = [
        *_detect_test_leakage(protocol.facts, rows),
        *_detect_fallback_lists(protocol, rows),
        *_detect_high_rates(_FILE_LIMITS, rows, rows),
        *_detect_small_samples(protocol, rows, has_lists),
        *(_audit_candidates(protocol) if has_lists else ()),
        *_detect_high_rates(_PREDICTION_LIMITS, rows, contenders.get(False, [])),
        *_detect_high_rates(_LIST_LIMITS, rows, contenders.get(True, [])),
        *_audit_split(protocol),
    ]
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity == "minor")


def _detect_test_leakage(facts: Facts, rows: list[Row]) -> Iterator[Diagnostic]:
    """Precomputed predictions that are better than models get without the test set."""
    # Among sampled negatives, and for the next click of a session, hit rates reach 0.7.
    expects_high_rate = facts.negatives is not None or facts.queries is not None
    limits = AuditRates(hits_gained=0.85 if expects_high_rate else 1 / 3, error_removed=0.35)
    for row in rows:
        for code, limit in limits.items():
            if (rate := row.audit.get(code, 0)) > limit:
                yield Diagnostic(code=code, parameters={"model": row.spec, "rate": rate})


def _detect_fallback_lists(protocol: Protocol, rows: list[Row]) -> Iterator[Diagnostic]:
    rates = {row.spec: row.audit.fallback_lists or 0 for row in rows if row.is_mostly_fallback}
    if rates:
        has_queries = protocol.facts.queries is not None
        parameters = {"rates": rates, "rate": max(rates.values()), "queries": has_queries}
        yield Diagnostic(code="fallback-lists", parameters=parameters)


def _detect_high_rates(
    limits: AuditRates, rows: list[Row], contenders: list[Row]
) -> Iterator[Diagnostic]:
    for code, limit in limits.items():
        if rates := {row.spec: row.audit[code] for row in rows if row.audit.get(code, 0) > limit}:
            yield Diagnostic(
                code=code,
                severity="major" if any(row.spec in rates for row in contenders) else "minor",
                parameters={"rates": rates, "rate": max(rates.values())},
            )


def _detect_small_samples(
    protocol: Protocol, rows: list[Row], has_lists: bool
) -> Iterator[Diagnostic]:
    facts = protocol.facts
    fold_count = (facts.folds or 1) if protocol.settings.get("pooled folds") else 1
    ranked_count = (facts.ranked_users or 0) * fold_count
    test_count = (facts.test_users or 0) * fold_count
    if not ranked_count and has_lists:
        yield Diagnostic(code="no-relevant-items")
    elif ranked_count < _MIN_USERS and any(row.audit.tied is not None for row in rows):
        yield Diagnostic(code="few-ranked-users", parameters={"user-count": ranked_count})
    if test_count < _MIN_USERS and any(row.intervals for row in rows):
        yield Diagnostic(code="few-test-users", parameters={"user-count": test_count})


def _audit_candidates(protocol: Protocol) -> Iterator[Diagnostic]:
    facts = protocol.facts
    if facts.negatives is not None:
        yield Diagnostic(code="sampled-ranking")
    if (facts.seen_pairs or 0) > _LARGE_FRACTION and not (
        "seen" in protocol.settings or protocol.item_scope
    ):
        yield Diagnostic(code="seen-pairs", parameters={"rate": facts.seen_pairs})
    if (rate := facts.new_item_hits or 0) >= _MIN_REPORTED_FRACTION:
        yield Diagnostic(
            code="new-item-hits",
            severity="major" if rate > _LARGE_FRACTION else "minor",
            parameters={"rate": rate, "new-items": "new-items" in protocol.settings},
        )


def _audit_split(protocol: Protocol) -> Iterator[Diagnostic]:
    facts = protocol.facts
    if protocol.skipped_folds:
        yield Diagnostic(code="empty-folds", parameters={"folds": protocol.skipped_folds})
    for code, rate in ("unseen-users", facts.unseen_users), ("unseen-items", facts.unseen_items):
        if rate and rate > _LARGE_FRACTION:
            yield Diagnostic(code=code, parameters={"rate": rate})
    if facts.before_training_ends:
        yield Diagnostic(
            code="future-leakage",
            severity="minor" if protocol.reason else "major",  # no other split suits the data
            parameters={"rate": facts.before_training_ends},
        )
