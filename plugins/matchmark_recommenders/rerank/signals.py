"""The ranker's input signals, other than the members' scores.

No signal depends on the data size, since the ranker is fitted on less data than it serves, or on an
item's index, which in published splits can leak when the item first appeared.
"""

from typing import Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.history import copy_with
from matchmark_recommenders.linalg import compute_svd, with_values
from matchmark_recommenders.sequential.rules import SequenceRules

_CONTEXT_SIZE = 50  # items read per user: the latest, or the rarest if events are unordered
_RECENCIES = (0.0, 0.7, 0.95)
_RANK = 128
_PRIOR_EVENTS = 2
_HALF_LIVES = (0.01, 0.05, 0.25)  # as fractions of all events


class Signals:
    """Popularity, recency, and a candidate's similarity to the user's items."""

    def __init__(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.counts, self.is_ordered = train.item_counts, train.sequences is not None
        self.item_signals = np.column_stack(_compute_item_signals(train)).astype(np.float32)
        self.embeddings = _embed_items(train, rng)
        self.contexts = np.full((train.n_users, _CONTEXT_SIZE), -1, np.int32)
        self.activity = np.zeros(train.n_users, np.float32)
        self.fold_in(train)

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(self, contexts=self.contexts[users], activity=self.activity[users])

    def fold_in(self, history: mm.Ratings) -> None:
        if (sequences := history.sequences) is not None:
            starts, items = sequences.starts, sequences.items
        else:
            starts = history.by_user.starts
            items = history.items[np.lexsort((-self.counts[history.items], history.users))]
        users = np.flatnonzero(history.user_counts)
        indexes = starts[users + 1, None] - 1 - np.arange(_CONTEXT_SIZE)
        self.contexts[users] = np.where(indexes >= starts[users, None], items[indexes.clip(0)], -1)
        self.activity[users] = np.log(history.user_counts[users])

    def compute_signals(self, users: mm.Indexes, candidates: mm.Array) -> mm.Array:
        context = self.contexts[users]
        recencies = np.array(_RECENCIES if self.is_ordered else [1.0], np.float32)
        decays = recencies ** np.arange(_CONTEXT_SIZE, dtype=np.float32)[:, None]
        weights = (context >= 0)[..., None] * decays
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)  # users x context x recency
        candidate_signals = self.item_signals[candidates]
        context_mean = np.einsum("uc,ucs->us", weights[..., -1], self.item_signals[context])
        activity = np.broadcast_to(self.activity[users, None, None], (*candidates.shape, 1))
        signals = [candidate_signals, candidate_signals - context_mean[:, None], activity]
        for context_vectors, candidate_vectors in self.embeddings:
            cosines = candidate_vectors[candidates] @ context_vectors[context].transpose(0, 2, 1)
            cosines *= (context >= 0)[:, None]
            signals += [cosines @ weights, np.square(cosines.clip(0) ** 2) @ weights]
            signals += [cosines.max(axis=2, keepdims=True)]
        signals += [(candidates[..., None] == context[:, None]) @ weights]
        return np.concatenate(signals, axis=2)  # users x candidates x signals


def _compute_item_signals(train: mm.Ratings) -> list[mm.Floats]:
    def average_items(items: mm.Array, values: mm.Array) -> mm.Floats:
        """Return each item's damped mean of `values`, minus the global mean."""
        sums = np.bincount(items, values - values.mean(), train.n_items)
        return sums / (np.bincount(items, minlength=train.n_items) + _PRIOR_EVENTS)

    def get_popularity(items: mm.Array, weights: mm.Array) -> mm.Floats:
        sums = np.bincount(items, weights, train.n_items) + 0.3
        return np.log(sums / sums.mean())

    signals = [
        get_popularity(train.items, np.ones(len(train))),
        average_items(train.items, np.log(train.user_counts[train.users])),
        average_items(train.items, np.log1p(train.values) if train.implicit else train.values),
    ]
    if (sequences := train.sequences) is not None:
        items, lengths = sequences.items, np.diff(sequences.starts)
        ages = np.repeat(sequences.starts[1:], lengths) - 1 - np.arange(len(items))
        lengths = np.repeat(lengths, lengths)
        signals += [get_popularity(items, 0.5**ages), average_items(items, (ages + 0.5) / lengths)]
        signals += [average_items(items, 1.0 * (ages == end)) for end in (0, lengths - 1)]
        if train.times is not None:
            event_ages = 1 - np.searchsorted(np.sort(sequences.times), sequences.times) / len(items)
            signals += [get_popularity(items, 0.5 ** (event_ages / h)) for h in _HALF_LIVES]
            signals += [average_items(items, event_ages)]
    return signals


def _embed_items(train: mm.Ratings, rng: np.random.Generator) -> list[tuple[mm.Array, mm.Array]]:
    """Return (context, candidate) unit vectors, from co-occurrence and from transitions."""
    degrees = train.user_counts[train.users] * train.item_counts[train.items]
    *_, v = compute_svd(with_values(train.by_user, degrees**-0.5), train.n_items, _RANK, rng)
    embeddings = [(_normalise_rows(v),) * 2]
    if train.sequences is not None:
        model = SequenceRules(window=10, decay=0.7, back=0.3, alpha=0.5, beta=0.5)
        rules, _ = model.fit_weights(train)
        u, s, v = compute_svd(rules, train.n_items, _RANK, rng)
        embeddings += [(_normalise_rows(u * s**0.5), _normalise_rows(v * s**0.5))]
    return embeddings


def _normalise_rows(vectors: mm.Array) -> mm.Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-6), np.float32)
