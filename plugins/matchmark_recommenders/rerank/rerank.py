"""A ranker, fitted on validation data, over the candidates of other models."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.content.content import Content
from matchmark_recommenders.factors.ials import Ials
from matchmark_recommenders.history import copy_with
from matchmark_recommenders.hybrid import find_incompatibility
from matchmark_recommenders.linear._kernels.blocks import WIDTH
from matchmark_recommenders.linear.graph_filter import GraphFilter
from matchmark_recommenders.linear.rp3beta import Rp3beta
from matchmark_recommenders.neighbours.knn import ItemKnn
from matchmark_recommenders.rerank.candidates import SIGNALS_PER_MEMBER, Candidates, Retriever
from matchmark_recommenders.rerank.ranker import Ranker
from matchmark_recommenders.sequential.rules import Markov, SequenceRules

_CELL_BATCH_SIZE = 1 << 22
_MIN_USERS, _MAX_USERS = 50, 30_000  # validation users that the ranker is fitted to
_USER_BATCH_SIZE = 2048
_MAX_SIGNALS = 1 << 27  # float32 values stored for fitting the ranker: 0.5 GB
_CANDIDATE_OFFSET = 50.0


@dataclass
class Rerank(mm.Recommender):
    """Members retrieve candidates, and a ranker fitted on validation data orders them.

    Its inputs are member scores and ranks, popularity, recency, and similarity to the user's items.
    Items that no member retrieves are ranked last, in the first member's order.
    """

    name = "rerank"
    cacheable = True
    slow = True
    rank_only = True
    needs_validation = True
    search_space: ClassVar = {"candidates": (25, 50, 100), "reg": (0.0005, 0.002, 0.01)}

    members: list[mm.Recommender] = field(default_factory=list)
    """The models that retrieve candidates. If empty, defaults are selected for the data."""
    candidates: mm.Count = 50
    """The number of candidates that each member retrieves for a user."""
    reg: mm.NonNegative = 0.002
    """The penalty on the ranker's weights."""

    def unsuited(self, data: mm.Summary) -> str | None:
        return find_incompatibility(self.members, data)

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        train = mm.with_validation(train)
        validation = train.validation
        assert validation is not None
        members = self.members or get_default_members(train.summary)
        self.thread_safe = all(member.thread_safe for member in members)
        self.ranker = None
        batch = min(max(_CELL_BATCH_SIZE // train.n_items, 1), 256)
        self.least_batch = batch - batch % WIDTH or batch  # whole blocks, for `graph-filter`
        with suppress(mm.InputError):  # too little data for a validation set
            self.ranker = self._fit_ranker(members, validation, copy.deepcopy(rng))
        self.retriever = Retriever(members, train, self.candidates, validation.allows_seen, rng)

    def _fit_ranker(
        self, members: list[mm.Recommender], validation: mm.Validation, rng: np.random.Generator
    ) -> Ranker | None:
        relevant = validation.test.select(validation.relevant)
        if np.count_nonzero(relevant.user_counts) < _MIN_USERS:
            return None
        train, allows_seen = validation.train, validation.allows_seen
        retriever = Retriever(members, train, self.candidates, allows_seen, rng)
        if validation.history is not None:
            retriever.fold_in(validation.history)
        users = np.flatnonzero((relevant.user_counts > 0) & (retriever.known.user_counts > 0))
        is_relevant = relevant.with_values(np.ones(len(relevant))).csr

        def build_examples(users: mm.Indexes) -> list[mm.Array]:
            items, present, signals, _ = retriever.retrieve_candidates(users)
            hits = present & (is_relevant[users[:, None], items].toarray() > 0)
            return [array[hits.any(axis=1)] for array in (signals, present, hits)]

        batches: list[list[mm.Array]] = []
        shuffled = rng.permutation(users)[:_MAX_USERS]
        for chunk in mm.spans(len(shuffled), _USER_BATCH_SIZE):
            if sum(signals.size for signals, *_ in batches) < _MAX_SIGNALS:
                batches += self._map_batches(build_examples, shuffled[chunk])
        if sum(len(hits) for *_, hits in batches) < _MIN_USERS:
            return None
        return Ranker([*map(_stack_padded, zip(*batches, strict=True))], self.reg, rng)

    def _map_batches[T](self, func: Callable[[mm.Indexes], T], users: mm.Array) -> list[T]:
        batches = [users[chunk] for chunk in mm.spans(len(users), self.least_batch)]
        return mm.parallel(func, batches) if self.thread_safe else [*map(func, batches)]

    def bind_queries(self, queries: mm.Queries) -> Self | None:
        retriever = self.retriever.bind_queries(queries)
        return None if retriever is None else copy_with(self, retriever=retriever)

    def fold_in(self, history: mm.Ratings) -> None:
        self.retriever.fold_in(history)

    def _score_users(self, users: mm.Indexes) -> mm.Array:
        """Score all items: candidates at least 1, and all other items below 1."""
        candidates = self.retriever.retrieve_candidates(users)
        scores = np.arctan(candidates.first_scores) / 2
        rows, indexes = np.nonzero(candidates.present)
        ranked = np.maximum(_CANDIDATE_OFFSET + self._score_candidates(candidates), 1)
        scores[rows, candidates.items[rows, indexes]] = ranked[rows, indexes]
        return scores

    def _score_candidates(self, candidates: Candidates) -> mm.Array:
        if self.ranker:
            return self.ranker.compute_scores(candidates.signals)
        n_signals = SIGNALS_PER_MEMBER * len(self.retriever.members)
        return candidates.signals[..., :n_signals:SIGNALS_PER_MEMBER].mean(axis=2)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        scores = self._map_batches(lambda u: self._score_users(u).take(grid.items, 1), grid.users)
        return np.vstack(scores)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        order = np.argsort(pairs.users, kind="stable")
        sorted_pairs, scores = (pairs.users[order], pairs.items[order]), np.empty(len(pairs))
        starts, items, _ = mm.Rows.from_sorted(*sorted_pairs, order, self.retriever.known.n_users)

        def score_batch(users: mm.Indexes) -> None:
            entries = slice(starts[users[0]], starts[users[-1] + 1])
            rows = np.repeat(np.arange(len(users)), starts[users + 1] - starts[users])
            scores[order[entries]] = self._score_users(users)[rows, items[entries]]

        self._map_batches(score_batch, np.unique(pairs.users))
        is_new_user = (self.retriever.known.user_counts == 0)[pairs.users]
        return mm.Predictions(scores, is_new_user | self.retriever.is_new[pairs.items])

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        """Return the first member's reasons, since the ranker's score is not additive."""
        return self.retriever.members[0].explain(user, item)


def _stack_padded(arrays: Sequence[mm.Array]) -> mm.Array:
    ends, width = np.cumsum([len(a) for a in arrays]), max(a.shape[1] for a in arrays)
    stacked = np.zeros((ends[-1], width, *arrays[0].shape[2:]), arrays[0].dtype)
    for end, array in zip(ends, arrays, strict=True):
        stacked[end - len(array) : end, : array.shape[1]] = array
    return stacked


def get_default_members(data: mm.Summary) -> list[mm.Recommender]:
    members: list[mm.Recommender] = [
        Rp3beta(),
        SequenceRules(),
        SequenceRules(window=3, decay=0.5, history=3, recency=0.4),
        SequenceRules(window=50, decay=0.95, back=1, beta=0.4, history=50, recency=0.95),
        Markov(),
        GraphFilter(),
        Ials(),
        *[ItemKnn()] * data.implicit,
        *[Content()] * (data.item_features is not None),
    ]
    return [member for member in members if member.unsuited(data) is None]
