"""Kernels that count item-to-item transitions."""

from functools import partial

import numpy as np

import matchmark as mm
from matchmark_recommenders.linalg import chunk_rows
from matchmark_recommenders.matrices import concatenate_rows

_Decays = tuple[mm.Floats, mm.Floats]


def count_transitions(
    sequences: mm.Sequences, n_items: int, after: mm.Floats, before: mm.Floats
) -> mm.Rows:
    """Row i sums after[d - 1] for each item d steps after i, and before[d - 1] likewise."""
    items, indexes = sequences.items, mm.read_only(np.arange(len(sequences.items)), np.int32)
    occurrences = mm.transpose(mm.Rows(sequences.starts, items, indexes), n_items)
    count = partial(_count_chunk, occurrences, items, sequences.starts, (after, before))
    return concatenate_rows(mm.parallel(count, chunk_rows(occurrences)))


@mm.kernel
def _count_chunk(
    occurrences: mm.Rows, items: mm.Indexes, bounds: mm.Integers, decays: _Decays, chunk: slice
) -> tuple[mm.Integers, mm.Indexes, mm.Array]:
    """`occurrences` has each item's users as columns, and its indexes in `items` as values."""
    (after, before), first, last = decays, chunk.start, chunk.stop
    starts, n_items = occurrences.starts, len(occurrences.starts) - 1
    max_counts = np.diff(starts[first : last + 1]) * (len(after) + len(before))
    columns = np.empty(np.minimum(max_counts, n_items).sum(), np.int32)
    values, sums = np.empty(len(columns), np.float32), np.zeros(n_items)
    lengths, end = np.zeros(last - first, np.int64), 0
    for item in range(first, last):
        start = end
        for occurrence in range(starts[item], starts[item + 1]):
            user, index = occurrences.columns[occurrence], occurrences.values[occurrence]
            begin, stop = bounds[user], bounds[user + 1]
            mm.prefetch(items, occurrences.values[min(occurrence + 4, len(items) - 1)])
            for step, weights in ((1, after), (-1, before)):
                for distance, weight in enumerate(weights):
                    other = index + step * (distance + 1)
                    if not begin <= other < stop or not weight:
                        break
                    if not sums[items[other]]:
                        columns[end] = items[other]
                        end += 1
                    sums[items[other]] += weight
        for entry in range(start, end):
            values[entry], sums[columns[entry]] = sums[columns[entry]], 0
        lengths[item - first] = end - start
    return lengths, columns[:end].copy(), values[:end].copy()
