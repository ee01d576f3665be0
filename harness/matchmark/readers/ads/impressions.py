"""Read impression logs: each impression's value per advertiser, and advertiser capacities."""

from dataclasses import replace
from typing import Any

import numpy as np

from matchmark._util.arrays import Indexes
from matchmark._util.text import format_count
from matchmark.ads.data.market import Forecast, Market, Workload
from matchmark.ads.data.money import to_micros
from matchmark.errors import InputError
from matchmark.readers.table.column import Column
from matchmark.readers.table.sources import read_table
from matchmark.readers.table.table import Table

ADVERTISER_ALIASES = (
    "advertiser advertiserid advertisername bidder bidderid",
    "campaign campaignid account accountid",
)
_LOG_ROLES = {
    "impression": ("impression impressionid impid", "request requestid auction auctionid"),
    "advertiser": ADVERTISER_ALIASES,
    "value": ("value values", "weight revenue bid"),
    "cost": ("cost costs",),
}
_CAPACITY_ROLES = {"advertiser": ADVERTISER_ALIASES, "capacity": ("capacity capacities budget",)}


def read_impressions(impressions: Any, capacities: Any, earlier: Any = None) -> Workload:
    """Each argument is a path or a DataFrame. Impressions arrive in order of their first rows."""
    table = read_table(capacities, _CAPACITY_ROLES)
    (advertiser, capacity), notes = read_roles(table, 2, "capacities")
    codes, names = advertiser.to_ids()
    advertiser.reject_totals_row()
    advertiser.reject_rows(codes != np.arange(len(codes)), "already has a capacity")
    amounts = capacity.numbers()
    to_micros(amounts, "capacity", capacity.locate_row)

    columns, log_notes = read_roles(read_table(impressions, _LOG_ROLES), 3, "impressions")
    advertisers = columns[1].find_indexes(names)
    columns[1].reject_rows(advertisers < 0, "has no capacity")
    market = _build_market(columns, advertisers, names, capacity)
    if len(columns) == 3:
        reason = "is not an integer; a monetary budget requires a cost column"
        capacity.reject_rows(amounts % 1 != 0, reason)
    notes += log_notes

    if earlier is not None:
        past, forecast_notes = read_roles(read_table(earlier, _LOG_ROLES), 3, "forecast")
        if len(past) != len(columns):
            raise InputError(f"{past[0].locate_row(0)}: expected costs in both log and forecast")
        advertisers = past[1].find_indexes(names)
        if not np.isin(advertisers, market.bidders).any():
            past[1].reject_row(0, "is not in the log, nor is any other advertiser of the forecast")
        if n_unknown := int((advertisers < 0).sum()):
            notes.append(f"{format_count(n_unknown, 'row')} of the forecast not used: no capacity.")
        past_market = _build_market(past, advertisers, names, capacity)
        market = replace(market, forecast=Forecast(past_market, np.ones(past_market.n_keywords)))
        notes += forecast_notes
    return Workload(market, np.arange(market.n_keywords, dtype=np.int32), tuple(notes))


def _build_market(
    log: list[Column], advertisers: Indexes, names: list[str], capacity: Column
) -> Market:
    impression, _, value, *cost = log
    impression.reject_totals_row()
    (codes, ids), is_known = impression.to_ids(), advertisers >= 0
    return Market.from_arrays(
        capacity.numbers(),
        advertisers[is_known],
        codes[is_known],
        value.numbers()[is_known],
        costs=cost[0].numbers()[is_known] if cost else 1.0,
        advertiser_names=names,
        keyword_names=ids,
        locate_bid=value.locations.take(is_known).locate_row,
        locate_budget=capacity.locate_row,
    )


def read_roles(table: Table, n_required: int, description: str) -> tuple[list[Column], list[str]]:
    """Return the column of each role, and notes. The first `n_required` roles are required."""
    labels, notes = list(table.roles), list(table.notes)
    if table.header:
        indexes = [table.require(role) for role in labels[:n_required]]
        indexes += [index for index in map(table.find, labels[n_required:]) if index is not None]
        ignored = [name for index, name in enumerate(table.header) if name and index not in indexes]
        if ignored:
            columns = format_count(len(ignored), "column")
            notes.append(f"{columns} of the {description} not used: {', '.join(ignored)}.")
    elif n_required <= table.width <= len(labels):
        indexes = list(range(table.width))
        notes.append(f"No header: assumed the columns {', '.join(labels[: table.width])}.")
    else:
        expected = ", ".join(labels[:n_required])
        expected += "".join(f", and optionally {label}" for label in labels[n_required:][:1])
        raise InputError(f"{table.name}: the {description} must have the columns {expected}")
    return table.read(indexes, labels[: len(indexes)]), notes
