"""The error for results that are not comparable, and the command that records a new baseline."""

import shlex
from pathlib import Path

from matchmark.errors import NotComparableError
from matchmark.results.analysis.comparability import Difference, find_differences
from matchmark.results.result import Result

ACCEPT_ADVICE = "To accept the change, record a new baseline"
_SHORT_HASH_LENGTH = 12
_TEMPLATES = {
    "input": "the data differs: {old} before, {new} now",
    "content": "the content of {0} differs, in its {tables}",
    "split": "the split of {0} differs: {old} before, {new} now",
    "seed": "the split {1} of {0} differs in its {2}: seed {old} before, seed {new} now",
    "setting": "the split {1} of {0} differs in its {2}: {old} before, {new} now",
    "fallback": "the baseline's top-k values of {0} on {1} were only those of the fallback",
    "basis": "the basis of {0} differs: {old} before, {new} now",
    "metric": "the metric {0} is in the baseline and not in the current result",
    "definition": "the definition of the metric {0} differs: {old} before, {new} now",
}


def format_difference(difference: Difference) -> str:
    kind, names, old, new = difference
    old, new, tables = _format_setting(old), _format_setting(new), " and ".join(names[1:])
    return _TEMPLATES[kind].format(*names, old=old, new=new, tables=tables)


def _format_setting(setting: object) -> str:
    text = "the default" if setting is None else str(setting)
    return f"hash {text[:_SHORT_HASH_LENGTH]}" if len(text) == 64 and text.isalnum() else text


def validate_comparable(baseline: Result, current: Result, metrics: list[str], advice: str) -> None:
    """Raise a `NotComparableError` that ends with `advice` if the results differ in method."""
    if not (differences := find_differences(baseline, current, metrics)):
        return
    lines = ["the results are not comparable:", *(f"  {format_difference(d)}" for d in differences)]
    old, new = (result.versions.get("matchmark") for result in (baseline, current))
    if old and new and old != new:
        lines.append(
            f"matchmark {old} wrote the baseline, and {new} the current result. The upgrade "
            "may be the cause: versions can read, split or measure the same data differently."
        )
    raise NotComparableError("\n".join([*lines, advice]))


def format_accept_command(experiment: Path) -> str:
    return shlex.join(["matchmark", "gate", str(experiment), "--accept"])


def format_recording_advice(baseline: Result, current: Result, path: Path | None) -> str:
    """A result does not hold its command, but an experiment file of the same name may."""
    tracks = {row.track for row in current.rows}
    repeats = max((p.facts.repeats or 1 for p in baseline.protocols), default=1)
    options = ["--repeats", f"{repeats:.0f}"] if repeats > 1 and "rec" in tracks else []
    options += ["--out", str(path or "BASELINE.json")]
    advice = ACCEPT_ADVICE
    if path and (experiment := path.with_suffix(".toml")).is_file():
        if repeats == 1 and not current.tuning and path.suffix == ".json":
            return f"{advice}:\n  {format_accept_command(experiment)}"
        command = ["run", str(experiment), *["--tune"] * bool(current.tuning)]
    else:
        command = ["tune" if current.tuning else tracks.pop() if len(tracks) == 1 else "run", "..."]
        advice += ", with the current run's arguments substituted for '...'"
    return f"{advice}:\n  {shlex.join(['matchmark', *command, *options])}"
