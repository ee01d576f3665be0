"""Side information on users and items, and cold-start imputation from it."""

import numpy as np

import matchmark as mm
from matchmark_recommenders.content.profiles import build_item_profiles
from matchmark_recommenders.factors.base import Factors
from matchmark_recommenders.linalg import compute_svd, matmul, matmul_tn, with_values

_MAX_FEATURES = 128


def densify_features(features: mm.Features | None, n_rows: int) -> mm.Array:
    """Return the most frequent Boolean, numeric and word features as dense columns."""
    if features is None:
        return np.zeros((n_rows, 0), np.float32)
    profiles, names = build_item_profiles(features, number_weight=0.5, text_weight=1.0)
    counts = np.bincount(profiles.columns, minlength=len(names))
    common = np.argsort(-counts, kind="stable")[:_MAX_FEATURES]
    return profiles.to_scipy(len(names))[:, common[counts[common] > 1]].astype(np.float32).toarray()


def embed_pattern(
    rows: mm.Rows, column_counts: mm.Integers, rank: int, rng: np.random.Generator
) -> mm.Array:
    """Return each row's log count, and its coordinates in an SVD of the sparsity pattern."""
    counts = np.diff(rows.starts)
    if not rank:
        return np.zeros((len(counts), 0), np.float32)
    # Normalised, so that neither active users nor popular items dominate the leading dimensions.
    values = np.repeat(np.maximum(counts, 1) ** -0.5, counts) * column_counts[rows.columns] ** -0.25
    u, s, _ = compute_svd(with_values(rows, values), len(column_counts), rank, rng)
    coordinates = u * (s * np.sqrt(np.count_nonzero(counts) / np.square(s).sum()))
    return np.column_stack([np.log1p(counts) / 4, coordinates]).astype(np.float32)


def fit_ridge(inputs: mm.Array, targets: mm.Array) -> mm.Floats:
    """Return ridge weights, with the penalty that minimises the leave-one-out error.

    scikit-learn's `RidgeCV` takes 4 times as long, and its import adds 50% to a small fit.
    """
    eigenvalues, axes = np.linalg.eigh(matmul_tn(inputs, inputs))
    eigenvalues = np.maximum(eigenvalues, 0.0)
    if not eigenvalues.any():
        return np.zeros((inputs.shape[1], targets.shape[1]))
    rotated = matmul(inputs, axes)
    moments = matmul_tn(rotated, targets)

    def compute_loo_error(penalty: float) -> float:
        leverage = np.square(rotated) @ (1 / (eigenvalues + penalty)).astype(np.float32)
        residuals = targets - matmul(rotated, moments / (eigenvalues + penalty)[:, None])
        return float(np.square(residuals).sum(axis=1) @ np.maximum(1 - leverage, 1e-6) ** -2)

    penalty = min(eigenvalues.max() * np.logspace(3, -5, 17), key=compute_loo_error)
    return axes @ (moments / (eigenvalues + penalty)[:, None])


def impute_cold_start(train: mm.Ratings, factors: Factors) -> Factors:
    biases = factors.biases
    assert biases is not None
    p, b_x = _impute_side(train.user_features, train.user_counts, factors.users, biases.users)
    q, b_i = _impute_side(train.item_features, train.item_counts, factors.items, biases.items)
    return Factors(p, q, biases._replace(users=b_x, items=b_i), imputed=True)


def _impute_side(
    features: mm.Features | None, counts: mm.Integers, vectors: mm.Array, biases: mm.Floats
) -> tuple[mm.Array, mm.Floats]:
    """Regress on `features`, weighted by `counts`. Without features, impute the weighted mean."""
    is_rated = counts > 0
    if is_rated.all():
        return vectors, biases
    fractions = (counts[is_rated] / counts.sum()).astype(np.float32)
    roots = np.sqrt(fractions)[:, None]
    inputs = densify_features(features, len(counts))
    inputs -= fractions @ inputs[is_rated]
    vectors, biases = vectors.copy(), biases.copy()
    for values in vectors, biases[:, None]:
        average = fractions @ values[is_rated]
        weights = fit_ridge(roots * inputs[is_rated], roots * (values[is_rated] - average))
        values[~is_rated] = average + inputs[~is_rated] @ weights
    return vectors, biases
