"""What a model is fitted to in a run."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from matchmark._util.arrays import Flags
from matchmark.rec.data.events import Ratings


class Validation(Protocol):
    """A training set split again by the run's split. Fit to `train`, and evaluate on `test`."""

    @property
    def train(self) -> Ratings: ...
    @property
    def test(self) -> Ratings: ...
    @property
    def history(self) -> Ratings | None:
        """What `score` and `lists` give to `fold_in`, where the split reveals a history."""

    @property
    def relevant(self) -> Flags:
        """Which pairs of `test` count as hits."""

    @property
    def allows_seen(self) -> bool:
        """Whether a list may hold the user's own items."""

    def score(self, model: Any, metric: Any) -> float:
        """The value on `test` of a fitted `model`. `metric` is an object, or a spec: `ndcg@10`."""

    def lists(self, model: Any, k: int) -> Any:
        """The top-`k` `Lists` of a fitted `model`, with their hits in `test`."""


@dataclass(frozen=True, eq=False)
class TrainingSet(Ratings):
    """Ratings, with the state of the run that fits a model to them."""

    validation: Validation | None = field(default=None, repr=False)
    """Given to a model that sets `needs_validation`."""
    fold: tuple[int, int] | None = None
    """Its fold's number from 1, and the number of folds."""
    for_validation: bool = False
    """Whether the fit is scored on validation data, as in tuning."""

    @classmethod
    def from_ratings(cls, ratings: Ratings, **state: Any) -> TrainingSet:
        """A shallow copy of `ratings`, with the fields in `state`."""
        return cls(**ratings.shallow_copy()._get_fields(Ratings), **state)

    def _derive(self, **changes: Any) -> Any:
        """Other rows or values, to which the run's validation data does not apply."""
        return Ratings(**self._get_fields(Ratings) | changes)
