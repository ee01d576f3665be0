"""Protocol facts, audit rates, slices and diagnostics, on a minimal fold."""

import numpy as np
import pytest

import matchmark as mm
from matchmark.rec.evaluation import breakdowns
from matchmark.rec.experiment.audit import audit_protocol
from matchmark.rec.splitting.folds import plan_folds
from matchmark.rec.splitting.targets import FoldConfig
from matchmark.results.schema import Diagnostic, MetricInfo, Protocol, Row

# Item 0 has five training ratings, item 1 has one, item 2 has three, and item 3 has none.
TRAIN = [(u, 0, 3) for u in range(5)] + [(0, 1, 3)] + [(u, 2, 3) for u in range(3)]
TEST = [(5, 0, 5), (5, 1, 5), (5, 2, 1), (5, 3, 5)]


class NewUserSplit(mm.Split):
    def test_masks(self, events, rng):
        yield events.users == 5


@pytest.fixture
def plan():
    events = mm.Events.from_unsorted(*np.array(TRAIN + TEST).T)
    return plan_folds(events, NewUserSplit(), "new-user", FoldConfig(relevant=4))[0]


def make_lists(fold):
    items, hits = np.array([[0, 1, 2]]), np.array([[True, True, False]])
    return mm.Lists(np.array([5]), items, hits, np.array([3]), np.arange(3), fold.train)


def test_fold_facts_match_expected_values(plan):
    expected = {"train": 9, "test": 4, "unseen-users": 1, "unseen-items": 1 / 4, "mean-rmse": 2}
    assert {name: plan.facts[name] for name in expected} == expected


def test_item_slice_counts_only_items_in_its_bin(plan):
    fold = plan.build_fold()
    slices = dict(breakdowns.iterate_slices(make_lists(fold), fold))
    assert {name: (lists.hits.sum(), *lists.n_relevant) for name, lists in slices.items()} == {
        "users with no ratings": (2, 3),
        "items with no ratings": (0, 1),
        "items with 1-4 ratings": (1, 1),
        "items with 5-19 ratings": (1, 1),
    }


def test_list_rates_count_ties_and_once_rated_items(plan):
    ranking = breakdowns.Ranking(items=np.array([[0, 1, 2, 3]]), scores=np.array([[4, 3, 2, 2]]))
    rates = breakdowns.compute_list_rates(make_lists(plan.build_fold()), ranking)
    assert rates == {"tied": 1, "once-rated": 1 / 3}


def test_roc_curve_matches_expected_points(plan):
    test, predicted = plan.build_fold().test, np.array([5.0, 4, 3, 2])
    scored = mm.Scored(test.users, test.items, test.values, predicted, predicted, None, 4, test)
    roc = breakdowns._compute_roc_curve(scored)
    assert (roc.x, roc.y) == ([0, 0, 0, 1, 1], [0, 0.3333, 0.6667, 0.6667, 1])


METRICS = {
    "ndcg@10": MetricInfo(
        on_lists=True, higher_is_better=True, table="top-k accuracy", definition="version 1"
    )
}
PROTOCOL_KEY = {"track": "rec", "input": "a", "split": "b"}
FACTS_AT_LIMITS = dict.fromkeys(["unseen-users", "unseen-items", "seen-pairs"], 0.1) | {
    "test-users": 100,
    "ranked-users": 100,
    "new-item-hits": 0,
}


def audit_rows(rows, facts):
    protocol = Protocol(**PROTOCOL_KEY, facts=FACTS_AT_LIMITS | facts)
    return audit_protocol(protocol, rows, METRICS)


def make_row(spec, rates, **fields):
    return Row(**PROTOCOL_KEY, spec=spec, key=spec, status="ok", audit=rates, **fields)


def test_audit_accepts_values_at_limits():
    rates = {"fallback": 0.1, "clipped": 0.05, "tied": 0.25, "once-rated": 0.25}
    assert audit_rows([make_row("m", rates, intervals={"rmse": (0, 1)})], {}) == []


@pytest.mark.parametrize(
    ("facts", "rates", "code", "severity", "parameters"),
    [
        ({"unseen-items": 0.11}, {}, "unseen-items", "major", {"rate": 0.11}),
        ({"seen-pairs": 0.11}, {}, "seen-pairs", "major", {"rate": 0.11}),
        (
            {"new-item-hits": 0.068},
            {},
            "new-item-hits",
            "minor",
            {"rate": 0.068, "new-items": False},
        ),
        ({"test-users": 99}, {}, "few-test-users", "major", {"user-count": 99}),
        ({"ranked-users": 99}, {"tied": 0}, "few-ranked-users", "major", {"user-count": 99}),
        ({"ranked-users": 0}, {}, "no-relevant-items", "major", {}),
        ({}, {"clipped": 0.06}, "clipped", "minor", {"rates": {"m": 0.06}, "rate": 0.06}),
        ({}, {"once-rated": 0.26}, "once-rated", "minor", {"rates": {"m": 0.26}, "rate": 0.26}),
    ],
)
def test_audit_reports_value_beyond_limit(facts, rates, code, severity, parameters):
    diagnostics = audit_rows([make_row("m", rates, intervals={"rmse": (0, 1)})], facts)
    assert diagnostics == [Diagnostic(code=code, severity=severity, parameters=parameters)]


def test_high_rate_is_major_only_for_contenders():
    rows = [
        make_row(spec, rates, metrics={"ndcg@10": ndcg}, p_values={"ndcg@10": p_value})
        for spec, ndcg, p_value, rates in [
            ("a", 0.3, 1, {}),
            ("b", 0.29, 0.5, {"once-rated": 0.9}),
            ("c", 0, 0, {"tied": 1}),
        ]
    ]
    assert [(d.code, d.severity, d.parameters["rates"]) for d in audit_rows(rows, {})] == [
        ("once-rated", "major", {"b": 0.9}),
        ("tied", "minor", {"c": 1}),
    ]
