"""Each metric against scikit-learn, scipy, trec_eval or a direct implementation of its formula."""

from dataclasses import replace
from itertools import combinations
from unittest import mock

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.testing import sample_ratings
from matchmark_protocols import overlap

seeds = st.integers(0, 10**6)
REGISTRY = Registry()


def compute_metric(spec, metric_input):
    measured = REGISTRY.configure("metric", spec).component.measure(metric_input)
    if isinstance(measured, mm.Mean):
        assert len(measured.users) == len(measured.terms)
        return np.mean(measured.terms) ** (0.5 if measured.root else 1)
    return measured


def make_scored(seed):
    rng, train = np.random.default_rng(seed), sample_ratings(seed)
    unclipped = (train.values + rng.normal(0, 1, len(train))).round(1)
    fallback = rng.random(len(train)) < 0.1
    predictions = (unclipped.clip(1, 5), unclipped, fallback)
    return mm.Scored(train.users, train.items, train.values, *predictions, 4.0, train)


def make_lists(seed, k, train=None):
    """Return random lists and each user's relevant items. The last list is padded."""
    rng, train = np.random.default_rng(seed), train or sample_ratings(seed)
    candidates = np.flatnonzero(train.item_counts).astype(np.int32)
    items = np.array([rng.permutation(candidates)[:k] for _ in range(12)])
    items[-1, 2:] = -1
    relevant = [set(rng.permutation(candidates)[: rng.integers(1, 15)]) for _ in items]
    hits = np.array(
        [
            [item in relevant_items for item in row]
            for row, relevant_items in zip(items, relevant, strict=True)
        ]
    )
    sizes = np.array([len(relevant_items) for relevant_items in relevant])
    return mm.Lists(np.arange(12, dtype=np.int32), items, hits, sizes, candidates, train), relevant


@given(seeds)
def test_rating_metrics_match_scikit_learn(seed):
    scored = make_scored(seed)
    truth, predicted = scored.truth, scored.predicted
    relevant, predicted_relevant = truth >= 4, predicted >= 4
    expected = {
        "rmse": sk.root_mean_squared_error(truth, predicted),
        "mae": sk.mean_absolute_error(truth, predicted),
        "high-rmse": sk.root_mean_squared_error(truth[relevant], predicted[relevant]),
        "accuracy": sk.accuracy_score(relevant, predicted_relevant),
        "precision": sk.precision_score(relevant, predicted_relevant),
        "recall": sk.recall_score(relevant, predicted_relevant),
        "auc": sk.roc_auc_score(relevant, scored.unclipped),
        "prediction-coverage": 1 - scored.fallback.mean(),
    }
    assert {name: compute_metric(name, scored) for name in expected} == pytest.approx(expected)


@given(seeds)
def test_spearman_matches_scipy_per_user(seed):
    scored = make_scored(seed)
    per_user = [scored.select(scored.users == user) for user in np.unique(scored.users)]
    expected = [
        stats.spearmanr(p.truth, p.unclipped).statistic for p in per_user if np.ptp(p.truth)
    ]
    assert compute_metric("spearman", scored) == pytest.approx(np.mean(expected))


def test_constant_prediction_has_zero_spearman_and_half_auc():
    scored = make_scored(0)
    constant = replace(scored, unclipped=np.full(len(scored.truth), 3.0))
    assert (compute_metric("spearman", constant), compute_metric("auc", constant)) == (
        0,
        pytest.approx(0.5),
    )


@given(seeds, st.integers(2, 20))
def test_top_k_metrics_match_trec_eval(seed, k):
    lists, relevant = make_lists(seed, k)
    qrels = {
        str(user): {str(item): 1 for item in relevant_items}
        for user, relevant_items in enumerate(relevant)
    }
    run = {
        str(user): {str(item): -float(rank) for rank, item in enumerate(row) if item >= 0}
        for user, row in enumerate(lists.items)
    }
    names = {
        "ndcg": "ndcg_cut",
        "precision": "P",
        "recall": "recall",
        "map": "map_cut",
        "hit-rate": "success",
    }
    measures = {name: f"{trec_name}_{k}" for name, trec_name in names.items()} | {
        "mrr": "recip_rank"
    }
    scores = pytrec_eval.RelevanceEvaluator(qrels, set(measures.values())).evaluate(run).values()
    for name, trec_name in measures.items():
        assert compute_metric(f"{name}@{k}", lists) == pytest.approx(
            np.mean([s[trec_name] for s in scores])
        )


def compute_mean_distance(vectors):
    return 1 - sk.pairwise.cosine_similarity(vectors)[np.triu_indices(len(vectors), 1)].mean()


@given(seeds, st.booleans())
def test_diversity_equals_mean_cosine_distance(seed, by_raters):
    train = sample_ratings(seed, n_users=400)
    if by_raters:  # a mix of items with many raters and with very few
        train = replace(train, item_features=None)
        train = train.select((train.items % 2 == 0) | (train.users < 8))
    lists, _ = make_lists(seed, 6, train)
    vectors = (train.csc.T > 0) if by_raters else train.item_features.flags.to_scipy(3)
    expected = [compute_mean_distance(vectors.toarray()[row[row >= 0]]) for row in lists.items]
    assert compute_metric("diversity@6", lists) == pytest.approx(np.mean(expected))


@given(seeds, st.sampled_from([0, 5, 100]))
def test_cosine_sums_by_pairs_and_by_members_are_equal(seed, cache_size):
    train = sample_ratings(seed, n_users=400)
    train = train.select((train.items % 2 == 0) | (train.users < 8))
    (lists, _), sets = make_lists(seed, 6, train), train.by_item
    vectors = (train.csc.T > 0).toarray()
    rows = [row[row >= 0] for row in lists.items]
    expected = [
        (1 - compute_mean_distance(vectors[row])) * len(row) * (len(row) - 1) / 2 for row in rows
    ]
    with mock.patch.object(overlap, "_MAX_CACHED_ITEMS", cache_size):
        by_pairs = overlap._prepare_sum_by_pairs(sets, lists.times_listed, 7)(np.array(lists.items))
    by_members = overlap._sum_by_members(sets.starts, sets.columns, 400, np.array(lists.items))
    assert by_pairs == pytest.approx(expected)
    assert by_members == pytest.approx(expected)


def test_lists_select_and_top_slice_items_and_hits():
    lists, _ = make_lists(0, 4)
    subset = lists.select(np.array([3, 1])).top(2)
    np.testing.assert_array_equal(subset.items, lists.items[[3, 1], :2])
    np.testing.assert_array_equal(subset.hits, lists.hits[[3, 1], :2])
    assert subset.times_listed.sum() == np.count_nonzero(subset.items >= 0)


@given(seeds)
def test_distribution_metrics_match_formulas(seed):
    lists, _ = make_lists(seed, 4)
    rows, counts = [row[row >= 0] for row in lists.items], lists.train.item_counts
    membership = np.array([np.isin(lists.candidates, row) for row in rows])
    list_counts = membership.sum(axis=0)
    head = sorted(lists.candidates, key=lambda item: -counts[item])[: round(len(list_counts) / 5)]
    n_users = len(set(lists.train.users))
    expected = {
        "coverage@4": np.count_nonzero(list_counts) / len(list_counts),
        "gini@4": sum(abs(a - b) for a, b in combinations(list_counts, 2))
        / len(list_counts)
        / list_counts.sum(),
        "novelty@4": np.mean([np.log2(n_users / counts[row]).mean() for row in rows]),
        "long-tail@4": np.mean([1 - np.isin(row, head).mean() for row in rows]),
        "personalization@4": compute_mean_distance(membership),
    }
    assert {name: compute_metric(name, lists) for name in expected} == pytest.approx(expected)
