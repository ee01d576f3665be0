"""Filling the fields that result files of 0.1.0 and 0.2.0 lack. No stored value changes.

Those versions stored sentences and specs alone, so this is the only module that reads them.
"""

import re
import zlib
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from matchmark.results.schema import Diagnostic, Record, Section

_BASIS_PREFIX = "basis of "
_BASELINE_ROLES = {
    ("rec", "baseline"): "ratings",
    ("rec", "popularity"): "lists",
    ("ads", "greedy"): "revenue",
    ("ads", "msvv"): "forecasts",
}
_SERVES_NEW_USERS = ("random", "popularity")
_CODE_PATTERNS = {
    "hits-gained": ".* of the hits that .* suspiciously good",
    "error-removed": ".* has an RMSE .* suspiciously good",
    "fallback": "Predictions that are a fallback",
    "clipped": "Predictions clipped",
    "tied": "Lists cut inside a tie",
    "once-rated": "Listed items that have a single",
    "missing-users": "Users that the file has no list",
    "short-lists": "Lists that are too short",
    "missing-pairs": "Test pairs that the file lacks",
    "unknown-users": "Rows left out .* no such user:",
    "unknown-items": "Rows left out .* no such item:",
    "excluded-items": "Rows left out because the user had",
    "repeated-items": "Rows left out because they repeat",
    "no-relevant-items": "No test rating is relevant",
    "few-ranked-users": "Top-k figures rest on only",
    "few-test-users": "The test part has only",
    "sampled-ranking": "Sampled figures",
    "seen-pairs": r"\S+ of test pairs repeat",
    "new-item-hits": r"\S+ of the relevant test items",
    "unseen-users": r"\S+ of test ratings have users",
    "unseen-items": r"\S+ of test ratings have items",
    "future-leakage": "This split trains on",
    "adaptive-input": ".* reacts to the policy",
    "known-horizon": "is told the stream's length",
    "known-counts": "is told how often",
    "uses-forecast": "is given a forecast",
    "reads-bids": "reads the bids in advance",
    "assumes-random-order": "assumes random arrivals",
    "disproved-guarantee": "claims a guarantee",
    "noisy-forecast-failed": "failed at a forecast error",
}


class _StoredProtocol(Record):
    warnings: list[str] = []
    minor_warnings: int = Field(0, ge=0, strict=True)

    @field_validator("minor_warnings")
    @classmethod
    def validate_count(cls, count: int, info: ValidationInfo) -> int:
        if count > (limit := len(info.data.get("warnings", []))):
            raise ValueError(f"expected at most {limit}, the length of warnings, got {count}")
        return count


class _StoredAdFacts(Record):
    labels: list[str] = []


class _StoredRow(Record):
    ads: _StoredAdFacts | None = None


class _StoredResult(Record):
    """The keys that the schema computes from diagnostics, and so does not validate."""

    protocols: list[_StoredProtocol] = []
    rows: list[_StoredRow]


def upgrade_result(result: Section, document: dict[str, Any]) -> None:
    """Complete `result`, which was validated from the JSON `document`."""
    stored = _StoredResult.model_validate(document)
    for key, metric in result.metrics.items():
        if not metric.name:
            metric.name, at, _ = key.partition(":")[0].partition("@")
            metric.spec, metric.on_lists = key, bool(at)
    if any("diagnostics" in protocol.model_fields_set for protocol in result.protocols):
        return
    for protocol, stored_protocol in zip(result.protocols, stored.protocols, strict=True):
        if protocol.track == "rec":
            protocol.whole_split = protocol.whole_split or protocol.split.split(" train-share=")[0]
            spec = protocol.whole_split.split(" (sampled: ")[0]
            protocol.split_spec = None if spec == "given" else spec
            for row in result.rows if protocol.facts.unseen_users else ():
                if row.protocol_key == protocol.protocol_key and row.key in _SERVES_NEW_USERS:
                    row.has_outdated_lists = True
        elif not protocol.learner:
            order, _, protocol.learner = protocol.split.partition(",ctr=")
            protocol.order = order.removeprefix("order=")
        for setting in filter(is_superseded, protocol.settings):
            protocol.bases[setting.removeprefix(_BASIS_PREFIX)] = str(protocol.settings[setting])
        protocol.diagnostics = [*map(_parse_diagnostic, stored_protocol.warnings)]
        for diagnostic in protocol.diagnostics[::-1][: stored_protocol.minor_warnings]:
            diagnostic.severity = "minor"
    for row, stored_row in zip(result.rows, stored.rows, strict=True):
        row.baseline_for = _BASELINE_ROLES.get((row.track, row.key))
        if row.ads and stored_row.ads:
            row.ads.diagnostics = [*map(_parse_diagnostic, stored_row.ads.labels)]


def is_superseded(setting: str) -> bool:
    """Whether `Protocol.bases` now replaces `setting`."""
    return setting.startswith(_BASIS_PREFIX)


def _parse_diagnostic(message: str) -> Diagnostic:
    codes = (code for code, pattern in _CODE_PATTERNS.items() if re.match(pattern, message))
    rates = [float(percent) / 100 for percent in re.findall(r"(\d+(?:\.\d+)?)%", message)]
    # The checksum replaces the values that are not parsed, so that `Diagnostic.identity` differs.
    checksum = zlib.crc32(message.encode(errors="replace"))
    parameters = {"checksum": checksum} | ({"rate": max(rates)} if rates else {})
    return Diagnostic(code=next(codes, "other"), parameters=parameters, message=message)
