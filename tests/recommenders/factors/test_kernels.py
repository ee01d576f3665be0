"""The factor models' kernels, against plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders import linalg
from matchmark_recommenders.factors import bayes_mf
from matchmark_recommenders.factors._kernels import gibbs, sgd
from matchmark_recommenders.factors.side_information import fit_ridge
from matchmark_recommenders.simd import alloc_padded
from recommenders.synthetic import make_ratings

seeds = st.integers(0, 2**32 - 1)


def draw_vectors(rng, height, width, padding=0):
    vectors = alloc_padded(height, width + padding)
    vectors[:, :width] = rng.normal(0, 0.3, (height, width))
    return vectors


@given(seed=seeds, factors=st.integers(1, 40))
def test_sgd_epoch_matches_reference_updates(seed, factors):
    rng, train = np.random.default_rng(seed), make_ratings(12, 9, 0.5)
    penalties = np.float32([[0.1, 0.2], [0.3, 0.4]])
    users, items = (
        sgd.Side(draw_vectors(rng, n, factors), rng.normal(size=n).astype(np.float32), *regs)
        for n, regs in zip((12, 9), penalties, strict=True)
    )
    p, q, b_x, b_i = (a.astype(float) for a in (users[0], items[0], users[1], items[1]))
    [[block]], errors = sgd.build_strata(sgd.Targets(train, 3.0, 2.0), rng, None), []
    for x, i, target in zip(*block, strict=True):
        errors.append(e := target - b_x[x] - b_i[i] - p[x] @ q[i])
        p[x], q[i] = p[x] + 0.05 * (e * q[i] - 0.1 * p[x]), q[i] + 0.05 * (e * p[x] - 0.3 * q[i])
        b_x[x] += 0.02 * (e - 0.2 * b_x[x])
        b_i[i] += 0.02 * (e - 0.4 * b_i[i])

    loss = sgd.run_sgd_steps(users, items, np.float32(0.05), np.float32(0.02), block)
    assert loss == pytest.approx(np.sum(np.square(errors)), rel=1e-4)
    for actual, expected in zip((*users[:2], *items[:2]), (p, b_x, q, b_i), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_strata_partition_ratings_into_disjoint_blocks():
    train = make_ratings(2500, 600, 0.45)
    strata = sgd.build_strata(sgd.Targets(train, 3.0, 2.0), np.random.default_rng(0), None)
    assert len(strata) == 4
    for blocks in strata:
        for side in 0, 1:
            indexes = np.concatenate([np.unique(block[side]) for block in blocks])
            assert len(indexes) == len(np.unique(indexes))
    columns = zip(*(block for blocks in strata for block in blocks), strict=True)
    restored = mm.Ratings.from_unsorted(*map(np.concatenate, columns))
    assert np.array_equal(restored.users, train.users) and np.array_equal(
        restored.items, train.items
    )
    np.testing.assert_allclose(3 + 2 * restored.values, train.values, atol=1e-5)


@given(seed=seeds, rank=st.integers(1, 47), n_items=st.sampled_from([2, 30, 400]))
def test_gibbs_draws_match_gaussian_posterior(seed, rank, n_items):
    rng, size = np.random.default_rng(seed), rank + 1
    train = make_ratings(5, n_items, 0.6)
    rows = linalg.with_values(train.by_user, train.values)
    other, draws = (draw_vectors(rng, n, size, padding=1) for n in (n_items, 5))
    shifts, means, noise = draw_vectors(rng, 5, size, padding=1), np.zeros_like(draws), draws.copy()
    user_weights, weights = (rng.uniform(0.5, 2, n).astype(np.float32) for n in (5, n_items))
    root = rng.normal(size=(size, size))
    prior = root @ root.T + np.eye(size)
    wide_prior = np.pad(prior, (0, other.shape[1] - size)).astype(np.float32)

    users = gibbs.State(rows, rank, draws, means, user_weights)
    items = gibbs.State(rows, rank, other, other, weights)
    gibbs.draw_vectors(users, items, wide_prior, shifts, slice(0, 5))
    errors = gibbs.sum_squared_errors(users, items, slice(0, 5))
    for x in range(5):
        rated, values = train.items[train.users == x], train.values[train.users == x]
        design = np.column_stack([other[rated, :rank], np.ones(len(rated))])
        targets, weighted = values - other[rated, rank], design.T * weights[rated] * user_weights[x]
        precision = prior + weighted @ design
        mean = np.linalg.solve(precision, shifts[x, :size] + weighted @ targets)
        draw = mean + np.linalg.solve(np.linalg.cholesky(precision).T, noise[x, :size])
        np.testing.assert_allclose(means[x, :size], mean, atol=1e-3)
        np.testing.assert_allclose(draws[x, :size], draw, atol=1e-3)
        expected = weights[rated] @ (targets - design @ draw) ** 2
        assert errors[x] == pytest.approx(expected, rel=1e-2, abs=1e-3)


def test_wishart_draws_have_expected_mean():
    rng, inverse_scale = np.random.default_rng(0), np.array([[2.0, 1.0], [1.0, 3.0]])
    roots = [bayes_mf._draw_wishart_root(7, inverse_scale, rng) for _ in range(4000)]
    mean = np.mean([root @ root.T for root in roots], axis=0)
    np.testing.assert_allclose(mean, 7 * np.linalg.inv(inverse_scale), atol=0.12)


def test_ridge_recovers_signal_and_shrinks_noise():
    rng = np.random.default_rng(0)
    inputs, coefficients = rng.normal(size=(300, 40)), rng.normal(size=(40, 1))
    noise = rng.normal(size=(300, 1))
    np.testing.assert_allclose(
        fit_ridge(inputs, inputs @ coefficients + noise / 100), coefficients, atol=0.01
    )
    unpenalised = np.linalg.lstsq(inputs, noise)[0]
    assert np.linalg.norm(fit_ridge(inputs, noise)) < np.linalg.norm(unpenalised) / 3
