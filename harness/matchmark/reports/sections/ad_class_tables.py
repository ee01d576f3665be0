"""Each ad policy's worst ratio by class of input, beside its guarantee."""

from matchmark._util.text import join_names
from matchmark.reports.document import ReportTable
from matchmark.reports.sections import ad_text
from matchmark.results.analysis.standings import WorstRatio, rank_worst_ratios
from matchmark.results.result import Result
from matchmark.results.schema import AdClass, Row

_CLASS_DEFINITIONS: dict[AdClass, str] = {
    "small bids": "No bid is over 5% of its budget",
    "equal small bids": "All bids are the same, and none is over 5% of its budget",
    "matching": "Each advertiser takes one query",
    "any bids": "A bid may be as large as its budget",
    "impression logs": "Each impression has its own values",
}


def build_class_summary(result: Result, rows: list[Row], suffix: str = "") -> ReportTable | None:
    """A column for each class and each realistic market. The first column sets the order."""
    if not (classes := rank_worst_ratios(result, rows)):
        return None
    realistic = [data for data in result.inputs if data.realistic]
    headers = ["policy", *classes, *(data.name for data in realistic)]
    markets = [[WorstRatio(r, None) for r in rows if r.input == data.name] for data in realistic]
    grid = [{worst.row.spec: worst for worst in column} for column in (*classes.values(), *markets)]
    specs = dict.fromkeys(spec for column in grid for spec in column)
    cells = [[spec, *(_format_cell(column.get(spec)) for column in grid)] for spec in specs]

    keys = {row.protocol_key for row in rows}
    rules = ad_text.describe_rules(result, [p for p in result.protocols if p.protocol_key in keys])
    subtitle = f"{rules}."
    subtitle += "".join(f" {data.name} is a realistic market." for data in realistic if data.spec)
    notes = _describe_margin([w.row for column in grid for w in column.values()], len(specs))
    title = f"Worst ratio to the optimum by class of input (guarantee in brackets){suffix}"
    return ReportTable(title, headers, cells, subtitle, notes, tuple(range(len(headers))))


def _format_cell(worst: WorstRatio | None) -> str:
    if worst is None or "ratio" not in worst.row.metrics:
        return worst.row.status if worst and not worst.row.ads else "-"
    guarantee = f" ({ad_text.format_guarantee(worst.guarantee)})" if worst.guarantee else ""
    return f"{worst.ratio:.3f}{guarantee}"


def _describe_margin(rows: list[Row], n_policies: int) -> list[str]:
    intervals = [(row.spec, *row.intervals["ratio"]) for row in rows if "ratio" in row.intervals]
    if not intervals:
        return []
    specs = dict.fromkeys(spec for spec, _, _ in intervals)
    scope = "" if len(specs) == n_policies else f" of {join_names(specs)}"
    margin = max(high - low for _, low, high in intervals) / 2
    return [f"The 95% intervals{scope} are within +/-{margin:.3f}."]


def build_class_tables(result: Result, rows: list[Row], suffix: str) -> list[ReportTable]:
    """A table for each class, which names the input with each worst ratio."""
    tables = []
    for name, ratios in rank_worst_ratios(result, rows).items():
        columns = {
            "policy": [row.spec for row, _ in ratios],
            "worst": [ad_text.format_outcome(row) for row, _ in ratios],
            "95% interval": [ad_text.format_interval(row) for row, _ in ratios],
            "guarantee": [ad_text.format_ratio(guarantee) for _, guarantee in ratios],
            "on input": [row.input for row, _ in ratios],
        }
        inputs = join_names(i.name for i in result.inputs if name in i.classes and not i.realistic)
        title = f"Worst ratio for {name}{suffix}"
        subtitle = f"{_CLASS_DEFINITIONS[name]}: {inputs}."
        tables.append(ReportTable.from_columns(title, columns, subtitle, text_columns=(0, 4)))
    for table in tables[:1]:
        table.notes.append(
            "The true competitive ratio is at most the worst one measured. A guarantee is shown "
            "only if its proof covers the class, and every input here meets its assumptions."
        )
    return tables
