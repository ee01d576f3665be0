from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import matchmark as mm
from support import ROOT, make_ratings_frame, run_cli

OPTIONS = {
    "model": ["baseline", "mf-bias"],
    "metric": ["rmse", "ndcg@10"],
    "split": "holdout:test=0.2",
    "repeats": 1,
}


@pytest.fixture(scope="module")
def baseline():
    return mm.run_rec(data=make_ratings_frame(), **OPTIONS)


def shift_metric(result, metric, change):
    changed = result.model_copy(deep=True)
    changed.rows[1].metrics[metric] += change
    return changed


@pytest.mark.parametrize(
    ("metric", "change", "verdict"),
    [
        ("rmse", 0.0024, "same"),
        ("rmse", 0.0026, "worse"),
        ("rmse", -0.01, "better"),
        ("ndcg@10", -0.0079, "same"),
        ("ndcg@10", -0.0081, "worse"),
        ("ndcg@10", 0.02, "better"),
    ],
)
def test_verdict_follows_tolerance_and_direction(baseline, metric, change, verdict):
    comparison = mm.compare(baseline, shift_metric(baseline, metric, change))
    assert [f.verdict for f in comparison.findings if (f.key, f.metric) == ("mf-bias", metric)] == [
        verdict
    ]
    assert comparison.passed == (verdict != "worse")
    assert "fewer than 5 repeats" in comparison.notes[0]


def test_tolerance_scales_with_rating_range_and_is_configurable(baseline):
    frame = make_ratings_frame()
    percent = mm.run_rec(data=frame.assign(rating=20 * frame.rating), **OPTIONS)
    assert mm.compare(percent, shift_metric(percent, "rmse", 0.049)).passed
    assert not mm.compare(percent, shift_metric(percent, "rmse", 0.051)).passed
    assert mm.compare(baseline, shift_metric(baseline, "rmse", 0.1), floor={"rmse": 0.2}).passed
    with pytest.raises(mm.InputError, match="0 or more"):
        mm.compare(baseline, baseline, floor={"rmse": -0.1})
    with pytest.raises(mm.InputError, match="finite"):
        mm.compare(baseline, baseline, floor={"rmse": float("nan")})


def test_threshold_with_repeats_uses_t_quantile():
    before, after = (
        mm.run_rec(data=make_ratings_frame(), **OPTIONS | {"repeats": n}) for n in (6, 3)
    )
    samples = before.rows[1].samples["rmse"]
    assert len(set(samples)) == 6
    expected = stats.t.ppf(1 - 0.01 / 4, 5) * np.std(samples, ddof=1) * (1 / 6 + 1 / 3) ** 0.5
    findings = mm.compare(before, after, floor={"rmse": 0}).findings
    allowed = {finding.key: finding.allowed for finding in findings if finding.metric == "rmse"}
    assert allowed == {"baseline": 0, "mf-bias": pytest.approx(expected)}


def test_failed_or_missing_row_or_value_is_a_regression(baseline):
    failed, vanished, undefined = (baseline.model_copy(deep=True) for _ in range(3))
    failed.rows[0].status = "timeout"
    del vanished.rows[0]
    del undefined.rows[0].metrics["rmse"]
    for current, verdict in [(failed, "failed"), (vanished, "vanished"), (undefined, "vanished")]:
        assert [f.verdict for f in mm.compare(baseline, current).regressions] == [verdict]
    assert mm.compare(vanished, baseline).passed
    assert mm.compare(failed, baseline).passed


def test_rows_match_across_changed_defaults(baseline):
    current = baseline.model_copy(deep=True)
    current.rows[1].parameters["factors"] = "3"
    comparison = mm.compare(baseline, current)
    assert comparison.passed
    assert "Parameters of mf-bias changed: factors" in comparison.notes[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": make_ratings_frame(seed=1)}, "differs, in its ratings"),
        ({"data": "ml-small"}, "the data differs"),
        ({"seed": 1}, "seed 0 before, seed 1 now"),
        ({"split": "last"}, "holdout:test=0.2 before, last now"),
        ({"relevant": 5}, "relevant: 4.0 before, 5.0 now"),
        ({"metric": ["rmse", "ndcg@5"]}, "the metric ndcg@10"),
    ],
)
def test_different_data_splits_or_metrics_are_not_comparable(baseline, change, message):
    current = mm.run_rec(**{"data": make_ratings_frame(), **OPTIONS} | change)
    with pytest.raises(mm.NotComparableError, match=message):
        mm.compare(baseline, current)


def test_tolerance_is_capped_at_half_the_score_and_only_requested_metrics_are_gated(baseline):
    small = baseline.model_copy(deep=True)
    small.rows[1].metrics["ndcg@10"] = 0.004
    assert mm.compare(small, shift_metric(small, "ndcg@10", -0.0019)).passed
    assert not mm.compare(small, shift_metric(small, "ndcg@10", -0.0021)).passed
    assert mm.compare(small, shift_metric(small, "ndcg@10", -0.0021), metric=["rmse"]).passed


@pytest.mark.parametrize(("repeats", "passed"), [(4, False), (5, True)])
def test_seed_margin_requires_five_repeats(baseline, repeats, passed):
    noisy = baseline.model_copy(deep=True)
    noisy.rows[1].samples["rmse"] = [0.8, 1.0, 0.8, 1.0, 0.9][:repeats]
    assert mm.compare(noisy, shift_metric(baseline, "rmse", 0.05)).passed == passed


@pytest.mark.parametrize(("seconds", "passed"), [(0.059, True), (0.061, False)])
def test_time_threshold_allows_timer_noise(baseline, seconds, passed):
    before, after = (baseline.model_copy(deep=True) for _ in range(2))
    for old, new in zip(before.rows, after.rows, strict=True):
        old.seconds, new.seconds, new.cached = {"fit": 0.01}, {"fit": seconds}, False
    assert mm.compare(before, after, slowdown=0.5).passed == passed


@pytest.mark.parametrize("exact", [False, True])
def test_looser_optimum_bound_is_not_a_regression(exact):
    before, after = (mm.Result.load(ROOT / "tests/fixtures/format-1/ads.json") for _ in range(2))
    before.rows[0].samples = {}
    after.rows[0].ads.optimum_exact = exact
    after.rows[0].metrics["optimum"] *= 1.1
    after.rows[0].metrics["ratio"] /= 1.1
    assert mm.compare(before, after).passed != exact


def test_comparison_without_common_metric_raises(baseline):
    with pytest.raises(mm.NotComparableError, match=r"\[\] in the baseline, \['ndcg@10', 'rmse'\]"):
        mm.compare(baseline.model_copy(update={"rows": []}), baseline)


def test_times_are_gated_only_on_request_and_never_when_cached(baseline):
    slower = baseline.model_copy(deep=True)
    for row in slower.rows:
        row.seconds["fit"], row.cached = 60.0, False
    assert mm.compare(baseline, slower).passed
    assert not mm.compare(baseline, slower, slowdown=0.5).passed
    slower.rows[0].cached = True
    with pytest.raises(mm.NotComparableError, match="cached"):
        mm.compare(baseline, slower, slowdown=0.5)


def test_ad_threshold_is_zero_unless_row_is_random():
    before = mm.run_ads(instance="triangular:n=5,budget=1", policy=["greedy", "ranking"], trials=50)
    allowed = {f.key: f.allowed for f in mm.compare(before, before).findings if f.metric == "ratio"}
    assert allowed["greedy"] == 0 < allowed["ranking"] < 0.1
    after = before.model_copy(deep=True)
    for row in after.rows:
        row.metrics["ratio"] -= 1e-4
    assert [finding.key for finding in mm.compare(before, after).regressions] == ["greedy"]


def test_compare_command_writes_text_junit_and_exit_codes(baseline, tmp_path):
    redefined = baseline.model_copy(deep=True)
    redefined.metrics["rmse"].definition = "version 2"
    for name, result in {
        "a": baseline,
        "b": shift_metric(baseline, "rmse", 0.01),
        "c": redefined,
    }.items():
        result.save(tmp_path / name)
    (tmp_path / "d").write_text((tmp_path / "a").read_text()[:500])
    (tmp_path / "e").write_text('{"format": 2, "rows": []}')

    processes = {
        name: run_cli("compare", "a", name, "--junit", f"{name}.xml", cwd=tmp_path)
        for name in "abcde"
    }

    assert [r.code for r in processes.values()] == [0, 1, 4, 2, 2]
    assert "rmse got worse" in " ".join(processes["b"].out.split())
    assert "Smallest loss" in processes["a"].out
    assert "upgrade" in processes["e"].err
    assert processes["c"].err.endswith("\n  matchmark rec ... --out a\n")
    suites = ElementTree.parse(tmp_path / "b.xml").getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("4", "1")
    assert ElementTree.parse(tmp_path / "c.xml").getroot().get("failures") == "1"
