"""Error metrics of rating prediction."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm


@dataclass
class _ErrorMetric(mm.RatingMetric):
    cacheable = True
    higher_is_better = False
    in_rating_units = True
    floor = 0.0025 / 4  # 0.0025 on a scale of 1 to 5


class _RmseMetric(_ErrorMetric):
    def measure(self, scored: mm.Scored) -> mm.Mean:
        return mm.Mean(scored.users, (scored.predicted - scored.truth) ** 2, root=True)


class Rmse(_RmseMetric):
    """Root mean squared error, in rating units. Large errors weigh most."""

    name = "rmse"
    by_default = sliced = True


class Mae(_ErrorMetric):
    """Mean absolute error of the predicted ratings."""

    name = "mae"
    by_default = True

    def measure(self, scored: mm.Scored) -> mm.Mean:
        return mm.Mean(scored.users, np.abs(scored.predicted - scored.truth))


class TrainRmse(_RmseMetric):
    """RMSE on the training set. Far below the test RMSE, it indicates overfitting."""

    name = "train-rmse"
    on_training = True


class HighRmse(_RmseMetric):
    """RMSE on the relevant test ratings only."""

    name = "high-rmse"

    def measure(self, scored: mm.Scored) -> mm.Mean:
        return super().measure(scored.select(scored.truth >= scored.relevant))


@dataclass
class Spearman(mm.RatingMetric):
    """Mean per-user rank correlation of predictions and ratings, from -1 to 1.

    Users whose test ratings are all equal are excluded. Constant predictions score 0.
    """

    name = "spearman"
    cacheable = True
    higher_is_better = True

    def measure(self, scored: mm.Scored) -> mm.Mean:
        x, y = (_compute_centered_ranks(scored.users, v) for v in (scored.truth, scored.unclipped))
        xx, yy, xy = (np.bincount(scored.users, product) for product in (x * x, y * y, x * y))
        correlation = np.divide(xy, np.sqrt(xx * yy), out=np.zeros(len(xy)), where=xx * yy > 0)
        return mm.Mean(np.flatnonzero(xx > 0), correlation[xx > 0])


def _compute_centered_ranks(users: mm.Indexes, values: mm.Floats) -> mm.Floats:
    """Rank `values` within each user, minus the user's mean rank. Ties get their average rank."""
    levels, level_indexes = np.unique(values, return_inverse=True)
    keys = users.astype(np.int64) * len(levels) + level_indexes
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    counts = np.bincount(users)
    return (np.cumsum(sizes) - sizes / 2)[groups] - (np.cumsum(counts) - counts / 2)[users]


METRICS: list[type[mm.Metric]] = [Rmse, Mae, TrainRmse, HighRmse, Spearman]
