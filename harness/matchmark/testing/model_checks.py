"""Conformance checks for recommenders."""

import copy
from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Array, to_array
from matchmark.rec.contracts import model_outputs
from matchmark.rec.contracts.recommender import Recommender, has_fold_in, predict_pairs
from matchmark.rec.contracts.split import Parts
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.pairs import Grid, Pairs
from matchmark.rec.evaluation.query_rounds import get_query_method
from matchmark.rec.evaluation.validation import with_validation
from matchmark.rec.splitting.query_set import QuerySet
from matchmark.testing.checks import NOT_APPLICABLE, require
from matchmark.testing.samples import sample_ratings


def _make_ratings(model: Recommender, **options: int) -> Ratings:
    explicit = sample_ratings(**options)
    for ratings in (explicit, replace(explicit, implicit=True)):
        if not model.unsuited(ratings.summary):
            return ratings
    raise AssertionError(f"unsuited rejects the sample data: {model.unsuited(explicit.summary)}")


def _fit_copy(model: Recommender, train: Ratings) -> Recommender:
    fitted = copy.deepcopy(model)
    fitted.fit(with_validation(train), np.random.default_rng(0))
    return fitted


def _make_grid(train: Ratings) -> Grid:
    return train.grid(np.arange(train.n_users), np.arange(train.n_items))


def _predict(model: Recommender, pairs: Pairs) -> Array:
    return predict_pairs(model, pairs, fill=np.nan).values


def _select_pairs(pairs: Pairs, indexes: Array) -> Pairs:
    times = None if pairs.times is None else pairs.times[indexes]
    return Pairs(pairs.users[indexes], pairs.items[indexes], times)


def _require_close(actual: Array, expected: Array, message: str) -> None:
    """Require equality within float32 rounding error."""
    magnitude = np.abs(np.nan_to_num(expected)).max()
    close = np.isclose(actual, expected, rtol=0, atol=1e-4 * magnitude, equal_nan=True)
    require(close.all(), f"{message}, for {np.count_nonzero(~close)} of {close.size} pairs")


def check_shapes(model: Recommender) -> None:
    """`predict` returns one value per pair, for any batch size."""
    train = _make_ratings(model)
    fitted = _fit_copy(model, train)
    for count in (1, 7, len(train)):
        _predict(fitted, _select_pairs(train.pairs, np.arange(count)))


def check_finite_values(model: Recommender) -> None:
    """No prediction is infinite, and not all are NaN."""
    train = _make_ratings(model)
    predictions = _predict(_fit_copy(model, train), _make_grid(train).pairs)
    require(not np.isnan(predictions).all(), "predict returned NaN for every pair")


def check_unseen_users_and_items(model: Recommender) -> None:
    """A user or an item with no training rating gets a number or NaN, not an exception."""
    train = _make_ratings(model)
    pairs = _make_grid(train).pairs
    unseen = (train.user_counts[pairs.users] == 0) | (train.item_counts[pairs.items] == 0)
    _predict(_fit_copy(model, train), _select_pairs(pairs, np.flatnonzero(unseen)))


def check_same_seed(model: Recommender) -> None:
    """The same data and generator give identical predictions."""
    train = _make_ratings(model)
    first, second = (_predict(_fit_copy(model, train), _make_grid(train).pairs) for _ in range(2))
    is_equal = np.array_equal(first, second, equal_nan=True)
    require(is_equal, "two fits with the same seed differ; draw all randomness from rng")


def check_refit(model: Recommender) -> None:
    """A second fit keeps no state from the first."""
    train = _make_ratings(model)
    refitted = _fit_copy(model, other := _make_ratings(model, seed=1, n_users=25, n_items=35))
    refitted.score_all(_make_grid(other))
    refitted.fit(with_validation(train), np.random.default_rng(0))
    pairs = _make_grid(train).pairs
    expected = _predict(_fit_copy(model, train), pairs)
    _require_close(_predict(refitted, pairs), expected, "an earlier fit changes predictions")


def check_batch_independence(model: Recommender) -> None:
    """A pair's prediction depends on neither the other pairs in the batch nor their order."""
    train = _make_ratings(model)
    fitted, pairs = _fit_copy(model, train), _make_grid(train).pairs
    expected = _predict(fitted, pairs)
    order = np.random.default_rng(0).permutation(len(pairs))
    batches = np.split(order, [1, 3, 50, 400])
    actual = np.concatenate([_predict(fitted, _select_pairs(pairs, batch)) for batch in batches])
    _require_close(actual, expected[order], "predictions depend on the batch")


def check_score_all(model: Recommender) -> None:
    """`score_all` agrees with `predict`, on the full grid and on a subgrid."""
    train = _make_ratings(model)
    fitted, full_grid = _fit_copy(model, train), _make_grid(train)
    for grid in (full_grid, train.grid(full_grid.users[1::3], full_grid.items[2::2])):
        actual = to_array(fitted.score_all(grid))
        require(actual.shape == grid.shape, f"score_all shape {actual.shape} != {grid.shape}")
        _require_close(actual.ravel(), _predict(fitted, grid.pairs), "score_all and predict differ")


def check_sparse_scores(model: Recommender) -> object:
    """`sparse_scores`, if implemented, agrees with `predict`."""
    train = _make_ratings(model)
    fitted = _fit_copy(model, train)
    if (scores := model_outputs.get_sparse_scores(fitted, train)) is None:
        return NOT_APPLICABLE
    weights = scores.weights.to_scipy(train.n_items)
    actual = scores.base + (scores.profiles.to_scipy(weights.shape[0]) @ weights).toarray()
    actual = actual if scores.user_terms is None else actual + scores.user_terms[:, None]
    expected = _predict(fitted, _make_grid(train).pairs)
    _require_close(actual.ravel(), expected, "sparse_scores and predict differ")
    return None


def check_pruning(model: Recommender) -> object:
    """`pruning`, if implemented, changes only scores below the user's threshold."""
    train = _make_ratings(model)
    fitted, grid = _fit_copy(model, train), _make_grid(train)
    if (pruning := model_outputs.get_pruning(fitted, train.n_items)) is None:
        return NOT_APPLICABLE
    scores = to_array(fitted.score_all(grid))
    thresholds = np.quantile(np.nan_to_num(scores), 0.8, axis=1, keepdims=True)
    pruned = to_array(pruning.score(grid, thresholds[:, 0]))
    actual, expected = np.fmax(pruned, thresholds), np.fmax(scores, thresholds)
    _require_close(actual, expected, "pruning and score_all differ above the thresholds")
    return None


def check_listed(model: Recommender) -> object:
    """`listed`, if implemented, returns distinct item indexes that are independent of the batch."""
    train = _make_ratings(model)
    fitted, users = _fit_copy(model, train), np.flatnonzero(train.user_counts).astype(np.int32)
    if (returned := fitted.listed(users)) is None:
        return NOT_APPLICABLE
    candidates = model_outputs.get_candidates(fitted, users, train.n_items)
    duplicate_count = np.count_nonzero(to_array(returned) >= 0) - np.count_nonzero(candidates >= 0)
    require(not duplicate_count, f"listed returned {duplicate_count} duplicate candidates")
    for user, row in zip(users, candidates, strict=True):
        [single] = model_outputs.get_candidates(fitted, user[None], train.n_items)
        is_equal = np.array_equal(single[single >= 0], row[row >= 0])
        require(is_equal, f"the candidates of user {user} depend on the other users in the batch")
    return None


def check_fold_in(model: Recommender) -> object:
    """`fold_in` changes no other user's predictions, and `score_all` still matches `predict`."""
    if not has_fold_in(model):
        return NOT_APPLICABLE
    ratings = _make_ratings(model)
    is_folded_in = ratings.users < 6  # three new users, and three fitted on half their ratings
    train = ratings.select(~is_folded_in | (ratings.users >= 3) & (ratings.items % 2 == 0))
    fitted, grid = _fit_copy(model, train), _make_grid(ratings)
    pairs, single = grid.pairs, copy.deepcopy(fitted)
    before = _predict(fitted, pairs)
    fitted.score_all(grid)  # fold_in must invalidate anything that this caches
    fitted.fold_in(ratings.select(is_folded_in))
    after, is_other = _predict(fitted, pairs), pairs.users >= 6
    _require_close(after[is_other], before[is_other], "fold_in affects other users")
    scores = to_array(fitted.score_all(grid)).ravel()
    _require_close(scores, after, "score_all and predict differ after fold_in")
    single.fold_in(ratings.select(ratings.users == 0))
    is_first = pairs.users == 0
    actual = _predict(single, pairs)[is_first]
    _require_close(actual, after[is_first], "fold_in mixes users' histories")
    return None


def check_queries(model: Recommender) -> object:
    """A query's scores depend only on its own history, and scoring it does not change the model."""
    if get_query_method(model) == "fold_in":
        return NOT_APPLICABLE
    events = _make_ratings(model).source_events
    is_train, is_test = (events.users >= 3) & (events.baskets < 6), events.baskets == 8
    parts = Parts(is_train, is_test, history=~is_train & ~is_test)
    query_set = QuerySet.from_parts(events, parts, is_test, None, np.random.default_rng(0))
    queries = query_set.get_queries(np.arange(len(query_set)))
    fitted = _fit_copy(model, train := events.select(is_train).collapse_pairs())
    bound, grid = fitted.bind_queries(queries), _make_grid(train)
    if bound is None and get_query_method(model) == "bind_queries":
        return NOT_APPLICABLE
    before = _predict(_fit_copy(model, train), grid.pairs)
    scores = to_array(fitted.score_queries(queries, grid.items))
    shape = len(queries), len(grid.items)
    require(scores.shape == shape, f"score_queries returned shape {scores.shape}, expected {shape}")
    subset = np.arange(1, len(queries), 3)
    actual = to_array(fitted.score_queries(queries.select(subset), grid.items[::2].copy()))
    _require_close(actual, scores[subset, ::2], "score_queries depends on the batch")
    if bound is not None:
        actual = _predict(bound, queries.ratings.grid(np.arange(len(queries)), grid.items).pairs)
        _require_close(actual, scores.ravel(), "bind_queries and score_queries differ")
    _require_close(_predict(fitted, grid.pairs), before, "answering queries changes the model")
    return None


def check_explain(model: Recommender) -> object:
    """`explain`, if implemented, returns finite weights and valid item indexes."""
    train = _make_ratings(model)
    if type(model).explain is Recommender.explain:
        return NOT_APPLICABLE
    model_outputs.get_reasons(_fit_copy(model, train), 1, 2, train.n_items)
    return None
