"""Negative sampling: each test item is ranked among a few items that its user has no event for."""

from collections.abc import Mapping

import numpy as np

from matchmark._util.arrays import Indexes
from matchmark._util.jit.kernel import kernel
from matchmark.errors import InputError
from matchmark.rec.data.events import Events
from matchmark.rec.data.sparse import Rows

MAX_CELLS = 5 * 10**8


def sample_negatives(
    events: Events,
    users: Indexes,
    items: Indexes,
    candidates: Indexes,
    count: int,
    rng: np.random.Generator,
) -> Indexes:
    """For each test pair, its item and then `count` distinct candidates; -1 if there are fewer."""
    count = min(count, len(candidates))
    if len(users) * count > MAX_CELLS:
        raise InputError(
            f"{count:,} negatives for each of {len(users):,} test items exceeds the limit of "
            f"{MAX_CELLS:,} in total; lower --negatives, or add --rank-users"
        )
    sampled_items = _allocate_lists(items, count)
    _draw_negatives(
        events.by_user, users, candidates.copy(), events.n_items, rng, sampled_items[:, 1:]
    )
    return sampled_items


def _allocate_lists(items: Indexes, n_negatives: int) -> Indexes:
    sampled_items = np.full((len(items), 1 + n_negatives), -1, np.int32)
    sampled_items[:, 0] = items
    return sampled_items


@kernel
def _draw_negatives(
    user_items: Rows,
    users: Indexes,
    pool: Indexes,
    n_items: int,
    rng: np.random.Generator,
    out: Indexes,
) -> None:
    """Shuffle the front of the pool until a row is full, skipping the user's own items."""
    last_user = np.full(n_items, -1, np.int32)
    for row, user in enumerate(users):
        if row == 0 or user != users[row - 1]:
            for item in user_items.columns[user_items.starts[user] : user_items.starts[user + 1]]:
                last_user[item] = user
        drawn_count = 0
        for index in range(len(pool)):
            swap_index = index + int(rng.random() * (len(pool) - index))
            pool[index], pool[swap_index] = pool[swap_index], pool[index]
            if last_user[pool[index]] != user:
                out[row, drawn_count] = pool[index]
                drawn_count += 1
                if drawn_count == out.shape[1]:
                    break


def look_up_negatives(
    events: Events,
    users: Indexes,
    items: Indexes,
    file_negatives: Mapping[tuple[int, int], Indexes],
) -> Indexes:
    """For each test pair, its item and then the file's row, padded with -1."""
    pairs = list(zip(users.tolist(), items.tolist(), strict=True))
    if missing := [pair for pair in pairs if pair not in file_negatives]:
        user, item = events.user_ids[missing[0][0]], events.item_ids[missing[0][1]]
        raise InputError(
            f"--negatives: the file has no line for {len(missing):,} of {len(pairs):,} test pairs, "
            f"such as user {user!r} with item {item!r}"
        )
    sampled_items = _allocate_lists(
        items, max((len(file_negatives[pair]) for pair in pairs), default=0)
    )
    for row, pair in zip(sampled_items[:, 1:], pairs, strict=True):
        row[: len(file_negatives[pair])] = file_negatives[pair]
    return sampled_items
