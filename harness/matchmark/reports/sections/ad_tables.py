"""The tables of the ad track: learners, ratios, forecast errors and traces."""

from itertools import zip_longest

from matchmark._util.text import format_count
from matchmark.reports.document import ReportTable
from matchmark.reports.sections import ad_text
from matchmark.reports.sections.ad_class_tables import build_class_summary, build_class_tables
from matchmark.reports.sections.ad_text import format_money, format_outcome, format_ratio
from matchmark.reports.sections.common import build_failure_table, format_time
from matchmark.results.analysis import standings
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row

_MAX_DETAILED_INPUTS = 3
_LOSS_NOTE = "The last columns are the revenue lost to learning the rates, and to allocation."


def build_ad_tables(result: Result, details: bool = True) -> list[ReportTable]:
    """Without `details`, many inputs are summarised by class."""
    if not (protocols := result.get_protocols("ads")):
        return []
    rows = [row for row in result.rows if row.track == "ads"]
    traces = [_build_trace_table(result, row) for row in rows if row.ads and row.ads.trace]
    tables = (_build_detailed_tables if details else _build_compact_tables)(result, protocols, rows)
    tables[0].notes.extend(ad_text.build_policy_notes(rows))
    tables += filter(None, (_build_forecast_table(result, protocol) for protocol in protocols))
    if failed := {f"{row.spec} on {row.input}": row for row in rows if row.status != "ok"}:
        tables.append(build_failure_table("policy", failed))
    return traces + tables


def _build_detailed_tables(
    result: Result, protocols: list[Protocol], rows: list[Row]
) -> list[ReportTable]:
    n_inputs = len({protocol.input for protocol in protocols})
    by_learner = standings.group_rows_by_learner(result)
    has_few_inputs = n_inputs <= _MAX_DETAILED_INPUTS
    tables = [_build_learner_table(result)] if len(by_learner) > 1 else []
    if has_few_inputs or _has_learning(rows):
        by_input = [_build_input_table(result, protocol) for protocol in protocols]
    else:
        by_input = [_build_ratio_table(result, protocols, rows)]
    by_class: list[ReportTable] = []
    for learner, learner_rows in by_learner.items() if n_inputs > 1 else ():
        suffix = f" (ctr={learner})" * (len(by_learner) > 1)
        by_class += filter(None, [build_class_summary(result, learner_rows, suffix)])
        by_class += build_class_tables(result, learner_rows, suffix)
    return tables + (by_input + by_class if has_few_inputs else by_class + by_input)


def _build_compact_tables(
    result: Result, protocols: list[Protocol], rows: list[Row]
) -> list[ReportTable]:
    if len(standings.group_rows_by_learner(result)) > 1:
        return [_build_learner_table(result)]
    if (main := _get_main_protocols(result)) == protocols:
        return [_build_input_table(result, protocol) for protocol in protocols]
    tables = [_build_input_table(result, protocol) for protocol in main if _has_learning(rows)]
    if not (summary := build_class_summary(result, rows)):
        return [*tables, _build_ratio_table(result, protocols, rows)]
    for protocol in protocols:
        data = result.get_input(protocol)
        summary.notes.extend(protocol.major_warnings)
        summary.notes.extend(f"{data.name}: {note}" for note in data.notes if data.realistic)
    return [*tables, summary]


def _has_learning(rows: list[Row]) -> bool:
    return any("learning-loss" in row.metrics for row in rows)


def _get_main_protocols(result: Result) -> list[Protocol]:
    """All of them if there are few inputs, and otherwise those of the main inputs."""
    protocols = result.get_protocols("ads")
    main = {data.name for data in standings.get_main_inputs(result)}
    has_few_inputs = len({protocol.input for protocol in protocols}) <= _MAX_DETAILED_INPUTS
    return [protocol for protocol in protocols if has_few_inputs or protocol.input in main]


def _describe_setup(result: Result, protocols: list[Protocol], rows: list[Row]) -> str:
    return f"{ad_text.describe_rules(result, protocols)}.{ad_text.describe_trials(rows)}"


def _build_loss_columns(rows: list[Row]) -> dict[str, list[str]]:
    return {
        cause: [format_money(row.metrics.get(f"{cause}-loss")) for row in rows]
        for cause in ("learning", "allocation")
    }


def _build_learner_table(result: Result) -> ReportTable:
    protocols = _get_main_protocols(result)
    inputs = {protocol.input: result.get_input(protocol) for protocol in protocols}
    pairs = [(p.learner or "", row) for p in protocols for row in result.get_rows(p) if row.ads]
    pairs.sort(key=lambda pair: (list(inputs).index(pair[1].input), -pair[1].metrics["revenue"]))
    rows = [row for _, row in pairs]
    title, columns = "Click-rate learners", {"learner": [learner for learner, _ in pairs]}
    for header, preposition, cells in (
        ("policy", "with", [row.spec for row in rows]),
        ("input", "on", [row.input for row in rows]),
    ):
        if len(set(cells)) == 1:
            title += f" {preposition} {cells[0]}"
        else:
            columns[header] = cells
    text_columns = tuple(range(len(columns)))
    columns["ratio"] = list(map(format_outcome, rows))
    columns["95% interval"] = list(map(ad_text.format_interval, rows))
    columns |= _build_loss_columns(rows)
    notes = [_LOSS_NOTE]
    for name, data in inputs.items():
        learning = [row for row in rows if row.input == name and "learning-loss" in row.metrics]
        sentences = [data.about, *map(ad_text.describe_optimum, learning[:1]), *data.notes]
        notes += [f"{name}: {' '.join(filter(None, sentences))}"] * any(sentences)
    notes += {d.identity: d.message for p in protocols for d in p.diagnostics}.values()
    subtitle = _describe_setup(result, protocols, rows)
    return ReportTable.from_columns(title, columns, subtitle, notes, text_columns)


def _build_input_table(result: Result, protocol: Protocol) -> ReportTable:
    data = result.get_input(protocol)
    rows = [row for row in result.get_rows(protocol) if row.ads]
    rows.sort(key=lambda row: -row.metrics["revenue"])
    columns = {
        "policy": [row.spec for row in rows],
        "revenue": [format_money(row.metrics["revenue"]) for row in rows],
        "ratio": list(map(format_outcome, rows)),
        "95% interval": list(map(ad_text.format_interval, rows)),
        "guarantee": [format_ratio(row.ads.guarantee if row.ads else None) for row in rows],
    }
    if rows and "pacing-gap" in rows[0].metrics:
        columns["out-early"] = [f"{round(row.metrics['out-early'], 1):,.12g}" for row in rows]
        columns["pacing-gap"] = [format_ratio(row.metrics["pacing-gap"]) for row in rows]
    notes = [*map(ad_text.describe_optimum, rows[:1]), *data.notes, *protocol.warnings]
    if _has_learning(rows[:1]):
        columns |= _build_loss_columns(rows)
        notes.append(_LOSS_NOTE)
    else:
        columns["time"] = [format_time(row.seconds["simulate"], row.cached) for row in rows]
    columns = {h: cells for h, cells in columns.items() if h == "policy" or set(cells) - {"-"}}
    subtitle = f"{data.about or ''} {format_count(data.advertisers or 0, 'advertiser')}, ".lstrip()
    subtitle += f"{format_count(data.queries or 0, 'query')}; "
    subtitle += _describe_setup(result, [protocol], rows)
    return ReportTable.from_columns(f"Competitive ratios on {data.name}", columns, subtitle, notes)


def _build_ratio_table(result: Result, protocols: list[Protocol], rows: list[Row]) -> ReportTable:
    columns = [{row.spec: format_outcome(row) for row in result.get_rows(p)} for p in protocols]
    specs = dict.fromkeys(row.spec for row in rows)
    cells = [[spec, *(column.get(spec, "-") for column in columns)] for spec in specs]
    solved = [next((row for row in result.get_rows(p) if row.ads), None) for p in protocols]
    cells.append(["optimum", *(format_money(r.metrics["optimum"] if r else None) for r in solved)])
    facts = [row.ads if row else None for row in solved]
    kinds = ("-" if not ads else "exact" if ads.optimum_exact else "upper bound" for ads in facts)
    cells.append(["which is", *kinds])
    notes = [warning for protocol in protocols for warning in protocol.warnings]
    for data in map(result.get_input, protocols):
        if description := " ".join(filter(None, [data.about, *data.notes])):
            notes.append(f"{data.name}: {description}")
    subtitle = f"Revenue over the offline optimum; {_describe_setup(result, protocols, rows)}"
    headers = ["policy", *(protocol.input for protocol in protocols)]
    return ReportTable("Competitive ratios", headers, cells, subtitle, notes, footer_rows=2)


def _build_forecast_table(result: Result, protocol: Protocol) -> ReportTable | None:
    rows = result.get_rows(protocol)
    charts = {row.spec: row.charts["forecast"] for row in rows if "forecast" in row.charts}
    ratios = {spec: dict(zip(chart.x, chart.y, strict=True)) for spec, chart in charts.items()}
    errors = sorted({error for chart in charts.values() for error in chart.x})
    cells = [[spec, *(format_ratio(ratios[spec].get(e)) for e in errors)] for spec in ratios]
    if baseline := standings.find_forecast_baseline(rows):
        cells.append([baseline.spec, *[format_outcome(baseline)] * len(errors)])
    headers = ["policy", *(f"{error:.3f}" for error in errors)]
    rules = ad_text.describe_rules(result, [protocol])
    subtitle = f"The error is the fraction of the forecast on the wrong keywords; {rules}."
    title = f"Ratio by forecast error on {protocol.input}"
    return ReportTable(title, headers, cells, subtitle) if charts else None


def _build_trace_table(result: Result, row: Row) -> ReportTable:
    assert row.ads is not None
    cells = []
    for number, step in enumerate(row.ads.trace, start=1):
        budgets = [f"{name} {amount:.12g}" for name, amount in step.left.items()]
        columns = [f"{number}. {step.query}"], step.offers, step.shown or ["-"], budgets
        cells += [list(line) for line in zip_longest(*columns, fillvalue="")]
    n_steps, total = len(row.ads.trace), result.get_input(row).queries or 0
    subtitle = "The first trial." if row.samples else ""
    notes = [f"These are the first {n_steps} of {total:,} queries."] if total > n_steps else []
    title, headers = f"{row.spec} on {row.input}", ["query", "offers", "choice", "budgets left"]
    return ReportTable(title, headers, cells, subtitle, notes, text_columns=(0, 1, 2, 3))
