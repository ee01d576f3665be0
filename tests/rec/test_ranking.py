from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.ranking import dense, heap_kernels, request, sparse
from matchmark.rec.ranking.fallback import mark_served_users, rank_with_fallback
from matchmark.rec.ranking.request import RankingConfig, RankingRequest
from matchmark.rec.ranking.strategy import rank_items
from matchmark.testing import sample_ratings


def rank_users(model, *arguments):
    return rank_items(model, RankingRequest(*arguments))


def rank_all_users(model, train, *arguments):
    request = RankingRequest(*arguments)
    is_served = mark_served_users(model, train, request.known, request.users)
    return rank_with_fallback(model, train, request, is_served)


class DenseModel(mm.Recommender):
    thread_safe = True

    def __init__(self, scores, batch_by="users"):
        self.scores, self.batch_by = scores, batch_by

    def fit(self, train, rng):
        pass

    def predict(self, pairs):
        return self.scores[pairs.users, pairs.items]

    def score_all(self, grid):
        return self.scores[np.ix_(grid.users, grid.items)]


def to_indexes(values):
    return mm.read_only(values, np.int32)


@given(
    seed=st.integers(0, 10**6),
    k=st.sampled_from([1, 5, 11, 66, 500]),
    batch_by=st.sampled_from(["users", "items", "blocks"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    levels=st.sampled_from([1, 3, 1000]),
    reverse=st.booleans(),
    allow_seen=st.booleans(),
)
def test_top_k_equals_full_sort(seed, k, batch_by, dtype, levels, reverse, allow_seen):
    rng, train = np.random.default_rng(seed), sample_ratings(seed, n_items=200)
    scores = (rng.integers(levels, size=(40, 200)) // 2 / 3).astype(dtype)
    scores *= rng.choice([-1, 1], scores.shape)
    scores[rng.random(scores.shape) < 0.02] = np.nan
    users, candidates = (
        to_indexes(np.arange(0, 40, 2)),
        to_indexes(np.flatnonzero(train.item_counts)),
    )

    def map_in_order(function, batches):  # threads can finish in any order
        return [function(batch) for batch in (batches[::-1] if reverse else batches)]

    with (
        mock.patch.dict(request.BATCH_CELLS, users=1500, items=1500),
        mock.patch.multiple(dense, _BLOCK_USERS=7, _BLOCK_ITEMS=50),
        mock.patch.object(request, "parallel", map_in_order),
    ):
        config = RankingConfig(candidates, allow_seen, seed)
        actual = rank_users(DenseModel(scores, batch_by), train, users, config, k)

    filled = np.nan_to_num(scores.astype(float), nan=-np.inf)
    user_keys, item_keys = heap_kernels.generate_tie_keys(seed, np.arange(40), np.arange(200))
    by_hash = np.argsort(~heap_kernels.compute_tie_hash(user_keys[:, None], item_keys))
    for user, row in zip(users, actual.items, strict=True):
        allowed = set(candidates) - set([] if allow_seen else train.items[train.users == user])
        tied_order = [item for item in by_hash[user] if item in allowed]
        assert list(row[row >= 0]) == sorted(tied_order, key=lambda i: -filled[user, i])[:k]


class SparseModel(DenseModel):
    def __init__(self, base, profiles, weights):
        user_terms = np.arange(len(profiles)) / 2
        super().__init__(base + profiles @ weights + user_terms[:, None])
        self.sparse = mm.SparseScores(base, to_rows(profiles), to_rows(weights), user_terms)

    def sparse_scores(self):
        return self.sparse


def to_rows(dense):
    rows, columns = np.nonzero(dense)
    return mm.Rows.from_sorted(rows, columns, dense[rows, columns].astype(np.float32), len(dense))


@given(
    seed=st.integers(0, 10**6),
    k=st.sampled_from([1, 5, 66, 500]),
    density=st.sampled_from([0, 0.02, 0.05, 0.5]),
    levels=st.sampled_from([1, 3, 1000]),
    allow_seen=st.booleans(),
)
def test_sparse_scores_rank_like_dense_scores(seed, k, density, levels, allow_seen):
    rng, train = np.random.default_rng(seed), sample_ratings(seed, n_items=200)
    profiles, weights = (
        rng.integers(-2, 4, s) * (rng.random(s) < density) for s in ((40, 50), (50, 200))
    )
    model = SparseModel(
        rng.integers(levels, size=200) * (4 / 2 ** levels.bit_length()), profiles, weights
    )
    config = RankingConfig(to_indexes(np.flatnonzero(rng.random(200) < 0.8)), allow_seen, seed)
    with mock.patch.multiple(sparse, _MIN_BATCH_SIZE=7, _MAX_SMALL_GRID_CELLS=seed % 2 * 10**6):
        actual, expected = (
            rank_users(variant, train, to_indexes(np.arange(0, 40, 2)), config, k)
            for variant in (model, DenseModel(model.scores))
        )
    np.testing.assert_array_equal(actual.items, expected.items)
    np.testing.assert_array_equal(actual.scores, expected.scores)


@pytest.mark.parametrize(
    ("field", "value", "pattern"),
    [
        ("base", np.ones(29), r"base.*\b30\b|\b30\b.*base"),
        ("base", np.full(30, np.nan), "finite"),
        ("profiles", to_rows(np.ones((39, 2))), r"profiles.*\b40\b|\b40\b.*profiles"),
        ("profiles", to_rows(np.ones((40, 3))), r"\b0 to 1\b"),
        ("user_terms", np.ones(39), r"user.terms.*\b40\b|\b40\b.*user.terms"),
        ("user_terms", np.full(40, np.nan), "finite"),
        ("weights", to_rows(np.ones((2, 31))), r"\b0 to 29\b"),
    ],
)
def test_malformed_sparse_scores_are_rejected(field, value, pattern):
    model = SparseModel(np.ones(30), np.ones((40, 2)), np.ones((2, 30)))
    model.sparse = model.sparse._replace(**{field: value})
    config = RankingConfig(to_indexes(range(30)), False, 0)
    with pytest.raises(mm.ModelError, match="sparse_scores") as error:
        rank_users(model, sample_ratings(0, 40, 30), to_indexes(range(40)), config, 3)
    error.match(pattern)


def test_tie_breaking_is_uniform_and_seeded():
    train, model = sample_ratings(n_users=4000, n_items=20), DenseModel(np.ones((4000, 20)))
    first, second = (
        rank_users(model, train, to_indexes(range(4000)), config, 2).items
        for config in (RankingConfig(to_indexes(range(20)), True, seed) for seed in (0, 1))
    )
    assert stats.chisquare(np.bincount(first[:, 0])).pvalue > 0.001
    assert stats.chisquare(np.bincount(first[:, 1])).pvalue > 0.001
    assert np.mean(first == second) < 0.08


class ColdStartModel(DenseModel):
    serves_new_users = True


class FoldInModel(DenseModel):
    def fold_in(self, history):
        pass


@pytest.mark.parametrize(
    ("cls", "served_users"), [(DenseModel, [0]), (FoldInModel, [0, 1]), (ColdStartModel, [0, 1, 2])]
)
def test_cold_start_users_fall_back_to_popularity(cls, served_users):
    # User 0 is in the training set, user 1 has only a fold-in history, and user 2 has no events.
    known = mm.Ratings([0, 1, 3, 3, 3, 4, 4], [0, 0, 0, 1, 2, 0, 1], np.ones(7), 5, 4)
    train = known.select(known.users != 1)
    config = RankingConfig(to_indexes(range(4)), False, 0)
    model = cls(np.tile(np.arange(4.0), (5, 1)))
    lists = rank_all_users(model, train, known, to_indexes(range(3)), config, 2).items.tolist()
    popular = [[1, 2], [1, 2], [0, 1]]
    assert lists == [[3, 2] if user in served_users else popular[user] for user in range(3)]


@pytest.mark.parametrize("k", [3, 70])
@pytest.mark.parametrize("cls", [DenseModel, ColdStartModel])
def test_keeping_only_last_scores_preserves_lists(cls, k):
    known = sample_ratings(n_items=200)
    train, model = known.select(known.users > 5), cls(np.random.default_rng(0).random((40, 200)))
    full, truncated = (
        rank_all_users(model, train, known, to_indexes(range(40)), config, k)
        for all_scores in (True, False)
        for config in [RankingConfig(to_indexes(range(200)), False, 0, all_scores=all_scores)]
    )
    np.testing.assert_array_equal(truncated.items, full.items)
    np.testing.assert_array_equal(truncated.scores, full.scores[:, -2:])


@pytest.mark.parametrize("k", [3, 70])
@pytest.mark.parametrize("batch_by", ["users", "items"])
@pytest.mark.parametrize(
    ("cells", "invalid_score", "pattern"),
    [((7, 150), np.inf, "inf"), ((7, 150), -np.inf, "inf"), (..., np.nan, "NaN")],
)
def test_infinite_or_all_nan_scores_raise_model_error(k, batch_by, cells, invalid_score, pattern):
    scores = np.ones((40, 200))
    scores[cells] = invalid_score
    config = RankingConfig(to_indexes(range(200)), False, 0)
    with pytest.raises(mm.ModelError, match=pattern):
        rank_users(
            DenseModel(scores, batch_by),
            sample_ratings(n_items=200),
            to_indexes(range(40)),
            config,
            k,
        )


def test_pruning_preserves_lists():
    train, rng = sample_ratings(n_items=200), np.random.default_rng(0)
    priorities = rng.integers(9, size=200)
    scores, pruned_fractions = 1.0 * priorities + rng.integers(3, size=(40, 200)), []

    class PruningModel(DenseModel):
        def pruning(self):
            return mm.Pruning(priorities, self.score_above_thresholds)

        def score_above_thresholds(self, grid, thresholds):
            is_pruned = self.score_all(grid) < thresholds[:, None]
            pruned_fractions.append(is_pruned.mean())
            return np.where(is_pruned, -1.0, self.score_all(grid))

    users, config = (
        to_indexes(np.arange(40)),
        RankingConfig(to_indexes(np.arange(200)), False, 0),
    )
    with mock.patch.dict(request.BATCH_CELLS, items=1):
        actual, expected = (
            rank_users(cls(scores, "items"), train, users, config, 5)
            for cls in (PruningModel, DenseModel)
        )
    np.testing.assert_array_equal(actual, expected)
    assert max(pruned_fractions) == 1


@pytest.mark.parametrize("method", ["predict", "score_all"])
@pytest.mark.parametrize("name", ["baseline", "item-knn", "rp3beta"])
def test_subclass_is_ranked_by_overridden_scores(name, method):
    parent = Registry().get_classes("model")[name]
    overrides = {
        "predict": lambda self, pairs: -parent.predict(self, pairs).values,
        "score_all": lambda self, grid: -parent.score_all(self, grid),
    }
    model, train = type("Negated", (parent,), {method: overrides[method]})(), sample_ratings(0)
    model.fit(train, np.random.default_rng(0))
    users, items = to_indexes(range(train.n_users)), to_indexes(range(train.n_items))
    config = RankingConfig(items, True, 0)
    best = rank_users(model, train, users, config, 1).scores[:, 0]
    minimum = parent.score_all(model, train.grid(users, items)).min(axis=1)
    assert best == pytest.approx(-minimum, abs=1e-5)
