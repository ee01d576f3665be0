from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.data.filters import filter_k_core
from matchmark.rec.splitting.folds import plan_folds, subsample_training_set
from matchmark.rec.splitting.targets import FoldConfig
from matchmark.testing import sample_ratings
from support import make_ratings_frame

seeds = st.integers(0, 10**6)
REGISTRY = Registry()


def make_fold_plans(spec, ratings, seed=0):
    split = REGISTRY.configure("split", spec).component
    return plan_folds(ratings.source_events, split, spec, FoldConfig(seed=seed))


def make_ratings_with_tied_times(seed):
    ratings = sample_ratings(seed)
    return replace(ratings, times=ratings.times // 10**7)


@given(seeds)
def test_holdout_has_requested_fraction_and_is_seeded(seed):
    ratings = sample_ratings()
    first, same_seed, other_seed = (
        make_fold_plans("holdout:test=0.3", ratings, s)[0] for s in (seed, seed, seed + 1)
    )
    assert first.parts.test.sum() == round(0.3 * len(ratings))
    assert first.digest == same_seed.digest != other_seed.digest


@given(seeds, st.integers(2, 9))
def test_kfold_tests_each_rating_once_in_equal_folds(seed, k):
    test_masks = np.array(
        [fold.parts.test for fold in make_fold_plans(f"kfold:k={k}", sample_ratings(seed), seed)]
    )
    assert len(test_masks) == k
    assert (test_masks.sum(axis=0) == 1).all()
    assert np.ptp(test_masks.sum(axis=1)) <= 1


@given(seeds, st.sampled_from(["last:n=1", "last:n=12", "last", "last:share=0.5"]))
def test_last_holds_out_latest_events_and_keeps_one_per_user(seed, spec):
    ratings = make_ratings_with_tied_times(seed)
    [fold] = make_fold_plans(spec, ratings)
    for user in np.unique(ratings.users):
        is_user = ratings.users == user
        test_times, n = ratings.times[is_user & fold.parts.test], is_user.sum()
        train_times = ratings.times[is_user & fold.parts.train]
        expected_counts = {
            "last:n=1": 1,
            "last:n=12": 12,
            "last": -(-n // 5),
            "last:share=0.5": -(-n // 2),
        }
        assert len(test_times) == min(expected_counts[spec], n - 1)
        assert train_times.max() <= test_times.min(initial=10**12)


@given(seeds)
def test_temporal_training_times_precede_test_times(seed):
    ratings = make_ratings_with_tied_times(seed)
    [fold] = make_fold_plans("temporal:test=0.25", ratings)
    assert ratings.times[fold.parts.train].max() < ratings.times[fold.parts.test].min()
    assert 0.25 - 1 / len(ratings) <= fold.parts.test.mean() < 0.4


def test_temporal_splits_at_date():
    ratings = sample_ratings()
    [fold] = make_fold_plans("temporal:at=2004-01-01", ratings)
    assert (fold.parts.test == (ratings.times >= 1072915200)).all()


@pytest.mark.parametrize("side", ["users", "items"])
def test_cold_start_splits_hold_out_entire_users_or_items(side):
    [plan] = make_fold_plans(f"cold-{side}:test=0.25", sample_ratings())
    fold = plan.build_fold()
    test_ids, train_ids = set(getattr(fold.test, side)), set(getattr(fold.train, side))
    assert not test_ids & train_ids
    assert len(test_ids) == round(0.25 * len(test_ids | train_ids))
    assert set(fold.targets.ranking.candidates) == set(
        (fold.test if side == "items" else fold.train).items
    )


def test_training_subsamples_are_nested():
    [full] = make_fold_plans("holdout", sample_ratings())
    half, quarter = subsample_training_set(full, 0.5), subsample_training_set(full, 0.25)
    assert half.parts.train.sum() == round(full.parts.train.sum() / 2)
    assert (quarter.parts.train <= half.parts.train).all()
    assert (half.parts.train <= full.parts.train).all()
    assert (quarter.parts.test == full.parts.test).all()


@pytest.mark.parametrize(
    ("scale", "relevant"),
    [
        ([1, 2, 3, 4, 5], 4),
        (np.arange(1, 11) / 2, 4),
        (range(11), 8),
        ([0, 1], 1),
        ([20, 60, 80, 100], 80),
    ],
)
def test_default_relevance_threshold_is_three_quarters_of_scale(scale, relevant):
    ratings = sample_ratings()
    [fold] = make_fold_plans("holdout", ratings.with_values(np.resize(list(scale), len(ratings))))
    assert fold.facts["relevant"] == relevant


def test_k_core_equals_iterative_filtering():
    frame = make_ratings_frame()
    core = filter_k_core(mm.read_dataset(frame), 16)
    while len(frame) != len(
        frame := frame[
            (frame.groupby("user").user.transform("size") >= 16)
            & (frame.groupby("item").item.transform("size") >= 16)
        ]
    ):
        pass
    rows = zip(core.ratings.users, core.ratings.items, core.ratings.values, strict=True)
    assert len(frame) > 100
    assert {(core.user_ids[u], core.item_ids[i], r) for u, i, r in rows} == set(
        zip(frame.user, frame.item, frame.rating, strict=True)
    )


@pytest.mark.parametrize(
    ("options", "patterns"),
    [
        ({"core": 500}, ["--core 500"]),
        ({"split": "temporal:at=2020-01-01"}, ["temporal:at=2020-01-01", "test"]),
        ({"split": "last", "data": make_ratings_frame().drop(columns="time")}, ["last", "time"]),
        ({"split": "kfold", "test": make_ratings_frame()}, ["test", "split"]),
        ({"relevant": 7}, ["relevant", r"\b7\b", r"\b5\b"]),
    ],
)
def test_invalid_protocol_is_rejected(options, patterns):
    with pytest.raises(mm.InputError) as error:
        mm.run_rec(**{"data": make_ratings_frame(), "model": "global-mean"} | options)
    for pattern in patterns:
        error.match(pattern)
