"""Read markets and query streams from bid and query files, or from a bipartite graph."""

import io
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy import io as scipy_io
lazy from scipy import sparse

from matchmark._util.arrays import Array, Floats, Indexes, read_only
from matchmark.ads.data.config import AdConfig
from matchmark.ads.data.market import MAX_BIDS, Market, Workload
from matchmark.errors import InputError
from matchmark.readers.ads.forecasts import attach_graph_forecast, attach_query_forecast
from matchmark.readers.ads.impressions import ADVERTISER_ALIASES, read_impressions, read_roles
from matchmark.readers.formats.header import normalize_name
from matchmark.readers.storage.text import read_text
from matchmark.readers.table.column import Column
from matchmark.readers.table.sources import read_lines, read_table
from matchmark.readers.table.table import Table

_BID_ROLES = {
    "advertiser": ADVERTISER_ALIASES,
    "keyword": ("keyword keywords keywordid", "query searchterm term phrase"),
    "bid": ("bid bidvalue bidamount bidprice maxbid maxcpc", "cpc price"),
    "budget": ("budget totalbudget dailybudget budgetamount",),
    "click rate": ("ctr clickrate clickthroughrate clickprobability clickprob pclick pctr", "rate"),
}
_QUERY_HEADERS = ("query", "queries", "keyword", "keywords", "searchterm", "searchquery")
_MAX_NODES = 10_000_000


def read_workloads(config: AdConfig) -> Iterator[tuple[str, Workload]]:
    forecast = None if config.forecast_is_known else config.forecast
    if config.bids is not None:
        name = Path(config.bids).name if isinstance(config.bids, str | Path) else "bids"
        workload = read_workload(config.bids, config.queries)
        if forecast is not None:
            workload = attach_query_forecast(workload, _read_queries(forecast, workload.market))
        yield name, workload
    if config.graph is not None:
        workload = read_graph(config.graph, config.weights)
        if forecast is not None:
            if not isinstance(forecast, str):
                raise InputError("--forecast must be a Matrix Market file when --graph is given")
            forecast_graph = read_graph(Path(forecast), config.weights)
            workload = attach_graph_forecast(workload, forecast_graph, forecast)
        yield config.graph.name, workload
    if (log := config.impressions) is not None:
        name = Path(log).name if isinstance(log, str) else "impressions"
        yield name, read_impressions(log, config.capacities, forecast)


def read_workload(bids: Any, queries: Any) -> Workload:
    """Read `bids` and `queries`, each a path or a DataFrame. Keywords match by exact text."""
    market, notes = _read_market(read_table(bids, _BID_ROLES))
    stream = _read_queries(queries, market)

    codes = {keyword: code for code, keyword in enumerate(market.keywords)}
    unknown = [text for text in stream.texts if text not in codes]
    folded = {_fold_text(keyword) for keyword in market.keywords}
    if near_matches := [text for text in unknown if _fold_text(text) in folded]:
        notes.append(f"{near_matches[0]!r} is not an exact keyword ({len(near_matches):,} such).")
    codes |= {text: code for code, text in enumerate(unknown, len(codes))}
    starts = np.pad(market.starts, (0, len(unknown)), mode="edge")
    market = replace(market, keywords=tuple(codes), starts=read_only(starts, np.int64))
    keywords = np.array([codes[text] for text in stream.texts], np.int32)
    return Workload(market, keywords[stream.codes], tuple(notes))


def _read_queries(queries: Any, market: Market) -> Column:
    # A first line that has bids is a query, even if it matches a header alias.
    is_file = isinstance(queries, str | Path)
    bid_keywords = set(map(normalize_name, market.keywords)) if is_file else set()
    headers = " ".join(name for name in _QUERY_HEADERS if name not in bid_keywords)
    return read_lines(queries, [headers], "query")


def _fold_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split())


def _read_market(table: Table) -> tuple[Market, list[str]]:
    (advertiser, keyword, bid, budget, *rate), notes = read_roles(table, 4, "bids")
    advertiser.reject_totals_row()
    (advertisers, names), (keywords, keyword_names) = advertiser.to_ids(), keyword.to_ids()
    budgets, budget_rows = _parse_budgets(budget, advertisers, names)
    index = table.find("click rate")
    in_percent = bool(table.header and index is not None and "%" in table.header[index])
    rates = _parse_click_rates(rate[0], in_percent) if rate else 1.0
    _reject_near_duplicates(advertiser, budgets)
    market = Market.from_arrays(
        budgets,
        advertisers,
        keywords,
        bid.numbers(),
        rates,
        advertiser_names=names,
        keyword_names=keyword_names,
        locate_bid=bid.locate_row,
        locate_budget=lambda advertiser: budget.locate_row(int(budget_rows[advertiser])),
    )
    return market, notes


def _reject_near_duplicates(column: Column, budgets: Floats) -> None:
    """A typo in a name would give its advertiser a second budget."""
    first_names: dict[tuple[str, float], str] = {}
    for code, (name, budget) in enumerate(zip(column.texts, budgets.tolist(), strict=True)):
        if (first := first_names.setdefault((_fold_text(name), budget), name)) != name:
            reason = f"looks like {first!r} and has its budget; use identical or distinct names"
            column.reject_rows(column.codes == code, reason)


def _parse_click_rates(column: Column, in_percent: bool) -> Floats:
    """With `in_percent`, as under the header `CTR (%)`, 0.5 means 0.005."""
    needs_scaling = np.array([in_percent and not text.endswith("%") for text in column.texts])
    rates = (column.parse_distinct_numbers() / np.where(needs_scaling, 100, 1))[column.codes]
    column.reject_rows(np.isnan(rates), "is missing")
    return rates


def _parse_budgets(column: Column, advertisers: Indexes, names: list[str]) -> tuple[Floats, Array]:
    """Return each advertiser's budget and its first row. Other rows may repeat the budget."""
    amounts = column.numbers()
    order = np.lexsort((np.isnan(amounts), advertisers))
    rows = order[np.searchsorted(advertisers[order], np.arange(len(names)))]
    if (differs := ~np.isnan(amounts) & (amounts != amounts[rows][advertisers])).any():
        row = int(differs.argmax())
        budget, name = amounts[rows[advertisers[row]]], names[advertisers[row]]
        column.reject_row(row, f"differs from the {budget:.15g} that {name!r} already has")
    return amounts[rows], rows


def read_graph(path: Path, weights: str | None = None) -> Workload:
    """Read Matrix Market rows as queries, and columns as advertisers with a budget of 1.

    With `weights="use"` the graph is an impression log, whose values are the entries.
    """
    text = read_text(path).strip() + b"\n"
    try:
        n_rows, n_columns, n_edges, *_ = scipy_io.mminfo(io.BytesIO(text))
        if n_edges > MAX_BIDS or not all(0 < n <= _MAX_NODES for n in (n_rows, n_columns)):
            limits = f"1 to {_MAX_NODES:,} nodes per side, and up to {MAX_BIDS:,} edges"
            raise InputError(f"{path}: a graph must have {limits}")
        edges = sparse.coo_array(scipy_io.mmread(io.BytesIO(text), spmatrix=False))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: invalid Matrix Market file: {error}") from None
    rows = [f"row {row + 1}" for row in range(n_rows)]
    edges.eliminate_zeros()
    if weights is None and (edges.data != edges.data[:1]).any():
        raise InputError(
            f"{path}: its entries differ, so give --weights use to make each the value of its "
            "match, or --weights ignore to count matches"
        )
    if weights == "use" and np.iscomplexobj(edges.data):
        raise InputError(f"{path}: --weights use requires real entries, got complex ones")
    entries = edges.data.astype(np.float64) if weights == "use" else np.ones(edges.nnz)
    # Duplicate entries with equal values are one edge.
    edge_keys = edges.row.astype(np.int64) * n_columns + edges.col
    order = np.argsort(edge_keys, kind="stable")
    is_new_edge = np.diff(edge_keys[order], prepend=-1) != 0
    order = order[is_new_edge | (np.diff(entries[order], prepend=0) != 0)]
    row, column, values = edges.row[order], edges.col[order], entries[order].round(6)
    market = Market.from_arrays(
        np.ones(n_columns),
        column,
        row,
        values,
        costs=1 if weights == "use" else None,
        keyword_names=rows,
        locate_bid=lambda edge: f"{path}, row {row[edge] + 1}, column {column[edge] + 1}",
    )
    notes = ["The entries are rounded to six decimals."] if (values != entries[order]).any() else []
    notes += ["The weights are ignored: every match counts 1."] * (weights == "ignore")
    return Workload(market, np.arange(n_rows, dtype=np.int32), tuple(notes))
