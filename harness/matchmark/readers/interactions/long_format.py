"""Read a long-format table: one event per row."""

import re
from collections.abc import Container

import numpy as np

from matchmark._util.arrays import Flags, Floats
from matchmark._util.text import format_count, get_basename
from matchmark._util.threads import parallel
from matchmark.errors import InputError
from matchmark.readers.config import ReadConfig
from matchmark.readers.interactions import details, feedback
from matchmark.readers.interactions.event_log import EventLog
from matchmark.readers.interactions.rating_validation import reject_sum_row, validate_ratings
from matchmark.readers.interactions.schema_inference import SchemaInferrer
from matchmark.readers.table.column import Column
from matchmark.readers.table.roles import DETAIL_ROLES, format_column_label
from matchmark.readers.table.table import Table

_ANONYMOUS = re.compile(r"(?i)|#?N/A|<NA>|\\N|undefined|\(not set\)|[-?]|-1(\.0)?|anonymous|guest")
_AMBIGUOUS_USERS = ("na", "nan", "null", "none", "unknown")
_INTEGER_ID = re.compile(r"(\d+)(\.0+)?")
_MAX_LISTED_KINDS = 6
_MIN_INFERENCE_ROWS = 20


class _SkippedRows:
    """A mask of the rows that are not events, and a note for each reason."""

    def __init__(self, column: Column, notes: list[str]) -> None:
        self.column, self.notes, self.mask = column, notes, np.zeros(len(column), bool)

    def add(self, mask: Flags, reason: str) -> None:
        if mask.any() and (added := mask & ~self.mask).any():
            first = get_basename(self.column.locate_row(int(added.argmax())))
            rows = format_count(int(added.sum()), "row")
            self.notes.append(f"Skipped {rows} {reason} (the first: {first}).")
            self.mask |= added


def read_log(table: Table, config: ReadConfig, is_test: bool, extends_purchases: bool) -> EventLog:
    inferrer = SchemaInferrer(table, config, is_test, extends_purchases)
    roles = {role: n for role, n in inferrer.infer_schema()._asdict().items() if n is not None}
    header = [format_column_label(name, index) for index, name in enumerate(table.column_names)]
    implicit = config.implicit or "rating" not in roles or "kind" in roles
    has_quantities = not implicit and inferrer.is_purchase_log
    implicit |= has_quantities
    notes = list(table.notes)
    if inferrer.is_positional:
        notes.append(f"No header: assumed the columns {', '.join(roles)}.")
    if not roles.keys() & {"rating", "kind"}:
        notes.append("No rating column: read as implicit feedback.")
    elif has_quantities:
        counts = header[roles["rating"]]
        notes.append(f"No rating column: read as implicit feedback, with '{counts}' as counts.")
    if roles.get("basket") == roles["user"]:
        notes.append(f"No user column: each '{header[roles['user']]}' is a user.")

    negative, unknown = inferrer.find_negative_flags() * implicit, inferrer.find_unknown_flags()
    labels = {n: header[n] for n in negative + unknown}
    labels = {n: role for role, n in roles.items() if role != "time"} | labels
    labels[roles["user"]] = "user"  # it may be the basket too
    if implicit and "rating" in roles:
        labels[roles["rating"]] = "count"
    loaded, times = table.read_with_times(list(labels), roles.get("time"), list(labels.values()))
    columns = dict(zip(labels, loaded, strict=True))
    by_role = {role: columns[n] for role, n in roles.items() if n in columns}
    for n in unknown:
        values_seen = {feedback.BOOLEAN_VALUES.get(text.casefold()) for text in columns[n].texts}
        if values_seen >= {True, False}:
            as_label, all_rows = inferrer.format_advice(label=n), inferrer.format_advice()
            reason = f"'{header[n]}' is boolean, and may mark the positive rows"
            inferrer.reject_table(reason, f"If so, try {as_label}; to count every row, {all_rows}")
    by_role["user"].reject_totals_row()
    if roles["item"] < roles["user"]:
        by_role["item"].reject_totals_row()

    skipped = _SkippedRows(by_role["user"], notes)
    _skip_anonymous(by_role["user"], by_role["item"], implicit, skipped)
    for n in negative:
        skipped.add(feedback.parse_booleans(columns[n]), f"where '{header[n]}' is true")
    if "label" in by_role:
        reason = f"where '{header[roles['label']]}' is not true"
        skipped.add(~feedback.parse_booleans(by_role["label"]), reason)
    values = np.ones(len(skipped.mask))
    if "rating" in by_role:
        values = _read_ratings(by_role["rating"], config, implicit, table.header is None, skipped)
    if "kind" in by_role:
        kinds = by_role["kind"] = by_role["kind"].map_texts(str.casefold)
        weights = feedback.compute_kind_weights(kinds, config.events, is_test)
        values = _apply_weights(kinds, weights, skipped)
    elif "rating" in by_role:
        skipped.add(np.isnan(values), f"with no {by_role['rating'].label}")
        if implicit:
            skipped.add(values == 0, "with a count of 0")
    if skipped.mask.all():
        raise InputError(f"{table.name}: all rows were skipped. {' '.join(notes)}")
    by_role = {role: column for role, column in by_role.items() if role not in ("rating", "label")}
    if skipped.mask.any():
        mask = ~skipped.mask
        kept = parallel(lambda column: column.take(mask), list(by_role.values()))
        by_role = dict(zip(by_role, kept, strict=True))
        values, times = values[mask], times and times.take(mask)
    if not (implicit or is_test) and len(values) >= _MIN_INFERENCE_ROWS and (values == 1).all():
        implicit = True
        notes.append("Every rating is 1: read as implicit feedback.")

    users, items = (_merge_float_ids(by_role[role]) for role in ("user", "item"))
    (user_codes, user_ids), (item_codes, item_ids) = users.to_ids(), items.to_ids()
    log = EventLog(
        table.name, user_codes, item_codes, values, user_ids, item_ids, users.locations.locate_row,
        notes, implicit, time_problem=inferrer.format_time_advice(),
    )  # fmt: skip
    if inferrer.is_positional and not is_test:
        _detect_swapped_ids(log, inferrer)
    if "kind" in by_role:
        log.kinds, log.kind_names = by_role["kind"].codes, by_role["kind"].texts
        roles.pop("rating", None)
    if times is not None:
        try:
            log.times = times.to_seconds()
        except InputError as error:
            log.time_problem = str(error)
            by_role.pop("sequence", None)  # it orders only the events of equal time
    if "basket" in by_role and not (implicit or is_test):
        del by_role["basket"]
        if "basket" in inferrer.named:
            notes.append("Ignored the basket column: explicit ratings have no baskets.")
    _read_details(log, by_role, inferrer.named)
    ignored = DETAIL_ROLES.keys() - by_role.keys()
    log.columns = tuple((role, header[n]) for role, n in roles.items() if role not in ignored)
    return log


def _read_details(log: EventLog, by_role: dict[str, Column], named: Container[str]) -> None:
    """Set the baskets, sequence numbers and prices. Remove an ignored column from `by_role`."""
    if "basket" in by_role:
        log.baskets, log.basket_ids = details.parse_baskets(by_role["basket"])
    if "sequence" in by_role:
        column, is_named = by_role["sequence"], "sequence" in named
        log.sequence_numbers = details.parse_sequence_numbers(column, is_named, log.notes)
        if log.sequence_numbers is None:
            del by_role["sequence"]
    if "price" in by_role:
        log.prices = details.parse_prices(by_role["price"], "price" in named, log.notes)


def _skip_anonymous(users: Column, items: Column, implicit: bool, skipped: _SkippedRows) -> None:
    if implicit:
        skipped.add(items.get_empty_mask(), "with no item")
    non_numeric = [(code, text) for code, text in enumerate(users.texts) if not text.isdecimal()]
    anonymous = [code for code, text in non_numeric if _ANONYMOUS.fullmatch(text)]
    ambiguous = [code for code, text in non_numeric if text.casefold() in _AMBIGUOUS_USERS]
    if ambiguous:
        # Among personal names NA may be a name, unless it has far more rows than any other.
        n_names = sum(not re.search(r"\d", text) for _, text in non_numeric)
        has_names = n_names > len(anonymous + ambiguous)
        n_rows = np.bincount(users.codes)
        threshold = 1.5 * np.delete(n_rows, anonymous + ambiguous).max(initial=0) * has_names
        anonymous += [code for code in ambiguous if n_rows[code] > threshold]
        names = [users.texts[code] for code in ambiguous if code not in anonymous]
        skipped.notes += [f"Read {name!r} as a user's name." for name in names]
    if anonymous:  # a row with neither user nor item may be a totals row, and is rejected later
        skipped.add(np.isin(users.codes, anonymous) & ~items.get_empty_mask(), "with no user")


def _read_ratings(
    column: Column, config: ReadConfig, implicit: bool, is_headerless: bool, skipped: _SkippedRows
) -> Floats:
    column.reject_totals_row()
    column = feedback.clear_sentinels(column, config.unrated)
    values = column.numbers()
    reject_sum_row(column, values)
    if implicit:
        skipped.add(values < 0, "with a negative count, such as a return or a dislike")
    else:
        validate_ratings(column, values, config.unrated, is_headerless)
    return values


def _apply_weights(kinds: Column, weights: Floats, skipped: _SkippedRows) -> Floats:
    values = weights[kinds.codes]
    excluded = sorted(repr(kinds.texts[code]) for code in np.flatnonzero(weights == 0))
    names = ", ".join(excluded[:_MAX_LISTED_KINDS]) + ", ..." * (len(excluded) > _MAX_LISTED_KINDS)
    skipped.add(values == 0, f"of the kind {names}; --events selects the kinds to keep")
    return values


def _merge_float_ids(ids: Column) -> Column:
    """Read 7.0 as 7 if both forms occur, as after concatenating a table that had nulls."""
    n_decimal = "".join(ids.texts).count(".")
    if 0 < n_decimal < len(ids.texts) and all(map(_INTEGER_ID.fullmatch, ids.texts)):
        return ids.map_texts(lambda text: text.partition(".")[0])
    return ids


def _detect_swapped_ids(log: EventLog, inferrer: SchemaInferrer) -> None:
    """Add a note if the item column seems to precede the user column in a headerless file."""
    if len(log.values) < _MIN_INFERENCE_ROWS:
        return
    singleton_fraction = np.mean(np.bincount(log.items) == 1)
    if len(log.item_ids) > 2 * len(log.user_ids) and singleton_fraction > 0.5:
        advice = f"If the item precedes the user, try {inferrer.format_advice(user=1, item=0)}"
        log.notes.append(f"{singleton_fraction:.0%} of the items occur once. {advice}.")
