"""The tables that only the page has."""

from collections import Counter

from matchmark.rec.data.slices import COUNT_BINS, get_slice_name
from matchmark.reports.document import ReportTable
from matchmark.reports.sections.common import format_metric
from matchmark.results.analysis.leaders import rank_rows
from matchmark.results.result import Result
from matchmark.results.schema import Input, Row

BIN_LABELS = ["0", *list(COUNT_BINS.values())[1:]]
_NETFLIX_RMSE = {
    "Grand Prize": "0.8563",
    "latent factors with biases": "0.89",
    "latent factors": "0.90",
    "CF with baselines and learned weights": "0.91",
    "basic collaborative filtering (CF)": "0.94",
    "Netflix's own system": "0.9514",
    "movie mean": "1.0533",
    "user mean": "1.0651",
    "global mean": "1.1296",
}
NETFLIX_TABLE = ReportTable(
    "Other data, quoted: the Netflix Prize ladder",
    ["method", "rmse", "gain"],
    [
        [method, rmse, f"{1 - float(rmse) / float(_NETFLIX_RMSE['global mean']):.1%}"]
        for method, rmse in _NETFLIX_RMSE.items()
    ],
    "Not measured here. These are on Netflix's data, as quoted in the lectures that go with "
    "Mining of Massive Datasets (Leskovec, Rajaraman and Ullman).",
    ["Compare the order of the methods with ours, and not the values."],
    quoted=True,
)


def get_sliced_metrics(rows: list[Row]) -> list[str]:
    return list({name: None for row in rows for values in row.slices.values() for name in values})


def get_slice_values(row: Row, side: str, metric: str) -> list[float | None]:
    """`metric` in each count bin of the users or of the items."""
    names = (get_slice_name(side, index) for index in range(len(COUNT_BINS)))
    return [row.slices.get(name, {}).get(metric) for name in names]


def build_slice_tables(result: Result, rows: list[Row]) -> list[ReportTable]:
    """Each sliced metric, by user activity and by item popularity."""
    tables = []
    for metric in get_sliced_metrics(rows):
        ranked = rank_rows(result.metrics, rows, metric)
        for side in ("users", "items"):
            values = {row.spec: get_slice_values(row, side, metric) for row in ranked}
            cells = [[spec, *map(format_metric, values[spec])] for spec in values]
            title = f"{metric} for {side}, by their number of training ratings"
            tables.append(ReportTable(title, ["model", *BIN_LABELS], cells))
    return tables


def build_audit_tables(rows: list[Row]) -> list[ReportTable]:
    rates = list(dict.fromkeys(rate for row in rows for rate in row.audit))
    cells = [
        [row.spec, *(f"{row.audit[rate]:.1%}" if rate in row.audit else "-" for rate in rates)]
        for row in rows
        if row.audit
    ]
    subtitle = (
        "The fractions of predictions that were a fallback, or were clipped; of top-k lists whose "
        "cutoff falls in a tie; and of recommended items that have one rating."
    )
    return [ReportTable("Audit rates", ["model", *rates], cells, subtitle)] if cells else []


def build_input_tables(inputs: list[Input]) -> list[ReportTable]:
    """The purpose of each named ad input, if the result records it."""
    cells = [[data.name, ", ".join(data.classes), data.about] for data in inputs if data.about]
    headers = ["input", "classes", "about"]
    return [ReportTable("The inputs", headers, cells, text_columns=(0, 1, 2))] if cells else []


def build_parameter_tables(rows: list[Row]) -> list[ReportTable]:
    tables = []
    for track, kind in (("rec", "model"), ("ads", "policy")):
        locations: dict[tuple[str, str], list[str]] = {}
        for row in rows:
            if row.track == track and (row.status == "ok" or row.metrics):
                values = ", ".join(f"{key}={value}" for key, value in row.parameters.items())
                locations.setdefault((row.spec, values), []).append(f"{row.input}, {row.split}")
        variants = Counter(spec for spec, _ in locations)  # tuning selects separately on each split
        cells = [
            [spec, (values or "none") + f" (on {'; '.join(labels)})" * (variants[spec] > 1)]
            for (spec, values), labels in locations.items()
        ]
        if cells:
            title = f"Parameters of each {kind}"
            tables.append(ReportTable(title, [kind, "parameters"], cells, text_columns=(0, 1)))
    return tables


def build_protocol_table(result: Result) -> ReportTable:
    versions = ", ".join(map(" ".join, result.versions.items()))
    cells = [["seed", str(result.seed)], ["versions", versions]]
    for data in result.inputs:
        hashes = [f"{table} SHA-256 {digest[:16]}" for table, digest in data.hashes.items()]
        cells.append([data.name, "; ".join([*hashes, *data.notes])])
    for protocol in result.protocols:
        settings = [f"{k}: {str(v)[:48]}" for k, v in protocol.settings.items() if v is not None]
        cells.append([f"{protocol.input}, {protocol.split}", "; ".join(settings)])
    title = "Inputs, settings and versions"
    return ReportTable(title, ["name", "value"], cells, text_columns=(0, 1))
