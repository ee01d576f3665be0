"""Next-item models based on transition counts."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

import matchmark as mm
from matchmark_recommenders.linalg import chunk_rows, with_values
from matchmark_recommenders.linear.item_to_item import ItemToItem, Power
from matchmark_recommenders.sequential._kernels import count_transitions

Decay = Annotated[float, Interval(gt=0, le=1)]
_TIE_BREAK = 1e-9
_REQUIRES_ORDER = "requires timestamps or --layout sequences"


class _NextItemModel(ItemToItem):
    def unsuited(self, data: mm.Summary) -> str | None:
        return None if data.ordered else _REQUIRES_ORDER


@dataclass
class SequenceRules(_NextItemModel):
    """Sequential association rules, applied to the user's latest items.

    C_ij sums decay^(d - 1) over the times that j came d <= window steps after i
    W = D^-alpha (C + back C') D^-beta, with the items' numbers of users in D
    score = h W, where h weighs the user's k-th latest item by recency^(k - 1)
    """

    name = "sequence-rules"
    search_space: ClassVar = {
        "decay": (0.6, 0.8, 0.9),
        "back": (0, 0.25, 0.5),
        "alpha": (0.25, 0.5, 0.75),
        "beta": (0.1, 0.2, 0.3),
        "recency": (0.5, 0.7, 0.9),
    }

    window: Annotated[int, Interval(ge=1, le=1000)] = 20
    """The maximum distance between two events of a rule."""
    decay: Decay = 0.8
    """The factor by which each further step of distance multiplies a rule's weight."""
    back: mm.NonNegative = 0.25
    """The weight of a reversed rule."""
    alpha: Power = 0.5
    """The exponent of the popularity penalty on the user's items."""
    beta: Power = 0.2
    """The exponent of the popularity penalty on candidates."""
    history: mm.Count = 20
    """The number of the user's latest events that are used."""
    recency: Decay = 0.7
    """The factor by which each older event multiplies the weight."""

    def fit_weights(self, train: mm.Ratings) -> tuple[mm.Rows, mm.Array]:
        after = self.decay ** np.arange(self.window, dtype=float)
        c = count_transitions(_get_sequences(train), train.n_items, after, self.back * after)
        d = np.maximum(train.item_counts, 1.0)
        row_scale, column_scale, lengths = d**-self.alpha, d**-self.beta, np.diff(c.starts)
        for rows in chunk_rows(c):  # in place, as C may be far larger than the data
            entries = slice(c.starts[rows.start], c.starts[rows.stop])
            scaled = np.repeat(row_scale[rows], lengths[rows]) * c.values[entries]
            c.values[entries] = scaled * column_scale[c.columns[entries]]
        return with_values(c, c.values), _compute_tie_break(train)

    def build_profiles(self, ratings: mm.Ratings) -> mm.Rows:
        return get_latest_items(ratings, self.history, self.recency)


@dataclass
class Markov(_NextItemModel):
    """A first-order Markov chain.

    score_j = the number of times that j immediately followed the user's last item
    """

    name = "markov"

    def fit_weights(self, train: mm.Ratings) -> tuple[mm.Rows, mm.Array]:
        c = count_transitions(_get_sequences(train), train.n_items, np.ones(1), np.ones(0))
        return with_values(c, c.values), _compute_tie_break(train)

    def build_profiles(self, ratings: mm.Ratings) -> mm.Rows:
        return get_latest_items(ratings, 1, 1.0)


def get_latest_items(ratings: mm.Ratings, count: int, recency: float) -> mm.Rows:
    """Return each user's `count` latest events, the k-th latest with weight recency^(k - 1)."""
    sequences = _get_sequences(ratings)
    lengths = np.minimum(np.diff(sequences.starts), min(count, len(sequences.items)))
    users = np.repeat(np.arange(len(sequences), dtype=np.int32), lengths)
    ages = lengths.cumsum()[users] - 1 - np.arange(len(users))
    items = sequences.items[sequences.starts[1:][users] - 1 - ages]
    weights = (float(recency) ** ages).astype(np.float32)
    return mm.Rows.from_sorted(users, items, weights, len(sequences))


def _get_sequences(ratings: mm.Ratings) -> mm.Sequences:
    if ratings.sequences is None:
        raise mm.ModelError(f"the model {_REQUIRES_ORDER}")
    return ratings.sequences


def _compute_tie_break(train: mm.Ratings) -> mm.Floats:
    """Return a popularity term that is small enough to affect only the order of equal scores."""
    return _TIE_BREAK * train.item_counts / train.item_counts.max()
