"""Exact neighbour search, and two approximate searches that avoid comparing all row pairs."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

import matchmark as mm
from matchmark_recommenders.averages import Side
from matchmark_recommenders.embedding import embed_rows
from matchmark_recommenders.linalg import matmul
from matchmark_recommenders.matrices import take_rows
from matchmark_recommenders.neighbours.similarity import Similarities
from matchmark_recommenders.simd import LANES

Search = Literal["exact", "active", "lsh"]
_MAX_CO_RATINGS = 10**9  # up to which the default search is exact
_TARGET_RATERS, _MIN_COVERAGE = 40, 0.93
_BUCKETS, _HASHES, _RANK = 16, 64, 8
_BAND_SIZE = 8  # hashes per band
_MAX_BATCH_CELLS = 2**24


@dataclass(kw_only=True)
class NeighbourModel(mm.Recommender):
    """The base class of models that search for similar users or similar items."""

    cacheable = True
    thread_safe = True
    least_batch = LANES
    compares: ClassVar[Side]

    search: Search | None = None
    """The neighbour search method. By default `exact`, or `active` for very many users."""
    candidates: mm.Count = 4000
    """The number of rows that an approximate search compares each with; a minimum for `active`."""

    def apply_search(self, s: Similarities, train: mm.Ratings, rng: np.random.Generator) -> None:
        """Restrict `s` to the pools of `search`, unless they would hold over half of the rows."""
        is_costly = np.sum(train.item_counts**2.0) > _MAX_CO_RATINGS
        by_activity = self.compares == "users" and not train.implicit and is_costly
        default = "active" if by_activity else "exact"
        search, limit = self.search or default, int(np.count_nonzero(s.lengths)) // 2
        self.least_batch = LANES
        if search == "active" and len(pool := _select_active(s, self.candidates, limit)) <= limit:
            s.set_pools([pool], s.pool_ids)
            self.least_batch = _limit_batch(8 * LANES, s)  # each batch reads all of these long rows
        elif search == "lsh" and self.candidates <= limit:
            pools, buckets = _hash_rows(s, self.candidates, rng)
            s.set_pools([*pools, np.arange(s.n_rows)], buckets)  # new rows have no signature
            self.least_batch = _limit_batch(2 * LANES * _BUCKETS, s)  # each bucket fills the lanes


def _limit_batch(n_rows: int, s: Similarities) -> int:
    return min(n_rows, LANES * max(_MAX_BATCH_CELLS // s.n_columns // LANES, 1))


def _select_active(s: Similarities, size: int, limit: int) -> mm.Array:
    """Return the `size` longest rows, extended until the columns' raters reach `_MIN_COVERAGE`."""
    order, raters = np.argsort(-s.lengths, kind="stable"), np.diff(s.matrix.by_column.starts)
    target, covered, counted = raters.clip(1, _TARGET_RATERS), np.zeros_like(raters), 0
    while size <= limit:
        added = take_rows(s.matrix.by_row, order[counted:size])
        covered += np.bincount(added.columns, minlength=s.n_columns)
        if np.average(np.minimum(covered / target, 1), weights=raters) >= _MIN_COVERAGE:
            break
        counted, size = size, size + size // 8 + 1
    return order[:size]


def _hash_rows(s: Similarities, size: int, rng: np.random.Generator) -> tuple[mm.Array, mm.Array]:
    """Return each bucket's candidates, and each row's bucket.

    Rows are sorted by one band of their signatures and split into equal buckets, so that none
    overflows. A candidate's priority is its probability of matching the bucket's rows on a band of
    two hashes, times its length, since a neighbour contributes only in its own columns.
    """
    rows = np.flatnonzero(s.lengths)
    hashes = _compute_min_hashes if s.measure == "jaccard" else _compute_sim_hashes
    signatures, buckets = hashes(s, rows, rng), np.zeros(s.n_rows, np.int8)
    order = np.lexsort(signatures[:_BAND_SIZE])
    buckets[rows[order]] = np.arange(len(rows)) * _BUCKETS // len(rows)
    collisions, labels = np.zeros((len(rows), _BUCKETS), np.float32), buckets[rows]
    for values in signatures:
        counts = np.bincount(values * _BUCKETS + labels, minlength=(values.max() + 1) * _BUCKETS)
        collisions += counts.astype(np.float32).reshape(-1, _BUCKETS)[values]
    priorities = collisions.T**2 * s.lengths[rows]
    return rows[np.argsort(-priorities, kind="stable")[:, :size]], buckets


def _compute_min_hashes(s: Similarities, rows: mm.Array, rng: np.random.Generator) -> mm.Array:
    """Return, for each random column permutation, each row's minimum permuted column index."""
    starts, columns, _ = s.matrix.by_row
    orders = [rng.permutation(s.n_columns).astype(np.int32) for _ in range(_HASHES)]
    return np.array(mm.parallel(lambda o: np.minimum.reduceat(o[columns], starts[rows]), orders))


def _compute_sim_hashes(s: Similarities, rows: mm.Array, rng: np.random.Generator) -> mm.Array:
    """Return, for each random hyperplane, the side on which each row lies.

    Even similar rating rows are almost orthogonal, so their SVD embeddings are hashed instead.
    """
    points = embed_rows(s.matrix.by_row, s.n_columns, _RANK, rng)[rows]
    normals = rng.standard_normal((points.shape[1], _HASHES))
    return (matmul(points, normals).T > 0).astype(np.int8, order="C")
