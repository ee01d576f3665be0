"""Several results as the history of each metric."""

import csv
import io
import json
import re

import pytest

import matchmark as mm
from matchmark.reports.formats import render_history
from matchmark.reports.renderers.html import history_charts
from matchmark.reports.renderers.html.drawing import Canvas, use_chart_style
from matchmark.reports.sections.history import build_history_tables
from matchmark.results.analysis.history import compute_trends, sort_by_date
from support import ROOT, run_cli

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"


def make_result(day, values, data="d", hash="1", split="holdout", definition="1", metric="rmse"):
    """A result dated `day`. A value of None is a failure."""
    protocol = {"track": "rec", "input": data, "split": split}
    info = {"name": "rmse", "spec": "rmse", "higher_is_better": False, "table": "ratings"}
    rows = [
        {"spec": name, "key": name, **protocol, "status": "timeout"}
        | ({} if value is None else {"status": "ok", "metrics": {metric: value}})
        | ({} if value is None else {"intervals": {metric: (value - 0.01, value + 0.01)}})
        for name, value in values.items()
    ]
    return mm.Result(
        format=1,
        origin={"date": f"2030-01-{day:02}T12:00:00+00:00", "commit": f"{day:02}" * 20}
        if day
        else {},
        inputs=[{"name": data, "hashes": {"ratings": hash}}],
        protocols=[protocol | {"settings": {"test ratings": split}}],
        metrics={metric: info | {"definition": definition}},
        rows=rows,
    )


def test_sort_by_date_is_stable_for_undated_results():
    results = [make_result(day, {"a": n}) for n, day in enumerate([9, None, 2, None])]
    assert [result.rows[0].metrics["rmse"] for result in sort_by_date(results)] == [1, 3, 2, 0]


def test_table_handles_added_removed_and_failed_rows():
    results = [
        make_result(3, {"a": 0.7, "c": 0.6}),
        make_result(1, {"a": 0.9, "b": 1}),
        make_result(2, {"a": None}),
    ]
    listing, table = build_history_tables(results)
    assert listing.rows[0] == ["#1", "2030-01-01 12:00:00", "0101010"]
    assert table.rows == [
        ["a", "0.9000", "timeout", "0.7000", "-0.2000"],
        ["c", "-", "-", "0.6000", "-"],
        ["b", "1.0000", "-", "-", "-"],
    ]
    assert not table.notes


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hash": "2"}, "the content of d differs"),
        ({"hash": "2", "data": "e"}, "the data differs: d before, e now"),
        ({"split": "kfold"}, "the split of d differs: holdout before, kfold now"),
        ({"definition": "2"}, "the definition of the metric rmse differs"),
    ],
)
def test_change_excludes_results_before_a_break(change, cause):
    results = [
        make_result(1, {"a": 0.5}),
        make_result(2, {"a": 0.8}, **change),
        make_result(3, {"a": 0.9}, **change),
    ]
    _, table = build_history_tables(results)
    assert table.rows == [["a", "0.5000", "0.8000", "0.9000", "+0.1000"]]
    [note] = table.notes
    assert note.startswith(f"#2 is not comparable with earlier ones: {cause}")


def test_alias_is_not_a_break():
    [trend] = compute_trends(
        [make_result(1, {"a": 0.5}, data="old", metric="RMSE"), make_result(2, {"a": 0.6})]
    )
    assert (trend.breaks, trend.get_values("a")) == ({}, {1: 0.5, 2: 0.6})
    assert "rmse" in trend.series["a"][1].intervals


def test_alternating_data_sets_have_separate_trends():
    results = [make_result(n + 1, {"a": n}, data=data, hash=data) for n, data in enumerate("dede")]
    actual = {
        trend.protocol.input: (trend.numbers, trend.breaks) for trend in compute_trends(results)
    }
    assert actual == {"d": ([1, 3], {}), "e": ([2, 4], {})}


def test_long_history_is_truncated_without_details():
    results = [make_result(day, {"a": day / 100}) for day in range(1, 21)]
    listing, table = build_history_tables(results)
    assert table.headers == ["model", "#1", "#17", "#18", "#19", "#20", "change"]
    assert (len(listing.rows), table.rows[0][-1]) == (5, "+0.1900")
    assert len(build_history_tables(results, details=True)[1].headers) == 22


def test_csv_and_json_have_a_record_per_result_and_row():
    results = [make_result(2, {"a": 0.6, "b": 0.7}), make_result(1, {"a": None})]
    records = json.loads(render_history(results, "json"))
    assert [(r["date"][:10], r["commit"][:2], r["spec"], r["rmse"]) for r in records] == [
        ("2030-01-01", "01", "a", None),
        ("2030-01-02", "02", "a", 0.6),
        ("2030-01-02", "02", "b", 0.7),
    ]
    lines = csv.DictReader(io.StringIO(render_history(results, "csv")))
    assert [line["rmse"] for line in lines] == ["", "0.6", "0.7"]


def test_chart_has_gaps_at_breaks_and_labels_results(monkeypatch):
    drawn, draw_series = {}, Canvas.draw_series

    def record_series(canvas, name, x, y, **options):
        drawn[name] = list(zip(x, map(str, y), strict=True))
        draw_series(canvas, name, x, y, **options)

    monkeypatch.setattr(Canvas, "draw_series", record_series)
    with use_chart_style():
        [chart] = history_charts.draw_trends(
            [make_result(2, {"a": 0.8}, hash="2"), make_result(1, {"a": 0.5})]
        )
        assert history_charts.draw_trends([make_result(1, {"a": 0.5})]) == []
    assert drawn == {"a": [(1, "0.5"), (1.5, "nan"), (2, "0.8")]}
    assert {"2030-01-01", "#2 0202020"} <= set(re.findall(">([^<]+)</text>", chart.svg))
    assert "95% intervals" in chart.caption and "#2 is not comparable" in chart.caption


def test_report_command_accepts_files_of_any_version(tmp_path):
    make_result(1, {"a": 0.5}).save(tmp_path / "new.json")
    process = run_cli("report", tmp_path / "new.json", FIXTURES / "ads.json", FIXTURES / "rec.json")
    assert process.code == 0
    assert re.search(r"#2 +undated +-\n#3 +2030-01-01", process.out)
    assert "History of rmse" in process.out and "History of ratio" in process.out
