"""The statistics of a data set, for a terminal."""

from typing import Any

import numpy as np

from matchmark._util.text import escape_control_characters, format_count

_MAX_NAMES = 4


def render_description(facts: dict[str, Any]) -> str:
    """The return value of `describe_data`, as lines of text."""
    noun = "interactions" if facts["implicit"] else "ratings"
    test_clause = f", {n:,} of them for testing" if (n := facts["test-ratings"]) else ""
    fractions = (f"{level}: {n / facts['ratings']:.0%}" for level, n in facts["levels"].items())
    if facts["times"]:
        times = " to ".join(str(np.datetime64(time, "s")).split("T")[0] for time in facts["times"])
    elif facts["ordered"]:
        times = "each user's events are in order, with no dates"
    else:
        times = f"not read: {facts['time-problem']}" if facts["time-problem"] else "none"
    lines = {
        "columns": ", ".join(f"{role} = {column}" for role, column in facts["columns"].items()),
        "events": f"{facts['events']:,}" * (facts["events"] > facts["ratings"]),
        "baskets": f"{facts['baskets']:,}" if facts["baskets"] else "",
        "kinds": ", ".join(f"{kind}: {count:,}" for kind, count in facts["kinds"].items()),
        noun: f"{facts['ratings']:,}{test_clause}",
        "users": f"{facts['users']:,}",
        "items": f"{facts['items']:,}",
        "scale": "{:g} to {:g}, mean {:.4g}".format(*facts["scale"], facts["mean"]),
        "values": ", ".join(fractions),
        "sparsity": f"{facts['sparsity']:.4%} of the matrix is empty",
        "per user": _format_distribution(facts["per-user"]),
        "per item": _format_distribution(facts["per-item"]),
        "long tail": f"the top 20% of items have {facts['per-item']['top-fifth']:.0%} of the data",
        "times": times,
        "item features": _format_features(facts["item-features"]),
        "user features": _format_features(facts["user-features"]),
    }
    table = [f"  {label:<14} {text}" for label, text in lines.items() if text]
    return "\n".join(map(escape_control_characters, [facts["name"], *table, *facts["notes"]]))


def _format_distribution(counts: dict[str, float]) -> str:
    summary = f"{counts['min']:,} to {counts['max']:,}, median {counts['median']:,g}"
    return f"{summary}; {counts['single']:.0%} have only one"


def _format_features(features: dict[str, Any] | None) -> str:
    if features is None:
        return "none"
    clauses = [format_count(features["texts"], "text")] if features["texts"] else []
    for noun in ("number", "flag"):
        names = features[f"{noun}s"]
        sources = features.get(f"{noun}-columns") or names
        examples = ", ".join(sources[:_MAX_NAMES]) + ", ..." * (len(sources) > _MAX_NAMES)
        clauses += [f"{format_count(len(names), noun)} ({examples})"] if names else []
    return ", ".join(reversed(clauses))
