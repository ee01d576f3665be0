"""The first stage: candidate retrieval by the members, and each candidate's signals."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.history import copy_with, merge_history, take_users
from matchmark_recommenders.members import bind_members
from matchmark_recommenders.rerank.signals import Signals

SIGNALS_PER_MEMBER = 3


class Candidates(NamedTuple):
    """A row for each user. Entries where `present` is false are padding."""

    items: mm.Array
    present: mm.Flags
    signals: mm.Array  # per member: max-normalised score, score and log rank; then `Signals`
    first_scores: mm.Array  # the first member's scores of all items


class Retriever:
    """The members and the signals, fitted to one training set."""

    def __init__(
        self,
        members: Sequence[mm.Recommender],
        train: mm.Ratings,
        top_k: int,
        allows_seen: bool,
        rng: np.random.Generator,
    ) -> None:
        self.members, self.known, self.allows_seen = copy.deepcopy(members), train, allows_seen
        for member in self.members:
            member.fit(train, copy.deepcopy(rng))  # identical to a standalone fit
        self.signals = Signals(train, copy.deepcopy(rng))
        self.excluded = train.select(np.zeros(len(train), bool)) if allows_seen else train
        # Each user's index in `excluded` and in the tie-breaking hash.
        self.user_indexes = np.arange(train.n_users, dtype=np.int32)
        self.is_new, self.top_k = train.item_counts == 0, min(top_k, train.n_items)

    def bind_queries(self, queries: mm.Queries) -> Self | None:
        if (members := bind_members(self.members, queries)) is None:
            return None
        history, users = queries.ratings, queries.users
        known = merge_history(take_users(self.known, users), history)
        (signals := self.signals.select_users(users)).fold_in(history)
        bound = copy_with(self, members=members, known=known, signals=signals, user_indexes=users)
        if not self.allows_seen:
            bound.excluded = replace(known, users=users[known.users], n_users=self.known.n_users)
        return bound

    def fold_in(self, history: mm.Ratings) -> None:
        self.known = merge_history(self.known, history)
        self.excluded = self.excluded if self.allows_seen else self.known
        self.signals.fold_in(history)
        for member in self.members:
            member.fold_in(history)

    def retrieve_candidates(self, users: mm.Indexes) -> Candidates:
        """Return the union of the members' top items, excluding those with no training event."""
        all_items = np.arange(self.known.n_items, dtype=np.int32)
        grid = self.known.grid(users, all_items) if len(self.known) else mm.Grid(users, all_items)
        scores = [np.asarray(member.score_all(grid)) for member in self.members]
        cells = mm.Grid(self.user_indexes[users], grid.items)
        top_items = [mm.top_items(matrix, cells, self.excluded, self.top_k) for matrix in scores]
        items = np.sort(np.hstack(top_items), axis=1)
        present = (np.diff(items, prepend=-1) > 0) & ~self.is_new[items]
        order = np.argsort(~present, axis=1, kind="stable")[:, : max(present.sum(axis=1).max(), 1)]
        items, present = np.take_along_axis(items, order, 1), np.take_along_axis(present, order, 1)
        member_signals = [_to_signals(np.take_along_axis(s, items, 1), present) for s in scores]
        blocks = [*member_signals, self.signals.compute_signals(users, items)]
        signals = np.concatenate(blocks, 2, dtype=np.float32)
        return Candidates(items, present, signals, scores[0])


def _to_signals(scores: mm.Array, present: mm.Flags) -> mm.Array:
    scores = np.where(present, np.nan_to_num(scores), 0)
    ranks = np.where(present, -scores, np.inf).argsort(axis=1, kind="stable").argsort(axis=1)
    scale = np.abs(scores).max(axis=1, keepdims=True)
    return np.stack([scores / np.where(scale > 0, scale, 1), scores, np.log1p(ranks)], axis=2)
