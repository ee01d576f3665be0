"""The top-k entries in each row of an item-item product, which is never materialised."""

import numpy as np

import matchmark as mm

_ITEM_BATCH_SIZE = 256
_PREFETCH_USERS, _PREFETCH_ENTRIES, _ENTRIES_PER_LINE = 2, 256, 32


def compute_top_k(
    train: mm.Ratings, k: int, left: mm.Array, middle: mm.Array, right: mm.Array
) -> mm.Rows:
    """Return each row's top `k` off-diagonal entries of diag(left) X' diag(middle) X diag(right).

    X is binary, and the diagonals are positive. Ties are broken by the lower item index.
    """
    x, x_t, k = train.by_user, train.by_item, min(k, train.n_items)
    if train.n_items <= 2**16:  # reading the column indexes is a large part of the cost
        x = x._replace(columns=x.columns.astype(np.uint16))
    diagonals = left.astype(np.float32), middle.astype(np.float32), right.astype(np.float32)
    chunks = mm.spans(train.n_items, max(_ITEM_BATCH_SIZE, train.n_items // 128))
    lengths = mm.parallel(lambda chunk: _count_entries(x, x_t, chunk.start, chunk.stop, k), chunks)
    starts = mm.read_only(np.append(0, np.concatenate(lengths).cumsum()), np.int64)
    result = mm.Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    mm.parallel(lambda chunk: _fill_entries(x, x_t, chunk, diagonals, result), chunks)
    result.columns.flags.writeable = result.values.flags.writeable = False
    return result


@mm.kernel
def _count_entries(x: mm.Rows, x_t: mm.Rows, first: int, last: int, k: int) -> mm.Integers:
    """Count the other items that have a user in common with each item, up to `k`."""
    lengths, visited_by = np.zeros(last - first, np.int64), np.full(len(x_t.starts), -1, np.int32)
    for item in range(first, last):
        visited_by[item], count = item, 0
        for user in x_t.columns[x_t.starts[item] : x_t.starts[item + 1]]:
            for entry in range(np.uint64(x.starts[user]), np.uint64(x.starts[user + 1])):
                other = np.uint32(x.columns[entry])
                count += visited_by[other] != item
                visited_by[other] = item
            if count >= k:
                break
        lengths[item - first] = min(count, k)
    return lengths


@mm.kernel
def _fill_entries(
    x: mm.Rows, x_t: mm.Rows, chunk: slice, diagonals: tuple[mm.Array, ...], result: mm.Rows
) -> None:
    left, middle, right = diagonals
    sums, weights = np.zeros(len(left), np.float32), np.empty(len(left), np.float32)
    others, selected = np.empty(len(left) + 1, np.int32), np.empty(len(left) + 1, np.uint32)
    bits = weights.view(np.int32)  # positive floats sort as their bit patterns do
    for item in range(chunk.start, chunk.stop):
        users = x_t.columns[x_t.starts[item] : x_t.starts[item + 1]]
        count = _sum_rows(x, users, middle, item, sums, others)
        for index in range(count):
            other = np.uint32(others[index])
            weights[index], sums[other] = sums[other] * right[other], 0
        start, length = result.starts[item], result.starts[item + 1] - result.starts[item]
        _select_largest(bits[:count], others, length, selected)
        columns, values, scale = result.columns[start:], result.values[start:], left[item]
        for slot in range(length):
            columns[slot], values[slot] = others[selected[slot]], scale * weights[selected[slot]]


@mm.kernel
def _sum_rows(
    x: mm.Rows, users: mm.Indexes, steps: mm.Array, item: int, sums: mm.Array, others: mm.Indexes
) -> np.uint64:
    """Add each user's step to their items' `sums`. List those except `item`; return the count."""
    (starts, columns, _), n_entries, count = x, 0, np.uint64(0)
    for user in users:
        n_entries += starts[user + 1] - starts[user]
    if n_entries < len(sums):
        sums[item] = 1  # nonzero, so that `item` is never appended
        for user in users:
            step = steps[user]
            for entry in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
                other = np.uint32(columns[entry])
                others[count], previous = other, sums[other]
                count += np.uint64(previous == 0)
                sums[other] = previous + step
    else:  # scanning for the nonzero sums afterwards is cheaper
        for i, user in enumerate(users):
            upcoming, step = starts[users[min(i + _PREFETCH_USERS, len(users) - 1)]], steps[user]
            for ahead in range(0, _PREFETCH_ENTRIES, _ENTRIES_PER_LINE):
                mm.prefetch(columns, upcoming + ahead)
            for entry in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
                sums[np.uint32(columns[entry])] += step
        for column in range(len(sums)):
            others[count] = column
            count += np.uint64((sums[column] != 0) & (column != item))
    sums[item] = 0
    return count


@mm.kernel
def _select_largest(keys: mm.Indexes, items: mm.Indexes, k: int, selected: mm.Array) -> None:
    """Write the indexes of the `k` largest `keys`. Ties are broken by the lower item index."""
    threshold, above = _find_threshold(keys, k) if len(keys) > k else (np.int32(-1), k)
    end = np.uint64(0)
    for index in range(len(keys)):
        selected[end] = index
        end += np.uint64(keys[index] > threshold)
    if above < k:
        tie_keys, n_tied = np.empty(len(keys), np.int32), 0
        for index in range(len(keys)):
            tie_keys[n_tied] = ~items[index]
            n_tied += keys[index] == threshold
        tie_threshold = _find_threshold(tie_keys[:n_tied], k - above)[0]
        for index in range(len(keys)):
            selected[end] = index
            end += np.uint64((keys[index] == threshold) & (~items[index] > tie_threshold))


@mm.kernel
def _find_threshold(keys: mm.Indexes, k: int) -> tuple[np.int32, int]:
    """Return a threshold that `k` keys exceed, or the k-th largest key; and the count above it.

    Bisection takes a few vectorised counts, where a heap would mispredict branches.
    """
    minimum = maximum = keys[0]
    for index in range(len(keys)):
        minimum, maximum = min(minimum, keys[index]), max(maximum, keys[index])
    low, high, above_high = np.int64(minimum) - 1, np.int64(maximum), 0
    if len(keys) == k:
        return np.int32(low), k
    while high - low > 1:
        threshold, above = np.int32((low + high) >> 1), np.int32(0)
        for index in range(len(keys)):
            above = np.int32(above + np.int32(keys[index] > threshold))
        if above == k:
            return threshold, k
        if above > k:
            low = np.int64(threshold)
        else:
            high, above_high = np.int64(threshold), int(above)
    return np.int32(high), above_high
