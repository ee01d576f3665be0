"""The verdict, on results whose correct interpretation is known."""

import pytest

import matchmark as mm
from matchmark.reports.formats import render
from matchmark.reports.sections.verdict import build_verdict, build_winners_table
from matchmark.results.analysis.ad_winners import find_ad_winners
from matchmark.results.analysis.standings import find_forecast_baseline
from matchmark.results.analysis.verdict_warnings import select_warnings
from matchmark.results.schema import Diagnostic, Input, MetricInfo, Protocol, Row, Trial
from support import ROOT

METRICS = {
    "rmse": MetricInfo(higher_is_better=False, table="ratings", definition="1"),
    "ndcg@10": MetricInfo(
        on_lists=True, higher_is_better=True, table="top-k accuracy", definition="1"
    ),
}


def make_row(spec, value, p_value, seconds=1.0, metric="rmse", data="d", **overrides):
    values = {"metrics": {metric: value}, "p_values": {metric: p_value}}
    fields = {"split": "s", "status": "ok", "seconds": {"fit": seconds}} | values | overrides
    return Row(track="rec", spec=spec, key=spec, input=data, **fields)


def make_result(*rows, **protocol_fields):
    keys = dict.fromkeys((row.input, row.split) for row in rows)
    return mm.Result(
        format=1,
        inputs=[Input(name=name) for name in dict.fromkeys(row.input for row in rows)],
        protocols=[Protocol(track="rec", input=i, split=s, **protocol_fields) for i, s in keys],
        metrics=METRICS,
        rows=list(rows),
    )


def make_cold_start_warning(rate, message):
    return Diagnostic(code="unseen-users", parameters={"rate": rate}, message=message)


def test_verdict_names_winner_gain_ties_and_fastest_tie():
    result = make_result(
        make_row("baseline", 1.0, 0.0, seconds=0.001, baseline_for="ratings"),
        make_row("near", 0.951, 0.05, seconds=0.25),
        make_row("best", 0.95, 1.0, seconds=2),
        make_row("beaten", 0.952, 0.049, seconds=0.002),
        make_row("popularity", 0.1, 0.0, metric="ndcg@10", baseline_for="lists"),
        make_row("lister", 0.25, 1.0, metric="ndcg@10"),
    )
    assert {topic: text for topic, text, _ in build_verdict(result)} == {
        "Ratings": "best is best, with rmse 0.9500: 5.0% better than baseline. Not "
        "significantly different: near. The fastest is near: 250 ms against 2 s.",
        "Lists": "lister is best, with ndcg@10 0.2500: 150% better than popularity. It beats "
        "every other model.",
    }


def test_single_model_is_compared_with_global_mean():
    result = make_result(make_row("m", 1.1, 1, p_values={}), facts={"mean-rmse": 1.0})
    text = "m has rmse 1.1000: 10% worse than the global mean."
    assert build_verdict(result) == [("Ratings", text, "m")]


def test_verdict_claims_no_significance_without_p_values():
    result = make_result(make_row("a", 0.9, 1, p_values={}), make_row("b", 1.0, 1, p_values={}))
    assert build_verdict(result) == [("Ratings", "a is best, with rmse 0.9000.", "a")]


@pytest.mark.parametrize(
    ("p_value", "ending"),
    [(0.5, "on 1 more."), (0.0, "so the choice depends on your use case.")],
)
def test_overall_winner_is_most_often_best_or_tied(p_value, ending):
    rows = [make_row("a", 0.9, 1, data=data) for data in "xy"] + [
        make_row("a", 0.91, p_value, data="z")
    ]
    rows += [make_row("b", 1.0, 0, data=data) for data in "xy"] + [make_row("b", 0.9, 1, data="z")]
    [(_, text, _)] = build_verdict(result := make_result(*rows))
    assert text.startswith("a has the best rmse on 2 of 3 data sets")
    assert text.endswith(ending)
    assert [cells[:4] for cells in build_winners_table(result).rows] == [
        [data, "rmse", best, "0.9000"] for data, best in zip("xyz", "aab", strict=True)
    ]


def test_verdict_shows_two_warnings_and_details_shows_all():
    rows = [
        make_row("a", 0.9, 1),
        make_row("b", 1, 0),
        make_row("c", 1, 0, status="timeout", metrics={}),
    ]
    diagnostics = [
        Diagnostic(code="first", message="First."),
        Diagnostic(code="second", message="Second."),
        Diagnostic(code="minor", message="Minor.", severity="minor"),
    ]
    result = make_result(*rows, diagnostics=diagnostics)
    warnings = [text for topic, text, _ in build_verdict(result) if topic == "Warning"]
    assert warnings == ["c failed, and might have done better.", "First."]
    compact, detailed = render(result), render(result, details=True)
    assert [compact.count(text) for text in ("First.", "Second.", "Minor.")] == [1, 1, 0]
    assert [detailed.count(text) for text in ("First.", "Second.", "Minor.")] == [1, 1, 1]
    assert "--details" in compact


def test_large_sweep_is_truncated_and_warns_of_selection_bias():
    rows = [
        make_row(f"m:k={k}", 1 + k / 1000, 1 / (k + 1), swept={"k": str(k)}) for k in range(500)
    ]
    text = render(result := make_result(*rows))
    assert len(text.splitlines()) < 45
    assert "m:k=1, m:k=2, m:k=3 and 16 more" in build_verdict(result)[0].text
    [(warning, _)] = select_warnings(result)
    assert (warning.code, warning.parameters) == ("selected-on-test", {"setting-count": 500})
    assert "500 settings" in build_verdict(result)[1].text
    assert "m:k=499" in render(result, details=True)


def test_verdict_shows_warning_with_highest_rate_per_code():
    result = make_result(make_row("a", 0.9, 1, data="x"), make_row("a", 0.9, 1, data="y"))
    result.protocols[0].diagnostics = [make_cold_start_warning(0.12, "12% are cold.")]
    result.protocols[1].diagnostics = [
        make_cold_start_warning(0.305, "Cold start affects 30.5%."),
        Diagnostic(code="few-test-users", message="Few users."),
    ]
    warnings = [text for topic, text, _ in build_verdict(result) if topic == "Warning"]
    assert warnings == ["y, s: Cold start affects 30.5%.", "y, s: Few users."]


def test_exact_tie_is_not_a_win():
    rows = [make_row(spec, 0.9, 1, data=data) for data in "xy" for spec in "ab"]
    [several], [one] = (build_verdict(make_result(*subset)) for subset in (rows, rows[:2]))
    assert several.text.startswith("a is not significantly different from the best rmse on 2 of 2")
    assert one.text.startswith("a has rmse 0.9000. Not significantly different: b.")


def test_training_error_does_not_determine_winner():
    values = {
        "overfits": {"train-rmse": 0.1, "rmse": 1},
        "sound": {"train-rmse": 0.8, "rmse": 0.9},
    }
    result = make_result(*(make_row(spec, 0, 0, metrics=both) for spec, both in values.items()))
    on_training = METRICS["rmse"].model_copy(update={"on_training": True})
    result.metrics = {"train-rmse": on_training, **METRICS}
    assert build_verdict(result)[0].text.startswith("sound is best, with rmse 0.9000")


def test_warning_with_nearly_equal_rates_applies_to_all_protocols():
    result = make_result(make_row("a", 0.9, 1, data="x"), make_row("a", 0.9, 1, data="y"))
    for protocol, rate in zip(result.protocols, (0.9991, 1.0), strict=True):
        protocol.diagnostics = [make_cold_start_warning(rate, "All are cold.")]
    assert [protocol for _, protocol in select_warnings(result)] == [None]
    assert render(result).count("All are cold.") == 1


def test_tuned_parameter_is_not_hidden_by_a_longer_name_in_the_spec():
    row = make_row("m:ideal-degree=3 (tuned)", 0.9, 1, swept={"degree": "2"})
    result = make_result(row)
    result.tuning = [Trial(model="m", split="s", fold=1, spec="m", metric="rmse", value=0.9)]
    statement = build_verdict(result)[0]
    assert statement.text.startswith("m:ideal-degree=3 (tuned), at degree=2, has rmse")
    assert statement.subject == row.spec


@pytest.mark.parametrize(
    ("baselines", "ending"),
    [
        (["weak", "strong"], ": 50% better than strong."),
        (["weak", "best"], ": it is a simple baseline."),
        ([], ": 75% better than the global mean."),
    ],
)
def test_rating_gain_is_over_best_row_with_baseline_role(baselines, ending):
    rows = [
        make_row(spec, rmse, 1, p_values={}, baseline_for="ratings" if spec in baselines else None)
        for spec, rmse in {"weak": 1.5, "strong": 1.0, "best": 0.5, "baseline": 0.6}.items()
    ]
    [statement] = build_verdict(make_result(*rows, facts={"mean-rmse": 2.0}))
    assert statement.text == f"best is best, with rmse 0.5000{ending}"


@pytest.mark.parametrize(
    ("baselines", "expected"),
    [(["greedy", "msvv"], "msvv"), (["greedy", "plan"], None), ([], None)],
)
def test_revenue_gain_is_over_best_row_with_baseline_role(baselines, expected):
    result = mm.Result.load(ROOT / "tests/fixtures/format-1/0.2.0/forecast.json")
    for row in result.rows:
        row.baseline_for = "revenue" if row.spec in baselines else None
    [winner] = find_ad_winners(result).revenue
    assert (winner.best.baseline and winner.best.baseline.spec) == expected
    assert winner.without_side_information.baseline is None


def test_forecast_baseline_is_best_row_with_that_role():
    rows = mm.Result.load(ROOT / "tests/fixtures/format-1/0.2.0/forecast.json").rows
    _, greedy, msvv = rows
    greedy.baseline_for = "forecasts"
    assert find_forecast_baseline(rows) is msvv
    msvv.baseline_for = None
    assert find_forecast_baseline(rows) is greedy
