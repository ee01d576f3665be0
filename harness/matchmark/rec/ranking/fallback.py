"""Giving each user the model's list or, for a user that it cannot serve, the most popular items."""

from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Array, Flags, Indexes
from matchmark.rec.contracts.model_outputs import get_served_mask
from matchmark.rec.contracts.recommender import (
    Recommender,
    SparseScores,
    has_fold_in,
    predict_pairs,
)
from matchmark.rec.data.events import Ratings
from matchmark.rec.ranking.request import MISSING_SCORE, Ranking, RankingRequest
from matchmark.rec.ranking.sparse import ItemScores
from matchmark.rec.ranking.strategy import rank_items


def mark_served_users(model: Recommender, train: Ratings, known: Ratings, users: Indexes) -> Flags:
    """Which of `users` the model has seen, in `train` or through `fold_in`, or serves anyway."""
    visible = known if has_fold_in(model) else train
    return (visible.user_counts[users] > 0) | get_served_mask(model, users)


def rank_with_fallback(
    model: Recommender, train: Ratings, request: RankingRequest, is_served: Flags
) -> Ranking:
    users = request.users
    if is_served.all():
        return _rank_with_model(model, request)
    fallback_model = create_fallback_model(train, request.config.tie_seed, request.known.n_users)
    fallback = _trim_scores(rank_items(fallback_model, request.select(~is_served)), request)
    ranking = Ranking._make(np.empty((len(users), a.shape[1]), a.dtype) for a in fallback)
    ranking.items[~is_served], ranking.scores[~is_served] = fallback
    if is_served.any():
        served = _rank_with_model(model, request.select(is_served))
        ranking.items[is_served], ranking.scores[is_served] = served
    return ranking


def create_fallback_model(train: Ratings, tie_seed: int, n_users: int) -> Recommender:
    """Scores items by their number of users, with ties in the same random order for every list."""
    noise = np.random.default_rng(tie_seed).random(train.n_items) / 2
    return _SparseItemScores(train.item_counts + noise, n_users)


def _rank_with_model(model: Recommender, request: RankingRequest) -> Ranking:
    known, users, config, length = request.known, request.users, request.config, request.list_length
    if not model.lists_unscored:
        items, scores = rank_items(model, replace(request, config=config._replace(all_scores=True)))
        items[scores == MISSING_SCORE] = -1
    else:
        if config.new_items is not None:  # a fallback, such as the global mean, is not a score
            pairs = known.grid(users[[known.user_counts[users].argmax()]], config.new_items).pairs
            unscored = config.new_items[predict_pairs(model, pairs, np.nan).fallback]
            request = request.with_candidates(np.setdiff1d(config.candidates, unscored))
        items, scores = rank_items(model, request)
    if padding := length - items.shape[1]:
        items = np.pad(items, ((0, 0), (0, padding)), constant_values=-1)
        scores = np.pad(scores, ((0, 0), (0, padding)), constant_values=-np.inf)
    return _trim_scores(Ranking(items, scores), request)


def _trim_scores(ranking: Ranking, request: RankingRequest) -> Ranking:
    items, scores = ranking
    return ranking if request.config.all_scores else Ranking(items, scores[:, -2:].copy())


class _SparseItemScores(ItemScores):
    serves_new_users = True

    def __init__(self, scores: Array, n_users: int) -> None:
        self.scores, self._n_users = scores, n_users

    def sparse_scores(self) -> SparseScores:
        return SparseScores.additive(np.zeros(self._n_users), self.scores)
