"""The Split contract, and the two splits that need no plugin."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from matchmark._util.arrays import Flags
from matchmark.errors import SpecError
from matchmark.plugin.component import Component
from matchmark.rec.data.events import Events


class Parts(NamedTuple):
    """One fold, as Boolean masks. A row in no mask is not used."""

    train: Flags
    test: Flags
    valid: Flags | None = None
    """The target of tuning. No model is fitted to it."""
    history: Flags | None = None
    """What is revealed at test time, to a model's `fold_in`."""

    @property
    def known(self) -> Flags:
        return self.train if self.history is None else self.train | self.history


class Split(Component):
    """Assigns events to training and test sets. Define `parts`, or its shorthand `test_masks`."""

    _kind = "split"
    needs_times: ClassVar[bool] = False
    """If true it gets `Events`. If false it gets `Ratings`, and each event follows its pair."""
    parts_events: ClassVar[bool] = False
    """Whether it is given every event even without `needs_times`. `times` may then be None."""
    order_suffices: ClassVar[bool] = False
    """Whether, with `needs_times`, it also runs on sequences that have no dates."""
    ranks_test_items: ClassVar[bool] = False
    """Whether the candidates are the test set's items, not the training set's."""
    asks_queries: ClassVar[bool] = False
    """Whether each test basket is a query. Its history is all of its user's earlier events in any
    mask, and the `history` events of its own basket."""
    pools_folds: ClassVar[bool] = False
    """Whether metrics weigh each user of each fold equally, and an empty fold is skipped."""

    max_queries: int | None = None
    """With `asks_queries`, the size of the sample of queries that is asked of a user with more."""

    def resolve(self, events: Events) -> tuple[Split, str] | None:
        """Another split to run on `events` in place of this one, and the reason, as a clause."""
        return None

    def parts(self, events: Any, rng: np.random.Generator, /) -> Iterable[Parts]:
        """The masks over `events` of each fold. Draw all randomness from `rng`."""
        for test in self.test_masks(events, rng):
            yield Parts(np.logical_not(test), test)

    def test_masks(self, events: Any, rng: np.random.Generator, /) -> Iterable[Flags]:
        """Each fold's test mask over `events`, drawn with `rng`. The other rows are trained on."""
        raise SpecError(f"the split {type(self).__name__} defines neither parts nor test_masks")

    def split_at(self, events: Events, is_later: Flags, rng: np.random.Generator) -> Parts:
        """With `asks_queries`: the masks over `events` if `is_later` marks those of a test file."""
        raise SpecError(f"the split {type(self).__name__} cannot be combined with a test file")

    def name_folds(self, events: Events) -> Sequence[str]:
        """With `pools_folds`: what to call each fold of `events` if it is skipped."""
        return ()

    def for_validation(self) -> Split:
        """The split that holds out a validation set from a training set in the same way."""
        return self


class RandomValidationSplit(Split):
    """A random fifth, for when it is not known how the test set was selected."""

    cacheable = True

    def test_masks(self, events: Events, rng: np.random.Generator) -> Iterable[Flags]:
        yield rng.permutation(np.arange(len(events)) < round(len(events) / 5))


@dataclass
class GivenSplit(Split):
    """The events of a test file, and of a validation file."""

    parts_events = True
    test: Flags
    valid: Flags | None = None

    def parts(self, events: Events, rng: np.random.Generator) -> Iterable[Parts]:
        held_out = self.test if self.valid is None else self.test | self.valid
        yield Parts(~held_out, self.test, self.valid)

    def for_validation(self) -> Split:
        return RandomValidationSplit()


@dataclass
class GivenQuerySplit(GivenSplit):
    """The queries that `split` finds in a test file."""

    needs_times = order_suffices = asks_queries = True

    split: Split = field(kw_only=True)

    def __post_init__(self) -> None:
        self.max_queries = self.split.max_queries

    def parts(self, events: Events, rng: np.random.Generator) -> Iterable[Parts]:
        is_later = self.test if self.valid is None else self.test | self.valid
        train, test, _, _ = self.split.split_at(events, is_later, rng)
        yield Parts(train, test & self.test, history=is_later & ~(test & self.test))

    def for_validation(self) -> Split:
        return self.split.for_validation()
