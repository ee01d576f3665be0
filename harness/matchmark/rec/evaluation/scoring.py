"""A fitted model's predictions and lists on a fold, and a metric's value for them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from matchmark._util.arrays import Array, Flags, Indexes, read_only
from matchmark.errors import ModelError, translate_plugin_errors
from matchmark.rec.contracts.metric import Lists, Mean, Scored
from matchmark.rec.contracts.recommender import Recommender, predict_pairs
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.queries import expand_ranges
from matchmark.rec.evaluation.query_rounds import Round, iterate_rounds
from matchmark.rec.ranking.fallback import mark_served_users, rank_with_fallback
from matchmark.rec.ranking.request import Ranking, RankingRequest
from matchmark.rec.splitting.folds import Fold
lazy from matchmark.rec.data.grouping import contains_entries

_DIVERGENCE_FACTOR = 1000
"""A prediction this many times the largest rating is a divergence that clipping must not hide."""


def reveal_history(model: Recommender, fold: Fold) -> None:
    if fold.history is not None:
        model.fold_in(fold.history.shallow_copy())


def predict_ratings(model: Recommender, ratings: Ratings, fold: Fold) -> Scored:
    train = fold.train
    values, fallback = predict_pairs(model, ratings.pairs, fill=np.nan)
    if (is_missing := np.isnan(values)).all():
        raise ModelError("the model predicted NaN for every pair")
    values[is_missing] = train.mean
    (low, high), extreme = train.scale, np.abs(values).max()
    if extreme > _DIVERGENCE_FACTOR * max(abs(low), abs(high), 1):
        raise ModelError(
            f"the model diverged: it predicts {extreme:.3g} on a scale of {low:g} to {high:g}"
        )
    columns = ratings.users, ratings.items, ratings.values, np.clip(values, low, high), values
    return Scored(*columns, fallback, fold.relevance_threshold, train)


class FoldRanking(NamedTuple):
    ranking: Ranking
    is_fallback: Flags
    """Which lists are the harness's, as the model could not serve their subject."""


def rank_folds(
    model: Recommender, folds: Sequence[Fold], k: int, all_scores: bool = True
) -> list[FoldRanking]:
    """The lists of each of `folds`, which differ only in their targets."""
    train, known, queries = folds[0].train, folds[0].known, folds[0].queries
    if queries is not None:
        rounds: Iterable[Round] = iterate_rounds(model, train, queries)
    else:
        users = np.flatnonzero(folds[0].test.user_counts)
        indexes = read_only(users, np.int32)
        rounds = [
            Round(users, model, known, indexes, mark_served_users(model, train, known, indexes))
        ]
    batches: list[list[tuple[Array, Array, Array, Flags]]] = [[] for _ in folds]
    for subjects, round_model, known, indexes, is_served in rounds:
        for fold, fold_batches in zip(folds, batches, strict=True):
            targets = fold.targets
            if not len(rows := _find_rows(targets.subjects, subjects)):
                continue
            positions = np.searchsorted(subjects, targets.subjects[rows])
            sampled = targets.ranking.sampled_items
            config = targets.ranking._replace(
                all_scores=all_scores, sampled_items=None if sampled is None else sampled[rows]
            )
            request = RankingRequest(
                known, indexes[positions], config, k, targets.users[rows], not fold_batches
            )
            items, scores = rank_with_fallback(round_model, train, request, is_served[positions])
            fold_batches.append((rows, items, scores, ~is_served[positions]))
    return [_join_batches(fold_batches) for fold_batches in batches]


def _find_rows(list_subjects: Indexes, subjects: Array) -> Array:
    starts, stops = (
        np.searchsorted(list_subjects, subjects.astype(np.int32), side)
        for side in ("left", "right")
    )
    return expand_ranges(starts, stops)


def _join_batches(batches: list[tuple[Array, Array, Array, Flags]]) -> FoldRanking:
    if len(batches) == 1:  # a copy of long lists would double the memory
        _, items, scores, is_fallback = batches[0]
    else:
        rows, *columns = map(np.concatenate, zip(*batches, strict=True))
        items, scores, is_fallback = (column[np.argsort(rows)] for column in columns)
    return FoldRanking(Ranking(items, scores), is_fallback)


def mark_hits(items: Indexes, fold: Fold) -> Lists:
    """`items` has a row for each list of `fold`."""
    _, subjects, users, positives, ranking = fold.targets
    if positives is not None:
        hits, n_relevant = items == positives[:, None], np.ones(len(users), np.int64)
    else:
        hits = contains_entries(fold.relevant_items, fold.test.n_items, subjects, items)
        n_relevant = np.diff(fold.relevant_items.starts)[subjects]
    return Lists(users, items, hits, n_relevant, ranking.candidates, fold.train)


def compute_metric(name: str, metric: Any, outputs: Scored | Lists) -> float | Mean:
    with translate_plugin_errors(
        f"the metric {name} failed", ModelError, passthrough=(MemoryError,)
    ):
        value = metric.measure(outputs.top(metric.k) if isinstance(outputs, Lists) else outputs)
        return (
            _validate_mean(value, outputs.train.n_users)
            if isinstance(value, Mean)
            else float(value)
        )


def _validate_mean(mean: Mean, n_users: int) -> Mean:
    users, terms = np.asarray(mean.users), np.asarray(mean.terms)
    if users.ndim != 1 or users.shape != terms.shape:
        raise ModelError(f"Mean has users of shape {users.shape} and terms of shape {terms.shape}")
    if len(users) and (users.dtype.kind not in "iu" or users.min() < 0 or users.max() >= n_users):
        raise ModelError(f"the users of a Mean must be integers from 0 to {n_users - 1}")
    return Mean(users, terms, bool(mean.root))


def get_metric_value(value: float | Mean) -> float:
    """NaN where the metric is not defined."""
    if not isinstance(value, Mean):
        return float(value)
    mean = float(np.mean(value.terms)) if len(value.terms) else math.nan
    return math.sqrt(mean) if value.root else mean
