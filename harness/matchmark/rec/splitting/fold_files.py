"""`split`: each fold's training and test sets as files with the original ids."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from matchmark._util.arrays import Array, Flags
from matchmark._util.csv_files import DictionaryColumn, OutputDirectory, encode_csv
from matchmark.errors import InputError
from matchmark.rec.data.events import Events
from matchmark.rec.splitting.folds import FoldPlan

_AMBIGUOUS_RANGES = ((20_000, 80_000), (19_000_101, 21_000_101))
"""A file whose times all lie in such a range is read as days, or as dates such as 20240131."""


def write_fold_files(
    folds: Sequence[FoldPlan], directory: Path, inputs: Sequence[object]
) -> list[Path]:
    """Write into `directory`, or into its `fold-1`, `fold-2` and so on. `inputs` are protected."""
    files: dict[str, Callable[[], Iterable[bytes]]] = {}
    for number, fold in enumerate(folds, start=1):
        prefix = f"fold-{number}/" if len(folds) > 1 else ""
        masks = fold.parts._asdict()
        if fold.queries is not None:
            masks = {"train": fold.parts.train}
            files |= {prefix + name: encode for name, encode in _list_query_files(fold).items()}
        for name, mask in masks.items():
            if mask is not None and mask.any():
                files[f"{prefix}{name}.csv"] = partial(_encode_events, fold.events, mask)
                if fold.events.undated:
                    files[f"{prefix}{name}.txt"] = partial(_encode_sequences, fold.events, mask)
        if fold.config.negatives:
            _validate_unquoted_ids(fold.events)
            files[f"{prefix}negatives.txt"] = partial(_encode_negatives, fold)
    return OutputDirectory(directory, files, inputs).write(
        (name, encode()) for name, encode in files.items()
    )


def _list_query_files(fold: FoldPlan) -> dict[str, Callable[[], Iterable[bytes]]]:
    """A query's history is its user's training events, and `history.csv` up to its number."""
    queries = fold.queries
    assert queries is not None
    events = queries.events
    columns: dict[str, Array | DictionaryColumn] = {
        "query": np.arange(1, len(queries) + 1),
        "user": DictionaryColumn(queries.users, events.user_ids),
    }
    if queries.times is not None:
        columns["timestamp"] = _format_timestamps(queries.times)
    first_queries = np.searchsorted(queries.steps, queries.event_steps, side="right")
    is_used = fold.parts.known | fold.parts.test
    is_later = ~fold.parts.train[is_used & np.isin(fold.events.users, queries.users)]
    is_history = is_later & (np.append(queries.users, -1)[first_queries] == events.users)
    return {
        "queries.csv": partial(encode_csv, columns),
        "history.csv": partial(_encode_events, events, is_history, first_queries + 1),
        "test.csv": partial(_encode_events, events, queries.is_target, queries.next_queries + 1),
    }


def _encode_events(events: Events, mask: Flags, queries: Array | None = None) -> Iterator[bytes]:
    subset = events.select(mask)
    columns: dict[str, Array | DictionaryColumn] = {
        "user": DictionaryColumn(subset.users, events.user_ids),
        "item": DictionaryColumn(subset.items, events.item_ids),
    }
    if not events.implicit:
        columns["rating"] = subset.values
    elif events.scale != (1, 1):
        columns["count"] = subset.values
    if subset.times is not None and events.undated:
        columns["position"] = subset.times
    elif subset.times is not None:
        columns["timestamp"] = _format_timestamps(subset.times)
    if subset.kinds is not None:
        columns["event"] = DictionaryColumn(subset.kinds, events.kind_names)
    query_numbers = None if queries is None else queries[mask]
    others = {"sequence": subset.sequence_numbers, "price": subset.prices, "query": query_numbers}
    return encode_csv(
        columns | {name: column for name, column in others.items() if column is not None}
    )


def _format_timestamps(times: Array) -> Array | DictionaryColumn:
    """Seconds since 1970, or dates where those would be read as days or as YYYYMMDD."""
    if not any(low <= times.min() and times.max() <= high for low, high in _AMBIGUOUS_RANGES):
        return times
    datetimes = np.rint(times * 1e9).astype(np.int64).astype("datetime64[ns]")
    return DictionaryColumn(np.arange(len(times)), np.datetime_as_string(datetimes).tolist())


def _encode_sequences(events: Events, mask: Flags) -> Iterator[bytes]:
    sequences = events.select(mask).sequences
    assert sequences is not None
    for user in np.flatnonzero(np.diff(sequences.starts)).tolist():
        yield _encode_line(events, user, sequences[user])


def _encode_negatives(plan: FoldPlan) -> Iterator[bytes]:
    sampled_items = plan.targets.ranking.sampled_items
    assert sampled_items is not None
    for user, items in zip(plan.targets.users, sampled_items, strict=True):
        yield _encode_line(plan.events, user, items[items >= 0])


def _encode_line(events: Events, user: int, items: Array) -> bytes:
    names = [events.user_ids[user], *map(events.item_ids.__getitem__, items.tolist())]
    return ("\t".join(names) + "\n").encode()


def _validate_unquoted_ids(events: Events) -> None:
    for name in (*events.user_ids, *events.item_ids):
        if re.search(r'[\t,;]|^["\[\](]|["\[\]]$', name):
            raise InputError(
                f"a file of negatives cannot hold the id {name!r}, as it has no quoting; leave out "
                "--negatives here, and let the other tool rank all items"
            )
