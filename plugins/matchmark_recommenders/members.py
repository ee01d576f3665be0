"""Binding the members of an ensemble, which may be third-party models, to queries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import matchmark as mm

_CELL_BATCH_SIZE = 2**20


def bind_members(
    members: Sequence[mm.Recommender], queries: mm.Queries
) -> list[mm.Recommender] | None:
    """Return `members` with query q as user q, or None if one of them requires `fold_in`."""
    methods = [_get_query_method(member) for member in members]
    if "fold_in" in methods:
        return None
    bound: list[mm.Recommender] = []
    for member, method in zip(members, methods, strict=True):
        if method != "bind_queries":
            bound.append((_QueryScorer if method else _UserView)(member, queries))
        elif (model := member.bind_queries(queries)) is None:
            return None
        else:
            bound.append(model)
    return bound


def _get_query_method(model: mm.Recommender) -> str | None:
    """Return the method for histories of the most derived class that defines one."""
    classes = type(model).__mro__
    for cls in classes[: classes.index(mm.Recommender)]:
        for method in ("bind_queries", "score_queries", "fold_in"):
            if method in vars(cls):
                return method
    return None


class _UserView(mm.Recommender):
    """A model that ignores histories, with query q mapped to its user."""

    def __init__(self, model: mm.Recommender, queries: mm.Queries) -> None:
        self.model, self.queries = model, queries
        self.name = model.name  # type: ignore[misc]

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        pass

    def predict(self, pairs: mm.Pairs) -> mm.Array | mm.Predictions:
        return self.model.predict(replace(pairs, users=self.queries.users[pairs.users]))

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self.model.score_all(replace(grid, users=self.queries.users[grid.users]))


class _QueryScorer(_UserView):
    """A model's `score_queries`, with query q as user q."""

    def predict(self, pairs: mm.Pairs) -> mm.Array:
        scores, batch_size = (
            np.empty(len(pairs)),
            1 + _CELL_BATCH_SIZE // self.queries.events.n_items,
        )
        for batch in np.unique(batches := pairs.users // batch_size):
            users, rows = np.unique(pairs.users[mask := batches == batch], return_inverse=True)
            items, columns = np.unique(pairs.items[mask], return_inverse=True)
            scores[mask] = self.score_all(mm.Grid(users, items))[rows, columns]
        return scores

    def score_all(self, grid: mm.Grid) -> mm.Array:
        indexes, rows = np.unique(grid.users, return_inverse=True)
        return np.asarray(self.model.score_queries(self.queries.select(indexes), grid.items))[rows]
