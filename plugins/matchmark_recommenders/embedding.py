"""Low-dimensional embeddings of the rows of a sparse matrix, and k-means on them."""

import numpy as np
lazy from scipy.cluster.vq import kmeans

import matchmark as mm
from matchmark_recommenders.linalg import compute_svd

_CELL_BATCH_SIZE = 2**20


def embed_rows(matrix: mm.Rows, n_columns: int, rank: int, rng: np.random.Generator) -> mm.Array:
    """Return each row's unit vector in a truncated SVD, with missing entries taken as 0."""
    u, s, _ = compute_svd(matrix, n_columns, rank, rng)
    # The sign of an SVD axis depends on rounding and would change hyperplane hashes: fix it.
    return _normalise_rows(u * np.copysign(s, (u**3).sum(axis=0)))


def fit_k_means(points: mm.Array, k: int, rng: np.random.Generator) -> tuple[mm.Array, mm.Integers]:
    """Return at most `k` unit-length centroids, and the nearest centroid of each point."""
    # Subsample, since scipy stores the distance from every point to every centroid.
    sample = points[rng.permutation(len(points))[: max(64 * k, 10_000)]]
    init = sample[:k]  # scipy would interpret a single number as the cluster count
    centres = _normalise_rows(kmeans(sample, init, thresh=1e-3)[0] if init.size > 1 else init[:1])
    chunks = mm.spans(len(points), max(_CELL_BATCH_SIZE // len(centres), 16))
    closest = mm.parallel(lambda chunk: (points[chunk] @ centres.T).argmax(axis=1), chunks)
    return centres, np.concatenate(closest)


def _normalise_rows(points: mm.Array) -> mm.Array:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return (points / np.where(lengths > 0, lengths, 1)).astype(np.float32)
