"""For a cell of the matrix, the k most similar rows that have a rating in its column."""

from typing import Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.history import copy_with
from matchmark_recommenders.matrices import Deviations, get_rating, get_row, group_pairs
from matchmark_recommenders.neighbours._kernels import averages, queries
from matchmark_recommenders.neighbours._kernels.pairs import select_top_k, sum_pairs
from matchmark_recommenders.neighbours._kernels.similarity import Candidates
from matchmark_recommenders.neighbours.similarity import Batch, Similarities, transpose_rows
from matchmark_recommenders.reasons import select_reasons
from matchmark_recommenders.simd import LANES, alloc_panel

_COLUMN_BATCH_SIZE = 16


class Neighbourhood:
    """Sums the neighbours' deviations, each weighted by its similarity or else by 1."""

    def __init__(self, similarities: Similarities, deviations: Deviations, k: int, weighted: bool):
        self.similarities, self.weighted = similarities, weighted
        self.k = min(k, similarities.n_rows)
        self._selects_rows = False  # whether the rows are a subset, from `select_users`
        self._ranked: tuple[mm.Rows, mm.Integers] | None = None
        self.set_deviations(deviations)

    def select_users(self, users: mm.Indexes) -> Self:
        """Return a copy whose user q is `users[q]`. Item rows then need `set_deviations`."""
        if self.deviations.rows_are == "items":
            return copy_with(self, _ranked=self.similarities.ranked_rows)
        similarities = self.similarities.select_rows(users)
        return copy_with(self, similarities=similarities, _selects_rows=True)

    def set_deviations(self, deviations: Deviations) -> None:
        self.deviations, compared = deviations, deviations is self.similarities.matrix
        self._by_column = [
            pool.by_column if compared else transpose_rows(deviations, pool.members)
            for pool in self.similarities.pools
        ]

    def _get_similarities(self, batch: Batch, ranked: bool) -> mm.Rows:
        """Return the batch's similarities. From the cache, rows with no deviation are omitted."""
        s = self.similarities
        if self._ranked is None:
            return s.rank_batch(batch) if ranked else s.compute_batch(batch)
        (matrix, indexes), members = self._ranked, s.pools[batch.pool].members
        has_entries = np.diff(self.deviations.by_row.starts)[members] > 0
        return mm.Rows(*queries.filter_rows(matrix, indexes[batch.rows], has_entries))

    def sum_pairs(self, pairs: mm.Pairs) -> tuple[mm.Floats, mm.Floats]:
        """Return each pair's sum of weight x deviation, and its sum of weights."""
        s, sums = self.similarities, np.zeros((2, len(pairs)))
        cells = self.deviations.orient(pairs.users, pairs.items)
        requested, order = group_pairs(*cells, len(s.row_ids))

        def process_batch(batch: Batch) -> None:
            size = len(s.pools[batch.pool].members) + LANES
            dense, weights = np.zeros((2, size), np.float32)
            scratch = dense, weights, np.empty(self.k, np.uint32)
            by_column, similar = self._by_column[batch.pool], self._get_similarities(batch, False)
            inputs = by_column, batch.rows, s.find_diagonal(batch), similar
            sum_pairs(inputs, (requested, order), self.k, self.weighted, scratch, sums)

        required = [Candidates(requested, by_column) for by_column in self._by_column]
        rows = np.flatnonzero(np.diff(requested.starts))
        is_bound = self._selects_rows or self._ranked is not None  # `required` reads all ratings
        mm.parallel(process_batch, s.make_batches(rows, None if is_bound else required))
        return self.deviations.unit * sums[0], sums[1]

    def add_averages(
        self, grid: mm.Grid, damping: float, summed: bool, scores: mm.Floats, gaps: mm.Floats | None
    ) -> None:
        """Add weighted sum / (weight sum + `damping`) to `scores`; if `summed`, the weighted sum.

        An average that is below its column's positive value in `gaps` may be omitted.
        """
        s, (rows, columns) = self.similarities, self.deviations.orient(grid.users, grid.items)
        row_step, column_step = self.deviations.orient(len(grid.items), 1)
        formula, out = (self.k, float(damping), summed, self.deviations.unit), scores.reshape(-1)
        if self._selects_rows:

            def average_rows(batch: Batch) -> None:
                ranked, members = s.rank_batch(batch), s.pools[batch.pool].members
                ranked = ranked._replace(columns=members[ranked.columns])
                by_row, cells = self.deviations.by_row, (batch.indexes, columns)
                queries.average_neighbour_rows(by_row, s.n_columns, ranked, formula, cells, scores)

            mm.parallel(average_rows, s.make_batches(rows))
            return
        min_gaps = np.zeros(len(columns)) if gaps is None else gaps
        partitions = [self._split_columns(pool, columns) for pool in range(len(s.pools))]

        def process_batch(batch: Batch) -> None:
            by_column, ranked = self._by_column[batch.pool], self._get_similarities(batch, True)
            (sparse, dense), n_members = partitions[batch.pool], len(s.pools[batch.pool].members)
            buffer = alloc_panel(_COLUMN_BATCH_SIZE, np.float64)

            def create_task(indexes: mm.Integers) -> averages.GridTask:
                cells = batch.indexes * row_step, indexes * column_step
                selected: mm.Indexes = mm.read_only(columns[indexes], np.int32)
                return averages.GridTask(by_column, selected, ranked, formula, cells, out)

            dtype = np.int16 if np.diff(ranked.starts).max() < 2**15 else np.int32
            ranks = alloc_panel(n_members, dtype, np.iinfo(dtype).max)
            gathered = alloc_panel(np.diff(by_column.starts).max() + 3, dtype)
            panels = ranks, alloc_panel(n_members, np.float32), gathered, buffer
            averages.average_sparse_columns(create_task(sparse), min_gaps[sparse], panels)
            if len(dense):
                values = alloc_panel(n_members, np.float32, np.nan)
                averages.average_dense_columns(create_task(dense), values, buffer)

        mm.parallel(process_batch, s.make_batches(rows))

    def _split_columns(self, pool: int, columns: mm.Indexes) -> tuple[mm.Integers, mm.Integers]:
        """Return indexes of the sparse columns, and of a multiple of LANES densest columns.

        A column of n entries costs n steps as a sparse one, and k * members / n as a dense one.
        """
        sizes = np.diff(self._by_column[pool].starts)[columns]
        is_dense = sizes**2 > self.k * len(self.similarities.pools[pool].members)
        densest = np.flatnonzero(is_dense)[np.argsort(-sizes[is_dense], kind="stable")]
        is_dense[densest[len(densest) // LANES * LANES :]] = False
        return np.flatnonzero(~is_dense & (sizes > 0)), densest[is_dense[densest]]

    def explain(self, train: mm.Ratings, user: int, item: int, damping: float) -> list[mm.Reason]:
        row, column = self.deviations.orient(user, item)
        (batch,) = self.similarities.make_batches(np.array([row]))
        similar = self.similarities.compute_batch(batch)
        members = self.similarities.pools[batch.pool].members
        s = np.zeros(self.similarities.n_rows, np.float32)
        s[members[similar.columns]], s[self.similarities.row_ids[row]] = similar.values, -1
        indexes, values = get_row(self._by_column[batch.pool], column)
        others, nearest = members[indexes], np.empty(len(indexes), np.uint32)
        padded = np.pad(s[others], (0, LANES))
        nearest = nearest[: select_top_k(padded, len(others), self.k, not self.weighted, nearest)]
        weights = s[others[nearest]].astype(float) if self.weighted else np.ones(len(nearest))
        divisor = 1.0 if train.implicit else weights.sum() + damping
        terms = self.deviations.unit * weights * values[nearest] / divisor
        neighbours, are_users = others[nearest], self.deviations.rows_are == "users"

        def format_reason(index: int) -> str:
            other = neighbours[index]
            rating = get_rating(train, *self.deviations.orient(other, column))
            verb = "used" if train.implicit else f"gave {rating:g} to"
            if are_users:
                return f"a user with similarity {s[other]:.2g} {verb} it"
            return f"similarity {s[other]:.2g}: the user {verb}"

        return select_reasons(terms, format_reason, "neighbours", None if are_users else neighbours)
