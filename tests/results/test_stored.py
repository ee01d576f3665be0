"""Result files that 0.1.0 and 0.2.0 wrote, and the errors for an outdated baseline."""

import itertools
import json
import re
import shlex

import pytest

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.experiment.records import describe_metric
from matchmark.reports.formats import list_remarks, render
from matchmark.reports.sections.verdict import build_verdict
from matchmark.results.analysis.verdict_warnings import select_warnings
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
NAMES = ["rec", "tuning", "sweep", "ads", "0.2.0/rec", "0.2.0/lists", "0.2.0/ads", "0.2.0/forecast"]
WARNING_CODES = {
    "0.2.0/rec": [
        "few-ranked-users few-test-users tied future-leakage",
        "few-ranked-users few-test-users fallback unseen-users future-leakage",
    ],
    "0.2.0/lists": [
        "hits-gained short-lists unknown-users unknown-items few-ranked-users few-test-users "
        "tied:minor"
    ],
    "0.2.0/ads": ["", "adaptive-input:minor", ""],
    "0.2.0/forecast": [""],
}
LABEL_CODES = {
    "mirror-descent": ["known-horizon", "assumes-random-order"],
    "plan": ["known-horizon", "known-counts"],
}


def load_fixture(name):
    return mm.Result.load(FIXTURES / f"{name}.json")


def read_document(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def collect_leaves(node, path=()):
    if not isinstance(node, dict | list):
        return {(path, node)}
    children = node.items() if isinstance(node, dict) else enumerate(node)
    return {leaf for key, child in children for leaf in collect_leaves(child, (*path, key))}


@pytest.mark.parametrize("name", NAMES)
def test_stored_values_survive_load_and_save(name, tmp_path):
    load_fixture(name).save(path := tmp_path / "saved.json")
    assert collect_leaves(read_document(name)) <= collect_leaves(json.loads(path.read_text()))
    assert mm.Result.load(path).to_json() == load_fixture(name).to_json()


@pytest.mark.parametrize("name", WARNING_CODES)
def test_migration_assigns_codes_and_severities(name):
    result, document = load_fixture(name), read_document(name)
    assert [p.warnings for p in result.protocols] == [p["warnings"] for p in document["protocols"]]
    assert WARNING_CODES[name] == [
        " ".join(f"{d.code}:{d.severity}".removesuffix(":major") for d in protocol.diagnostics)
        for protocol in result.protocols
    ]
    for row, stored in zip(result.rows, document["rows"], strict=True):
        if row.ads:
            assert row.ads.labels == stored["ads"]["labels"]
            expected = [(code, "major") for code in LABEL_CODES.get(row.spec, [])]
            assert [(d.code, d.severity) for d in row.ads.diagnostics] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rec", [("user-knn", "rmse on 1 of 2 splits"), ("popularity", "ndcg@10 on 1 of 2")]),
        ("lists", [("lists:file=lists.csv", "196% better than popularity. It beats")]),
        (
            "ads",
            [
                ("msvv", "for equal small bids: worst ratio 0.660 (0.63 proven)."),
                ("mirror-descent", "+3.7% over greedy, but it is told the stream's length."),
            ],
        ),
        ("forecast", [("plan", "+4.7% over greedy, but it is told how often each query comes.")]),
    ],
)
def test_verdict_matches_that_of_release_0_2_0(name, expected):
    statements = [s for s in build_verdict(load_fixture(f"0.2.0/{name}")) if s.subject]
    for statement, (subject, phrase) in zip(statements, expected, strict=True):
        assert statement.subject == subject
        assert phrase in statement.text
    if name in ("ads", "forecast"):
        assert statements[-1].text.endswith("Without side information: msvv, +1.9% over greedy.")


def test_migrated_warnings_with_different_counts_stay_distinct():
    result = load_fixture("0.2.0/rec")
    warnings = [(d.code, protocol.split) for d, protocol in select_warnings(result)]
    assert warnings == [("few-ranked-users", "holdout"), ("few-test-users", "holdout")]
    assert all(f"only {count} users" in render(result) for count in (46, 55, 14, 16))


def render_with_messages(name, make_message):
    result = load_fixture(name)
    for owner in [*result.protocols, *(row.ads for row in result.rows if row.ads)]:
        for diagnostic in owner.diagnostics:
            diagnostic.message = make_message(diagnostic.message)
    texts = [render(result, "table", details) for details in (False, True)]
    return " ".join(" ".join([*texts, render(result, "markdown"), *list_remarks(result)]).split())


@pytest.mark.parametrize("name", NAMES)
def test_rewording_messages_changes_no_decision(name):
    counter = itertools.count()
    original = render_with_messages(name, lambda message: f"BEGIN {message} END")
    identical = render_with_messages(name, lambda _: "MESSAGE")
    unique = render_with_messages(name, lambda _: f"BEGIN {'x' * next(counter)} END")
    assert re.sub("BEGIN.*?END", "MESSAGE", original) == identical
    assert re.sub("BEGIN.*?END", "MESSAGE", unique) == identical


@pytest.mark.parametrize("has_diagnostics", [False, True])
@pytest.mark.parametrize(
    ("key", "value"),
    [("warnings", value) for value in (None, "text", 3, [1], [None], {"a": "b"})]
    + [("minor_warnings", value) for value in (None, "1", 1.5, True, [], -1, 8)],
)
def test_malformed_warnings_raise_input_error(key, value, has_diagnostics, tmp_path):
    document = read_document("0.2.0/lists")
    document["protocols"][0] |= {key: value} | ({"diagnostics": []} if has_diagnostics else {})
    (path := tmp_path / "malformed.json").write_text(json.dumps(document))
    with pytest.raises(mm.InputError, match=rf"malformed\.json: .* protocols\.0\.{key}"):
        mm.Result.load(path)


def test_malformed_labels_raise_input_error(tmp_path):
    document = read_document("0.2.0/forecast")
    document["rows"][0]["ads"]["labels"] = [1]
    (path := tmp_path / "malformed.json").write_text(json.dumps(document))
    with pytest.raises(mm.InputError, match=r"rows\.0\.ads\.labels"):
        mm.Result.load(path)


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "csv", "html"])
@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("rec", "ndcg@10"),
        ("tuning", "rmse"),
        ("sweep", "rmse"),
        ("ads", "ratio"),
        ("0.2.0/rec", "ndcg@10"),
        ("0.2.0/lists", "recall@5"),
        ("0.2.0/ads", "ratio"),
        ("0.2.0/forecast", "ratio"),
    ],
)
def test_stored_results_render(name, metric, format, tmp_path):
    if format == "html":
        mm.report(FIXTURES / f"{name}.json", tmp_path / "page.html")
        text = (tmp_path / "page.html").read_text()
    else:
        text = render(load_fixture(name), format, details=(name, format) == ("0.2.0/ads", "table"))
    for row in read_document(name)["rows"]:
        value = row["metrics"][metric]
        assert (str(value) if format == "csv" else f"{value:.4f}") in text


def get_comparison_error(baseline, current):
    with pytest.raises(mm.NotComparableError) as caught:
        mm.compare(baseline, current)
    return str(caught.value)


def load_with_other_data(name):
    result = load_fixture(name)
    result.inputs[0].hashes = dict.fromkeys(result.inputs[0].hashes, "0")
    return result


@pytest.mark.parametrize("name", ["ndcg@10", "coverage@10"])
def test_top_k_metrics_of_first_release_are_not_comparable(name):
    current = load_fixture("rec")
    current.metrics[name] = describe_metric(Registry().configure("metric", name).component)
    message = get_comparison_error(load_fixture("rec"), current)
    assert f"{name} differs: version 1 before, version 2 now" in message


def test_error_mentions_upgrade_only_if_versions_differ():
    current = load_with_other_data("rec")
    assert "upgrade" not in get_comparison_error(load_fixture("rec"), current)
    current.versions["matchmark"] = "0.2.0"
    message = get_comparison_error(load_fixture("rec"), current)
    assert "0.1.0 wrote the baseline, and 0.2.0 the current result. The upgrade" in message


def test_missing_setting_is_reported_as_default():
    current = load_fixture("rec")
    current.protocols[0].settings["seen"] = "allow"
    assert "its seen: the default before, allow now" in get_comparison_error(
        load_fixture("rec"), current
    )


@pytest.mark.parametrize(
    ("name", "command"),
    [("rec", "rec ... --repeats 2"), ("tuning", "tune ..."), ("ads", "ads ...")],
)
def test_error_ends_with_command_for_new_baseline(name, command):
    message = get_comparison_error(load_fixture(name), load_with_other_data(name))
    assert message.endswith(f"\n  matchmark {command} --out BASELINE.json")


def test_recording_command_is_shell_quoted(tmp_path):
    path, experiment = tmp_path / "it's $5.json", tmp_path / "it's $5.toml"
    load_fixture("rec").save(path)
    experiment.touch()
    command = shlex.split(get_comparison_error(path, load_with_other_data("rec")).splitlines()[-1])
    assert command == ["matchmark", "run", str(experiment), "--repeats", "2", "--out", str(path)]


def test_baseline_with_experiment_file_suggests_gate_accept(tmp_path):
    load_fixture("ads").save(tmp_path / "ads.json")
    (tmp_path / "ads.toml").touch()
    command = get_comparison_error(tmp_path / "ads.json", load_with_other_data("ads")).splitlines()[
        -1
    ]
    assert shlex.split(command) == ["matchmark", "gate", str(tmp_path / "ads.toml"), "--accept"]
