"""Train/test splits that hold out random pairs, users or items."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

import matchmark as mm


class _Split(mm.Split):
    cacheable = True


def _sample_mask(count: int, fraction: float, rng: np.random.Generator) -> mm.Flags:
    """A mask of length `count`, with a `fraction` true, rounded."""
    mask = np.arange(count, dtype=np.uint32) < round(fraction * count)
    rng.shuffle(mask)
    return mask


@dataclass
class Holdout(_Split):
    """A random fraction of all pairs."""

    name = "holdout"
    test: mm.Share = 0.2

    def test_masks(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Flags]:
        yield _sample_mask(len(events), self.test, rng)


@dataclass
class KFold(_Split):
    """k-fold cross-validation over pairs."""

    name = "kfold"
    k: Annotated[int, Interval(ge=2, le=100)] = 5

    def test_masks(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Flags]:
        folds = np.resize(np.arange(self.k, dtype=np.uint8), len(events))
        rng.shuffle(folds)
        return (folds == fold for fold in range(self.k))


def rank_from_end(events: mm.Events, *keys: mm.Array) -> mm.Indexes:
    """Each event's rank among its user's when they are sorted by the keys, the last being 0."""
    order, last_rows = mm.order_within_users(events.users, *keys), events.by_user.starts[1:] - 1
    ranks = np.empty(len(events), np.int32)
    for rows in mm.spans(len(events), 2**16):
        ranks[order[rows]] = last_rows[events.users[rows]] - np.arange(rows.start, rows.stop)
    return ranks


@dataclass
class PerUser(mm.Split):
    """A random fraction of each user's items.

    It is rounded, but a user with two items or more has one in each set.
    """

    name = "per-user"
    cacheable = True
    test: mm.Share = 0.2

    def test_masks(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Flags]:
        counts = events.user_counts
        test_counts = np.minimum(np.maximum(np.floor(self.test * counts + 0.5), 1), counts - 1)
        yield (
            rank_from_end(events, rng.random(len(events), np.float32)) < test_counts[events.users]
        )


@dataclass
class NewUsers(mm.Split):
    """Users who are kept from `fit`. Their first items are revealed at test time, the rest tested.

    Without times the items are taken at random.
    """

    name = "new-users"
    cacheable = True
    parts_events = True
    test: mm.Share = 0.2
    history: mm.Share = 0.8

    def parts(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Parts]:
        is_new_user = _sample_owners(events.users, events.user_counts, self.test, rng)
        pairs, starts_pair = (
            events.select(events.is_last_of_pair),
            np.roll(events.is_last_of_pair, 1),
        )
        first_baskets = events.baskets[starts_pair]
        counts = pairs.user_counts
        n_revealed = np.clip(
            np.floor(np.round(self.history * counts, 9)), 1, np.maximum(counts - 1, 1)
        )
        ranks = rank_from_end(pairs, first_baskets, rng.random(len(pairs), np.float32))
        is_late = events.expand_to_events(ranks < (counts - n_revealed)[pairs.users])
        if events.times is not None:  # a history must hold nothing from after the test begins
            baskets, first_test = events.baskets, np.full(events.n_users, len(events), np.int32)
            np.minimum.at(first_test, events.users[is_late], baskets[is_late])
            is_late = is_late | (baskets > first_test[events.users])
            if events.implicit:  # no basket is separated, unless it is the user's only one
                is_whole = baskets >= np.maximum(first_test, 1)[events.users]
                is_late = np.where(events.basket_counts[events.users] > 1, is_whole, is_late)
        yield mm.Parts(~is_new_user, is_new_user & is_late, history=is_new_user & ~is_late)


def _sample_owners(
    owners: mm.Indexes, counts: mm.Integers, fraction: float, rng: np.random.Generator
) -> mm.Flags:
    is_sampled = counts > 0
    is_sampled[is_sampled.copy()] = _sample_mask(int(is_sampled.sum()), fraction, rng)
    return is_sampled[owners]


@dataclass
class ColdItems(_Split):
    """Every rating of a random fraction of the items."""

    name = "cold-items"
    ranks_test_items = True
    test: mm.Share = 0.2

    def test_masks(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Flags]:
        yield _sample_owners(events.items, events.item_counts, self.test, rng)


@dataclass
class ColdUsers(_Split):
    """Every rating of a random fraction of the users."""

    name = "cold-users"
    test: mm.Share = 0.2

    def test_masks(self, events: mm.Events, rng: np.random.Generator) -> Iterator[mm.Flags]:
        yield _sample_owners(events.users, events.user_counts, self.test, rng)
