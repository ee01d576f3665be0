"""The sentence of each diagnostic."""

from matchmark._util.text import format_count, join_names
from matchmark.results.schema import Diagnostic, Section

_MAX_NAMED_MODELS = 8
_LEAKAGE_ADVICE = (
    ", which suggests leakage: check that no test event is in its training set, and that the split "
    "and seed are the same."
)
_TEMPLATES = {
    "hits-gained": "{model} finds {rate} of the hits that the most popular items miss"
    + _LEAKAGE_ADVICE,
    "error-removed": "{model} has an RMSE {rate} below that of the training mean" + _LEAKAGE_ADVICE,
    "fallback": "Predictions that are a fallback, not the model's own: {rates}.",
    "fallback-lists": "Models without a rank, as new users get the most popular items in place of "
    "their lists: {rates}. {split_advice}",
    "empty-folds": "Windows skipped for lack of training or test events: {folds}.",
    "clipped": "Predictions clipped to the rating scale: {rates}.",
    "tied": "Top-k lists whose cutoff falls in a tie, which is broken at random: {rates}.",
    "once-rated": "Recommended items that only one training user has: {rates}.",
    "missing-users": "Users without a list in the file, who count as misses: {rates}.",
    "short-lists": "Lists shorter than k, whose empty ranks count as misses: {rates}.",
    "missing-pairs": "Test pairs missing from the file, which get the training mean: {rates}.",
    "unknown-users": "Rows skipped because the data has no such user: {rates}.",
    "unknown-items": "Rows skipped because the data has no such item: {rates}.",
    "excluded-items": "Rows skipped because the item is seen, or is not a candidate: {rates}.",
    "repeated-items": "Rows skipped because they repeat an item of their list: {rates}.",
    "no-relevant-items": "No test rating is relevant, so there are no top-k metric values.",
    "few-ranked-users": "Top-k metrics cover only {users}; their intervals are unreliable.",
    "few-test-users": "The test set has only {users}, so confidence intervals are too narrow.",
    "sampled-ranking": "Metrics with negative sampling are far higher than with full ranking, and "
    "can order models differently.",
    "seen-pairs": "{rate} of test pairs repeat a training pair, and are neither recommended nor "
    "counted; --seen allow counts them.",
    "new-item-hits": "{rate} of the relevant test items have no training event, so {remedy}",
    "unseen-users": "{rate} of test pairs have users with no training event, so the metrics "
    "include cold start.",
    "unseen-items": "{rate} of test pairs have items with no training event, so the metrics "
    "include cold start.",
    "future-leakage": "This split trains on other users' later events, for {rate} of test events. "
    "A split at one time does not.",
    "incompatible-policy": "{input}: {policy} {reason}.",
    "adaptive-input": "{input} reacts to the policy, so it does not apply to randomised ones: "
    "{policies}.",
    # The verdict derives these from the whole result.
    "failed": "{specs} failed, and might have done better.",
    "ranking-failed": "{specs} failed while ranking, and might have made better recommendations.",
    "selected-on-test": "The best of {settings} was selected on test data, so its score is "
    "optimistic; --tune selects on validation data.",
    "range-boundary": "Best at a boundary of its range, so a wider --sweep may do better: {edges}.",
    # The labels of an ad row follow its spec.
    "known-horizon": "knows the horizon",
    "known-counts": "knows the count of each query",
    "uses-forecast": "uses a forecast",
    "reads-bids": "reads the bids in advance, which reveal the queries",
    "assumes-random-order": "assumes random arrivals, which the given order may not be",
    "disproved-guarantee": "claims a guarantee of {guarantee:.4g}, which {input} disproves",
    "noisy-forecast-failed": "failed at a forecast error of {error:.3f}: {cause}",
}


def add_messages(section: Section) -> None:
    """Set the `message` of every diagnostic in `section`."""
    for owner in [*section.protocols, *(row.ads for row in section.rows if row.ads)]:
        for diagnostic in owner.diagnostics:  # type: ignore[attr-defined]
            diagnostic.message = format_message(diagnostic)


def format_message(diagnostic: Diagnostic) -> str:
    values = dict(diagnostic.parameters)
    if "rate" in values:
        values["rate"] = _format_rate(values["rate"])
    if "rates" in values:
        named = [f"{spec} {_format_rate(rate)}" for spec, rate in values["rates"].items()]
        values["rates"] = join_names(named, _MAX_NAMED_MODELS)
    if "user-count" in values:
        values["users"] = format_count(values["user-count"], "user")
    if "policies" in values:
        values["policies"] = join_names(values["policies"])
    if "folds" in values:
        values["folds"] = join_names(values["folds"], _MAX_NAMED_MODELS)
    if "queries" in values:
        values["split_advice"] = (
            "They need fold_in or score_queries to use a history; --split last tests them without."
            if values["queries"]
            else "--split next tests them on each user's history."
        )
    if "specs" in values:
        values["specs"] = join_names(values["specs"], 4)
    if "setting-count" in values:
        values["settings"] = format_count(values["setting-count"], "setting")
    if "edges" in values:
        edges = (
            f"{model} ({', '.join(f'{end} {name}' for name, end in ends.items())})"
            for model, ends in values["edges"]
        )
        values["edges"] = "; ".join(dict.fromkeys(edges))
    values["remedy"] = (
        "only models that score new items can recommend them."
        if values.get("new-items")
        else "no model can recommend them without --new-items."
    )
    return _TEMPLATES[diagnostic.code].format_map(values)


def _format_rate(rate: float) -> str:
    return f"{rate:.0%}" if rate >= 0.1 else f"{rate:.1%}" if rate >= 0.001 else "under 0.1%"
