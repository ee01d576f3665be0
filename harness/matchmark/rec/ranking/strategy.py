"""Selecting the retrieval strategy of a model."""

from dataclasses import replace

from matchmark._util.arrays import Indexes
from matchmark._util.threads import spans
from matchmark.errors import ModelError
from matchmark.rec.contracts.model_outputs import get_candidates, get_sparse_scores
from matchmark.rec.contracts.recommender import Recommender
from matchmark.rec.ranking.candidates import rank_candidates
from matchmark.rec.ranking.dense import rank_dense
from matchmark.rec.ranking.request import Ranking, RankingRequest, split_axis
from matchmark.rec.ranking.sparse import rank_sparse

_CANDIDATE_BATCH_SIZE = 1024
"""Lists whose candidates are requested at once. One long row widens all of its batch."""


def rank_items(model: Recommender, request: RankingRequest) -> Ranking:
    """Each user's best candidates. NaN ranks last, and a hash breaks ties."""
    if model.batch_by not in ("users", "items", "blocks") or not model.least_batch >= 1:
        raise ModelError(
            f"batch_by={model.batch_by!r}, least_batch={model.least_batch}; "
            "expected users, items or blocks, and at least 1"
        )
    request = replace(request, k=request.list_length).with_candidates(request.config.candidates)
    users, sampled_items = request.users, request.config.sampled_items
    if sampled_items is not None:
        batches = split_axis(model, len(users), sampled_items.shape[1], "items")
        return rank_candidates(model, sampled_items.__getitem__, batches, request)
    if model.listed(users[:1]) is not None:

        def get_items(rows: slice) -> Indexes:
            return get_candidates(model, users[rows], request.known.n_items)

        return rank_candidates(model, get_items, spans(len(users), _CANDIDATE_BATCH_SIZE), request)
    if (scores := get_sparse_scores(model, request.known)) is None:
        return rank_dense(model, request)
    ranking = rank_sparse(scores, request)
    if scores.user_terms is not None:
        ranking.scores[:] += scores.user_terms[users, None]
    return ranking
