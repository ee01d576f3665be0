"""Confidence intervals and paired tests, from a user bootstrap and the variance over seeds."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from matchmark._util.arrays import Array, Floats
from matchmark.results.analysis import student

_N_REPLICATES = 1000
SIGNIFICANCE = 0.05
_FLOAT32_ROUNDING = 1e-6
_MAX_MODELS_FOR_ALL_PAIRS = 50


class GroupSums(NamedTuple):
    """One fold's terms of a metric, summed and counted for each group of users."""

    totals: Floats
    counts: Array
    root: bool = False


class Estimate(NamedTuple):
    """A metric value, with its bootstrap replicates and per-seed samples."""

    value: float
    replicates: Floats
    """Its value in each resample of the users."""
    n_users: float
    """The effective sample size, in users."""
    samples: Sequence[float]
    """Its value under each seed, where there were several."""
    lower_bound: float


class _Variance(NamedTuple):
    """One component of a squared standard error, and its degrees of freedom."""

    size: float
    degrees: float


def compute_mean(values: Sequence[float]) -> float:
    """The mean, which is exactly the value where all are equal."""
    return values[0] + math.fsum(value - values[0] for value in values) / len(values)


class Bootstrap:
    """One set of resamples for every model and fold, which is what makes comparisons paired."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._resample_counts: Array | None = None

    def estimate(
        self, value: float, fold_sums: Sequence[GroupSums], samples: Sequence[float] = ()
    ) -> Estimate | None:
        """Bootstrap a mean over folds and repeats. None if fewer than two users contribute."""
        counts = np.array([sums.counts for sums in fold_sums], np.float32)
        weights = counts.sum(axis=0, dtype=float)
        if np.count_nonzero(weights) < 2:
            return None
        totals = np.array([sums.totals for sums in fold_sums])
        means = totals.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True, dtype=float)
        # Deviations from the mean are small, so float32 sums them well, at twice the speed.
        deviations = (totals - means * counts).astype(np.float32)
        products = np.vstack([deviations, counts]) @ self._get_resample_counts(counts.shape[1])
        deviation_sums, count_sums = np.split(products, 2)
        resampled = means + deviation_sums / np.maximum(count_sums, 1)
        replicates = (np.sqrt(resampled.clip(0)) if fold_sums[0].root else resampled).mean(axis=0)
        kish_size = float(weights.sum() ** 2 / (weights @ weights))
        lower_bound = 0.0 if totals.min() >= 0 else -math.inf
        return Estimate(value, replicates, max(kish_size, 2), samples, lower_bound)

    def _get_resample_counts(self, n_groups: int) -> Array:
        if self._resample_counts is None:
            indexes = self._rng.integers(n_groups, size=(_N_REPLICATES, n_groups))
            indexes += n_groups * np.arange(_N_REPLICATES)[:, None]
            counts = np.bincount(indexes.ravel(), minlength=indexes.size).reshape(indexes.shape)
            self._resample_counts = counts.astype(np.float32).T
        return self._resample_counts


def compute_interval(estimate: Estimate) -> tuple[float, float]:
    """Student's 95% interval."""
    users = _compute_user_variance(estimate.replicates, estimate.n_users)
    error, degrees = _compute_standard_error(users, *_compute_seed_variances(estimate))
    margin = student.compute_quantile(1 - SIGNIFICANCE / 2, degrees) * error
    return max(estimate.value - margin, estimate.lower_bound), estimate.value + margin


def compute_paired_p_values(estimates: Sequence[Estimate], leader: int) -> Floats:
    """For each model, the two-sided p-value of its difference from the leader.

    Holm's correction covers all pairs, because the leader is selected on the same data.
    Among many models only the leader's pairs are tested, and the rest count as not significant.
    """
    others = [index for index in range(len(estimates)) if index != leader]
    pairs = [(leader, other) for other in others]
    if len(estimates) <= _MAX_MODELS_FOR_ALL_PAIRS:
        pairs += combinations(others, 2)
    p_values = np.array([_compute_p_value(estimates[i], estimates[j]) for i, j in pairs])
    adjusted = adjust_holm(p_values, math.comb(len(estimates), 2))
    return np.insert(adjusted[: len(others)], leader, 1.0)


def _compute_p_value(first: Estimate, second: Estimate) -> float:
    if math.isclose(first.value, second.value):
        return 1.0
    difference, n_users = abs(first.value - second.value), min(first.n_users, second.n_users)
    users = _compute_user_variance(first.replicates - second.replicates, n_users)
    error, degrees = _compute_standard_error(users, *_compute_seed_variances(first, second))
    if error < _FLOAT32_ROUNDING * difference:
        # Every user shows the same difference, so t is undefined. This is the sign test.
        return math.pow(2, 1 - n_users)
    return 2 * student.compute_survival(difference / error, degrees)


def _compute_user_variance(replicates: Floats, n_users: float) -> _Variance:
    # A bootstrap's variance divides by n, where the unbiased one divides by n - 1.
    return _Variance(float(replicates.var()) * n_users / (n_users - 1), n_users - 1)


def _compute_seed_variances(*estimates: Estimate) -> list[_Variance]:
    return [
        _Variance(float(np.var(e.samples, ddof=1)) / len(e.samples), len(e.samples) - 1)
        for e in estimates
        if len(set(e.samples)) > 1
    ]


def _compute_standard_error(*sources: _Variance) -> tuple[float, float]:
    """The standard error of independent `sources`, and its Welch-Satterthwaite degrees."""
    total = sum(source.size for source in sources)
    if total == 0:
        return 0.0, sources[0].degrees
    return math.sqrt(total), 1 / sum((s.size / total) ** 2 / s.degrees for s in sources)


def adjust_holm(p_values: Floats, n_tests: int | None = None) -> Floats:
    """Holm's step-down adjustment. If there are more tests than p-values, the rest count as 1."""
    order = np.argsort(p_values)
    adjusted, remaining = np.empty(len(order)), (n_tests or len(order)) - np.arange(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * remaining)
    return adjusted.clip(max=1)


def compute_t_interval(samples: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval for the mean of independent samples."""
    mean, n = compute_mean(samples), len(samples)
    error = float(np.std(samples, ddof=1)) / math.sqrt(n)
    margin = student.compute_quantile(1 - SIGNIFICANCE / 2, n - 1) * error
    return mean - margin, mean + margin
