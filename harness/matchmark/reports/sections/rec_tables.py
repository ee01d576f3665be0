"""The leaderboards of the recommender track."""

from collections.abc import Container
from dataclasses import replace

from matchmark._util.text import format_count, join_names
from matchmark.reports.document import BEST_MARK, TIE_MARK, ReportTable
from matchmark.reports.sections import common
from matchmark.reports.sections.common import WARNING, format_metric, format_split_label
from matchmark.results.analysis.leaders import HEADLINE_TABLES, group_metrics_by_table, rank_rows
from matchmark.results.analysis.winners import MetricRanking, compute_rmse_gain
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row

_TITLES = {
    "ratings": "Rating leaderboard",
    "0/1": "0/1 metrics",
    "top-k accuracy": "Top-k accuracy",
    "top-k diversity": "Top-k diversity",
}
_OPTIONAL_TABLES = ("0/1", "top-k diversity")
_TIME_COLUMN_OWNERS = {"0/1": "ratings", "top-k accuracy": "top-k diversity"}
"""Of two tables that have a step in common, the narrower shows its time."""
_UNRANKED_MARK = "?"
_MAX_COMPACT_ROWS, _MAX_COMPACT_METRICS = 25, 3


def build_rec_tables(
    result: Result, details: bool, omitted: Container[object]
) -> list[ReportTable]:
    """Each protocol's leaderboards and warnings, except those whose identity is in `omitted`."""
    # In a whole suite, some weak model always causes a minor warning.
    with_minor = details or "model" in result.origin.options
    tables = []
    for protocol in result.get_protocols("rec"):
        if leaderboards := build_leaderboards(result, protocol, details):
            tables += leaderboards
            if protocol.item_scope != "all":  # the leaderboard of new items follows
                tables[-1].notes.extend(result.get_input(protocol).notes)
            tables[-1].notes.extend(
                f"{WARNING}: {diagnostic.message}"
                for diagnostic in protocol.diagnostics
                if (with_minor or diagnostic.severity == "major")
                and diagnostic.identity not in omitted
            )
    return tables


def build_leaderboards(result: Result, protocol: Protocol, details: bool) -> list[ReportTable]:
    """Without `details`, only the best rows and, unless --metric was given, the main metrics."""
    rows = result.get_rows(protocol)
    groups = group_metrics_by_table(result.metrics, rows)
    if not details and "metric" not in result.origin.options and groups.keys() - _OPTIONAL_TABLES:
        groups = {g: groups[g][:_MAX_COMPACT_METRICS] for g in groups if g not in _OPTIONAL_TABLES}
    groups = dict(sorted(groups.items(), key=lambda group: group[0] not in HEADLINE_TABLES))
    label = format_split_label(result, protocol.input, protocol.split)
    suffix = f" ({label})" if len(result.get_protocols("rec")) > 1 else ""

    tables = [_build_leaderboard(result, protocol, group, groups, suffix) for group in groups]
    if any(protocol.folds):
        headline = [names[0] for group, names in groups.items() if group in HEADLINE_TABLES]
        tables += [_build_fold_table(result, protocol, metric, label) for metric in headline]
    if not details:
        tables = [_truncate_table(table) for table in tables]
    if failed := {row.spec: row for row in rows if row.status != "ok" or not row.metrics}:
        tables.append(common.build_failure_table("model", failed, suffix))
    if tables:
        subtitle = f"{_describe_protocol(result, protocol)} {tables[0].protocol}".strip()
        tables[0] = replace(tables[0], protocol=subtitle)
    return tables


def _truncate_table(table: ReportTable) -> ReportTable:
    if len(table.rows) <= _MAX_COMPACT_ROWS:
        return table
    note = f"These are the best {_MAX_COMPACT_ROWS} of {len(table.rows):,} rows."
    return replace(table, rows=table.rows[:_MAX_COMPACT_ROWS], notes=[*table.notes, note])


def _build_leaderboard(
    result: Result, protocol: Protocol, group: str, groups: dict[str, list[str]], suffix: str
) -> ReportTable:
    names, facts = groups[group], protocol.facts
    metric, ranking = names[0], MetricRanking(result, protocol, names[0])
    partial = [row for row in result.get_rows(protocol) if metric not in row.metrics]
    rows = ranking.rows + ranking.unranked
    rows += [row for row in partial if any(name in row.metrics for name in names)]
    is_marked = ranking.is_tested and ranking.is_decidable
    marks = dict.fromkeys((row.key for row in ranking.tied), TIE_MARK) | {
        ranking.best.key: BEST_MARK
    }
    marks = (marks if is_marked else {}) | {row.key: _UNRANKED_MARK for row in ranking.unranked}

    columns = {"model": [row.spec for row in rows]}
    columns[metric] = [format_metric(r.metrics.get(metric)) + marks.get(r.key, " ") for r in rows]
    if len(names) < 5 and group != "top-k diversity" and any(metric in r.intervals for r in rows):
        intervals = (row.intervals.get(metric, [None]) for row in rows)
        columns["95% interval"] = [" to ".join(map(format_metric, ends)) for ends in intervals]
    if "rmse" in names and facts.mean_rmse:
        gains = (compute_rmse_gain(row, facts.mean_rmse) for row in rows)
        columns["gain"] = ["-" if gain is None else f"{gain:z.1%}" for gain in gains]
    columns |= {name: [format_metric(row.metrics.get(name)) for row in rows] for name in names[1:]}
    if _TIME_COLUMN_OWNERS.get(group) not in groups:
        columns["time"] = [common.format_time(ranking.get_seconds(row), row.cached) for row in rows]

    notes = [_describe_significance(ranking)] if is_marked else []
    notes += [f"{_UNRANKED_MARK} has no rank: most of its lists are the fallback's."] * bool(
        ranking.unranked
    )
    notes += _describe_extra_seeds(rows, facts.repeats or 1)
    sentences = [_describe_method(protocol, group, "gain" in columns)] + [
        f"{family.capitalize()} is by {basis}."
        for family, basis in protocol.bases.items()
        if any(result.metrics[name].name == family for name in names)
    ]
    is_sampled = ranking.info.on_lists and facts.negatives is not None
    title = _TITLES.get(group, group) + (suffix or " (sampled)" * is_sampled)
    subtitle = " ".join(filter(None, sentences))
    return ReportTable.from_columns(title, columns, subtitle, notes, sort_metric=metric)


def _build_fold_table(result: Result, protocol: Protocol, metric: str, label: str) -> ReportTable:
    rows = rank_rows(result.metrics, result.get_rows(protocol), metric)
    cells = [[r.spec, *map(format_metric, [*r.folds[metric], r.metrics[metric]])] for r in rows]
    total = "pooled" if protocol.settings.get("pooled folds") else "mean"
    headers, subtitle = ["model", *protocol.folds, total], "Each fold is named by its first day."
    return ReportTable(f"{metric} by fold ({label})", headers, cells, subtitle)


def _describe_protocol(result: Result, protocol: Protocol) -> str:
    data, repeats = result.get_input(protocol), protocol.facts.repeats or 1
    event_noun = "interaction" if protocol.facts.lowest is None else "rating"
    counts = {event_noun: data.ratings, "user": data.users, "item": data.items}
    sizes = ", ".join(format_count(n, noun) for noun, n in counts.items() if n is not None)
    split = "given test file" if protocol.split == "given" else protocol.split
    line = f"{data.name}: {sizes}; {split}, seed {result.seed}"
    return line + (f", {repeats:.0f} repeats." if repeats > 1 else ".")


def _describe_method(protocol: Protocol, group: str, has_gain: bool) -> str:
    facts, threshold = protocol.facts, protocol.facts.relevant
    relevant = "a test item" if threshold is None else f"a test rating of {threshold:g} or more"
    if group == "0/1":
        return f"Relevant means {relevant}."
    if group == "top-k accuracy" and facts.candidates is not None:
        items = format_count(facts.candidates, "item")
        if facts.negatives is not None:
            items = f"sampled: each such item and {format_count(facts.negatives, 'negative')}"
        subjects = format_count(facts.ranked_users or 0, "user")
        subjects += " per fold" * ((facts.folds or 1) > 1)
        if facts.queries is not None:
            subjects = f"{format_count(facts.queries, 'query')} of {subjects},"
        return f"{subjects} with {relevant}; {items} ranked."
    return "Gain is over the global mean's RMSE." if has_gain else ""


def _describe_significance(ranking: MetricRanking) -> str:
    if ranking.is_won_by_tie_breaking:
        return f"{BEST_MARK} best, but most of its top-k lists end in a randomly broken tie."
    has_seeds = any(ranking.metric in row.samples for row in ranking.rows)
    test = "paired bootstrap" + " and seeds" * has_seeds
    if ranking.tied:
        return f"{BEST_MARK} best; {TIE_MARK} not significantly different ({test}, Holm, 5%)."
    p_value = "p < 0.001" if ranking.max_p_value < 0.001 else f"p = {ranking.max_p_value:.3f}"
    return f"{BEST_MARK} beats every other model ({p_value}; {test}, Holm)."


def _describe_extra_seeds(rows: list[Row], repeats: float) -> list[str]:
    by_seeds: dict[int, list[str]] = {}
    for row in rows:
        if row.seeds > repeats:
            by_seeds.setdefault(row.seeds, []).append(row.spec)
    means = "; ".join(f"{n} seeds for {join_names(specs, 4)}" for n, specs in by_seeds.items())
    return [f"Values are means of {means}."] if means else []
