"""Build a sorted `Dataset` from training, validation and test logs, or from a plugin's data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Array, Flags, Indexes, Integers
from matchmark._util.text import format_count, get_basename
from matchmark.errors import InputError
from matchmark.readers.interactions.details import resolve_order
from matchmark.readers.interactions.event_log import TEST, TRAIN, VALID, EventLog
from matchmark.readers.interactions.sorting import sort_log
from matchmark.readers.table.id_lookup import lookup_indexes
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.events import Events


def assemble_dataset(
    log: EventLog, test: EventLog | None, valid: EventLog | None, overlap: str
) -> Dataset:
    """Sort the events. `log` is modified in place and must not be reused."""
    if test is not None:
        log.subsets = np.full(len(log.values), TRAIN)
    for subset, other in ((VALID, valid), (TEST, test)):
        if other is not None:
            if log.subsets is None:
                raise InputError("--valid requires --test; for a split, try last:n=1,valid=1")
            log.subsets = np.r_[log.subsets, np.full(len(other.values), subset)]
            _append_log(log, other)
    resolve_order(log)
    order, repeats = sort_log(log)
    events = Events(
        log.users, log.items, log.values, len(log.user_ids), len(log.item_ids), log.times,
        implicit=log.implicit, kinds=log.kinds, kind_names=tuple(log.kind_names),
        undated=log.undated, sequence_numbers=log.sequence_numbers, prices=log.prices,
    )  # fmt: skip
    if len(repeats):
        mask = ~_find_dropped_overlap(log, events, overlap, order)
        if not mask.all():
            events = _select_events(log, events, mask)
            repeats = np.flatnonzero(~events.is_last_of_pair)
    if len(repeats):
        resolution = "counts are summed"
        if not log.implicit:
            events = _select_events(log, events, _resolve_duplicate_ratings(log, repeats))
            resolution = f"the {'last' if log.times is None else 'latest'} rating is kept"
        rows, scope = format_count(len(repeats), "row"), "within each training or held-out set"
        log.notes.append(f"A (user, item) pair recurs in {rows}; {scope}, {resolution}.")
    subsets = log.subsets
    return Dataset(
        get_basename(log.name),
        events,
        log.user_ids,
        log.item_ids,
        given_test=None if subsets is None else subsets == TEST,
        given_valid=subsets == VALID if subsets is not None and VALID in subsets else None,
        notes=tuple(dict.fromkeys(log.notes)),
        time_problem=log.time_problem,
        columns=log.columns,
    )


def _select_events(log: EventLog, events: Events, mask: Flags) -> Events:
    events = events.select(mask)
    log.users, log.items = events.users, events.items
    log.values, log.times = events.values, events.times
    log.sequence_numbers, log.prices = events.sequence_numbers, events.prices
    log.subsets = None if log.subsets is None else log.subsets[mask]
    return events


def reassemble_dataset(
    data: Dataset, test: EventLog | None, valid: EventLog | None, overlap: str
) -> Dataset:
    combined = assemble_dataset(EventLog.from_dataset(data), test, valid, overlap)
    users = lookup_indexes(combined.user_ids, data.user_ids)
    items = lookup_indexes(combined.item_ids, data.item_ids)
    events = replace(
        combined.events,
        user_features=data.events.user_features and data.events.user_features.take(users),
        item_features=data.events.item_features and data.events.item_features.take(items),
    )
    pairs = zip(items.tolist(), combined.item_ids, strict=True)
    titles = data.titles and [data.titles[item] if item >= 0 else name for item, name in pairs]
    return replace(combined, name=data.name, events=events, titles=titles)


def _append_log(log: EventLog, test: EventLog) -> None:
    test_name = get_basename(test.name)
    if test.implicit and not log.implicit:
        raise InputError(f"{log.name} has ratings, but {test.name} has none; add --implicit")
    if log.implicit and not test.implicit:
        test.values = np.ones(len(test.values))
        test.notes.append(f"Ignored the ratings in {test_name}: the training set has none.")
    if log.kinds is not None and test.kinds is not None:
        kinds, log.kind_names = _extend_vocabulary(log.kind_names, test.kind_names)
        log.kinds = np.concatenate([log.kinds, kinds[test.kinds]])
    elif log.kinds is not None or test.kinds is not None:
        name = get_basename(log.name) if log.kinds is None else test_name
        log.notes.append(f"Ignored the event kinds: {name} has none.")
        log.kinds, log.kind_names = None, ()
    _validate_id_format(log, test, "user", log.user_ids, test.user_ids)
    _validate_id_format(log, test, "item", log.item_ids, test.item_ids)
    users, log.user_ids = _extend_vocabulary(log.user_ids, test.user_ids)
    items, log.item_ids = _extend_vocabulary(log.item_ids, test.item_ids)
    n_train, locate_train, locate_test = len(log.values), log.locate_event, test.locate_event
    log.locate_event = lambda i: locate_train(i) if i < n_train else locate_test(i - n_train)
    log.users = np.concatenate([log.users, users[test.users]])
    log.items = np.concatenate([log.items, items[test.items]])
    log.values = np.concatenate([log.values, test.values])
    log.notes += test.notes
    log.time_problem = log.time_problem or test.time_problem
    if log.undated and test.times is None:
        test.times, test.sequence_numbers = test.sequence_numbers, None
    if log.times is not None and test.times is not None:
        start = log.times.max() + 1 if log.undated else 0  # test sequences follow training
        log.times = np.concatenate([log.times, start + test.times])
    elif log.times is not None or test.times is not None:
        name = get_basename(log.name) if log.times is None else test_name
        log.notes.append(f"Ignored the timestamps: {name} has no valid ones.")
        log.times, log.undated = None, False
        log.sequence_numbers = test.sequence_numbers = None
    if test.baskets is not None:
        baskets, log.basket_ids = _extend_vocabulary(log.basket_ids, test.basket_ids)
        test.baskets = np.where(test.baskets < 0, test.baskets, baskets[test.baskets])
    for field, default in (("baskets", -1), ("sequence_numbers", np.nan), ("prices", np.nan)):
        columns = getattr(log, field), getattr(test, field)
        setattr(log, field, _concatenate_optional(columns, (n_train, len(test.values)), default))


def _concatenate_optional(
    columns: Sequence[Array | None], lengths: Sequence[int], default: float
) -> Array | None:
    """Replace an absent column by `default` in each row. Return None if all are absent."""
    if all(column is None for column in columns):
        return None
    pairs = zip(columns, lengths, strict=True)
    return np.concatenate([np.full(n, default) if c is None else c for c, n in pairs])


def _validate_id_format(
    log: EventLog, test: EventLog, entity: str, train_ids: Sequence[str], ids: Sequence[str]
) -> None:
    """Accept a test file of only new ids, but not one in which 007 was saved as 7 or 7.0."""
    if not set(train_ids).isdisjoint(ids):
        return

    def canonicalize(name: str) -> str:
        return name.removesuffix(".0").lstrip("0").casefold()

    originals = {canonicalize(name): name for name in train_ids}
    for name in ids:
        if (other := originals.get(canonicalize(name))) is not None:
            reason = f"Ids are text, and {name!r} here is {other!r} there; use one format"
            raise InputError(f"{test.name}: no {entity} matches one in {log.name}. {reason}")
    log.notes.append(f"No {entity} of {get_basename(test.name)} is in the training file.")


def _extend_vocabulary(train_ids: Sequence[str], ids: Sequence[str]) -> tuple[Indexes, list[str]]:
    vocabulary = {name: code for code, name in enumerate(train_ids)}
    codes = [vocabulary.setdefault(name, len(vocabulary)) for name in ids]
    return np.array(codes, np.int32), list(vocabulary)


def _find_dropped_overlap(log: EventLog, events: Events, overlap: str, order: Indexes) -> Flags:
    """Mask the held-out events whose pair is also in an earlier set, if `--overlap` drops them."""
    if log.subsets is None or (overlap == "keep" and log.implicit):
        return np.zeros(len(events), bool)
    first_subsets = events.reduce_to_pairs(log.subsets, np.minimum)
    overlaps: Flags = log.subsets > events.expand_to_events(first_subsets)
    if not overlaps.any():
        return overlaps
    pairs = format_count(events.reduce_to_pairs(overlaps, np.logical_or).sum(), "pair")
    if overlap != "drop":
        later = int(overlaps.argmax())
        is_same_pair = (log.users == log.users[later]) & (log.items == log.items[later])
        earlier = int((is_same_pair & ~overlaps).argmax())
        location, earlier_location = (log.locate_event(int(order[i])) for i in (later, earlier))
        advice = ", or --overlap keep if they are repeat events" * log.implicit
        raise InputError(
            f"{location}: {log.format_pair(later)} is also in {earlier_location}. The files "
            f"overlap in {pairs}, which leaks test data; add --overlap drop{advice}"
        )
    labels = {VALID: "validation", TEST: "test"}
    names = " and ".join(labels[subset] for subset in np.unique(log.subsets[overlaps]))
    log.notes.append(f"Dropped {pairs} from the {names} set: also in an earlier set.")
    return overlaps


def _resolve_duplicate_ratings(log: EventLog, repeats: Integers) -> Flags:
    """Mask out the ratings replaced within one time and sequence number, which no split divides."""
    conflicts = repeats[log.values[repeats] != log.values[repeats + 1]]
    if log.time_problem and len(conflicts):
        raise InputError(
            f"{log.time_problem}. Times are needed because {log.format_pair(conflicts[0])} has two "
            "ratings; to keep the last in the file, name only user, item and rating in --columns"
        )
    mask = np.ones(len(log.values), bool)
    mask[repeats] = False if log.times is None else log.times[repeats] < log.times[repeats + 1]
    if log.sequence_numbers is not None:
        mask[repeats] |= log.sequence_numbers[repeats] < log.sequence_numbers[repeats + 1]
    return mask
