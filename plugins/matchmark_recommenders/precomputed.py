"""Precomputed top-k recommendations and rating predictions, read from a file."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

import matchmark as mm


@dataclass
class _PrecomputedModel(mm.OutsideModel):
    cacheable = True
    thread_safe = True

    file: Path

    def unsuited(self, data: mm.Summary) -> str | None:
        if not self.file.expanduser().exists():
            return f"file {self.file} does not exist"
        return super().unsuited(data)

    def _open_table(self, **roles: tuple[str, ...]) -> mm.Table:
        ids = {side: mm.ROLES[side] for side in ("user", "item")}
        return mm.read_table(self.file, {**ids, "fold": ("fold",), **roles})

    def _read_fold(self, table: mm.Table, roles: list[str], train: mm.Ratings) -> list[mm.Column]:
        """Set `rows` to the current fold's pairs, and return its rows of the `roles` columns."""
        if train.fold is None or train.for_validation:
            raise mm.InputError(
                f"{self.file} has predictions for the test set of a split only, so it cannot be "
                "tuned, blended or used by recommend"
            )
        number, count = train.fold
        has_folds = table.find("fold") is not None
        if count > 1 and not has_folds:
            raise mm.InputError(
                f"{self.file} requires a column 'fold' with values from 1 to {count}: a model "
                "trained on one fold has seen the test events of the other folds"
            )
        columns = table.read([*map(table.require, ["user", "item", *roles] + ["fold"] * has_folds)])
        if has_folds:
            folds = (column := columns.pop()).numbers()
            is_invalid = ~np.isin(folds, np.arange(1, count + 1))
            column.reject_rows(
                is_invalid, f"is out of range: expected a fold number from 1 to {count}"
            )
            if number not in folds:
                raise mm.InputError(f"{self.file} has no row for fold {number}")
            columns = [column.take(folds == number) for column in columns]
        users, items, *others = columns
        self.rows = mm.Pairs(users.among(train.user_ids), items.among(train.item_ids))
        self._n_items = train.n_items
        return others

    def _to_keys(self, pairs: mm.Pairs) -> mm.Array:
        return pairs.users.astype(np.int64) * self._n_items + pairs.items

    def _build_index(self, pairs: mm.Pairs, values: mm.Array) -> None:
        """Keep the highest value of each known pair."""
        valid = np.flatnonzero((pairs.users >= 0) & (pairs.items >= 0) & ~np.isnan(values))
        if not len(valid):
            raise mm.InputError(f"{self.file}: no row has a known user, a known item and a value")
        descending = valid[np.argsort(-values[valid], kind="stable")]
        self._keys, first = np.unique(self._to_keys(pairs)[descending], return_index=True)
        self._values = values[descending[first]]

    def _look_up_pairs(self, pairs: mm.Pairs) -> tuple[mm.Array, mm.Array]:
        """Return each pair's index in `_keys`, and its value: NaN if the file has no such pair."""
        indexes = np.searchsorted(self._keys[:-1], cells := self._to_keys(pairs))
        return indexes, np.where(self._keys[indexes] == cells, self._values[indexes], np.nan)


@dataclass
class FileLists(_PrecomputedModel):
    """Precomputed top-k recommendations: a file of user, item, and rank or score."""

    name = "lists"
    rank_only = True

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        table = self._open_table(
            rank=("rank", "position"), score=("score", "prediction"), query=("query",)
        )
        role = next((role for role in ("rank", "score") if table.find(role) is not None), None)
        if role is None:
            raise mm.InputError(f"{self.file} requires a header: user, item, and rank or score")
        roles = [role] + ["query"] * (table.find("query") is not None)
        column, *query_columns = self._read_fold(table, roles, train)
        scores = column.numbers()
        if role == "rank":
            column.reject_rows(np.isnan(scores := -scores), "is missing")
        self._bound_queries: mm.Indexes | None = None
        self.row_queries, pairs = None, self.rows
        for column in query_columns:
            numbers = column.numbers()
            is_valid = (numbers >= 1) & (numbers < 2**31) & (numbers % 1 == 0)
            column.reject_rows(~is_valid, "is not a query number of queries.csv")
            self.row_queries = numbers.astype(np.int32)
            pairs = mm.Pairs(np.where(pairs.users >= 0, self.row_queries, -1), pairs.items)
        self._build_index(pairs, scores)

    def bind_queries(self, queries: mm.Queries) -> Self:
        if (numbers := self.row_queries) is None:
            raise mm.InputError(f"{self.file} requires a column 'query', as the split asks queries")
        rows = np.flatnonzero(np.isin(numbers, queries.numbers) & (self.rows.users >= 0))
        expected_users = queries.users[np.searchsorted(queries.numbers, numbers[rows])]
        if len(mismatches := rows[self.rows.users[rows] != expected_users]):
            raise mm.InputError(
                f"{self.file}: query {numbers[mismatches[0]]} has another user in this run; "
                "use the split and seed that wrote queries.csv"
            )
        bound = copy.copy(self)
        bound._bound_queries = queries.numbers
        return bound

    def _get_subjects(self, users: mm.Indexes) -> mm.Indexes:
        """What the file's lists are keyed by: `users`, or the numbers of their queries."""
        if self.row_queries is not None and self._bound_queries is None:
            raise mm.InputError(f"{self.file} has a column 'query', but the split asks no queries")
        return users if self._bound_queries is None else self._bound_queries[users]

    def predict(self, pairs: mm.Pairs) -> mm.Array:
        return self._look_up_pairs(mm.Pairs(self._get_subjects(pairs.users), pairs.items))[1]

    def listed(self, users: mm.Indexes) -> mm.Indexes:
        first_keys = self._get_subjects(users).astype(np.int64)[:, None] * self._n_items
        starts = np.searchsorted(self._keys, first_keys)
        lengths = np.searchsorted(self._keys, first_keys + self._n_items) - starts
        indexes = np.arange(lengths.max(initial=1))
        items = self._keys.take(starts + indexes, mode="clip") - first_keys
        return np.where(indexes < lengths, items, -1).astype(np.int32)


@dataclass
class FilePredictions(_PrecomputedModel):
    """Precomputed rating predictions: a file of user, item and rating."""

    name = "predictions"
    handles_implicit = False
    makes_lists = False  # it covers only test items, so every recommendation would be a hit

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        # A prediction column takes precedence, as `rating` is then the ground truth.
        rating = ("prediction predicted predictedrating pred estimate est", "rating", "score")
        table = self._open_table(rating=rating, fallback=("fallback",))
        has_fallback = table.find("fallback") is not None
        ratings, *flags = self._read_fold(table, ["rating"] + ["fallback"] * has_fallback, train)
        values = ratings.numbers()
        fallback = flags[0].numbers() > 0 if flags else np.zeros(len(ratings), bool)
        self._build_index(self.rows, values)
        indexes, max_values = self._look_up_pairs(self.rows)
        is_known = (self.rows.users >= 0) & (self.rows.items >= 0)
        ratings.reject_rows(
            is_known & (values < max_values), "conflicts with a row for the same pair"
        )
        self._fallback = np.zeros(len(self._keys), bool)
        self._fallback[indexes[is_known & fallback & (values == max_values)]] = True

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        indexes, values = self._look_up_pairs(pairs)
        return mm.Predictions(values, self._fallback[indexes])
