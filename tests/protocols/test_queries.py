"""Baskets and queries, against plain Python."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.splitting.folds import plan_folds
from matchmark.rec.splitting.targets import FoldConfig

REGISTRY = Registry()
DAY, START = 86400, 1_700_006_400  # 2023-11-15
CUT = START + 20 * DAY
NEXT = "next:at=2023-12-05"
EVENT_ROWS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 7), st.integers(0, 9), st.integers(0, 1)),
    min_size=15,
    max_size=80,
)


def make_events(rows):
    users, items, days, steps = np.array(rows).T
    fields = {"implicit": True, "sequence_numbers": steps}
    return mm.Events.from_unsorted(users, items, np.ones(len(rows)), START + days * DAY, **fields)


def plan_split(events, spec, **config):
    split = REGISTRY.configure("split", spec).component
    try:
        folds = plan_folds(events, split, spec, FoldConfig(seen="allow", **config))
        assume(not split.asks_queries or folds[0].queries)
    except mm.InputError:
        assume(False)
    return folds


def list_basket_keys(events):
    return list(zip(events.users, events.times, events.sequence_numbers, strict=True))


def make_log(seed=0):
    """Orders of 1 to 4 lines, from a few favourites of each user. Every fifth user is new."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(40):
        favourites = rng.integers(30, size=4)
        for day in rng.choice(np.arange(20 if user % 5 == 0 else 0, 30), 6, replace=False):
            for _ in range(rng.integers(1, 5)):
                item = rng.choice(favourites) if rng.random() < 0.6 else rng.integers(30)
                rows.append((f"u{user}", f"i{item}", START + day * DAY))
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"])


def list_queries(log):
    """Each later basket that has a history: its user, time, items and earlier baskets."""
    for user, events in log.groupby("user"):
        baskets = [(time, set(basket.item)) for time, basket in events.groupby("timestamp")]
        for index, (time, items) in enumerate(baskets):
            if time >= CUT and index:
                yield user, time, items, [earlier for _, earlier in baskets[:index]]


@given(
    EVENT_ROWS,
    st.sampled_from(
        [
            "last:n=1",
            "last:n=2,valid=1",
            "last:share=0.3",
            "temporal",
            "next",
            "next:max-queries=1",
            "rolling:every=2d",
        ]
    ),
)
@settings(max_examples=150)
def test_time_splits_separate_no_basket(rows, spec):
    events = make_events(rows)
    for fold in plan_split(events, spec):
        masks = np.array([mask for mask in fold.parts if mask is not None]).T
        parts_by_basket = defaultdict(set)
        for key, mask in zip(list_basket_keys(events), masks, strict=True):
            parts_by_basket[key].add(tuple(mask))
        assert all(len(parts) == 1 for parts in parts_by_basket.values())


@given(EVENT_ROWS)
def test_new_users_separates_only_a_single_basket(rows):
    events = make_events(rows)
    [fold] = plan_split(events, "new-users:test=0.5")
    keys = list_basket_keys(events)
    history, test = (
        {keys[row] for row in np.flatnonzero(m)} for m in (fold.parts.history, fold.parts.test)
    )
    basket_counts = Counter(user for user, *_ in set(keys))
    assert all(basket_counts[user] == 1 for user, *_ in history & test)


@given(EVENT_ROWS, st.integers(1, 3), st.integers(0, 1))
def test_last_counts_baskets_and_keeps_a_training_basket(rows, n, valid):
    events = make_events(rows)
    [fold] = plan_split(events, f"last:n={n},valid={valid}")
    keys = list_basket_keys(events)
    baskets = [sorted(key for key in set(keys) if key[0] == user) for user in range(6)]
    expected = {key for own in baskets if len(own) > n + valid for key in own[-n:]}
    assert {keys[row] for row in np.flatnonzero(fold.parts.test)} == expected


@given(EVENT_ROWS, st.sampled_from([0, 0.5]), st.integers(1, 3))
@settings(max_examples=100)
def test_history_is_everything_before_the_basket(rows, fraction, max_queries):
    events = make_events(rows)
    spec = f"next:test=0.5,reveal-fraction={fraction},max-queries={max_queries}"
    query_set = plan_split(events, spec)[0].queries
    assert max(Counter(query_set.users).values()) <= max_queries
    all_events = list(zip(list_basket_keys(events), events.items, strict=True))
    latest_keys = {}
    for indexes in query_set.iterate_rounds():
        queries = query_set.get_queries(indexes)
        assert len(set(queries.users)) == len(queries)
        for position, (index, user) in enumerate(zip(indexes, queries.users, strict=True)):
            targets = query_set.targets.select(query_set.targets.users == index)
            [key] = {(user, *rest) for _, *rest in list_basket_keys(targets)}
            assert key[1] == queries.times[position] and key > latest_keys.get(user, ())
            latest_keys[user] = key
            basket = [item for other, item in all_events if other == key]
            revealed = [item for item in basket if item not in targets.items]
            assert len(set(revealed)) == (max(len(set(basket)) // 2, 1) if fraction else 0)
            earlier = [item for other, item in all_events if other[0] == user and other < key]
            assert sorted(queries.histories[position]) == sorted(earlier + revealed)
            assert earlier + revealed


@given(
    st.integers(0, 99),
    st.sampled_from(
        [
            "last:n=1",
            "temporal",
            "rolling:every=3d",
            "next:max-queries=1",
            "next:reveal-fraction=0.5",
        ]
    ),
)
@settings(max_examples=12)
def test_row_order_changes_no_value(seed, split):
    log = make_log(seed)
    options = {"model": ["personal-frequency", "markov"], "metric": "ndcg@5", "in_process": True}
    first, second = (
        [row.metrics for row in mm.run_rec(data=data, split=split, **options).rows]
        for data in (log, log.sample(frac=1, random_state=seed))
    )
    assert first == second != []


class HistoryCounts(mm.Recommender):
    """Counts an item's events in the history. Lower indexes win ties."""

    rank_only = True

    def fit(self, train, rng):
        self.item_ids, self.n_items = train.item_ids, train.n_items
        self.counts = np.zeros((train.n_users, train.n_items))

    def count(self, items):
        return np.bincount(items, minlength=self.n_items) - np.arange(self.n_items) / 100

    def predict(self, pairs):
        return self.counts[pairs.users, pairs.items]


class ByFoldIn(HistoryCounts):
    def fold_in(self, history):
        for user in np.flatnonzero(history.user_counts):
            self.counts[user] = self.count(history.sequences[user])


class ByScoreQueries(HistoryCounts):
    def score_queries(self, queries, items):
        return np.array([self.count(queries.histories[q])[items] for q in range(len(queries))])


@pytest.mark.parametrize("model", [ByFoldIn, ByScoreQueries])
def test_recall_is_the_mean_over_queries(model):
    log, recalls = make_log(), {"all": [], "new": []}
    item_ids = list(mm.read_dataset(log).item_ids)
    candidates = set(log.item[log.timestamp < CUT])
    for user, time, basket, earlier in list_queries(log):
        counts = Counter(log.item[(log.user == user) & (log.timestamp < time)])
        ranking = sorted(candidates, key=lambda item: (-counts[item], item_ids.index(item)))
        for scope, seen in ("all", set()), ("new", set().union(*earlier)):
            top = [item for item in ranking if item not in seen][:3]
            if relevant := basket - seen:
                recalls[scope].append(len(relevant & set(top)) / len(relevant))
    result = mm.run_rec(data=log, model=model, split=NEXT, metric="recall@3", in_process=True)
    for protocol, row in zip(result.protocols, result.rows, strict=True):
        assert protocol.facts["queries"] == len(recalls[protocol.item_scope])
        assert row.metrics["recall@3"] == pytest.approx(np.mean(recalls[protocol.item_scope]))


def test_score_queries_equals_fold_in_with_negative_sampling():
    options = {
        "split": NEXT,
        "metric": "ndcg@3",
        "negatives": 5,
        "seen": "allow",
        "in_process": True,
    }
    first, second = mm.run_rec(data=make_log(), model=[ByFoldIn, ByScoreQueries], **options).rows
    assert first.metrics == second.metrics != {}


def test_model_without_a_query_method_gets_the_fallback_for_new_users():
    log = make_log()
    result = mm.run_rec(data=log, model=HistoryCounts, split=NEXT, seen="allow", in_process=True)
    is_new = [int(user[1:]) % 5 == 0 for user, *_ in list_queries(log)]
    assert result.rows[0].audit["fallback-lists"] == pytest.approx(np.mean(is_new))


def test_only_baskets_with_a_target_event_are_queries():
    log = make_log()
    log["event"] = np.where(np.random.default_rng(0).random(len(log)) < 0.2, "purchase", "view")
    purchases = set(log[log.event == "purchase"][["user", "timestamp"]].itertuples(False, None))
    users = [user for user, time, *_ in list_queries(log) if (user, time) in purchases]
    options = {"model": "popularity", "target": "purchase", "seen": "allow", "in_process": True}
    for limit, expected in (200, len(users)), (1, len(set(users))):
        result = mm.run_rec(data=log, split=f"{NEXT},max-queries={limit}", **options)
        assert result.protocols[0].facts.queries == expected


def test_sequences_have_baskets_and_kinds():
    log = pd.DataFrame(
        {"user": "u", "item": list("cabd"), "timestamp": START + np.array([9, 1, 1, 5])}
    )
    sequences = mm.read_dataset(log.assign(event=["buy", "view", "view", "buy"])).ratings.sequences
    assert sequences.baskets.tolist() == [0, 0, 1, 2]
    assert [sequences.kind_names[kind] for kind in sequences.kinds] == [
        "view",
        "view",
        "buy",
        "buy",
    ]


@pytest.mark.parametrize(
    "spec", ["personal-frequency:decay=0.5", "recent-items", "trending:half-life=2d"]
)
def test_baselines_follow_their_formulas_and_then_popularity(spec):
    log = make_log()
    popularity, scores = log.groupby("item").user.nunique(), Counter()
    baskets = [set(basket.item) for _, basket in log[log.user == "u1"].groupby("timestamp")]
    if spec.startswith("trending"):
        for _, item, time in log.drop_duplicates().itertuples(False):
            scores[item] += 0.5 ** ((log.timestamp.max() - time) / (2 * DAY))
    else:
        for age, basket in enumerate(reversed(baskets)):
            for item in basket:
                is_recency = spec == "recent-items"
                scores[item] = (
                    max(scores[item], 1 / (1 + age)) if is_recency else scores[item] + 0.5**age
                )
    top = mm.recommend(spec, data=log, user="u1", top=30, seen="allow", in_process=True)
    keys = [(round(scores[item], 9), popularity[item]) for item in top["item"]]
    assert len(keys) == 30 and keys == sorted(keys, reverse=True)
    assert top["score"].tolist() == pytest.approx([scores[item] for item in top["item"]])


def test_split_files_give_each_query_its_history_and_targets(tmp_path):
    log = make_log()
    mm.split(tmp_path, data=log, split=NEXT)
    train, queries, history, test = (
        pd.read_csv(tmp_path / f"{name}.csv") for name in ("train", "queries", "history", "test")
    )
    expected = {(user, time): rest for user, time, *rest in list_queries(log)}
    assert len(queries) == len(expected)
    for query, user, time in queries.itertuples(False):
        basket, earlier = expected[user, time]
        known = pd.concat([train, history[history["query"] <= query]])
        assert set(known.item[known.user == user]) == set().union(*earlier)
        assert set(test.item[test["query"] == query]) == basket


def test_exported_lists_score_the_same_as_their_model(tmp_path):
    options = {"data": make_log(), "split": NEXT, "metric": "ndcg@5", "in_process": True}
    for seen in ("allow", "exclude"):
        original = mm.run_rec(model="recent-items", export=tmp_path / seen, seen=seen, **options)
        file = tmp_path / seen / "recent-items" / "lists.csv"
        [row] = mm.run_rec(model=f"lists:file={file}", seen=seen, **options).rows
        assert row.metrics == original.rows[0].metrics
        assert row.audit.missing_users == row.audit.excluded_items == row.audit.unknown_users == 0
    [row] = mm.run_rec(model=f"lists:file={file}", seen="allow", **options | {"split": "next"}).rows
    assert "another user" in row.message
    pd.read_csv(file).drop(columns="query").to_csv(file, index=False)
    assert "'query'" in mm.run_rec(model=f"lists:file={file}", **options).rows[0].message


@dataclass
class ValidationProbe(ByFoldIn):
    needs_validation = True

    def fit(self, train, rng):
        super().fit(train, rng)
        validation, member = train.validation, ByFoldIn()
        member.fit(validation.train, rng)
        assert 0 < validation.score(member, "recall@3") < 1
        assert not member.counts.any()
        assert (
            validation.train.times.max() < validation.test.times.min() and train.times.max() < CUT
        )
        history_ends = validation.history.last_times[validation.test.users]
        assert (history_ends < validation.test.times).all()
        assert len(validation.relevant) == len(validation.test)


def test_validation_data_has_queries_of_the_training_set():
    result = mm.run_rec(data=make_log(), model=ValidationProbe, split=NEXT, in_process=True)
    assert [row.message for row in result.rows] == [None, None]


def test_tuning_ignores_events_after_the_cut():
    log = make_log()
    changed = log.assign(item=log.item.where(log.timestamp < CUT, "i0"))
    options = {"model": "personal-frequency", "split": NEXT, "seen": "allow", "metric": "ndcg@5"}
    first, second = (
        [t.value for t in mm.tune(data=data, **options).tuning] for data in (log, changed)
    )
    assert first == second and len(set(first)) > 1 and all(map(math.isfinite, first))


def test_queries_are_cached_by_their_split(tmp_path):
    make_log(seed=7).to_csv(path := tmp_path / "log.csv", index=False)
    splits = NEXT, NEXT, f"{NEXT},max-queries=1"
    runs = [mm.run_rec(data=path, model="recent-items", split=split).rows for split in splits]
    assert [rows[0].cached for rows in runs] == [False, True, False]
    assert [row.metrics for row in runs[0]] == [row.metrics for row in runs[1]]


def test_explicit_ratings_get_only_top_k_metrics():
    log = make_log().drop_duplicates(["user", "item"])
    log["rating"] = np.random.default_rng(0).integers(1, 6, len(log))
    [row] = mm.run_rec(data=log, model="baseline", split=NEXT).rows
    assert "ndcg@10" in row.metrics and "rmse" not in row.metrics
    with pytest.raises(mm.InputError, match="ndcg@10"):
        mm.run_rec(data=log, model="baseline", split=NEXT, metric="rmse")
