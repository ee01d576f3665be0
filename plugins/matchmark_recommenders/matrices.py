"""Construction and slicing of the sparse matrices that the models use."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import matchmark as mm
from matchmark_recommenders.averages import Side
from matchmark_recommenders.baseline import Biases
from matchmark_recommenders.linalg import locate_rows, with_values

NO_VALUES = mm.read_only([], np.float32)


class Deviations(NamedTuple):
    """(r_xi - b_xi) / unit, as a matrix and its transpose."""

    by_row: mm.Rows
    by_column: mm.Rows
    unit: float
    rows_are: Side

    def orient[T](self, for_users: T, for_items: T) -> tuple[T, T]:
        """Map (users, items) to (rows, columns), or the reverse."""
        return (for_users, for_items) if self.rows_are == "users" else (for_items, for_users)


def get_deviations(train: mm.Ratings, b: Biases, rows_are: Side) -> Deviations:
    """Return the residuals of `b`, divided by their maximum so that float32 fits any scale."""
    values = np.empty(len(train), np.float32)
    epsilon = 1e-13 * max(abs(end) for end in train.scale) if len(train) else 0.0
    unit = _fill_residuals(train.by_user, b.mean + b.users, b.items, epsilon, values)
    by_user = with_values(train.by_user, values)
    by_item = mm.transpose(by_user, train.n_items)
    by_row, by_column = (by_user, by_item) if rows_are == "users" else (by_item, by_user)
    return Deviations(by_row, by_column, unit, rows_are)


def make_constant(train: mm.Ratings, level: float) -> Biases:
    return Biases(level, np.zeros(train.n_users), np.zeros(train.n_items))


def group_pairs(rows: mm.Array, columns: mm.Array, n_rows: int) -> tuple[mm.Rows, mm.Integers]:
    """Return the pairs as a sparsity pattern, and each entry's index among the pairs."""
    order = np.argsort(rows)
    return mm.Rows.from_sorted(rows[order], columns[order], NO_VALUES, n_rows), order


def take_rows(matrix: mm.Rows, rows: mm.Array) -> mm.Rows:
    starts, entries = locate_rows(matrix, rows)
    columns = mm.read_only(matrix.columns[entries], np.int32)
    return mm.Rows(starts, columns, mm.read_only(matrix.values[entries], matrix.values.dtype.type))


def concatenate_rows(parts: Iterable[tuple[mm.Array, mm.Array, mm.Array]]) -> mm.Rows:
    """Stack matrices vertically. Each is given as its row lengths, columns and values."""
    lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
    starts = mm.read_only(np.append(0, np.cumsum(lengths)), np.int64)
    return mm.Rows(starts, mm.read_only(columns, np.int32), values)


def get_row(matrix: mm.Rows, row: int) -> tuple[mm.Indexes, mm.Array]:
    entries = slice(matrix.starts[row], matrix.starts[row + 1])
    return matrix.columns[entries], matrix.values[entries]


def get_rating(train: mm.Ratings, user: int, item: int) -> float:
    items, values = get_row(train.by_user, user)
    return float(values[np.searchsorted(items, item)])


@mm.kernel
def _fill_residuals(
    ratings: mm.Rows, users: mm.Floats, items: mm.Floats, epsilon: float, out: mm.Array
) -> float:
    starts, rated, values = ratings
    unit = 0.0
    for user in range(len(users)):
        for entry in range(starts[user], starts[user + 1]):
            unit = max(unit, abs(values[entry] - users[user] - items[rated[entry]]))
    for user in range(len(users)):
        for entry in range(starts[user], starts[user + 1]):
            residual = values[entry] - users[user] - items[rated[entry]]
            # A correlation would amplify the rounding error of a zero residual.
            out[entry] = residual / unit if abs(residual) > epsilon else 0.0
    return unit
