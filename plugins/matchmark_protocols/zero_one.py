"""Classification metrics of predictions and ratings binarized at the relevance threshold."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm


@dataclass
class _BinaryMetric(mm.RatingMetric):
    cacheable = True
    table = "0/1"
    higher_is_better = by_default = True


def _is_relevant(scored: mm.Scored) -> mm.Flags:
    return scored.truth >= scored.relevant


def _is_predicted_relevant(scored: mm.Scored) -> mm.Flags:
    return scored.predicted >= scored.relevant


class Auc(_BinaryMetric):
    """Probability that a relevant pair outscores a non-relevant one (0.5 if random)."""

    name = "auc"
    floor = 0.003

    def measure(self, scored: mm.Scored) -> float | mm.Mean:
        labels = _is_relevant(scored)
        n, n_positive = len(labels), int(labels.sum())
        if n_positive in (0, n):
            return np.nan
        levels, level_indexes = np.unique(scored.unclipped, return_inverse=True)
        bins = 2 * level_indexes + labels
        counts = np.bincount(bins, minlength=2 * len(levels)).reshape(-1, 2)
        fractions = counts / [n - n_positive, n_positive]
        below = fractions.cumsum(axis=0) - fractions / 2
        # For each score level and class, the fraction of the other class ordered correctly.
        concordance = np.column_stack([1 - below[:, 1], below[:, 0]])
        auc = fractions[:, 1] @ concordance[:, 1]
        # DeLong's components, as terms whose mean is the AUC and whose variance gives its error.
        terms = auc + (concordance - auc) * [n / (n - n_positive), n / n_positive]
        return mm.Mean(scored.users, terms.ravel()[bins])


class Accuracy(_BinaryMetric):
    """Fraction of test ratings correctly classified as relevant or not."""

    name = "accuracy"

    def measure(self, scored: mm.Scored) -> mm.Mean:
        return mm.Mean(scored.users, _is_relevant(scored) == _is_predicted_relevant(scored))


class Precision(_BinaryMetric):
    """Fraction of the ratings predicted to be relevant that are relevant."""

    name = "precision"
    floor = 0.012

    def measure(self, scored: mm.Scored) -> mm.Mean:
        rows = np.flatnonzero(_is_predicted_relevant(scored))
        return mm.Mean(scored.users[rows], _is_relevant(scored)[rows])


class Recall(_BinaryMetric):
    """Fraction of the relevant ratings that are predicted to be relevant."""

    name = "recall"
    floor = 0.012

    def measure(self, scored: mm.Scored) -> mm.Mean:
        rows = np.flatnonzero(_is_relevant(scored))
        return mm.Mean(scored.users[rows], _is_predicted_relevant(scored)[rows])


class PredictionCoverage(_BinaryMetric):
    """Fraction of test ratings predicted without the fallback, the global mean."""

    name = "prediction-coverage"
    floor = 0.003

    def measure(self, scored: mm.Scored) -> mm.Mean:
        return mm.Mean(scored.users, ~scored.fallback)


METRICS: list[type[mm.Metric]] = [Auc, Accuracy, Precision, Recall, PredictionCoverage]
