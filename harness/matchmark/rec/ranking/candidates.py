"""Ranking a few candidates for each list, by `predict`."""

from collections.abc import Callable

import numpy as np

from matchmark._util.activity import progress
from matchmark._util.arrays import Array, read_only
from matchmark.errors import ModelError
from matchmark.rec.contracts.recommender import Recommender, predict_pairs
from matchmark.rec.data.pairs import Pairs
from matchmark.rec.ranking.request import MISSING_SCORE, Ranking, RankingRequest
lazy from matchmark.rec.data.grouping import contains_entries
lazy from matchmark.rec.ranking import heap_kernels


def rank_candidates(
    model: Recommender,
    get_items: Callable[[slice], Array],
    batches: list[slice],
    request: RankingRequest,
) -> Ranking:
    """`get_items` gives the candidates of a batch of lists, padded with -1."""
    known, users, (user_keys, item_keys) = request.known, request.users, request.tie_keys
    is_candidate = np.zeros(known.n_items + 1, bool)  # the last entry is for the padding
    is_candidate[request.config.candidates] = True
    heaps = heap_kernels.Heaps.create_empty(len(users), request.k)
    for rows in progress(batches):
        items = read_only(get_items(rows), np.int32)
        is_excluded = contains_entries(request.excluded, known.n_items, users[rows], items)
        is_allowed = is_candidate[items] & ~is_excluded
        pair_users = np.repeat(users[rows], is_allowed.sum(axis=1))
        times = None if known.last_times is None else known.last_times[pair_users]
        scores, pairs = np.zeros(items.shape), Pairs(pair_users, items[is_allowed], times)
        scores[is_allowed] = predict_pairs(model, pairs, MISSING_SCORE).values
        cells = scores, np.where(is_allowed, items, -1), user_keys[rows], item_keys
        heap_kernels.push_candidate_scores(*cells, heaps.select_rows(rows))
    if heaps.scores.max() == MISSING_SCORE and model.lists_unscored and request.needs_scores:
        raise ModelError("the model scored every item NaN")
    return Ranking.from_heaps(heaps)
