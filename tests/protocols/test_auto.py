"""The default protocol, and verdicts that must not name a false winner."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark.options.reproduction import build_reproduction
from matchmark.reports.renderers.html import render_html
from matchmark.results.analysis.verdict_warnings import select_warnings
from support import CASES, ROOT, run_cli

DAY, START = 86400, 1_700_006_400  # 2023-11-15
SESSIONS = {"data": CASES / "sessions-train.csv", "test": CASES / "sessions-test.csv"}
OLD_RESULTS = ROOT / "tests" / "fixtures" / "format-1" / "0.2.0"


def make_log(n_items=25, user_days=None, seed=0):
    """Twelve events for each of 60 users: over 40 days, or within `user_days` of their own day."""
    rng, users = np.random.default_rng(seed), np.repeat(np.arange(60), 12)
    days = rng.random(720) * 40 if user_days is None else users + rng.random(720) * user_days
    items = (users + rng.geometric(4 / n_items, 720)) % n_items
    return pd.DataFrame(
        {"user": users, "item": items, "timestamp": START + (days * DAY).astype(int)}
    )


def add_ratings(log):
    log = log.drop_duplicates(["user", "item"])
    return log.assign(rating=np.random.default_rng(0).integers(1, 6, len(log)))


def get_verdict(result):
    return " ".join(mm.render(result).partition("\n\n")[0].split())


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (make_log().drop(columns="timestamp"), "holdout"),
        (make_log().assign(timestamp=START), "holdout"),
        (make_log(), "temporal"),
        (add_ratings(make_log()), "temporal"),
        (make_log(user_days=0.5), "next"),
        (make_log(user_days=0), "next:reveal-fraction=0.5"),
        (add_ratings(make_log(user_days=0.5)), "last:share=0.2"),
    ],
)
def test_auto_selects_the_split_and_says_why(log, expected):
    result = mm.run_rec(data=log, model="popularity", metric="ndcg@5", in_process=True)
    assert {protocol.split_spec for protocol in result.protocols} == {expected}
    assert f"Protocol {expected}, as {result.protocols[0].reason}." in get_verdict(result)
    assert "future-leakage" not in {warning.diagnostic.code for warning in select_warnings(result)}


def test_auto_leaves_one_out_of_undated_sequences():
    options = {"layout": "sequences", "model": "popularity", "seen": "exclude"}
    result = mm.run_rec(data=CASES / "adjacency.txt", **options)
    assert result.protocols[0].split == "last:n=1,valid=1"


def test_auto_rejects_unreadable_times():
    log = make_log().astype({"timestamp": str})
    log.loc[5, "timestamp"] = "soon"
    with pytest.raises(mm.InputError, match="--split"):
        mm.run_rec(data=log, model="popularity")
    assert not mm.run_rec(data=log, model="popularity", split="holdout").failed


class CountedFits(mm.Recommender):
    rank_only = True

    def fit(self, train, rng):
        logging.getLogger("fits").warning("fit")
        self.counts = train.item_counts

    def predict(self, pairs):
        return self.counts[pairs.items]


def test_repeats_give_two_leaderboards_from_one_fit(caplog):
    options = {"data": make_log(), "model": CountedFits, "metric": "ndcg@5", "in_process": True}
    result = mm.run_rec(**options)
    assert caplog.messages == ["fit"]
    assert [row.split for row in result.rows] == ["temporal (all items)", "temporal (new items)"]
    for row, seen in zip(result.rows, ("allow", "exclude"), strict=True):
        [expected] = mm.run_rec(seen=seen, **options).rows
        assert (row.metrics, row.intervals, row.slices) == (
            expected.metrics,
            expected.intervals,
            expected.slices,
        )


@pytest.mark.parametrize(("repeat_count", "expected"), [(5, 1), (6, 2)])
def test_two_leaderboards_start_at_a_tenth_of_repeats(repeat_count, expected):
    users = np.arange(60)
    train = pd.DataFrame({"user": users, "item": users % 7})
    test = pd.DataFrame({"user": users, "item": (users + (users >= repeat_count)) % 7})
    result = mm.run_rec(data=train, test=test, overlap="keep", model="popularity", in_process=True)
    assert len(result.protocols) == expected


def test_default_run_has_the_baselines_that_apply():
    result = mm.run_rec(data=make_log(), metric="ndcg@5", repeats=1)
    all_items, new_items = (
        {r.key for r in result.get_rows(p) if r.baseline_for} for p in result.protocols
    )
    assert all_items == {"popularity", "trending", "personal-frequency", "recent-items"}
    assert new_items == {"popularity", "trending"}


def test_verdict_states_the_gain_over_the_best_baseline():
    options = {"data": make_log(), "metric": "ndcg@5", "seen": "allow"}
    result = mm.run_rec(model=["popularity", "personal-frequency", "random"], **options)
    assert "personal-frequency is best" in get_verdict(result)
    assert "it is a simple baseline" in get_verdict(result)
    popularity, frequency, winner = result.rows
    winner.metrics["ndcg@5"] = 1.5 * frequency.metrics["ndcg@5"]
    assert popularity.metrics["ndcg@5"] < frequency.metrics["ndcg@5"]
    assert "50% better than personal-frequency" in get_verdict(result)


def test_sessions_without_queries_give_no_fallback_values():
    result = mm.run_rec(model=["random", "popularity", "markov"], metric="recall@10", **SESSIONS)
    random, _, markov = result.rows
    assert random.metrics["recall@10"] == pytest.approx(10 / 54, abs=0.03)
    assert (markov.status, markov.metrics, markov.audit.fallback_lists) == ("ok", {}, 1)
    assert "--split next" in get_verdict(result)


def test_sessions_with_queries_test_the_model():
    result = mm.run_rec(
        model=["popularity", "markov"], metric="recall@10", split="next", **SESSIONS
    )
    test = pd.read_csv(SESSIONS["test"], sep="\t")
    assert result.protocols[0].facts.queries == len(test) - test.SessionId.nunique()
    assert "markov is best" in get_verdict(result)


def test_mostly_fallback_row_cannot_win():
    options = {"split": "temporal:test=0.21", "seen": "allow", "metric": "ndcg@5"}
    log = make_log(user_days=0.5).assign(item=lambda log: log.item.where(log.index % 2 == 0, 0))
    result = mm.run_rec(data=log, model=["recent-items", "random"], **options)
    recent, random = result.rows
    assert 0.5 < recent.audit.fallback_lists < 1
    assert recent.metrics["ndcg@5"] > random.metrics["ndcg@5"] and not recent.p_values
    assert "Lists random has" in get_verdict(result)


def test_no_model_wins_with_a_value_of_zero():
    train = pd.DataFrame({"user": np.repeat(range(30), 2), "item": np.arange(60) % 9})
    test = pd.DataFrame({"user": range(30), "item": 99})
    result = mm.run_rec(data=train, test=test, model=["random", "popularity"], metric="ndcg@5")
    assert (
        "No winner" in get_verdict(result)
        and "random" not in get_verdict(result).partition("Warning")[0]
    )
    assert "**0.0000" not in mm.render(result, "markdown")


def test_rolling_pools_its_windows_and_skips_an_empty_one(tmp_path):
    log = make_log()
    log.loc[len(log)] = 0, log.item.mode()[0], log.timestamp.max() + 8 * DAY
    options = {"model": "popularity", "metric": "hit-rate@3", "seen": "allow", "export": tmp_path}
    result = mm.run_rec(data=log, split="rolling:every=4d,folds=4", **options)
    [protocol], [row] = result.protocols, result.rows
    per_user = pd.read_csv(tmp_path / "popularity" / "per-user.csv")
    assert per_user.groupby("fold").size().tolist()[-1] == 1
    assert row.metrics["hit-rate@3"] == pytest.approx(per_user["hit-rate@3"].mean())
    low, high = row.intervals["hit-rate@3"]
    assert low < row.metrics["hit-rate@3"] < high
    assert protocol.skipped_folds == ["2023-12-24 to 2023-12-28"]
    assert "empty-folds" in {diagnostic.code for diagnostic in protocol.diagnostics}


class FirstItem(mm.Recommender):
    rank_only, serves_new_users, sign = True, True, -1

    def fit(self, train, rng):
        pass

    def predict(self, pairs):
        return self.sign * pairs.items


class LastItem(FirstItem):
    sign = 1


@pytest.mark.parametrize(("lost_windows", "is_significant"), [(1, True), (2, False)])
def test_a_lead_reversed_in_half_of_the_windows_is_not_significant(lost_windows, is_significant):
    rows = [(0, "a", START), (0, "b", START)]
    for window in range(4):
        item, count = ("b", 5) if window < lost_windows else ("a", 200)
        rows += [(1000 * window + n + 1, item, START + (window + 1) * DAY) for n in range(count)]
    log = pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    options = {"split": "rolling:every=1d", "metric": "hit-rate@1", "in_process": True}
    result = mm.run_rec(data=log, model=[FirstItem, LastItem], **options)
    assert (result.rows[1].p_values["hit-rate@1"] < 0.05) == is_significant
    assert ("beats every other" in get_verdict(result)) == is_significant


def test_verdict_keeps_the_worst_warning_of_a_kind():
    result = mm.run_rec(model="item-knn-baseline", metric="rmse", split=["last", "temporal"])
    rates = [row.audit.fallback for row in result.rows]
    [warning] = [w for w in select_warnings(result) if w.diagnostic.code == "fallback"]
    assert 0.1 < rates[0] < rates[1] == warning.diagnostic.parameters["rate"]


def test_gate_takes_auto_from_its_baseline_and_accept_resolves_it_again(tmp_path):
    make_log().to_csv(tmp_path / "log.csv", index=False)
    experiment, common = tmp_path / "gate.toml", 'data = "log.csv"\nmodel = ["popularity"]\n'
    for options in 'split = "holdout"', 'split = "next"', 'split = "temporal"\nseen = "allow"':
        experiment.write_text(common + options)
        mm.gate(experiment, accept=True)
        experiment.write_text(common)
        comparison = mm.gate(experiment)
        assert {finding.verdict for finding in comparison.findings} == {"same"}
    mm.gate(experiment, accept=True)
    protocols = mm.Result.load(tmp_path / "gate.json").protocols
    assert [p.split for p in protocols] == ["temporal (all items)", "temporal (new items)"]


@pytest.mark.parametrize(
    ("name", "exit_code"), [("auto", 0), ("cold", 0), ("last", 4), ("rolling", 4), ("fallback", 4)]
)
def test_gate_on_baselines_of_the_last_release(name, exit_code, tmp_path):
    directory = OLD_RESULTS / "gate"
    ran = run_cli("gate", directory / f"{name}.toml", "--junit", tmp_path / "junit.xml")
    assert ran.code == exit_code, ran.out + ran.err
    assert json.loads((directory / f"{name}.json").read_text())["versions"]["matchmark"] == "0.2.0"


RETAIL = "online-retail/transactions.csv.gz"
NOVEMBER, LEAVE_ONE_OUT = "temporal:at=2011-11-01", "last:n=1,valid=1"
TAFENG, DUNNHUMBY = "baskets/tafeng.csv.gz", "baskets/dunnhumby.csv.gz"


@pytest.mark.parametrize(
    ("data", "split", "seen", "metric", "count", "expected"),
    [
        (RETAIL, NOVEMBER, "allow", "ndcg@10", 1909, [0.0828, 0.1288, 0.2981, 0.2747]),
        (RETAIL, NOVEMBER, "exclude", "ndcg@10", 1818, [0.0432, 0.0836, None, None]),
        (RETAIL, "next:at=2011-11-01", "allow", "ndcg@10", 3052, [0.0576, 0.0990, 0.2826, 0.2467]),
        (RETAIL, "last:n=1", "allow", "ndcg@10", 2841, [0.0649, None, 0.2759, 0.2541]),
        (TAFENG, LEAVE_ONE_OUT, "allow", "recall@10", 7357, [0.1037, None, 0.1324, None]),
        (DUNNHUMBY, LEAVE_ONE_OUT, "allow", "recall@10", 2357, [0.0829, None, 0.1748, None]),
        (
            "sessions/diginetica",
            "next",
            "allow",
            "hit-rate@20",
            60858,
            [0.0093, None, None, 0.2110],
        ),
        ("sessions/diginetica", "next", "allow", "mrr@20", 60858, [0.0020, None, None, 0.1378]),
        ("sessions/yoochoose", "next", "allow", "hit-rate@20", 55898, [0.0723, None, None, 0.3103]),
        ("sessions/yoochoose", "next", "allow", "mrr@20", 55898, [0.0249, None, None, 0.1989]),
    ],
)
def test_baselines_match_plain_python_on_real_logs(
    real_data, data, split, seen, metric, count, expected
):
    specs = "popularity", "trending:half-life=7d", "personal-frequency", "recent-items"
    values = {spec: value for spec, value in zip(specs, expected, strict=True) if value}
    result = mm.run_rec(
        data=real_data / data, split=split, seen=seen, metric=metric, model=[*values]
    )
    facts = result.protocols[0].facts
    assert (facts.queries or facts.ranked_users) == count
    assert {row.spec: row.metrics[metric] for row in result.rows} == pytest.approx(
        values, abs=0.002
    )


def test_recommend_rejects_a_repeats_only_model_without_seen_items():
    options = {"data": make_log(), "model": "personal-frequency", "all_users": True}
    with pytest.raises(mm.InputError, match="add --seen allow"):
        mm.recommend(**options)
    assert mm.recommend(seen="allow", top=1, **options).score.min() > 0


def test_page_states_the_protocol_and_opens_both_leaderboards():
    result = mm.run_rec(data=make_log(), model=["popularity", "trending"], metric="ndcg@5")
    page = render_html([result], build_reproduction)
    assert "<dt>Protocol</dt>" in page
    assert page.count("<details open>") == 2
