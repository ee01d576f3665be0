"""What the baselines over baskets share."""

import numpy as np

import matchmark as mm

MIN_SCORE = 1e-280
_TIE_BITS = 17
"""Enough for the distinct item counts of 8 billion ratings."""


def mark_first_in_basket(events: mm.Events) -> mm.Flags:
    """Which events are their item's first in their basket."""
    is_first = np.roll(events.is_last_of_pair, 1)
    for column in events.times, events.sequence_numbers:
        if column is not None:
            is_first[1:] |= column[1:] != column[:-1]
    return is_first


def rank_popularity(train: mm.Ratings) -> mm.Integers:
    """For each item, how many distinct numbers of users are lower than its own."""
    return np.unique(train.item_counts, return_inverse=True)[1].astype(np.int64)


def break_ties(scores: mm.Floats, popularity_ranks: mm.Integers) -> mm.Floats:
    """`scores`, with the ranks in their lowest bits. Unlike an added term, that suits any scale."""
    bits = np.maximum(scores, MIN_SCORE).view(np.int64)
    return (bits >> _TIE_BITS << _TIE_BITS | popularity_ranks).view(np.float64)
