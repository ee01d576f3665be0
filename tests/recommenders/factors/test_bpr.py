"""BPR: the gradient step, negative sampling and ranking quality."""

from itertools import islice

import numpy as np
import pytest
from scipy import optimize, special, stats

import matchmark as mm
from matchmark_recommenders.factors._kernels import sgd
from matchmark_recommenders.factors._kernels.triples import update_factors
from matchmark_recommenders.factors.bpr import Bpr, generate_epochs
from matchmark_recommenders.simd import alloc_padded
from recommenders.synthetic import fit_model, make_counts, make_grid


def to_implicit_ratings(positives):
    return mm.Ratings(
        *np.nonzero(positives), np.ones(positives.sum()), *positives.shape, implicit=True
    )


@pytest.mark.parametrize("factors", [3, 16, 21])
def test_update_factors_matches_gradient_formula(factors):
    rng, lr, reg = np.random.default_rng(factors), 0.1, 0.05
    p, q = alloc_padded(4, factors), alloc_padded(6, factors)
    p[:, :factors], q[:, :factors] = rng.normal(size=(4, factors)), rng.normal(size=(6, factors))
    triples = np.array([[rng.integers(4), *rng.permutation(6)[:2]] for _ in range(40)], np.int32)
    users, items = p.astype(float), q.astype(float)
    for x, i, j in triples:
        p_x, q_i, q_j = users[x].copy(), items[i].copy(), items[j].copy()
        e = 1 - special.expit(p_x @ (q_i - q_j))
        users[x] += lr * (e * (q_i - q_j) - reg * p_x)
        items[i] += lr * (e * p_x - reg * q_i)
        items[j] += lr * (-e * p_x - reg * q_j)
    update_factors(p, q, np.float32(lr), np.float32(reg), triples)
    np.testing.assert_allclose(p, users, atol=1e-5)
    np.testing.assert_allclose(q, items, atol=1e-5)


@pytest.mark.parametrize(("min_block_size", "n_shards"), [(1000, 1), (5, 2), (1, 4)])
def test_generate_epochs_samples_uniformly_into_disjoint_blocks(
    min_block_size, n_shards, monkeypatch
):
    monkeypatch.setattr(sgd, "_MIN_BLOCK_SIZE", min_block_size)
    positives = np.random.default_rng(0).random((8, 12)) < 0.4
    positives[0], positives[1], positives[:, 5] = True, False, False
    counts = np.zeros((8, 12, 12))
    for strata in islice(
        generate_epochs(to_implicit_ratings(positives), np.random.default_rng(0)), 600
    ):
        assert len(strata) == n_shards
        for blocks in strata:
            for side in slice(0, 1), slice(1, 3):
                used = [index for block in blocks for index in set(block[:, side].flat)]
                assert len(used) == len(set(used))
            np.add.at(counts, tuple(np.concatenate(blocks).T), 1)
    valid = positives[:, :, None] & ~positives[:, None, :] & positives.any(axis=0)
    assert np.array_equal(counts > 0, valid)
    assert stats.chisquare(counts[valid]).pvalue > 0.001


def test_fold_in_optimises_user_vector_with_item_vectors_fixed():
    train = make_counts(60, 40)
    model = fit_model(Bpr(factors=4, epochs=1000, lr=0.05, reg=0.02), train.select(train.users > 0))
    q, history = model.item_vectors.copy(), train.select(train.users == 0)
    model.fold_in(history)
    differences = (q[history.items, None] - np.delete(q, history.items, axis=0)).reshape(-1, 4)
    optimum = optimize.minimize(
        lambda p: 0.01 * p @ p - special.log_expit(differences @ p).mean(), [0] * 4
    ).x
    assert np.linalg.norm(model.user_vectors[0] - optimum) < 0.1 * np.linalg.norm(optimum)
    assert np.array_equal(model.item_vectors, q)


def test_bpr_ranks_unseen_items_of_user_group_first():
    same_group = np.equal.outer(np.arange(200) % 4, np.arange(80) % 4)
    positives = same_group & (np.random.default_rng(0).random(same_group.shape) < 0.5)
    train = to_implicit_ratings(positives)
    scores = np.where(positives, -np.inf, fit_model(Bpr(), train).score_all(make_grid(train)))
    assert np.take_along_axis(same_group, np.argsort(-scores)[:, :3], 1).mean() > 0.95
