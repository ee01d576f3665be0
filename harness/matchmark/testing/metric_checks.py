"""Conformance checks for metrics."""

import copy
import math

import numpy as np

from matchmark.rec.contracts.metric import ListMetric, Lists, Mean, RatingMetric, Scored
from matchmark.rec.evaluation.scoring import get_metric_value
from matchmark.testing.checks import require
from matchmark.testing.samples import sample_ratings


def _run_metric(metric: RatingMetric | ListMetric, perfect: bool = True) -> float | Mean:
    """Measure a perfect model, or else shuffled predictions or recommendations with no hit."""
    train, rng = sample_ratings(), np.random.default_rng(0)
    if isinstance(metric, RatingMetric):
        values = train.values if perfect else rng.permutation(train.values)
        fallback = np.zeros(len(train), bool)
        return metric.measure(
            Scored(train.users, train.items, train.values, values, values, fallback, 4.0, train)
        )
    users = np.flatnonzero(train.user_counts).astype(np.int32)
    candidates = np.flatnonzero(train.item_counts).astype(np.int32)
    items = np.array([rng.permutation(candidates)[: metric.k] for _ in users])
    items[0, 1:] = -1  # a user with a single candidate
    is_filled = items >= 0
    lists = Lists(users, items, is_filled & perfect, is_filled.sum(axis=1), candidates, train)
    return metric.measure(lists)


def check_value(metric: RatingMetric | ListMetric) -> None:
    """`measure` returns a non-infinite number, or a `Mean` with one user per term."""
    measured = _run_metric(copy.deepcopy(metric))
    if isinstance(measured, Mean):
        users, terms = np.shape(measured.users), np.shape(measured.terms)
        require(users == terms, f"Mean.users has shape {users}, but Mean.terms has {terms}")
    value = get_metric_value(measured)
    require(not math.isinf(value), f"measure returned {value}; use NaN for an undefined value")


def check_same_value(metric: RatingMetric | ListMetric) -> None:
    """The same predictions give the same value."""
    clone = copy.deepcopy(metric)
    first, second = (get_metric_value(_run_metric(clone, perfect=False)) for _ in range(2))
    require(np.array_equal(first, second, equal_nan=True), "two identical measure calls differ")


def check_direction(metric: RatingMetric | ListMetric) -> None:
    """A perfect model scores no worse than an uninformative one."""
    perfect = get_metric_value(_run_metric(copy.deepcopy(metric)))
    uninformed = get_metric_value(_run_metric(copy.deepcopy(metric), perfect=False))
    is_worse = perfect < uninformed if metric.higher_is_better else perfect > uninformed
    scores = f"a perfect model scores {perfect:.4g} and an uninformative one {uninformed:.4g}"
    require(not is_worse or math.isclose(perfect, uninformed), f"{scores}; see higher_is_better")


def check_basis(metric: RatingMetric | ListMetric) -> None:
    """`basis` returns a string or None."""
    require(isinstance(metric.basis(sample_ratings()), str | None), "basis must return str or None")
