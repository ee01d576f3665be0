"""Dense rating matrices with NaN for unrated cells, and dense reference implementations."""

import numpy as np
from hypothesis import strategies as st

import matchmark as mm


def parse_matrix(text):
    """Parse whitespace-separated rows, in which a dot is an unrated cell."""
    rows = [line.split() for line in text.strip().splitlines()]
    return np.array([[np.nan if cell == "." else float(cell) for cell in row] for row in rows])


def to_ratings(dense, **options):
    users, items = np.nonzero(~np.isnan(dense))
    return mm.Ratings(users, items, dense[users, items], *dense.shape, **options)


def fit_model(model, train):
    ratings = to_ratings(train) if isinstance(train, np.ndarray) else train
    model.fit(ratings, np.random.default_rng(0))
    return model


def make_grid(shape):
    return mm.Grid(np.arange(shape[0]), np.arange(shape[1]))


def predict_all(model, shape):
    """Return the predicted values and fallback flags of every cell."""
    result = mm.predict_pairs(model, make_grid(shape).pairs, np.nan)
    return result.values.reshape(shape), result.fallback.reshape(shape)


def predict_pair(model, user, item):
    return mm.predict_pairs(model, mm.Pairs([user], [item]), np.nan).values[0]


@st.composite
def draw_matrix(draw, integer=False):
    """Draw a matrix of any density. Unless `integer`, values are continuous, so ties are rare."""
    shape = draw(st.integers(1, 24)), draw(st.integers(1, 24))
    density = draw(st.sampled_from([0.05, 0.2, 0.5, 1.0]))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    values = rng.integers(1, 6, shape) if integer else rng.uniform(1, 5, shape)
    rated = rng.random(shape) < density
    rated[0, 0] = True
    return np.where(rated, values, np.nan)


def compute_means(dense, axis, damping=0):
    """Return the damped means along `axis`, or the global mean where there is no rating."""
    counts = np.sum(~np.isnan(dense), axis, keepdims=True) + damping
    sums = np.nansum(dense, axis, keepdims=True) + damping * np.nanmean(dense)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nanmean(dense))


def fit_baseline(dense, rounds=10, item_damping=10, user_damping=15):
    mean, rated, users = np.nanmean(dense), ~np.isnan(dense), 0.0
    for _ in range(rounds):
        items = np.nansum(dense - mean - users, 0) / (rated.sum(0) + item_damping)
        users = (np.nansum(dense - mean - items, 1) / (rated.sum(1) + user_damping))[:, None]
    return mean + users + items


def compute_similarities(values, measure, shrinkage=0):
    """Return all row similarities. The caller centres `values` for a centred `measure`."""
    rated, x = 1.0 * ~np.isnan(values), np.nan_to_num(values).round(12)
    overlaps, lengths, norms = rated @ rated.T, rated.sum(1), np.linalg.norm(x, axis=1)
    with np.errstate(all="ignore"):
        if measure == "jaccard":
            result = overlaps / (lengths[:, None] + lengths - overlaps)
        elif measure == "pearson":
            result = x @ x.T / np.sqrt((x**2 @ rated.T) * (rated @ x.T**2))
        else:
            result = x @ x.T / np.outer(norms, norms)
        if shrinkage:
            result *= (overlaps - 1) / (overlaps - 1 + shrinkage)
    return np.nan_to_num(result)


def make_block_ratings(n_users=300, n_items=200, density=0.3, groups=4):
    """Return (train, test) with one mean per user group and item group, plus noise."""
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(groups, groups))
    full = 3 + blocks[np.ix_(np.arange(n_users) % groups, np.arange(n_items) % groups)]
    full += rng.normal(0, 0.3, full.shape)
    draws = rng.random(full.shape)
    masks = draws < density, draws > 0.95
    return [to_ratings(np.where(mask, full, np.nan)) for mask in masks]


def compute_rmse(model, train, test):
    values = mm.predict_pairs(fit_model(model, train), test.pairs, train.mean).values
    return np.sqrt(np.mean((values.clip(*train.scale) - test.values) ** 2))
