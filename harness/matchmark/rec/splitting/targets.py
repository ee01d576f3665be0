"""Which top-k lists a fold requests, which items are relevant to each, and the fold's facts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from matchmark._util.arrays import Array, Flags, Indexes, read_only
from matchmark._util.threads import spans
from matchmark.rec.contracts.split import GivenSplit, Parts, Split
from matchmark.rec.data.events import Events
from matchmark.rec.data.scale import compute_default_threshold, estimate_scale
from matchmark.rec.data.seeds import RandomStream, create_generator, get_tie_seed
from matchmark.rec.ranking.request import RankingConfig
from matchmark.rec.splitting.query_set import QuerySet
from matchmark.results.measurements import Facts
lazy from matchmark.rec.splitting.negatives import look_up_negatives, sample_negatives


@dataclass(frozen=True, kw_only=True)
class FoldConfig:
    """The settings that define a fold, beside its split. `options` documents each field."""

    seed: int = 0
    seen: str = "exclude"
    relevant: float | None = None
    target: tuple[str, ...] = ()
    test_users: str = "all"
    negatives: int | Path | None = None
    new_items: bool = False
    rank_users: int | None = None


class Scale(NamedTuple):
    """The ends of the rating scale, and the lowest relevant rating. All folds share it."""

    lowest: float
    highest: float
    relevant: float

    @classmethod
    def from_events(cls, events: Events, relevant: float | None) -> Scale:
        if events.implicit:
            return cls(np.nan, np.nan, -np.inf if relevant is None else relevant)
        ends = estimate_scale(events.values)
        return cls(
            *ends, compute_default_threshold(events.values, ends) if relevant is None else relevant
        )


class Targets(NamedTuple):
    """The lists of a fold: one for each subject with a relevant test item.

    A subject is a query if the fold has queries, and otherwise a user.
    """

    is_relevant: Flags
    """For each test pair."""
    subjects: Indexes
    """Of each list, ascending."""
    users: Indexes
    """Of each list."""
    positives: Indexes | None
    """With negative sampling each relevant test pair has a list, and this is its item."""
    ranking: RankingConfig


def mark_indexes(indexes: Array, size: int, where: Flags | None = None) -> Flags:
    """A mask of length `size` that is true at `indexes[where]`."""
    mask = np.zeros(size, bool)
    for rows in spans(len(indexes), 2**16):
        mask[indexes[rows] if where is None else indexes[rows].compress(where[rows])] = True
    return mask


def select_targets(
    events: Events,
    parts: Parts,
    split: Split,
    config: FoldConfig,
    scale: Scale,
    file_negatives: Mapping[tuple[int, int], Indexes] | None,
    queries: QuerySet | None,
) -> tuple[Targets, Facts]:
    test_events = events.select(parts.test) if queries is None else queries.targets
    test, allow_seen = test_events.collapse_pairs(), config.seen == "allow"
    is_known_user = mark_indexes(events.users, events.n_users, parts.known)
    is_known_item = mark_indexes(events.items, events.n_items, parts.train)
    if queries is None:
        in_known, in_test = (
            events.reduce_to_pairs(m, np.logical_or) for m in (parts.known, parts.test)
        )
        is_seen, test_users = in_known[in_test], test.users
    else:
        is_seen, test_users = queries.is_seen(test.users, test.items), queries.users[test.users]
    is_relevant = (test.values >= scale.relevant) & (~is_seen | allow_seen)
    if config.target:
        is_relevant &= test_events.reduce_to_pairs(
            test_events.is_kind(config.target), np.logical_or
        )
    ranked_users = np.flatnonzero(mark_indexes(test_users, events.n_users, is_relevant))
    is_ranked = is_relevant
    if config.rank_users and len(ranked_users) > config.rank_users:
        rng = create_generator(config.seed, RandomStream.RANKED_USERS)
        ranked_users = rng.choice(ranked_users, config.rank_users, replace=False)
        is_ranked = is_relevant & mark_indexes(ranked_users, events.n_users)[test_users]
    subjects: Array = np.flatnonzero(mark_indexes(test.users, test.n_users, is_ranked))
    is_test_item, new_items = mark_indexes(test.items, events.n_items), None
    is_candidate = is_test_item if split.ranks_test_items else is_known_item
    is_unreachable = ~is_candidate[test.items[is_relevant]]
    if config.new_items and (is_test_item & ~is_candidate).any():
        new_items = read_only(np.flatnonzero(is_test_item & ~is_candidate), np.int32)
        is_candidate = is_candidate | is_test_item
    candidates = read_only(np.flatnonzero(is_candidate), np.int32)
    facts = Facts(
        train=int(np.count_nonzero(events.reduce_to_pairs(parts.train, np.logical_or))),
        train_events=int(np.count_nonzero(parts.train)),
        test=len(test),
        test_users=int(np.count_nonzero(mark_indexes(test_users, events.n_users))),
        ranked_users=len(ranked_users),
        queries=None if queries is None else len(subjects),
        candidates=len(candidates),
        unseen_users=1 - is_known_user[test_users].mean(),
        unseen_items=1 - is_known_item[test.items].mean(),
        seen_pairs=is_seen.mean(),
        new_item_hits=is_unreachable.mean() if len(is_unreachable) else 0,
        relevant=scale.relevant if np.isfinite(scale.relevant) else None,
    )
    if events.times is not None and not (events.undated or isinstance(split, GivenSplit)):
        training_end = events.times.max(where=parts.train, initial=events.times.min())
        facts.before_training_ends = (events.times[parts.test] < training_end).mean()
    if not events.implicit:
        facts.lowest, facts.highest, _ = scale
        errors = test.values - _compute_training_mean(events, parts.train)
        facts.mean_rmse = np.sqrt(np.mean(errors**2))
    positives = sampled_items = None
    if config.negatives:
        subjects, positives = test.users[is_ranked], test.items[is_ranked]
        users = read_only(test_users[is_ranked], np.int32)
        if file_negatives is not None:
            sampled_items = look_up_negatives(events, users, positives, file_negatives)
        else:
            assert isinstance(config.negatives, int)
            rng = create_generator(config.seed, RandomStream.NEGATIVES)
            sampled_items = sample_negatives(
                events, users, positives, candidates, config.negatives, rng
            )
    ranking = RankingConfig(
        candidates, allow_seen, get_tie_seed(config.seed), new_items, sampled_items
    )
    subjects = read_only(subjects, np.int32)
    return Targets(
        is_relevant,
        subjects,
        subjects if queries is None else queries.users[subjects],
        positives,
        ranking,
    ), facts


def _compute_training_mean(events: Events, train: Flags) -> float:
    if not events.is_last_of_pair.all():
        return events.select(train).collapse_pairs().mean
    return float(np.einsum("i,i", events.values, train) / np.count_nonzero(train))  # no copy
