"""Splits receive uncollapsed events, and models receive only the training set."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.readers.interactions.plugin_validation import validate_dataset
from matchmark.rec.evaluation.evaluate import evaluate_model
from matchmark.rec.evaluation.validation import create_training_set
from matchmark.rec.splitting.folds import plan_folds, subsample_training_set
from matchmark.rec.splitting.targets import FoldConfig, Scale
from matchmark.testing import sample_ratings
from support import CASES

REGISTRY = Registry()
SPLITS = [*REGISTRY.get_classes("split"), "last:n=1", "temporal:at=2021-01-20"]
START_TIME = 1_609_459_200
seeds = st.integers(0, 10**6)


def create_component(kind, spec):
    return REGISTRY.configure(kind, spec).component


def make_fold_plans(data, split, **config):
    split = create_component("split", split) if isinstance(split, str) else split
    return plan_folds(data.events, split, "split", FoldConfig(**config))


def compute_metrics(plan, model, *metrics):
    metrics = {name: create_component("metric", name) for name in metrics}
    recommender = create_component("model", model)
    [evaluation] = evaluate_model([plan.build_fold()], recommender, metrics, [0])
    return evaluation.metrics


def make_event_log(seed, n=400, days=30):
    """Generate events with many repeated pairs and many equal timestamps."""
    rng = np.random.default_rng(seed)
    columns = {"user": rng.integers(25, size=n), "item": rng.zipf(1.3, n) % 30}
    times = START_TIME + 86_400 * rng.integers(days, size=n)
    return pd.DataFrame(columns | {"rating": rng.integers(1, 6, n), "time": times})


def to_pair_values(data, ratings):
    rows = zip(ratings.users, ratings.items, ratings.values, strict=True)
    return {(data.user_ids[user], data.item_ids[item]): value for user, item, value in rows}


def test_training_event_is_kept_when_pair_recurs_in_test_set():
    data = mm.read_dataset(CASES / "repeat-buys.csv", implicit=True)
    [plan] = make_fold_plans(data, "temporal:at=2021-02-01")
    assert (plan.facts["train"], plan.facts["unseen-users"]) == (11, 0)
    assert compute_metrics(plan, "popularity", "recall@1") == {"recall@1": 1}
    totals = to_pair_values(data, data.ratings)
    assert {(totals[f"u{n}", "tea"], totals[f"u{n}", "milk"]) for n in range(1, 5)} == {(4, 3)}
    [plan] = make_fold_plans(data, "temporal:at=2021-02-01", seen="allow")
    assert compute_metrics(plan, "popularity", "recall@2") == {"recall@2": pytest.approx(2 / 3)}


@pytest.mark.parametrize("name", ["subsecond-ms.csv", "subsecond-control.csv"])
def test_subsecond_order_is_preserved(name):
    [plan] = make_fold_plans(mm.read_dataset(CASES / name), "last:n=1")
    assert compute_metrics(plan, "popularity", "hit-rate@10") == {"hit-rate@10": 0}


@pytest.mark.parametrize(
    "times",
    [
        [1_600_000_000_002, 1_600_000_000_001],
        [1_600_000_000_000_000_002, 1_600_000_000_000_000_001],
        [1_600_000_000.002, 1_600_000_000.001],
        ["2020-09-13T12:26:40.000000002Z", "2020-09-13T12:26:40.000000001Z"],
        ["13/09/2020 12:26:40.2", "13/09/2020 12:26:40.1"],
        pd.to_datetime([1_600_000_000_000_002, 1_600_000_000_000_001], unit="us"),
        [44087.518523, 44087.518520],
    ],
)
def test_event_times_keep_input_precision(times):
    data = mm.read_dataset(pd.DataFrame({"user": 1, "item": [1, 2], "time": times}))
    assert data.events.times[0] > data.events.times[1]
    assert data.ratings.times.tolist() == [1_600_000_000] * 2


@given(seeds, st.booleans())
def test_training_and_test_sets_are_collapsed_separately(seed, implicit):
    frame = make_event_log(seed).astype({"user": str, "item": str})
    data = mm.read_dataset(frame, implicit=implicit)
    fold = make_fold_plans(data, "temporal:at=2021-01-20")[0].build_fold()
    is_test = frame.time >= START_TIME + 19 * 86_400
    for ratings, rows in (fold.train, frame[~is_test]), (fold.test, frame[is_test]):
        pairs = rows.sort_values(["time", "rating"]).groupby(["user", "item"]).rating
        assert (
            to_pair_values(data, ratings) == (pairs.sum() if implicit else pairs.last()).to_dict()
        )


@given(seeds, st.sampled_from(["holdout", "kfold"]))
def test_random_splits_keep_events_of_pair_together(seed, split):
    data = mm.read_dataset(make_event_log(seed), implicit=True)
    plan = make_fold_plans(data, split, seed=seed)[0]
    full, half = plan.build_fold(), subsample_training_set(plan, 0.5).build_fold()
    assert to_pair_values(data, full.train) | to_pair_values(data, full.test) == to_pair_values(
        data, data.ratings
    )
    assert to_pair_values(data, half.train).items() < to_pair_values(data, full.train).items()


@pytest.mark.parametrize("split", SPLITS)
@settings(max_examples=8)
@given(seed=seeds, implicit=st.booleans())
def test_metrics_are_invariant_to_row_order(split, seed, implicit):
    frame = make_event_log(seed)
    if implicit and not create_component("split", split).needs_times:
        frame = frame.drop(columns="time")
    genres = pd.DataFrame({"item": range(30), "genres": np.resize(["a", "b", "a|c"], 30)})
    results = []
    for rows, items in (frame, genres), (frame.sample(frac=1, random_state=seed), genres[::-1]):
        plan = make_fold_plans(mm.read_dataset(rows, items=items, implicit=implicit), split)[-1]
        models = ["popularity", "item-knn:k=2", "content", "ials:factors=2"]
        has_rating_metrics = not (implicit or plan.split.asks_queries)
        metrics = ["ndcg@3", "long-tail@3", "diversity@3", *["rmse"] * has_rating_metrics]
        results.append([plan.facts, *(compute_metrics(plan, model, *metrics) for model in models)])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "name", [n for n, c in REGISTRY.get_classes("model").items() if not c.needs_input]
)
@settings(max_examples=3)
@given(seed=seeds)
def test_future_events_do_not_affect_fitted_model(name, seed):
    frame, future = make_event_log(seed), make_event_log(seed + 1, n=150)
    future = future[future.user.isin(frame.user) & future.item.isin(frame.item)]
    future = future.assign(time=future.time + 30 * 86_400 + 0.5, rating=future.rating + 3)
    genres = pd.DataFrame({"item": range(30), "genres": np.resize(["a", "b", "a|c"], 30)})
    scores = []
    for rows in frame, pd.concat([future, frame]):
        [plan] = make_fold_plans(mm.read_dataset(rows, items=genres), "temporal:at=2021-01-20")
        train = create_training_set(plan.build_fold(), plan.split.for_validation())
        model = create_component("model", name)
        model.fit(train, np.random.default_rng(0))
        scores.append(model.score_all(train.grid(range(train.n_users), range(train.n_items))))
    np.testing.assert_array_equal(*scores)


def test_constant_model_matches_random_on_cold_items_in_any_row_order():
    results = [
        [
            compute_metrics(plan, model, "ndcg@10")["ndcg@10"]
            for seed in range(8)
            for plan in make_fold_plans(mm.read_dataset(CASES / name), "cold-items", seed=seed)
        ]
        for name in ("noise-sorted-by-rating.csv", "noise-unsorted.csv")
        for model in ("global-mean", "random")
    ]
    assert results[:2] == results[2:]
    assert np.mean(results[0]) == pytest.approx(np.mean(results[1]), abs=0.02)


@dataclass
class WeeklySplit(mm.Split):
    needs_times = True
    transform: object = dict

    def parts(self, events, rng):
        week = (events.times - START_TIME) // (7 * 86_400)
        masks = {"train": week == 1, "history": week == 2, "test": week == 3}
        yield mm.Parts(**self.transform(masks))


def test_custom_split_history_counts_as_seen():
    frame = make_event_log(0, n=200).astype({"user": str, "item": str})
    data, week = mm.read_dataset(frame, implicit=True), (frame.time - START_TIME) // (7 * 86_400)
    pairs = [set(zip(frame.user[week == n], frame.item[week == n], strict=True)) for n in range(4)]
    fold = make_fold_plans(data, WeeklySplit())[0].build_fold()
    assert to_pair_values(data, fold.train).keys() == pairs[1]
    assert (
        to_pair_values(data, fold.test.select(fold.targets.is_relevant)).keys()
        == pairs[3] - pairs[1] - pairs[2]
    )

    class HistorySpy(type(create_component("model", "popularity"))):
        def fold_in(self, history):
            self.history_pairs = to_pair_values(data, history).keys()

    evaluate_model([fold], model := HistorySpy(), {}, [0])
    revealed = {user for user, _ in pairs[2]}
    assert model.history_pairs == {pair for pair in pairs[1] | pairs[2] if pair[0] in revealed}


@pytest.mark.parametrize(
    ("transform", "patterns"),
    [
        (lambda masks: masks | {"train": masks["train"] | masks["test"]}, ["train", "test"]),
        (lambda masks: masks | {"history": masks["test"]}, ["test", "history"]),
        (lambda masks: masks | {"valid": masks["train"]}, ["train", "valid"]),
        (lambda masks: masks | {"test": np.flatnonzero(masks["test"])}, ["(?i)bool"]),
        (lambda masks: masks | {"train": None}, ["(?i)bool"]),
    ],
)
def test_split_rejects_overlapping_or_invalid_masks(transform, patterns):
    with pytest.raises(mm.SpecError) as error:
        make_fold_plans(mm.read_dataset(make_event_log(0)), WeeklySplit(transform))
    for pattern in patterns:
        error.match(pattern)


def test_warm_test_users_exclude_users_without_training_events():
    data = mm.read_dataset(make_event_log(0, n=60))
    all_users, warm = (
        make_fold_plans(data, "temporal:test=0.5", test_users=users)[0].build_fold()
        for users in ("all", "warm")
    )
    assert set(warm.test.users) == set(all_users.test.users) & set(all_users.train.users)
    assert len(warm.test) < len(all_users.test)
    with pytest.raises(mm.InputError, match="--test-users all"):
        make_fold_plans(data, "cold-users", test_users="warm")


def test_relevance_threshold_is_equal_across_folds():
    plans = make_fold_plans(mm.read_dataset(CASES / "plain.csv"), "kfold")
    assert [plan.facts["relevant"] for plan in plans] == [4] * 5


def test_read_dataset_rejects_distant_outlier():
    with pytest.raises(mm.InputError, match=r"row 19\b.*'55'.*--unrated"):
        mm.read_dataset(CASES / "one-typo.csv")


@given(seeds, st.sampled_from([-7, 0, 0.5, 6, 8, 55]))
def test_single_outlier_does_not_change_scale_or_threshold(seed, outlier):
    ratings = sample_ratings(seed)
    assert Scale.from_events(ratings.with_values([outlier, *ratings.values[1:]]), None) == (1, 5, 4)


def test_single_one_star_rating_is_not_outlier():
    ratings = sample_ratings()
    assert Scale.from_events(ratings.with_values([1, *ratings.values[1:].clip(2)]), None) == (
        1,
        5,
        4,
    )


@pytest.mark.parametrize(
    "name",
    ["ratings_5", "work_ratings_count", "rating_number", "voteAverage", "5 stars", "Units Sold"],
)
def test_feedback_aggregates_are_excluded_from_features(name):
    items = pd.DataFrame({"item": range(30), name: range(30), "age_rating": 12, "start": 3})
    data = mm.read_dataset(make_event_log(0), items=items)
    assert data.events.item_features.number_names == ("agerating", "start")
    assert name in data.notes[-1]


def test_star_counts_are_excluded_from_features():
    data = mm.read_dataset(CASES / "plain.csv", items=CASES / "items-star-counts.csv")
    assert data.events.item_features is None


class SummarySpy(mm.Recommender):
    def unsuited(self, data):
        self.summary = copy.deepcopy(vars(data)) | {"size": len(data)}

    def fit(self, train, rng):
        assert not any(isinstance(value, np.ndarray) for value in self.summary.values())
        assert self.summary["size"] > len(train) and self.summary["times"] is not None

    def predict(self, pairs):
        return np.full(len(pairs), self.summary["scale"][0])


def test_unsuited_hook_receives_no_ratings():
    splits = ["last", "holdout", "temporal"]
    assert not mm.run_rec(
        data=make_event_log(0), model=SummarySpy, metric="rmse", split=splits
    ).failed


def test_audit_reports_future_leakage_except_for_temporal_split():
    splits = ["last", "holdout", "temporal"]
    result = mm.run_rec(data=make_event_log(0), model="global-mean", metric="rmse", split=splits)
    codes = [{d.code for d in protocol.diagnostics} for protocol in result.protocols]
    assert ["future-leakage" in protocol_codes for protocol_codes in codes] == [True, True, False]


@given(seeds, st.booleans())
def test_unsorted_plugin_data_with_duplicates_equals_file_data(seed, implicit):
    frame = make_event_log(seed)
    (users, user_ids), (items, item_ids) = pd.factorize(frame.user), pd.factorize(frame.item)
    counts = len(user_ids), len(item_ids)
    ratings = mm.Ratings(users, items, frame.rating, *counts, frame.time, implicit=implicit)
    titles = [f"Title {item}" for item in item_ids]
    data = validate_dataset(
        mm.Dataset("my-source", ratings, user_ids, item_ids, titles), "my-source"
    )
    assert data.events.digest == mm.read_dataset(frame, implicit=implicit).events.digest
    assert data.titles == [f"Title {item}" for item in data.item_ids]


@pytest.mark.parametrize(
    ("changes", "ids", "patterns"),
    [
        ({"users": [0, 2]}, "ab", ["user", r"\b1\b"]),
        ({"items": [-1, 0]}, "ab", ["item", r"\b1\b"]),
        ({"values": [1, np.nan]}, "ab", ["NaN"]),
        ({"values": [1]}, "ab", ["length"]),
        ({"item_features": sample_ratings().item_features}, "ab", ["item.features", r"\b2\b"]),
        ({}, "aa", ["user", "'a'"]),
        ({}, "abc", ["user", r"\b3\b", r"\b2\b"]),
    ],
)
def test_invalid_plugin_data_is_rejected(changes, ids, patterns):
    ratings = replace(mm.Ratings([0, 1], [0, 1], [1, 2], 2, 2), **changes)
    with pytest.raises(mm.InputError, match="my-source") as error:
        validate_dataset(mm.Dataset("my-source", ratings, list(ids), ["x", "y"]), "my-source")
    for pattern in patterns:
        error.match(pattern)
