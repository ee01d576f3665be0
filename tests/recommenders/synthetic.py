"""Synthetic ratings with known biases, factors and features, for the factor models' tests."""

from dataclasses import replace

import numpy as np

import matchmark as mm

NOISE_STD = 0.3


def make_ratings(n_users=300, n_items=120, density=0.3, seed=0, features=False):
    """Return 3 + biases + three factors + noise, with uninformative timestamps."""
    rng = np.random.default_rng(seed)
    p, q = rng.normal(0, 0.7, (n_users, 4)), rng.normal(0, 0.7, (n_items, 4))
    users, items = np.nonzero(rng.random((n_users, n_items)) < density)
    values = 3 + p[users, 0] + q[items, 0] + (p[users, 1:] * q[items, 1:]).sum(axis=1)
    values += rng.normal(0, NOISE_STD, len(users))
    times = rng.integers(10**9, 10**9 + 10**8, len(users))
    side_information = (
        {"user_features": make_features(p), "item_features": make_features(q)} if features else {}
    )
    return mm.Ratings(users, items, values, n_users, n_items, times, **side_information)


def make_counts(n_users, n_items):
    ratings = make_ratings(n_users, n_items)
    return replace(ratings, values=np.abs(ratings.values).round() + 1, implicit=True)


def make_features(numbers):
    empty = np.zeros(0, np.int32)
    flags = mm.Rows.from_sorted(empty, empty, np.zeros(0), len(numbers))
    return mm.Features(flags, (), numbers, tuple(f"x{n}" for n in range(numbers.shape[1])), ())


def split_ratings(ratings, is_test=None):
    """Return the training and test sets. By default every fifth rating is held out."""
    is_test = np.arange(len(ratings)) % 5 == 0 if is_test is None else is_test
    return ratings.select(~is_test), ratings.select(is_test)


def fit_model(model, train, seed=0):
    model.fit(train, np.random.default_rng(seed))
    return model


def compute_rmse(model, train, test):
    predictions = mm.predict_pairs(fit_model(model, train), test.pairs, train.mean).values
    return np.sqrt(np.mean((predictions - test.values) ** 2))


def make_grid(ratings):
    return ratings.grid(np.arange(ratings.n_users), np.arange(ratings.n_items))
