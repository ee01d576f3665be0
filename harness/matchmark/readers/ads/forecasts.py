"""Attach a past query stream to a workload as its forecast, in the workload's indexes."""

from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Floats, read_only
from matchmark._util.text import format_count
from matchmark.ads.data.market import Forecast, Market, Workload
from matchmark.errors import InputError
from matchmark.readers.table.column import Column


def attach_query_forecast(workload: Workload, forecast: Column) -> Workload:
    """Queries that are not keywords of the market map to one extra keyword with no bids."""
    market, n_keywords = workload.market, workload.market.n_keywords
    codes = {keyword: code for code, keyword in enumerate(market.keywords)}
    keywords = np.array([codes.get(text, n_keywords) for text in forecast.texts], np.int32)
    counts = np.bincount(keywords[forecast.codes], minlength=n_keywords + 1)
    if not (counts[:n_keywords] * workload.counts * np.diff(market.starts)).any():
        raise InputError(
            f"{forecast.locate_row(0)}: the forecast has no query with bids in common with the "
            f"stream; its first query is {forecast.texts[forecast.codes[0]]!r}"
        )
    starts = read_only(np.pad(market.starts, (0, 1), mode="edge"), np.int64)
    extended = replace(market, keywords=(*market.keywords, ""), starts=starts)
    return workload.with_forecast(Forecast(extended, read_only(counts, np.float64)))


def attach_graph_forecast(workload: Workload, forecast: Workload, name: str) -> Workload:
    """Both graphs have the same advertisers. Rows with equal entries are one query type."""
    current, past = workload.market, forecast.market
    if past.n_advertisers != current.n_advertisers:
        actual, expected = format_count(past.n_advertisers, "column"), current.n_advertisers
        raise InputError(f"{name}: the forecast has {actual}, and the graph {expected:,}")
    if not np.intersect1d(current.bidders, past.bidders).size:
        raise InputError(f"{name}: the forecast has no advertiser in common with the graph")
    if current.is_impression_log:
        return workload.with_forecast(forecast.to_forecast())
    combined = replace(
        current,
        keywords=(*current.keywords, *(f"earlier {row}" for row in past.keywords)),
        starts=read_only(np.append(current.starts, current.starts[-1] + past.starts[1:]), np.int64),
        bidders=read_only(np.append(current.bidders, past.bidders), np.int32),
        bid_micros=read_only(np.append(current.bid_micros, past.bid_micros), np.int64),
        known_rates=read_only(np.append(current.click_rates, past.click_rates), np.float64),
    )
    counts = _redistribute_counts(combined, forecast.counts.astype(np.float64))
    return workload.with_forecast(Forecast(combined, read_only(counts, np.float64)))


def _redistribute_counts(combined: Market, past_counts: Floats) -> Floats:
    """Divide each past row's count evenly among the current rows equal to it, if any."""
    pairs = np.column_stack([combined.bidders, combined.bid_micros])
    entries = np.split(pairs, combined.starts[1:-1])
    type_codes: dict[bytes, int] = {}
    row_types = np.array([type_codes.setdefault(row.tobytes(), len(type_codes)) for row in entries])
    current, past = np.split(row_types, [combined.n_keywords - len(past_counts)])
    type_sizes = np.bincount(current, minlength=len(type_codes))
    fractions = np.bincount(past, past_counts, len(type_codes))[current] / type_sizes[current]
    return np.append(fractions, past_counts * (type_sizes[past] == 0))
