"""The Recommender contract, in life-cycle order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from matchmark._util.arrays import Array, Flags, Floats, Indexes, to_array
from matchmark.errors import ModelError
from matchmark.plugin.component import Component
from matchmark.rec.data.events import Ratings, Summary
from matchmark.rec.data.pairs import Grid, Pairs
from matchmark.rec.data.queries import Queries
from matchmark.rec.data.sparse import Rows


class Predictions(NamedTuple):
    """Predicted values, and which of them are the model's own fallback."""

    values: Array
    fallback: Flags


class Reason(NamedTuple):
    """One term of a prediction. If `item` is set, its title is printed after `text`."""

    text: str
    weight: float
    item: int | None = None


class SparseScores(NamedTuple):
    """Every score, as base + profiles @ weights + user_terms. All entries are finite."""

    base: Array
    """For each item. Scores are summed in its type, float32 or float64."""
    profiles: Rows
    """A row for each user. Its columns are rows of `weights`."""
    weights: Rows
    """A column for each item."""
    user_terms: Array | None = None
    """For each user. It does not affect the order of a list."""

    @classmethod
    def additive(cls, user_terms: Array, item_terms: Array) -> SparseScores:
        """The scores `user_terms[user] + item_terms[item]`."""
        no_entries = np.empty(0, np.float32)
        empty = Rows.from_sorted(
            no_entries.astype(np.int32), no_entries, no_entries, len(user_terms)
        )
        return cls(item_terms, empty, empty, user_terms)


class Pruning(NamedTuple):
    """How a model that batches by items skips the cells that cannot enter a top-k list."""

    promise: Array
    """Each item's priority. Batches come in descending order of it, so thresholds rise early."""
    score: Callable[[Grid, Floats], Array]
    """`score_all`, but a cell that is below its user's threshold may have any value below it."""


class Recommender(Component, ABC):
    """A model of ratings. Subclass it as a dataclass, whose fields are the parameters."""

    _kind = "model"
    rank_only: ClassVar[bool] = False
    """Scores order the items and are not ratings, so the model gets no RMSE."""
    makes_lists: ClassVar[bool] = True
    """False for a model that can only predict ratings, and so gets no top-k metrics."""
    lists_unscored: ClassVar[bool] = True
    """Whether items that it scores NaN fill up its lists. If not, a list may be short."""
    handles_implicit: ClassVar[bool] = True
    """False for a model that needs real ratings, not plays or clicks."""
    repeats_only: ClassVar[bool] = False
    """It only reorders a user's own items, so a default run skips it where those are excluded."""
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """The values of each parameter that tuning tries."""
    needs_validation: ClassVar[bool] = False
    """Whether `fit` uses `train.validation`."""
    # A model may set these four on itself in `fit`.
    least_batch: int = 16
    """A hint: `score_all` is called with a multiple of this many users, or items, or the rest."""
    batch_by: Literal["users", "items", "blocks"] = "users"
    """A hint: whether `score_all` is quicker with all items at once, all users, or some of each."""
    thread_safe: bool = False
    """Whether `score_all` may be called from several threads at once."""
    serves_new_users: bool = False
    """Whether users with no training event get its lists, and not the most popular items."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        """A class that scores in its own way must not be ranked by its parent's shortcuts."""
        super().__init_subclass__(**keywords)
        if vars(cls).keys() & {"predict", "score_all"}:
            for shortcut in {"sparse_scores", "pruning"} - vars(cls).keys():
                setattr(cls, shortcut, getattr(Recommender, shortcut))

    def unsuited(self, data: Summary) -> str | None:
        """Why the model cannot run on `data`, or None. It is called before any task starts."""
        if data.implicit and not self.handles_implicit:
            return "requires explicit ratings, and the data is implicit feedback"
        return None

    def in_quick_suite(self, data: Summary) -> bool:
        """Whether a run that names no model includes it on `data`, unless it is `slow`."""
        return True

    def ignored_parameters(self, data: Summary) -> Collection[str]:
        """The parameters that have no effect on `data`, so that tuning can skip them."""
        return ()

    @abstractmethod
    def fit(self, train: Ratings, rng: np.random.Generator) -> None:
        """Learn from `train`, forgetting any earlier fit. Draw all randomness from `rng`."""

    def fold_in(self, history: Ratings) -> None:
        """From now on, predict for the users in `history` from it. It has all their events."""

    @abstractmethod
    def predict(self, pairs: Pairs) -> Array | Predictions:
        """An unclipped value for each of `pairs`. NaN is a missing prediction."""

    def score_all(self, grid: Grid) -> Array:
        """`predict` for every cell of `grid`. Override it with something faster."""
        pairs = grid.pairs
        return _to_predictions(self.predict(pairs), len(pairs)).values.reshape(grid.shape)

    def score_queries(self, queries: Queries, items: Indexes) -> Array:
        """Scores for `queries` x `items`, from their histories. It must not change the model.

        A model that defines neither this nor `bind_queries` gets the histories through `fold_in`.
        """
        if (model := self.bind_queries(queries)) is None:
            raise ModelError(
                f"{type(self).__name__} defines neither score_queries nor bind_queries"
            )
        return score_grid(model, queries.ratings.grid(np.arange(len(queries)), items))

    def bind_queries(self, queries: Queries) -> Recommender | None:
        """A fitted model whose user q is query q of `queries`. It must not change this model.

        Unlike `score_queries`, it can rank through `sparse_scores`, `listed` or `pruning`.
        """
        return None

    def sparse_scores(self) -> SparseScores | None:
        """`predict`'s values in a form from which lists are made without scoring every cell."""
        return None

    def pruning(self) -> Pruning | None:
        """A scoring function that can skip cells below the lowest score in each user's list."""
        return None

    def serves(self, users: Indexes) -> Flags:
        """Which of `users` get its lists even if they have no training event."""
        return np.full(len(users), self.serves_new_users)

    def listed(self, users: Indexes) -> Indexes | None:
        """If it scores only some items, the candidates of each of `users`, padded with -1."""
        return None

    def explain(self, user: int, item: int) -> list[Reason]:
        """The largest terms of the prediction for `user` and `item`."""
        return []

    def item_factors(self) -> Array | None:
        """A vector for each item, if the model has them, for the report's map."""
        return None


def has_fold_in(model: Recommender) -> bool:
    """Whether the model defines `fold_in`."""
    return type(model).fold_in is not Recommender.fold_in


def score_grid(model: Recommender, grid: Grid) -> Array:
    """`score_all`, unless it is inherited from a class with another `predict`."""
    defining_class = next(
        c for c in type(model).__mro__ if vars(c).keys() & {"predict", "score_all"}
    )
    if "score_all" in vars(defining_class):
        return model.score_all(grid)
    return Recommender.score_all(model, grid)


def predict_pairs(model: Recommender, pairs: Pairs, fill: float) -> Predictions:
    """Validated predictions of a fitted `model` for `pairs`, with `fill` for the missing ones."""
    values, fallback = _to_predictions(model.predict(pairs), len(pairs))
    is_missing = np.isnan(values)
    reject_infinite_scores(values)
    return Predictions(np.where(is_missing, fill, values), fallback | is_missing)


def reject_infinite_scores(scores: Array) -> None:
    """Clipping would turn an infinite score into a plausible one."""
    if np.isinf(scores).any():
        raise ModelError("the model diverged: it predicts infinity")


def _to_predictions(output: Any, n_pairs: int) -> Predictions:
    if not isinstance(output, Predictions):
        output = Predictions(output, np.zeros(n_pairs, bool))
    values, fallback = to_array(output.values, np.float64), to_array(output.fallback, bool)
    for array in (values, fallback):
        if array.shape != (n_pairs,):
            raise ModelError(f"predict returned shape {array.shape} for {n_pairs} pairs")
    return Predictions(values, fallback)
