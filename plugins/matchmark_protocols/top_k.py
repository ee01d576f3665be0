"""Top-k accuracy metrics, as defined by trec_eval."""

import numpy as np

import matchmark as mm


class _AccuracyMetric(mm.ListMetric):
    cacheable = True
    higher_is_better = by_default = True
    version = 2


def _find_hits(lists: mm.Lists) -> tuple[mm.Integers, mm.Integers]:
    """Return the row index and the 1-based rank of each hit."""
    rows, columns = np.divmod(np.flatnonzero(lists.hits), lists.hits.shape[1])
    return rows, columns + 1


class Ndcg(_AccuracyMetric):
    """Normalized discounted cumulative gain: 1 for an ideal list, 0 with no hit."""

    name = "ndcg"
    sliced = True

    def measure(self, lists: mm.Lists) -> mm.Mean:
        rows, ranks = _find_hits(lists)
        gain = np.bincount(rows, 1 / np.log2(ranks + 1), len(lists.users))
        ideal_hits = np.minimum(lists.n_relevant, self.k)
        ideal_gain = np.cumsum(1 / np.log2(np.arange(ideal_hits.max()) + 2))[ideal_hits - 1]
        return mm.Mean(lists.users, gain / ideal_gain)


class PrecisionAtK(_AccuracyMetric):
    """Fraction of the top k ranks that have a relevant item."""

    name = "precision"

    def measure(self, lists: mm.Lists) -> mm.Mean:
        return mm.Mean(lists.users, lists.hits.sum(axis=1) / self.k)


class RecallAtK(_AccuracyMetric):
    """Fraction of a user's relevant items that are in the list."""

    name = "recall"

    def measure(self, lists: mm.Lists) -> mm.Mean:
        return mm.Mean(lists.users, lists.hits.sum(axis=1) / lists.n_relevant)


class Map(_AccuracyMetric):
    """Mean average precision: rewards many hits, and early ones."""

    name = "map"

    def measure(self, lists: mm.Lists) -> mm.Mean:
        rows, ranks = _find_hits(lists)
        cumulative_hits = np.arange(1, len(rows) + 1) - np.searchsorted(rows, rows)
        precisions = np.bincount(rows, cumulative_hits / ranks, len(lists.users))
        return mm.Mean(lists.users, precisions / lists.n_relevant)


class Mrr(_AccuracyMetric):
    """Mean reciprocal rank: one over the rank of the first relevant item."""

    name = "mrr"
    floor = 0.025

    def measure(self, lists: mm.Lists) -> mm.Mean:
        return mm.Mean(lists.users, lists.hits.any(axis=1) / (lists.hits.argmax(axis=1) + 1))


class HitRate(_AccuracyMetric):
    """Fraction of users whose list has a relevant item."""

    name = "hit-rate"
    floor = 0.04

    def measure(self, lists: mm.Lists) -> mm.Mean:
        return mm.Mean(lists.users, lists.hits.max(axis=1))


METRICS: list[type[mm.Metric]] = [Ndcg, PrecisionAtK, RecallAtK, Map, Mrr, HitRate]
