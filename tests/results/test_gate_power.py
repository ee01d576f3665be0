"""The gate's power and false positive rate, on simulated metric values."""

import math
import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import matchmark as mm
from matchmark.results.analysis.statistics import GroupSums
from matchmark.results.gate import paired
from matchmark.results.gate.comparison import GateRules
from matchmark.results.gate.repeats import GateRefitRule, count_baseline_seeds
from matchmark.results.schema import MetricInfo, Protocol, Row
from support import ROOT

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "gate_power.py"))
PROTOCOL_KEY = {"track": "rec", "input": "data", "split": "split"}
ERROR = MetricInfo(
    spec="rmse",
    higher_is_better=False,
    table="",
    definition="",
    floor=0.0025 / 4,
    in_rating_units=True,
)
SCORE = MetricInfo(higher_is_better=True, table="", definition="", floor=0.008)


def make_result(values, **fields):
    row = Row(**PROTOCOL_KEY, spec="m", key="m", status="ok", metrics=values, **fields)
    metrics = {name: ERROR if name == "rmse" else SCORE for name in values}
    protocol = Protocol(**PROTOCOL_KEY, facts={"lowest": 1, "highest": 5})
    return mm.Result(format=1, protocols=[protocol], metrics=metrics, rows=[row])


def make_random_result(**samples):
    values = {name: np.mean(v) for name, v in samples.items()}
    return make_result(values, samples={name: list(v) for name, v in samples.items()}, random=True)


def make_deterministic_result(scores):
    tallies = {"score": paired.pack_pseudo_values([GroupSums(scores, np.ones(len(scores), int))])}
    return make_result({"score": scores.mean()}, tallies=tallies, random=False)


@pytest.mark.parametrize("stdev", [0.0011, 0.003])
def test_gate_has_low_false_positive_rate_and_detects_rmse_loss(stdev):
    rng = np.random.default_rng(0)
    scores = {f"score{n}": rng.normal(0.05, 0.005, 200) for n in range(4)}
    pool = make_random_result(rmse=rng.normal(0.92, stdev, 200), **scores)
    rates = BENCHMARK["simulate_gate"](pool, 200, 0.005).mean()
    assert rates["false positives"] < 0.02
    assert rates["detected"] > 0.95


def test_refit_count_grows_only_near_threshold():
    pool = make_random_result(rmse=np.random.default_rng(0).normal(0.92, 0.001, 200))
    seeds, replay = range(200), BENCHMARK["replay_run"]
    baseline = replay(pool, seeds, count_baseline_seeds)
    runs = [
        replay(pool, seeds, GateRefitRule(GateRules(baseline)), loss) for loss in (0, 0.003, 0.1)
    ]
    assert [run.rows[0].seeds for run in (baseline, *runs)] == [20, 5, 20, 5]
    assert [mm.compare(baseline, run).passed for run in runs] == [True, False, False]


def test_first_seeds_are_compared_with_their_baseline_values():
    samples = np.array([0.95] * 4 + [0.951] + [0.92] * 95)
    assert mm.compare(make_random_result(rmse=samples), make_random_result(rmse=samples[:5])).passed
    assert not mm.compare(
        make_random_result(rmse=samples), make_random_result(rmse=samples[:5] + 0.01)
    ).passed


def test_ten_percent_loss_of_small_random_score_fails():
    before, after = np.random.default_rng(0).normal(0.02, 0.0005, (2, 20))
    assert mm.compare(make_random_result(score=before), make_random_result(score=after)).passed
    assert not mm.compare(
        make_random_result(score=before), make_random_result(score=0.905 * after)
    ).passed


@pytest.mark.parametrize(("loss", "passed"), [(0, True), (0.006, False)])
def test_model_may_become_random_or_deterministic(loss, passed):
    samples = np.random.default_rng(0).normal(0.92, 0.001, 20)
    fixed, worse = (make_result({"rmse": 0.92 + shift}, random=False) for shift in (0, loss))
    comparison = mm.compare(fixed, make_random_result(rmse=samples + loss))
    assert comparison.passed == mm.compare(make_random_result(rmse=samples), worse).passed == passed
    assert comparison.notes == ["m now draws random numbers."]


def test_deterministic_model_is_refitted_only_to_confirm_loss():
    baseline = make_result({"rmse": 0.92}, random=False)
    refits = GateRefitRule(GateRules(baseline))
    after = [make_result({"rmse": rmse}, random=False) for rmse in (0.92, 0.93)]
    assert [refits(r.rows, r.metrics) for r in after] == [{"m": 1}, {"m": 2}]


@given(st.integers(0, 10**6), st.integers(3, 128), st.sampled_from([1e-3, 1e-7]))
def test_verdict_matches_paired_t_test_at_any_scale(seed, n_users, scale):
    rng = np.random.default_rng(seed)
    before = scale * (1 + rng.random(n_users))
    after = before - 0.01 * scale * rng.normal(1.7 / math.sqrt(n_users), 1, n_users)
    significant = stats.ttest_rel(before, after, alternative="greater").pvalue < 0.05
    assert (
        mm.compare(make_deterministic_result(before), make_deterministic_result(after)).passed
        != significant
    )


def test_grouped_test_detects_what_two_sided_user_test_detects():
    rng, significant = np.random.default_rng(0), 0
    for _ in range(100):
        before = rng.exponential(0.02, 1000)
        after = before - rng.normal(0.0003, 0.005, 1000)
        if stats.ttest_rel(before, after).pvalue < 0.05:
            significant += 1
            assert not mm.compare(
                make_deterministic_result(before), make_deterministic_result(after)
            ).passed
    assert 30 < significant < 70


def test_rounding_error_common_to_all_users_passes():
    scores = np.random.default_rng(0).random(500)
    assert mm.compare(
        make_deterministic_result(scores), make_deterministic_result(scores * (1 - 3e-7))
    ).passed
    assert not mm.compare(
        make_deterministic_result(scores), make_deterministic_result(scores * (1 - 1e-5))
    ).passed


def test_results_of_different_seeds_are_not_paired():
    scores = np.random.default_rng(0).random(500)
    assert mm.compare(
        make_deterministic_result(scores),
        make_deterministic_result(scores - 0.001).model_copy(update={"seed": 1}),
    ).passed


def test_deterministic_value_without_group_sums_gets_tenth_of_tolerance():
    before, *after = (
        make_result({"score": value}, random=False) for value in (0.5, 0.4993, 0.4991)
    )
    assert [mm.compare(before, current).passed for current in after] == [True, False]


def test_rmse_margin_over_folds_matches_user_bootstrap():
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.1, (2, 120))
    before = counts * rng.gamma(4, 0.2, counts.shape)
    after = before * rng.normal(1, 0.05, counts.shape)
    indexes = rng.integers(120, size=(4000, 120))
    old, new = (
        np.sqrt(t[:, indexes].sum(2) / counts[:, indexes].sum(2)).mean(0) for t in (before, after)
    )
    packed = [
        paired.pack_pseudo_values([*map(GroupSums, totals, counts, [True] * 2, strict=True)])
        for totals in (before, after)
    ]
    expected = stats.t.ppf(0.95, 119) * np.std(new - old)
    assert paired.compute_paired_margin(*packed) == pytest.approx(expected, rel=0.05)


def test_corrupt_group_sums_are_rejected():
    valid, corrupt = make_deterministic_result(np.ones(9)), make_deterministic_result(np.ones(9))
    corrupt.rows[0].tallies["score"] = "abc"
    with pytest.raises(mm.InputError, match="tallies"):
        mm.compare(corrupt, valid)
