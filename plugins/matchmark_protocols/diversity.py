"""Diversity metrics of top-k lists, within a list and across users."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm
lazy from matchmark_protocols.overlap import sum_cosines


class _DiversityMetric(mm.ListMetric):
    cacheable = True
    table = "top-k diversity"
    higher_is_better = True
    floor = 0.02
    version = 2


def _get_list_lengths(lists: mm.Lists) -> mm.Integers:
    return np.concatenate([(lists.items[rows] >= 0).sum(axis=1) for rows in lists.blocks])


def _average_over_lists(lists: mm.Lists, item_values: mm.Array) -> mm.Mean:
    values, lengths = np.append(item_values, 0), _get_list_lengths(lists)  # the padding, -1, adds 0
    totals = np.concatenate([values[lists.items[rows]].sum(axis=1) for rows in lists.blocks])
    return mm.Mean(lists.users[lengths > 0], totals[lengths > 0] / lengths[lengths > 0])


class Coverage(_DiversityMetric):
    """Fraction of the candidate items that are in at least one list."""

    name = "coverage"
    by_default = True

    def measure(self, lists: mm.Lists) -> float:
        return float((lists.times_listed[lists.candidates] > 0).mean())


class Diversity(_DiversityMetric):
    """One minus the mean cosine similarity of the items within a list."""

    name = "diversity"
    by_default = True

    def basis(self, data: mm.Ratings) -> str:
        has_flags = data.item_features and data.item_features.flag_names
        # Stored baselines are compared by these exact strings.
        return "the items' categories" if has_flags else "who rated the items (no categories given)"

    def measure(self, lists: mm.Lists) -> float | mm.Mean:
        train, features = lists.train, lists.train.item_features
        if features and features.flag_names:
            cosines = sum_cosines(lists, features.flags, len(features.flag_names))
        elif train.item_counts[lists.candidates].any():
            cosines = sum_cosines(lists, train.by_item, train.n_users)
        else:
            return np.nan  # similarity is undefined for cold-start items without categories
        lengths = _get_list_lengths(lists)
        n_pairs = lengths * (lengths - 1) / 2
        return mm.Mean(lists.users[n_pairs > 0], 1 - cosines[n_pairs > 0] / n_pairs[n_pairs > 0])


class Novelty(_DiversityMetric):
    """Mean self-information of the recommended items, in bits.
    An increase of 1 means that half as many users have rated them.
    """

    name = "novelty"
    by_default = True
    floor = 0.2

    def measure(self, lists: mm.Lists) -> mm.Mean:
        popularity = lists.train.item_counts.clip(1) / np.count_nonzero(lists.train.user_counts)
        return _average_over_lists(lists, -np.log2(popularity))


class Gini(_DiversityMetric):
    """Gini coefficient of the items' recommendation counts.
    At 0 all are recommended equally often; near 1, a few items fill every list.
    """

    name = "gini"
    by_default = True
    higher_is_better = False

    def measure(self, lists: mm.Lists) -> float:
        counts = np.sort(lists.times_listed[lists.candidates]).astype(float)
        n, total = len(counts), counts.sum()
        return (2 * np.arange(1, n + 1) - n - 1) @ counts / (n * total) if total else np.nan


@dataclass
class LongTail(_DiversityMetric):
    """Fraction of recommended items outside the most popular 20%."""

    name = "long-tail"
    head: mm.Share = 0.2

    def measure(self, lists: mm.Lists) -> mm.Mean:
        counts = lists.train.item_counts
        head = np.argsort(-counts, kind="stable")[: round(self.head * np.count_nonzero(counts))]
        in_tail = np.ones(len(counts))
        in_tail[head] = 0
        return _average_over_lists(lists, in_tail)


class Personalization(_DiversityMetric):
    """Mean cosine distance between users' lists: 0 if identical, 1 if disjoint."""

    name = "personalization"

    def measure(self, lists: mm.Lists) -> float:
        lengths = _get_list_lengths(lists)
        n = np.count_nonzero(lengths)
        if n < 2:
            return np.nan
        # With unit vectors v, the cosines of all ordered pairs sum to |sum of v|^2 - n.
        total = np.zeros(lists.train.n_items)
        for rows in lists.blocks:
            items, weights = lists.items[rows], np.maximum(lengths[rows], 1) ** -0.5
            total += np.bincount(items[items >= 0], weights.repeat(lengths[rows]), len(total))
        return float(1 - (total @ total - n) / (n * (n - 1)))


METRICS: list[type[mm.Metric]] = [Coverage, Diversity, Novelty, Gini, LongTail, Personalization]
