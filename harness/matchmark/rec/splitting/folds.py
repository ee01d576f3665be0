"""Splitting events into folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from matchmark._util.arrays import Flags, Indexes, Integers, compute_digest, read_only
from matchmark.errors import InputError, SpecError, translate_plugin_errors
from matchmark.execution.tasks.task import SharedData
from matchmark.rec.contracts.split import Parts, Split
from matchmark.rec.data.events import Events, Ratings
from matchmark.rec.data.seeds import RandomStream, create_generator
from matchmark.rec.data.sparse import Rows
from matchmark.rec.splitting.query_set import QuerySet
from matchmark.rec.splitting.targets import FoldConfig, Scale, Targets, mark_indexes, select_targets
from matchmark.results.measurements import Facts

BOOTSTRAP_GROUPS = 1024
"""With more users than this, the bootstrap resamples random groups of them, at a fixed cost."""


@dataclass(frozen=True, eq=False)
class Fold:
    """A fold as a worker gets it. A model is fitted to `train` alone."""

    train: Ratings
    known: Ratings
    """`train`, and the history that is revealed at test time."""
    history: Ratings | None
    """All known events of the users who have such a history."""
    test: Ratings
    """Its users are the subjects: see `Targets`."""
    queries: QuerySet | None
    relevance_threshold: float
    targets: Targets
    user_groups: Indexes
    """For each user, the group that the bootstrap resamples."""
    config: FoldConfig
    position: tuple[int, int] | None
    for_validation: bool

    def count_known_items(self) -> Integers:
        """For each subject."""
        return (
            self.known.user_counts if self.queries is None else self.queries.count_history_items()
        )

    @cached_property
    def relevant_items(self) -> Rows:
        test, keep = self.test, self.targets.is_relevant
        return Rows.from_sorted(test.users[keep], test.items[keep], test.values[keep], test.n_users)


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """A fold as masks of the events. Its arrays are copied only when a task has to run."""

    events: Events
    parts: Parts
    split: Split
    config: FoldConfig
    scale: Scale
    position: tuple[int, int] | None = None
    """Its number from 1, and the number of folds; for validation data, those of the outer fold."""
    for_validation: bool = False
    skipped_folds: tuple[str, ...] = ()
    """The names of the split's empty folds."""
    file_negatives: Mapping[tuple[int, int], Indexes] | None = None

    @cached_property
    def digest(self) -> str:
        """A hash of the masks."""
        train, test, _, history = self.parts
        revealed: list[Any] = [] if history is None else [np.packbits(history)]
        revealed += [] if self.queries is None else [self.queries.steps]
        ranks_test_items = self.split.ranks_test_items
        return compute_digest(np.packbits(train), np.packbits(test), ranks_test_items, *revealed)

    @cached_property
    def cache_key(self) -> str:
        settings = repr((self.config, self.position, self.for_validation, self.scale.relevant))
        data_digest = compute_data_digest(self.events)
        return compute_digest(data_digest, self.digest, settings, self.negatives_digest)

    @cached_property
    def queries(self) -> QuerySet | None:
        if not self.split.asks_queries:
            return None
        events, target = self.events, self.config.target
        is_relevant = (events.values >= self.scale.relevant) | events.implicit
        is_relevant &= events.is_kind(target) if target else True
        rng = create_generator(self.config.seed, RandomStream.QUERIES)
        queries = QuerySet.from_parts(events, self.parts, is_relevant, self.split.max_queries, rng)
        if not queries:
            raise InputError("no test basket has a relevant event, so there is no query")
        return queries

    @cached_property
    def _selection(self) -> tuple[Targets, Facts]:
        arguments = self.events, self.parts, self.split, self.config, self.scale
        return select_targets(*arguments, self.file_negatives, self.queries)

    @property
    def targets(self) -> Targets:
        return self._selection[0]

    @property
    def facts(self) -> Facts:
        return self._selection[1]

    @cached_property
    def negatives_digest(self) -> str | None:
        sampled_items = self.targets.ranking.sampled_items
        return None if sampled_items is None else compute_digest(sampled_items)

    def build_fold(self) -> Fold:
        events, parts = self.events, self.parts
        train = known = events.select(parts.train).collapse_pairs()
        history = None
        if self.queries is None and parts.history is not None and parts.history.any():
            has_history = mark_indexes(events.users, events.n_users, parts.history)
            is_known = parts.train | parts.history
            known = events.select(is_known).collapse_pairs()
            history = events.select(is_known & has_history[events.users]).collapse_pairs()
        order = create_generator(self.config.seed, RandomStream.BOOTSTRAP).permutation(
            events.n_users
        )
        test = events.select(parts.test) if self.queries is None else self.queries.targets
        groups = read_only(order % BOOTSTRAP_GROUPS, np.int32)
        queries = self.queries and replace(self.queries)  # without its cached arrays
        return Fold(
            train, known, history, test.collapse_pairs(), queries, self.scale.relevant,
            self.targets, groups, self.config, self.position, self.for_validation,
        )  # fmt: skip


def share_folds(plans: Sequence[FoldPlan]) -> SharedData[list[Fold]]:
    """The data of one fit. `plans` differ only in whether seen items are allowed."""

    def build_folds() -> list[Fold]:
        fold = plans[0].build_fold()
        return [replace(fold, targets=plan.targets, config=plan.config) for plan in plans]

    return SharedData(compute_digest(*(plan.cache_key for plan in plans)), build_folds)


def compute_data_digest(events: Events) -> str:
    """A hash of all that a model can see of the data."""
    features = (
        side.digest if side else None for side in (events.item_features, events.user_features)
    )
    ids = "\n".join([*events.user_ids, *events.item_ids])
    return compute_digest(events.digest, ids, events.prices, *features)


def plan_folds(
    events: Events,
    split: Split,
    label: str,
    config: FoldConfig,
    purpose: RandomStream = RandomStream.SPLIT,
) -> list[FoldPlan]:
    """Run `split`, and reject a fold that no model could be evaluated on."""
    rows = replace(events) if split.needs_times or split.parts_events else events.collapse_pairs()
    with translate_plugin_errors(f"the split {label} failed"):
        rng = create_generator(config.seed, purpose)
        folds = [_map_masks(np.array, parts) for parts in split.parts(rows, rng)]
        names = dict(enumerate(split.name_folds(events)))
    if not folds:
        raise SpecError(f"the split {label} yields no fold")
    kept: list[Parts] = []
    skipped: list[str] = []
    for index, parts in enumerate(folds):
        fold_label = label + f", in fold {index + 1}," * (len(folds) > 1)
        _validate_parts(parts, len(rows), fold_label)
        parts = _map_masks(events.expand_to_events, parts)
        problem = next(
            (
                f"leaves none of {len(rows):,} rows to {name} on"
                for name in ("train", "test")
                if not getattr(parts, name).any()
            ),
            None,
        )
        if config.test_users == "warm" and not problem:
            is_warm = mark_indexes(events.users, events.n_users, parts.known)
            parts = parts._replace(test=parts.test & is_warm[events.users])
            problem = None if parts.test.any() else "has no warm test user; use --test-users all"
        if not problem:
            kept.append(parts)
        elif split.pools_folds and len(skipped) + 1 < len(folds):
            skipped.append(names.get(index, f"fold {index + 1}"))
        else:
            raise InputError(f"the split {label if split.pools_folds else fold_label} {problem}")
    scale = Scale.from_events(events, config.relevant)
    return [
        FoldPlan(
            events, parts, split, config, scale, (number, len(kept)), skipped_folds=tuple(skipped)
        )
        for number, parts in enumerate(kept, start=1)
    ]


def get_validation_split(split: Split) -> Split:
    with translate_plugin_errors(failure := f"for_validation of {type(split).__name__} failed"):
        if isinstance(inner_split := split.for_validation(), Split):
            return inner_split
    raise SpecError(f"{failure}: it must return a Split, not {inner_split!r}")


def plan_validation(
    train: Events, split: Split, config: FoldConfig, position: tuple[int, int] | None
) -> FoldPlan:
    """The training set of the fold at `position`, split again by `split`."""
    plan = plan_folds(train, split, "for validation", config, RandomStream.VALIDATION)[0]
    return replace(plan, position=position, for_validation=True)


def _map_masks(function: Callable[[Any], Flags], parts: Parts) -> Parts:
    return Parts._make(None if mask is None else function(mask) for mask in parts)


def _validate_parts(parts: Parts, n_rows: int, label: str) -> None:
    masks = {name: mask for name, mask in parts._asdict().items() if mask is not None}
    arrays = map(np.asarray, (parts.train, parts.test, *masks.values()))
    if any(mask.dtype != bool or mask.shape != (n_rows,) for mask in arrays):
        raise SpecError(f"the split {label} must give each part as a Boolean mask of all its rows")
    for name in ("train", "test"):
        for other in masks.keys() - {name}:
            if (masks[name] & masks[other]).any():
                raise SpecError(f"the split {label} puts a row in both {name} and {other}")


def subsample_training_set(plan: FoldPlan, fraction: float) -> FoldPlan:
    """`plan` with a `fraction` of its training pairs. A larger sample contains a smaller one."""
    if fraction == 1:
        return plan
    events, train = plan.events, plan.parts.train
    in_train = events.reduce_to_pairs(train, np.logical_or)
    rng = create_generator(plan.config.seed, RandomStream.TRAIN_FRACTION)
    order = rng.permutation(np.flatnonzero(in_train))
    is_kept = mark_indexes(order[: max(1, round(fraction * len(order)))], len(in_train))
    return replace(plan, parts=plan.parts._replace(train=train & events.expand_to_events(is_kept)))
