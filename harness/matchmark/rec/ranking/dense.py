"""Ranking from every cell's score, a batch at a time, so that no users x items matrix is held."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np

from matchmark._util.arrays import Array, Floats, Indexes, read_only, to_array
from matchmark._util.threads import spans
from matchmark.errors import ModelError
from matchmark.rec.contracts.model_outputs import get_pruning
from matchmark.rec.contracts.recommender import Recommender, reject_infinite_scores, score_grid
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.pairs import Grid
from matchmark.rec.ranking.request import (
    MISSING_SCORE,
    Ranking,
    RankingRequest,
    process_batches,
    split_axis,
    split_rows,
)
lazy from matchmark.rec.ranking import heap_kernels, sort_kernels

_BLOCK_USERS, _BLOCK_ITEMS = 512, 1024
"""A block's scores are still in the CPU's cache when the best are selected."""
_MAX_WHOLE_GRID_CELLS = 2**25
_ALL = slice(None)


class _GridScorer:
    """A model's scores for blocks of the grid of a request's users and candidates."""

    def __init__(self, model: Recommender, request: RankingRequest) -> None:
        self.model, self._request = model, request
        is_by_items = model.batch_by == "items"
        self.pruning = get_pruning(model, request.known.n_items) if is_by_items else None
        self.has_scores = False
        """Whether `validate` has seen a score other than NaN."""

    def score(self, rows: slice, columns: slice | Array, thresholds: Floats | None = None) -> Array:
        request = self._request
        grid = request.known.grid(request.users[rows], request.config.candidates[columns])
        if thresholds is not None and self.pruning is not None:
            return _to_score_matrix(self.pruning.score(grid, thresholds), grid.shape)
        return _to_score_matrix(score_grid(self.model, grid), grid.shape)

    def validate(self, scores: Array) -> Array:
        reject_infinite_scores(scores)
        if not self.has_scores and not np.isnan(scores).all():
            self.has_scores = True
        return scores

    def __call__(self, rows: slice, columns: slice = _ALL) -> Array:
        return self.validate(self.score(rows, columns))


def rank_dense(model: Recommender, request: RankingRequest) -> Ranking:
    scorer, threaded = _GridScorer(model, request), model.thread_safe
    height, width = len(request.users), len(request.config.candidates)
    if request.is_long and model.batch_by != "items":
        ranking = rank_by_sorting(
            scorer, split_axis(model, height, width, "users"), threaded, request
        )
    elif request.is_long and height * width <= max(_MAX_WHOLE_GRID_CELLS, 3 * height * request.k):
        grid, batches = np.empty((height, width)), split_axis(model, width, height, "items")
        process_batches(lambda c: np.copyto(grid[:, c], scorer(_ALL, c)), batches, threaded)
        ranking = rank_by_sorting(grid.__getitem__, split_rows(height, width), True, request)
    else:
        ranking = _rank_with_heaps(scorer, request)
    if not scorer.has_scores and model.lists_unscored and request.needs_scores:
        raise ModelError("the model scored every item NaN")
    return ranking


def _rank_with_heaps(scorer: _GridScorer, request: RankingRequest) -> Ranking:
    """Short lists, from blocks of the shape that the model prefers."""
    model, users, candidates = scorer.model, request.users, request.config.candidates
    excluded, (user_keys, item_keys) = request.excluded, request.tie_keys
    all_heaps, candidate_keys = (
        heap_kernels.Heaps.create_empty(len(users), request.k),
        item_keys[candidates],
    )
    lock = threading.Lock() if model.batch_by == "items" else nullcontext()

    def push_blocks(rows: slice, column_batches: Sequence[slice | Array]) -> None:
        for columns in column_batches:
            heaps, items = all_heaps.select_rows(rows), read_only(candidates[columns], np.int32)
            with lock:
                thresholds = heaps.scores[:, 0].copy() if scorer.pruning else None
            scores = scorer.score(rows, columns, thresholds)
            cells = scores, users[rows], items, user_keys[rows], candidate_keys[columns]
            with lock:
                non_finite_count = heap_kernels.push_dense_scores(
                    *cells, excluded, MISSING_SCORE, heaps
                )
            if non_finite_count or not scorer.has_scores:
                scorer.validate(scores)

    height, width = len(users), len(candidates)
    batches: list[tuple[slice, Sequence[slice | Array]]]
    if scorer.pruning:
        order = np.argsort(-scorer.pruning.promise[candidates], kind="stable")
        batches = [(_ALL, [np.sort(order[c])]) for c in split_axis(model, width, height, "items")]
    elif model.batch_by == "items":
        batches = [(_ALL, [columns]) for columns in split_axis(model, width, height, "items")]
    elif model.batch_by == "users":
        batches = [(rows, [_ALL]) for rows in split_axis(model, height, width, "users")]
    else:
        blocks = spans(width, _BLOCK_ITEMS)
        batches = [(rows, blocks) for rows in spans(height, _BLOCK_USERS)]
    process_batches(lambda batch: push_blocks(*batch), batches, model.thread_safe)
    return Ranking.from_heaps(all_heaps)


def rank_by_sorting(
    score_rows: Callable[[slice], Array],
    batches: list[slice],
    threaded: bool,
    request: RankingRequest,
) -> Ranking:
    """Long lists. `score_rows` gives a batch of users' scores for all the candidates."""
    users, candidates, k = request.users, request.config.candidates, request.k
    items = np.empty((len(users), k), np.int32)
    last_scores = np.empty((len(users), k if request.config.all_scores else 2))
    excluded, (user_keys, item_keys) = request.excluded, request.tie_keys
    excluded_counts, candidate_keys = np.diff(excluded.starts)[users], item_keys[candidates]

    def sort_batch(rows: slice) -> None:
        scores = score_rows(rows)
        thresholds = sort_kernels.compute_score_thresholds(
            scores, k + int(excluded_counts[rows].max())
        )
        cells = scores, thresholds, users[rows], candidates, user_keys[rows], candidate_keys
        sort_kernels.sort_top_k(*cells, excluded, MISSING_SCORE, items[rows], last_scores[rows])

    process_batches(sort_batch, batches, threaded)
    return Ranking(items, last_scores)


def _to_score_matrix(values: Array, shape: tuple[int, int]) -> Array:
    if (scores := to_array(values)).shape != shape:
        raise ModelError(f"score_all returned shape {scores.shape} for a grid of {shape}")
    return np.require(scores, np.float32 if scores.dtype == np.float32 else np.float64, ["C", "W"])


def top_items(scores: Array, grid: Grid, excluded: Ratings, k: int) -> Indexes:
    """Each user's `k` best items by `scores`, in no order, padded with -1. NaN ranks last.

    `scores` is for `grid`, whose items must ascend. A user's items in `excluded` are skipped.
    """
    heaps = heap_kernels.Heaps.create_empty(len(grid.users), k)
    keys = heap_kernels.generate_tie_keys(0, grid.users, grid.items)
    cells = _to_score_matrix(scores, grid.shape), grid.users, grid.items, keys[0], keys[1]
    heap_kernels.push_dense_scores(*cells, excluded.by_user, MISSING_SCORE, heaps)
    return heaps.items
