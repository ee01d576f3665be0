"""Products, decompositions and k-means, against plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders import linalg
from matchmark_recommenders.embedding import fit_k_means
from matchmark_recommenders.linalg import chunk_rows
from recommenders.synthetic import make_ratings

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("rank", [1, 4, 200])
def test_compute_svd_matches_lapack(rank):
    train = make_ratings(60, 40, 1.0)
    rows = linalg.with_values(train.by_user, train.values)
    left, singular_values, right = linalg.compute_svd(rows, 40, rank, np.random.default_rng(0))
    u, s, vt = np.linalg.svd(train.csr.toarray())
    n_values = len(singular_values)
    assert min(rank, 30) <= n_values <= rank
    np.testing.assert_allclose(singular_values, s[:n_values], rtol=0.01)
    np.testing.assert_allclose(
        left * singular_values @ right.T, u[:, :n_values] * s[:n_values] @ vt[:n_values], atol=0.05
    )


@given(seed=seeds, addends=st.integers(1, 30))
def test_product_sum_is_exact_within_rank(seed, addends):
    rng, running, expected = np.random.default_rng(seed), linalg.ProductSum(20, 6, 6, 4), 0
    for _ in range(addends):
        left, right = rng.normal(size=(20, 4)), rng.normal(size=(6, 4))
        running.add(left, right)
        expected += left @ right.T
    left, right = running.compress()
    assert left.shape[1] <= 6
    np.testing.assert_allclose(left @ right.T, expected, atol=0.01 * np.abs(expected).max())


@given(lengths=st.lists(st.integers(0, 200), min_size=1), entries=st.integers(1, 300))
def test_chunk_rows_covers_every_row_once(lengths, entries):
    chunks = chunk_rows(mm.Rows(np.cumsum([0, *lengths]), None, None), entries)
    all_rows = list(range(len(lengths)))
    assert [row for chunk in chunks for row in all_rows[chunk]] == all_rows


def test_k_means_finds_centroids_when_subsampling():
    rng = np.random.default_rng(0)
    truth = np.arange(12_000) % 2
    points = (np.eye(2)[truth] + rng.normal(0, 0.05, (12_000, 2))).astype(np.float32)
    centres, labels = fit_k_means(points, 2, rng)
    np.testing.assert_allclose(centres[labels], np.eye(2)[truth], atol=0.01)
