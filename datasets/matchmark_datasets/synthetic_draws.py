"""The kernels of `synthetic`, separate so that loading other data never imports numba."""

import numpy as np

import matchmark as mm

_Arrays = tuple[mm.Integers, mm.Indexes, mm.Array, mm.Array, mm.Indexes]


@mm.kernel
def sample_items(first: int, last: int, arrays: _Arrays, rng: np.random.Generator) -> None:
    """Fill the -1 entries of users `first` to `last` with distinct items, by rejection sampling."""
    starts, sampling_table, user_factors, item_factors, items = arrays
    last_rater = np.full(len(item_factors), -1, np.int32)
    for user in range(first, last):
        user_items = items[starts[user] : starts[user + 1]]
        for item in user_items:
            if item >= 0:
                last_rater[item] = user
        # After `attempts` draws, sample uniformly: the popular items may all be rated already.
        attempts = 50 + 10 * len(user_items)
        for index in range(len(user_items)):
            while user_items[index] < 0:
                attempts -= 1
                if attempts > 0:
                    item = sampling_table[int(rng.random() * len(sampling_table))]
                else:
                    item = int(rng.random() * len(item_factors))
                if last_rater[item] != user:
                    affinity = 0.0
                    for factor in range(item_factors.shape[1]):
                        affinity += user_factors[user, factor] * item_factors[item, factor]
                    probability = 0.5 + 0.5 * affinity / (0.5 + abs(affinity))
                    if attempts <= 0 or rng.random() < probability:
                        user_items[index], last_rater[item] = item, user


@mm.kernel
def renumber_items(items: mm.Indexes, n_items: int) -> mm.Indexes:
    """Renumber `items` in place by first appearance. Return each new index's old index."""
    new_indexes, old_indexes = np.full(n_items, -1, np.int32), np.full(n_items, -1, np.int32)
    count = 0
    for index in range(len(items)):
        item = items[index]
        if new_indexes[item] < 0:
            new_indexes[item], old_indexes[count] = count, item
            count += 1
        items[index] = new_indexes[item]
    return old_indexes
