"""Asking a fitted model the queries of a fold.

Round r holds each user's r-th query, so no history contains the target of an unanswered query.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from matchmark._util.activity import track_loop
from matchmark._util.arrays import Array, Flags, Indexes, Integers, to_array
from matchmark.errors import ModelError
from matchmark.rec.contracts.model_outputs import get_served_mask
from matchmark.rec.contracts.recommender import Recommender, has_fold_in
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.pairs import Grid, Pairs
from matchmark.rec.data.queries import Queries
from matchmark.rec.ranking.fallback import mark_served_users
from matchmark.rec.splitting.query_set import QuerySet

_MAX_GRID_CELLS = 2**20


class Round(NamedTuple):
    """Some subjects of a fold, and a model that is ready to rank for them."""

    subjects: Integers
    model: Recommender
    known: Ratings
    """The histories."""
    users: Indexes
    """The index of each subject in `model` and in `known`."""
    is_served: Flags


def iterate_rounds(model: Recommender, train: Ratings, query_set: QuerySet) -> Iterator[Round]:
    """This changes a `model` that gets the histories through `fold_in`."""
    with track_loop(len(query_set)) as loop:
        for indexes in query_set.iterate_rounds():
            yield _bind_round(model, query_set, indexes) or _fold_in_round(
                model, train, query_set, indexes
            )
            loop.done += len(indexes)


def _bind_round(model: Recommender, query_set: QuerySet, indexes: Integers) -> Round | None:
    if (method := get_query_method(model)) == "fold_in":
        return None
    queries = query_set.get_queries(indexes)
    bound = (
        _QueryScorer(model, queries) if method == "score_queries" else model.bind_queries(queries)
    )
    if bound is None:
        return None
    if not isinstance(bound, Recommender):
        raise ModelError(f"bind_queries returned {bound!r}; expected a Recommender or None")
    is_served = (queries.ratings.user_counts > 0) | get_served_mask(model, queries.users)
    return Round(
        indexes, bound, queries.ratings, np.arange(len(queries), dtype=np.int32), is_served
    )


def _fold_in_round(
    model: Recommender, train: Ratings, query_set: QuerySet, indexes: Integers
) -> Round:
    users, known = query_set.users[indexes], query_set.get_histories(indexes).collapse_pairs()
    if has_fold_in(model) and len(known):
        model.fold_in(known.shallow_copy())
    return Round(indexes, model, known, users, mark_served_users(model, train, known, users))


def get_query_method(model: Recommender) -> str:
    """The method for queries of the most derived class that defines one."""
    for cls in type(model).__mro__[: type(model).__mro__.index(Recommender)]:
        for method in ("bind_queries", "score_queries", "fold_in"):
            if method in vars(cls):
                return method
    return "fold_in"


class _QueryScorer(Recommender):
    """`score_queries`, as a model whose user q is query q."""

    def __init__(self, model: Recommender, queries: Queries) -> None:
        self._model, self._queries = model, queries
        self.least_batch, self.thread_safe = model.least_batch, model.thread_safe
        self.lists_unscored = model.lists_unscored  # type: ignore[misc]

    def fit(self, train: Ratings, rng: np.random.Generator) -> None:
        pass

    def score_all(self, grid: Grid) -> Array:
        indexes, rows = np.unique(grid.users, return_inverse=True)
        scores = to_array(self._model.score_queries(self._queries.select(indexes), grid.items))
        if scores.shape != (expected := (len(indexes), len(grid.items))):
            raise ModelError(f"score_queries returned shape {scores.shape}; expected {expected}")
        return scores if len(indexes) == len(rows) else scores[rows]

    def predict(self, pairs: Pairs) -> Array:
        users, rows = np.unique(pairs.users, return_inverse=True)
        scores, batch_size = (
            np.empty(len(pairs)),
            1 + _MAX_GRID_CELLS // self._queries.events.n_items,
        )
        for start in range(0, len(users), batch_size):
            in_batch = (rows >= start) & (rows < start + batch_size)
            items, columns = np.unique(pairs.items[in_batch], return_inverse=True)
            grid = Grid(users[start : start + batch_size], items)
            scores[in_batch] = self.score_all(grid)[rows[in_batch] - start, columns]
        return scores
