"""Backtests, held-out users, next-item splits, sampled ranking and new items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.rec.evaluation.evaluate import evaluate_model
from matchmark.rec.splitting.folds import plan_folds
from matchmark.rec.splitting.targets import FoldConfig
from matchmark_protocols.random_splits import Holdout, NewUsers, PerUser
from matchmark_protocols.time_splits import Last, Rolling
from matchmark_protocols.top_k import HitRate
from support import make_ratings_frame

DAY = 86_400
EVENT_LOGS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 9), st.integers(0, 50)), min_size=40, max_size=90
).map(lambda rows: [(user, n, n) for user in range(6) for n in range(4)] + rows)


def make_events(rows):
    users, items, times = np.array(rows).T
    return mm.Events.from_unsorted(users, items, np.ones(len(rows)), times, implicit=True)


def make_fold_plan(events, split, **config):
    return plan_folds(events, split, "split", FoldConfig(**config))[0]


@pytest.mark.parametrize(
    ("start", "windows"),
    [(None, [[3, 4], [5, 6]]), (pd.Timestamp(2 * DAY, unit="s").date(), [[2, 3], [4, 5]])],
)
def test_rolling_trains_on_all_events_before_each_window(start, windows):
    events = make_events([(0, day, day * DAY) for day in range(7)])
    folds = list(Rolling("2d", 2, start).parts(events, None))
    assert [events.items[parts.test].tolist() for parts in folds] == windows
    assert [parts.train.sum() for parts in folds] == [window[0] for window in windows]


def test_rolling_skips_empty_window_and_records_its_dates():
    events = make_events([(0, 0, 0), (0, 1, 8 * DAY), (0, 2, 10 * DAY)])
    plans = plan_folds(events, Rolling("1d", 3), "split", FoldConfig())
    assert [events.items[plan.parts.test].tolist() for plan in plans] == [[1], [2]]
    assert plans[0].skipped_folds == ("1970-01-09 to 1970-01-10",)


def test_rolling_rejects_invalid_duration():
    with pytest.raises(mm.SpecError, match=r"12h.*7d.*2w"):
        Rolling("7")


def test_per_user_holds_out_fraction_of_each_user():
    counts = [1, 2, 5, 10, 13]
    events = make_events([(user, n, 0) for user, count in enumerate(counts) for n in range(count)])
    assert make_fold_plan(events, PerUser()).build_fold().test.user_counts.tolist() == [
        0,
        1,
        1,
        2,
        3,
    ]


@given(EVENT_LOGS)
def test_new_users_are_excluded_from_training_and_history_precedes_test(rows):
    events = make_events(rows)
    train, test, _, history = make_fold_plan(events, NewUsers(0.5, 0.5)).parts
    assert (train.astype(int) + test + history == 1).all()
    new_users = set(events.users[test])
    assert len(new_users) == 3
    assert new_users == set(events.users[history]) == set(range(6)) - set(events.users[train])
    for is_user in (events.users == user for user in new_users):
        times, items = events.times[is_user], events.items[is_user]
        first_times = sorted(times[items == item].min() for item in set(items))
        # The cutoff is at the median item's first basket; the history keeps at least one basket.
        cutoff = max(first_times[len(first_times) // 2], np.unique(times)[1])
        assert np.array_equal(history[is_user], times < cutoff)


@dataclass
class Spy(mm.Recommender):
    def fit(self, train, rng):
        self.train = train

    def fold_in(self, history):
        self.history = history

    def predict(self, pairs):
        return pairs.items.astype(float)


def test_held_out_users_are_not_passed_to_fit():
    fold = make_fold_plan(mm.read_dataset(make_ratings_frame()).events, NewUsers()).build_fold()
    evaluate_model([fold], spy := Spy(), {"hit-rate@10": HitRate()}, [0])
    test_users = np.unique(fold.test.users)
    assert len(test_users) == 24
    assert not spy.train.user_counts[test_users].any()
    assert not any(len(spy.train.sequences[user]) for user in test_users)
    assert np.array_equal(np.unique(spy.history.users), test_users)


def test_validation_event_is_history_and_not_training():
    frame = pd.DataFrame({"user": "a", "item": list("zyzxw"), "time": range(5)})
    fold = make_fold_plan(mm.read_dataset(frame).events, Last(n=1, valid=1)).build_fold()
    evaluate_model([fold], spy := Spy(), {"hit-rate@10": HitRate()}, [0])

    def get_sequence(ratings):
        return "".join(ratings.item_ids[item] for item in ratings.sequences[0])

    assert (get_sequence(spy.train), get_sequence(spy.history), get_sequence(fold.test)) == (
        "zyz",
        "zyzx",
        "w",
    )
    assert (spy.train.user_ids, spy.train.fold) == (["a"], (1, 1))


@given(EVENT_LOGS, st.integers(1, 12))
def test_negatives_are_distinct_unseen_candidates(rows, n):
    events = make_events(rows)
    fold = make_fold_plan(events, Holdout(), negatives=n).build_fold()
    assert np.array_equal(fold.targets.positives, fold.test.items)
    for user, (_, *row) in zip(fold.targets.users, fold.targets.ranking.sampled_items, strict=True):
        unseen = set(fold.train.items) - set(events.items[events.users == user])
        negatives = [item for item in row if item >= 0]
        assert len(negatives) == len(set(negatives) & unseen) == min(n, len(unseen))


def test_random_model_has_hit_rate_of_one_tenth_with_nine_negatives():
    options = {"data": "synthetic:users=2000,items=300,ratings=30000", "implicit": True}
    options |= {"model": "random", "metric": "hit-rate@1"}
    sampled = mm.run_rec(**options, negatives=9)
    assert sampled.rows[0].metrics["hit-rate@1"] == pytest.approx(0.1, abs=0.012)  # 3 sigma
    for format in ("table", "csv", "latex", "json"):
        assert "sampled" in mm.render(sampled, format)
    with pytest.raises(mm.NotComparableError, match="negatives"):
        mm.compare(mm.run_rec(**options), sampled)


def test_negatives_file_is_used_and_validated(tmp_path):
    popular = [(f"u{n}", item) for count, item in enumerate("dcba", 1) for n in range(count)]
    train = pd.DataFrame([*popular, ("p", "e"), ("q", "e")], columns=["user", "item"])
    test = pd.DataFrame([("p", "b"), ("q", "d")], columns=["user", "item"])
    options = {"data": train, "test": test, "model": "popularity", "metric": "mrr@10"}
    (file := tmp_path / "negatives").write_text("(p,b)\tc\tb\td\nq,d,a,b,b,e\n")
    assert mm.run_rec(**options, negatives=file).rows[0].metrics["mrr@10"] == (1 + 1 / 3) / 2
    for text, pattern in [("p b c\n", "1 of 2.*'q'.*'d'"), ("p b 1\nq d 2\n", "100%")]:
        file.write_text(text)
        with pytest.raises(mm.InputError, match=pattern):
            mm.run_rec(**options, negatives=file)


@dataclass
class FallbackModel(Spy):
    def predict(self, pairs):
        return mm.Predictions(super().predict(pairs), self.train.item_counts[pairs.items] == 0)


@pytest.mark.parametrize(
    ("model", "new_items", "hits"), [(Spy, False, 0), (Spy, True, 1), (FallbackModel, True, 0)]
)
def test_new_items_are_recommended_only_without_fallback(model, new_items, hits):
    events = make_events([(0, 0, 0), (1, 1, 0), (1, 2, 0), (0, 3, 9 * DAY)])
    plan = make_fold_plan(events, Rolling(folds=1), new_items=new_items)
    [evaluation] = evaluate_model([plan.build_fold()], model(), {"hit-rate@1": HitRate(1)}, [0])
    assert (evaluation.metrics["hit-rate@1"], plan.facts["new-item-hits"]) == (hits, 1)


def test_shop_backtest_matches_reference(real_data):
    result = mm.run_rec(
        data=real_data / "shop" / "events.csv.gz",
        split="rolling:start=2026-04-27,every=7d,folds=4",
        seen="exclude",
        model="ease:reg=250,strength=binary",
        metric="ndcg@10",
    )
    ndcg_values = [*result.rows[0].folds["ndcg@10"], result.rows[0].metrics["ndcg@10"]]
    # The pooled value weighs the windows by their 1,279, 1,428, 1,524 and 1,718 users.
    assert ndcg_values == pytest.approx([0.1188, 0.1133, 0.1045, 0.1116, 0.1117], abs=0.002)
    assert all(day in mm.render(result, "table") for day in ("2026-05-04", "2026-05-11"))


def test_ncf_split_matches_reference(real_data):
    directory = real_data / "ncf-ml-1m"
    popularity, ease = mm.run_rec(
        data=directory / "train.rating.gz",
        test=directory / "test.rating.gz",
        negatives=directory / "test.negative.gz",
        model=["popularity", "ease:reg=1000,strength=binary"],
        metric=["hit-rate@10", "ndcg@10"],
    ).rows
    assert [*popularity.metrics.values()] == pytest.approx([0.4531, 0.2541], abs=0.004)
    assert [*ease.metrics.values()] == pytest.approx([0.7182, 0.4511], abs=0.002)


def test_validation_file_is_used_only_for_tuning():
    frame = make_ratings_frame()
    files = {"data": frame[600:], "test": frame[:300], "valid": frame[300:600]}
    options = {"model": "baseline", "metric": "rmse"}
    result = mm.tune(**files, **options, sweep={"method": ["als"]})
    validation_result = mm.run_rec(data=files["data"], test=files["valid"], **options)
    test_result = mm.run_rec(data=files["data"], test=files["test"], **options)
    assert result.tuning[0].value == pytest.approx(validation_result.rows[0].metrics["rmse"])
    assert result.rows[0].metrics == pytest.approx(test_result.rows[0].metrics)


def test_validation_file_requires_disjoint_test_file():
    frame = make_ratings_frame()
    with pytest.raises(mm.InputError, match=r"--valid.*--test"):
        mm.read_dataset(frame[300:], valid=frame[:300])
    with pytest.raises(mm.InputError, match=r"\b100 pairs.*--overlap"):
        mm.read_dataset(frame[500:], test=frame[:300], valid=frame[200:500])
