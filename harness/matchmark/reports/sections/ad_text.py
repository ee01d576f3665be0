"""The values, rules and notes of the ad track, as text."""

import math

from matchmark._util.text import format_count, join_names
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row


def format_money(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"{amount:z,.2f}" if abs(amount) >= 1 or round(amount, 2) == amount else f"{amount:z.4g}"


def format_ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def format_outcome(row: Row) -> str:
    """The ratio, or the status of a failed row."""
    return format_ratio(row.metrics.get("ratio")) if row.ads else row.status


def format_interval(row: Row) -> str:
    return " to ".join(map(format_ratio, row.intervals.get("ratio", [None])))


def format_guarantee(guarantee: float) -> str:
    """Rounded down, so that it never exceeds the proven ratio."""
    return f"{math.floor(round(guarantee * 100, 9)) / 100:.2f}"


def describe_rules(result: Result, protocols: list[Protocol]) -> str:
    """How `protocols` were simulated. An impression log has no slots and no budget rule."""
    settings = protocols[0].settings
    if settings.get("free-disposal"):
        rules = ["free disposal"]
    elif all("impression logs" in result.get_input(protocol).classes for protocol in protocols):
        rules = ["an impression log"]
    else:
        rules = [format_count(int(settings.get("slots") or 1), "slot")]
        rules.append(f"budget rule {settings.get('budget-rule')}")
        names = "positions", "pricing", "reserve"
        rules += [f"{name} {settings[name]}" for name in names if name in settings]
    one_learner = len({protocol.learner for protocol in protocols}) == 1
    return ", ".join([*rules, protocols[0].split if one_learner else f"order={protocols[0].order}"])


def describe_trials(rows: list[Row]) -> str:
    counts = sorted({len(row.samples["revenue"]) for row in rows if row.samples})
    limits = " to ".join(f"{count:,}" for count in dict.fromkeys(counts[:1] + counts[-1:]))
    return f" Values of randomised runs are means of {limits} trials." if counts else ""


def describe_optimum(row: Row) -> str:
    assert row.ads is not None
    upper, lower = (format_money(row.metrics[name]) for name in ("optimum", "optimum-lower"))
    if not row.metrics["optimum"]:
        return "The optimum is 0, so there is no ratio."
    if row.ads.optimum_exact:
        return f"The optimum is {upper}: exact, by {row.ads.optimum_method}."
    return (
        f"The optimum is at most {upper} (upper bound, by {row.ads.optimum_method}), and the best "
        f"allocation found here earns {lower}. Ratios are to the upper bound."
    )


def build_policy_notes(rows: list[Row]) -> list[str]:
    """The labels of `rows`: one sentence for each group of policies with the same labels."""
    all_inputs: dict[str, set[str]] = {}
    labelled_inputs: dict[tuple[str, object], dict[str, None]] = {}
    diagnostics = {}
    for row in rows:
        if row.ads:
            all_inputs.setdefault(row.spec, set()).add(row.input)
            for diagnostic in row.ads.diagnostics:
                diagnostics[row.spec, diagnostic.identity] = diagnostic
                labelled_inputs.setdefault((row.spec, diagnostic.identity), {})[row.input] = None
    groups: dict[object, tuple[str, list[str]]] = {}
    for (spec, identity), diagnostic in diagnostics.items():
        inputs = labelled_inputs[spec, identity]
        # The message of a disproved guarantee already names its input.
        is_implied = inputs.keys() == all_inputs[spec] or diagnostic.code == "disproved-guarantee"
        scope = "" if is_implied else f" (on {join_names(inputs)})"
        groups.setdefault((identity, scope), (diagnostic.message + scope, []))[1].append(spec)
    labels: dict[str, list[str]] = {}
    for label, specs in groups.values():
        labels.setdefault("Each of " * (len(specs) > 1) + join_names(specs), []).append(label)
    return [f"{subject} {join_names(texts)}." for subject, texts in labels.items()]
