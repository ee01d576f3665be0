"""Fitting and applying the weights of `item-knn-learned`."""

from typing import Any

import numpy as np

import matchmark as mm
from matchmark_recommenders.conjugate_gradients import solve_cg

_TOLERANCE = 1e-8


@mm.kernel
def fit_weights(
    by_item: mm.Rows, by_user: mm.Rows, first: int, nearest: mm.Rows, penalty: float, damping: float
) -> mm.Floats:
    """For each item from `first` on, regress its deviations on those of its neighbours.

    With w = s (s + u), a penalty on u shrinks w towards s^2, most strongly where s is small.
    """
    weights, user_starts = np.zeros(len(nearest.columns)), by_user.starts
    slots = np.full(len(by_item.starts) - 1, -1, np.int32)
    for index in range(len(nearest.starts) - 1):
        entries = slice(nearest.starts[index], nearest.starts[index + 1])
        neighbours, similarities = nearest.columns[entries], nearest.values[entries]
        fitted = weights[entries]
        if not len(neighbours):
            continue
        capacity = 1
        for slot, neighbour in enumerate(neighbours):
            slots[neighbour] = slot
            capacity += by_item.starts[neighbour + 1] - by_item.starts[neighbour]
        rated = slice(by_item.starts[first + index], by_item.starts[first + index + 1])
        raters, deviations = by_item.columns[rated], by_item.values[rated]
        starts, buffers = np.zeros(len(raters) + 1, np.uint64), np.zeros((3, len(neighbours)))
        residual, direction, product = buffers[0], buffers[1], buffers[2]
        columns, values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
        end = np.uint64(0)
        for row, user in enumerate(raters):
            for entry in range(np.uint64(user_starts[user]), np.uint64(user_starts[user + 1])):
                slot = slots[np.uint32(by_user.columns[entry])]
                columns[end], values[end] = slot, by_user.values[entry]
                end += np.uint64(slot >= 0)
            starts[row + 1], target, divisor = end, deviations[row], damping
            for entry in range(starts[row], end):
                divisor += similarities[columns[entry]] ** 2
            for entry in range(starts[row], end):
                values[entry] *= similarities[columns[entry]] / divisor
                target -= values[entry] * similarities[columns[entry]]
            for entry in range(starts[row], end):
                residual[columns[entry]] += values[entry] * target
        ridge, steps = (starts, columns, values, penalty), 2 * len(neighbours)
        solve_cg(_apply_system, ridge, fitted, (residual, direction, product), steps, _TOLERANCE)
        for slot, neighbour in enumerate(neighbours):
            fitted[slot] = similarities[slot] * (similarities[slot] + fitted[slot])
            slots[neighbour] = -1
    return weights


@mm.kernel
def _apply_system(ridge: Any, v: mm.Floats, out: mm.Floats) -> None:
    """out = (X'X + penalty I) v, for a sparse X."""
    starts, columns, values, penalty = ridge
    for j in range(len(v)):
        out[j] = penalty * v[j]
    for row in range(len(starts) - 1):
        dot = 0.0
        for entry in range(starts[row], starts[row + 1]):
            dot += values[entry] * v[columns[entry]]
        for entry in range(starts[row], starts[row + 1]):
            out[columns[entry]] += values[entry] * dot


@mm.kernel
def sum_pairs(
    weights: mm.Rows, by_user: mm.Rows, items: mm.Integers, requested: mm.Rows, out: mm.Floats
) -> None:
    """For each entry of `requested`, sum w x deviation and s^2 over the rated neighbours."""
    starts, rated, deviations = by_user
    dense = np.zeros((len(weights.starts) - 1, 2))
    for item in items:
        for slot in range(weights.starts[item], weights.starts[item + 1]):
            dense[weights.columns[slot], 0] = weights.values[slot, 0]
            dense[weights.columns[slot], 1] = weights.values[slot, 1]
        for pair in range(requested.starts[item], requested.starts[item + 1]):
            user, total, square = requested.columns[pair], 0.0, 0.0
            for entry in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
                total += dense[np.uint32(rated[entry]), 0] * deviations[entry]
                square += dense[np.uint32(rated[entry]), 1]
            out[0, pair], out[1, pair] = total, square
        for neighbour in weights.columns[weights.starts[item] : weights.starts[item + 1]]:
            dense[neighbour, 0] = dense[neighbour, 1] = 0.0


@mm.kernel
def sum_grid(
    weights: mm.Rows, by_item: mm.Rows, n_users: int, items: mm.Indexes, users: mm.Indexes
) -> mm.Floats:
    """Return the sums of `sum_pairs` for a grid, iterating over each neighbour's raters."""
    starts, raters, deviations = by_item
    totals, squares = np.empty(n_users), np.empty(n_users)
    out = np.empty((2, len(items), len(users)))
    for index, item in enumerate(items):
        totals[:], squares[:] = 0, 0
        for slot in range(weights.starts[item], weights.starts[item + 1]):
            neighbour = weights.columns[slot]
            weight, square = weights.values[slot, 0], weights.values[slot, 1]
            for entry in range(np.uint64(starts[neighbour]), np.uint64(starts[neighbour + 1])):
                totals[np.uint32(raters[entry])] += weight * deviations[entry]
                squares[np.uint32(raters[entry])] += square
        for j, user in enumerate(users):
            out[0, index, j], out[1, index, j] = totals[user], squares[user]
    return out
