"""Similarities between the rows of a sparse matrix, in batches and never as an n x n matrix."""

from functools import cached_property
from itertools import chain, pairwise
from typing import Literal, NamedTuple, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.history import copy_with, replace_rows
from matchmark_recommenders.matrices import Deviations, concatenate_rows, take_rows
from matchmark_recommenders.neighbours._kernels import similarity as kernels
from matchmark_recommenders.neighbours._kernels.similarity import Candidates, Pool
from matchmark_recommenders.simd import LANES, alloc_panel

Measure = Literal["jaccard", "cosine", "centered-cosine", "pearson"]
CENTRED = ("centered-cosine", "pearson")  # expect means or biases to have been subtracted
_FORMULAS = {"jaccard": kernels.JACCARD, "pearson": kernels.PEARSON}
_BATCH_SIZE, _MAX_BATCH_SIZE = 2**17, 2**23  # similarities
_BREAK_EVEN_ROWS = 256  # rows per batch that amortise scattering the members into a panel
_MAX_DENSE_COLUMNS = 2**15  # a longer panel would not stay in the cache
_CELL_COST = 0.5  # of one densely computed similarity, in visits to a common entry


class Batch(NamedTuple):
    """Rows that are compared together, all with one pool."""

    rows: mm.Indexes
    indexes: mm.Integers  # their indexes among the requested rows
    pool: int
    required: Candidates | None = None  # if set, the only members that a row is compared with


class Similarities:
    """Compares each row with the members of its pool, which initially holds all rows."""

    def __init__(
        self, matrix: Deviations, measure: Measure, shrinkage: float = 0, negatives: bool = False
    ):
        self.matrix, self.measure, self.negatives = matrix, measure, negatives
        self._formula = _FORMULAS.get(measure, kernels.COSINE), np.float32(shrinkage)
        self.lengths = np.diff(matrix.by_row.starts)
        self.n_rows, self.n_columns = len(self.lengths), len(matrix.by_column.starts) - 1
        _, rows, values = matrix.by_column
        self._mean_length = max(len(rows), 1) / self.n_rows
        squares = mm.sum_by(rows, values**2, self.n_rows)
        self.norms = (self.lengths if measure == "jaccard" else np.sqrt(squares)).astype(np.float32)
        # Shrinkage maps one common column to 0, so a row of length 1 is similar to no other.
        self.comparable = (self.norms > 0) & (self.lengths > (shrinkage > 0))
        self._queries = matrix.by_row, self.norms
        self.row_ids = np.arange(self.n_rows, dtype=np.int32)  # of each query row in `matrix`
        self.set_pools([np.arange(self.n_rows)], np.zeros(self.n_rows, np.int8))

    def set_pools(self, pools: list[mm.Array], pool_ids: mm.Array) -> None:
        """Compare row r only with `pools[pool_ids[r]]`, and new rows with the last pool."""

        def create_pool(rows: mm.Array) -> Pool:
            members = mm.read_only(np.sort(rows), np.int32)
            return Pool(members, self.norms[members], transpose_rows(self.matrix, members))

        self.pools, self.pool_ids = mm.parallel(create_pool, pools), pool_ids
        self._dense = [self._is_dense_faster(pool) for pool in self.pools]

    def select_rows(self, rows: mm.Indexes) -> Self:
        """Return a shallow copy whose query row q is `rows[q]`. The pools are shared."""
        return copy_with(
            self,
            _queries=(take_rows(self._queries[0], rows), self._queries[1][rows]),
            row_ids=self.row_ids[rows],
            comparable=self.comparable[rows],
            pool_ids=self.pool_ids[rows],
            _dense=[False] * len(self.pools),  # a dense comparison reads every member
        )

    def fold_in(self, new: Deviations) -> None:
        """Replace the query rows that are non-empty in `new`. Pool members are unchanged.

        New rows are never neighbours, so the similarities of the other rows do not change.
        """
        incoming = Similarities(new, self.measure, float(self._formula[1]))
        has_history, (rows, norms) = incoming.lengths > 0, self._queries
        self._queries = replace_rows(rows, new.by_row), np.where(has_history, incoming.norms, norms)
        self.comparable = np.where(has_history, incoming.comparable, self.comparable)
        self.pool_ids = np.where(has_history, len(self.pools) - 1, self.pool_ids)

    def make_batches(self, rows: mm.Array, required: list[Candidates] | None = None) -> list[Batch]:
        """Group `rows` into batches. `required` has, for each pool, the members that are needed."""
        rows, batches = mm.read_only(rows, np.int32), []
        for pool in np.unique(self.pool_ids[rows]).tolist():
            indexes = np.flatnonzero(self.pool_ids[rows] == pool)
            batch = Batch(mm.read_only(rows[indexes], np.int32), indexes, pool)
            if required is not None:
                restricted = self._flag_restricted(batch, required[pool])
                subset = _slice_batch(batch, restricted)._replace(required=required[pool])
                batches += self._split_batch(subset)
                batch = _slice_batch(batch, ~restricted)
            batches += self._split_batch(batch)
        return batches

    def compute_batch(self, batch: Batch) -> mm.Rows:
        """Return each row's nonzero similarities to the other members of its pool, unordered."""
        pool, diagonal = self.pools[batch.pool], self.find_diagonal(batch)
        inputs = self.matrix.by_row, pool, self._queries, self._formula
        if not self._is_dense(batch):
            restricted = batch.required is not None
            search = self._get_candidates(batch), restricted, self._get_bounds(batch)
            arrays = kernels.compare_sparsely(inputs, batch.rows, diagonal, self.negatives, *search)
            return mm.Rows(*arrays)
        dense = np.empty((len(diagonal), len(pool.members)), np.float32)
        panels = alloc_panel(self.n_columns, np.float32, np.nan), alloc_panel(4, np.float32)
        kernels.compare_densely(inputs, batch.rows, panels, dense)
        starts, neighbours = np.zeros(len(diagonal) + 1, np.int64), np.empty(dense.size, np.int32)
        kernels.compact_rows(dense.ravel(), diagonal, self.negatives, starts, neighbours)
        return mm.Rows(starts, neighbours[: starts[-1]], dense.ravel()[: starts[-1]])

    def rank_batch(self, batch: Batch) -> mm.Rows:
        """Return `compute_batch` sorted descending, then by index. Requires `negatives` false."""
        starts, others, similarities = self.compute_batch(batch)
        # Positive floats sort as their bit patterns do, and numpy sorts integers fastest.
        keys = np.empty(len(others), "<i8")
        low, high = keys.view("<i4").reshape(-1, 2).T
        low[:] = others
        np.negative(similarities.view(np.int32), out=high)
        for first, end in pairwise(starts.tolist()):
            keys[first:end].sort()
        others[:] = low
        np.negative(high, out=similarities.view(np.int32))
        return mm.Rows(starts, others, similarities)

    def find_nearest(self, k: int) -> mm.Rows:
        """Return the `k` largest similarities of every row, with matrix row indexes as columns."""

        def take_top_k(batch: Batch) -> tuple[mm.Array, mm.Array, mm.Array]:
            starts, others, similarities = self.rank_batch(batch)
            kept = np.arange(len(others)) - np.repeat(starts[:-1], np.diff(starts)) < k
            lengths = np.minimum(np.diff(starts), min(k, self.n_rows))
            return lengths, self.pools[batch.pool].members[others[kept]], similarities[kept]

        batches = self.make_batches(np.arange(self.n_rows))
        order = np.argsort(np.concatenate([batch.rows for batch in batches]))
        return take_rows(concatenate_rows(mm.parallel(take_top_k, batches)), order)

    @cached_property
    def ranked_rows(self) -> tuple[mm.Rows, mm.Integers] | None:
        """`rank_batch` of all rows, and each row's index in it; None if over the memory limit."""
        sizes: list[int] = []
        max_size = mm.memory_limit() // 32  # 8 bytes per entry, doubled during concatenation

        def rank_within_limit(batch: Batch) -> list[tuple[mm.Array, mm.Array, mm.Array]]:
            if sum(sizes) > max_size:
                return []
            starts, others, similarities = self.rank_batch(batch)
            sizes.append(len(others))
            return [(np.diff(starts), others.copy(), similarities.copy())]  # frees spare capacity

        batches = self.make_batches(np.arange(self.n_rows))
        parts = mm.parallel(rank_within_limit, batches)
        if sum(sizes) > max_size:
            return None
        order = np.argsort(np.concatenate([batch.rows for batch in batches]))
        return concatenate_rows(chain(*parts)), order

    def find_diagonal(self, batch: Batch) -> mm.Integers:
        """Return each row's index in its pool, or the pool size if it is not a member."""
        members, rows = self.pools[batch.pool].members, self.row_ids[batch.rows]
        indexes = np.searchsorted(members, rows)
        return np.where(members.take(indexes, mode="clip") == rows, indexes, len(members))

    def _is_dense_faster(self, pool: Pool) -> bool:
        shared = np.diff(self.matrix.by_column.starts) @ np.diff(pool.by_column.starts)
        cost = self._get_dense_costs(self.lengths, pool).sum()
        return bool(self.n_columns <= _MAX_DENSE_COLUMNS and cost < 3 * shared)

    def _get_dense_costs(self, lengths: mm.Integers, pool: Pool) -> mm.Floats:
        return (lengths / LANES + _CELL_COST) * len(pool.members)

    def _flag_restricted(self, batch: Batch, required: Candidates) -> mm.Flags:
        """Flag the rows that are cheaper to compare with the `required` members only.

        Such a row overlaps almost all others. A small saving does not justify compiling a kernel.
        """
        pool = self.pools[batch.pool]
        columns, lengths = np.arange(self.n_columns), self.lengths[pool.members]
        column_costs = _sum_entries(required.members, columns, lengths)
        costs = 2 * _sum_entries(required.groups, batch.rows, column_costs)
        default_costs: mm.Array
        if self._is_dense(batch):
            default_costs = self._get_dense_costs(self.lengths[batch.rows], pool)
        else:
            default_costs = _count_candidates(self._get_candidates(batch), batch.rows)
        savings = np.maximum(default_costs - costs, 0)
        return (savings > 0) & (savings.sum() > default_costs.sum() / 2)

    def _split_batch(self, batch: Batch) -> list[Batch]:
        """Split into multiples of LANES rows: small, but enough to amortise the scratch arrays."""
        pool = self.pools[batch.pool]
        size = max(_BATCH_SIZE, 4 * len(pool.members), self.n_columns)
        if self._is_dense(batch):
            break_even = _BREAK_EVEN_ROWS * len(pool.by_column.columns) / self._mean_length
            size = max(size, min(int(break_even), _MAX_BATCH_SIZE))
        ends = np.append(0, np.cumsum(self._get_bounds(batch) + 16))
        batch_ids = ends[:-1:LANES] * (ends[-1] // size) // max(ends[-1], 1)
        firsts = LANES * np.flatnonzero(np.diff(batch_ids, prepend=-1))
        return [_slice_batch(batch, slice(*ends)) for ends in pairwise([*firsts, len(batch.rows)])]

    def _is_dense(self, batch: Batch) -> bool:
        return self._dense[batch.pool] and batch.required is None

    def _get_candidates(self, batch: Batch) -> Candidates:
        return batch.required or Candidates(self._queries[0], self.pools[batch.pool].by_column)

    def _get_bounds(self, batch: Batch) -> mm.Integers:
        n_members = len(self.pools[batch.pool].members)
        if self._is_dense(batch):
            return np.full(len(batch.rows), n_members)
        counts = _count_candidates(self._get_candidates(batch), batch.rows)
        return np.minimum(counts, n_members) * self.comparable[batch.rows]


def transpose_rows(matrix: Deviations, members: mm.Indexes) -> mm.Rows:
    """Return the transpose of `matrix[members]`. `members` must be ascending."""
    if len(members) == len(matrix.by_row.starts) - 1:
        return matrix.by_column
    return mm.transpose(take_rows(matrix.by_row, members), len(matrix.by_column.starts) - 1)


def _slice_batch(batch: Batch, selection: slice | mm.Flags) -> Batch:
    rows = mm.read_only(batch.rows[selection], np.int32)
    return batch._replace(rows=rows, indexes=batch.indexes[selection])


def _count_candidates(candidates: Candidates, rows: mm.Array) -> mm.Integers:
    """Count each row's candidates. A member of two groups is counted twice."""
    return _sum_entries(candidates.groups, rows, np.diff(candidates.members.starts))


def _sum_entries(matrix: mm.Rows, rows: mm.Array, amounts: mm.Integers) -> mm.Integers:
    sums = np.zeros(len(rows), np.int64)
    kernels.sum_over_entries(matrix, mm.read_only(rows, np.int32), amounts, sums)
    return sums
