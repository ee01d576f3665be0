"""Ranking in time that grows with the weights that a profile reaches, not with the catalogue."""

import numpy as np

from matchmark._util.arrays import Array
from matchmark._util.threads import parallel, spans
from matchmark.rec.contracts.recommender import Recommender, SparseScores, reject_infinite_scores
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.pairs import Grid, Pairs
from matchmark.rec.ranking.dense import rank_by_sorting, rank_dense
from matchmark.rec.ranking.request import Ranking, RankingRequest, split_rows
lazy from matchmark.rec.ranking import heap_kernels, sort_kernels

_MIN_BATCH_SIZE = 512
_MAX_SMALL_GRID_CELLS = 2**23


class ItemScores(Recommender):
    """Gives every user the same scores."""

    thread_safe = True

    def __init__(self, scores: Array) -> None:
        self.scores = scores

    def fit(self, train: Ratings, rng: np.random.Generator) -> None:
        pass

    def predict(self, pairs: Pairs) -> Array:
        return self.scores[pairs.items]

    def score_all(self, grid: Grid) -> Array:
        return np.tile(self.scores[grid.items], (len(grid.users), 1))


def rank_sparse(scores: SparseScores, request: RankingRequest) -> Ranking:
    """The ranking without `scores.user_terms`, which change no order."""
    base, users, candidates = scores.base, request.users, request.config.candidates
    terms, by_base = (
        (base, scores.profiles, scores.weights),
        candidates[np.argsort(-base[candidates])],
    )
    if not len(scores.weights.values):  # every user has the same scores
        depth = min(request.k + np.diff(request.excluded.starts)[users].max(), len(by_base))
        candidates = candidates[base[candidates] >= base[by_base[depth - 1]]]
        request, by_base = request.with_candidates(candidates), by_base[: len(candidates)]
        # A small grid is not worth compiling the sparse kernel for.
        if request.is_long or len(users) * len(candidates) <= _MAX_SMALL_GRID_CELLS:
            return rank_dense(ItemScores(base), request)
    if request.is_long:

        def score_rows(rows: slice) -> Array:
            block = sort_kernels.compute_dense_scores(*terms, users[rows]).take(candidates, axis=1)
            reject_infinite_scores(block)
            return block

        return rank_by_sorting(score_rows, split_rows(len(users), len(base)), True, request)
    heaps = heap_kernels.Heaps.create_empty(len(users), request.k)
    excluded, (user_keys, item_keys) = request.excluded, request.tie_keys

    def rank_batch(rows: slice) -> None:
        cells = users[rows], by_base, user_keys[rows], item_keys
        heap_kernels.push_sparse_scores(*terms, *cells, excluded, heaps.select_rows(rows))

    # A batch starts with a pass over the catalogue, which its users must amortize.
    parallel(rank_batch, spans(len(users), max(_MIN_BATCH_SIZE, len(base) // 64)))
    reject_infinite_scores(heaps.scores[heaps.items >= 0])
    return Ranking.from_heaps(heaps)
