"""The table for papers: its content, and that LaTeX can typeset it."""

import re
import shutil
import subprocess

import pytest

import matchmark as mm
from matchmark.reports.formats import render
from matchmark.reports.renderers import latex
from matchmark.reports.sections.paper import build_paper_tables
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
SPECIAL_NAMES = ["a_b%c&d#e{$}~^\\", '[x]*"<|>--', "données ñ ą 电影 Фильм 🎬"]
METRICS = {"rmse": False, "mae": False, "ndcg@10": True, "recall@10": True, "coverage@10": True}


def make_study(values, data_sets=("d",), requested=False, protocol=None):
    """`values` gives each model's value and p-value on every metric, or None if it failed."""
    protocols = [{"track": "rec", "input": name, "split": "kfold:k=5"} for name in data_sets]
    rows = []
    for key in protocols:
        for name, pair in values.items():
            rows.append({"spec": name, "key": name, "status": "ok" if pair else "error", **key})
            for field, value in zip(("metrics", "p_values"), pair or (), strict=False):
                rows[-1][field] = dict.fromkeys(METRICS, value)
    metrics = {
        name: {"name": name.partition("@")[0], "on_lists": "@" in name, "definition": ""}
        | {"higher_is_better": higher, "table": "top-k accuracy" if higher else "ratings"}
        for name, higher in METRICS.items()
    }
    return mm.Result(
        format=1,
        seed=7,
        origin={"options": {"metric": list(METRICS)} if requested else {}},
        protocols=[key | (protocol or {}) for key in protocols],
        metrics=metrics,
        rows=rows,
    )


def get_columns(result):
    [table] = build_paper_tables(result)
    return {c.header: {key: tuple(cell) for key, cell in c.cells.items()} for c in table.columns}


def test_best_value_is_bold_in_either_direction():
    actual = get_columns(make_study({"a": (0.1, 1), "b": (0.2, 0.3), "c": (0.3, 0.01), "d": None}))
    assert actual["rmse"] == {
        "a": ("0.1000", True, ""),
        "b": ("0.2000", False, "†"),
        "c": ("0.3000", False, ""),
        "d": ("failed", False, ""),
    }
    assert [key for key, (_, bold, _) in actual["ndcg@10"].items() if bold] == ["c"]


@pytest.mark.parametrize(
    ("second", "cells"),
    [
        ((0.2, 0.049), [(True, "*"), (False, "")]),
        ((0.2, 0.05), [(True, ""), (False, "†")]),
        ((0.10001, 0.9), [(True, ""), (True, "†")]),
        ((0.2,), [(True, ""), (False, "")]),
    ],
)
def test_star_requires_significant_p_value(second, cells):
    actual = get_columns(make_study({"a": (0.1, 1), "b": second}))["rmse"]
    assert [actual[key][1:] for key in "ab"] == cells


def test_columns_are_requested_or_default_metrics():
    assert [*get_columns(make_study({"a": (1,)}))] == ["rmse", "mae", "ndcg@10", "recall@10"]
    assert [*get_columns(make_study({"a": (1,)}, "def"))] == ["rmse", "ndcg@10", "recall@10"]
    assert [*get_columns(make_study({"a": (1,)}, "def", requested=True))] == [*METRICS]


def test_caption_states_protocol_and_its_differences():
    protocol = {"facts": {"relevant": 4, "folds": 5}}
    result = make_study({"a": (0.1, 1), "b": (0.2, 0.3)}, "de", protocol=protocol)
    result.protocols[1].settings |= {"seen": "allow", "negatives": "hash"}
    result.protocols[1].facts.negatives = 99
    result.rows[0].samples = {"rmse": [0.1] * 5}
    caption = build_paper_tables(result)[0].caption
    for phrase in (
        "Split: kfold:k=5 (means of 5 folds).",
        "a test rating of 4 or more.",
        "full, over all training items on d; sampled, each test item among 99 negatives on e.",
        "excluded from lists on d; allowed in lists on e.",
        "Seed 7. Each model is fitted with 1 seed, and a with up to 5",
        "No tuning",
        "paired bootstrap over users",
        "Holm",
    ):
        assert phrase in caption
    assert "Tuned for rmse on validation data" in render(load_fixture("tuning"), "latex")


def load_fixture(name):
    return mm.Result.load(FIXTURES / f"{name}.json")


def test_markdown_has_verdict_before_table():
    text = render(make_study({"a|b": (0.1, 1), "c": (0.2, 0.01)}, "de"), "markdown")
    assert re.findall("^### (.*)", text, re.M) == ["Verdict", "Recommenders"]
    assert "d: rmse ↓" in text
    assert re.search(r"^\| a\\\|b +\| +\*\*0.1000\*\*\\\* \|", text, re.M)


def render_edge_cases():
    special = {name: (n - 0.5, 0.5) for n, name in enumerate(SPECIAL_NAMES)} | {"gone": None}
    sweep = {f"mf:factors={n}," + "reg=0.02," * (n % 9): (n / 100, 0) for n in range(70)}
    results = [
        make_study(special, SPECIAL_NAMES),
        make_study(special, SPECIAL_NAMES, requested=True),
        make_study({"a": None}),
    ]
    results += [make_study(sweep), load_fixture("ads"), load_fixture("rec")]
    return [render(result, "latex", details) for result in results for details in (False, True)]


def test_latex_is_well_formed():
    for source in render_edge_cases():
        assert source.isascii() and source.startswith(latex.PACKAGES) and r"\hline" not in source
        unescaped = re.sub(r"\\[\\&%$#_{}]", "", source)
        assert unescaped.count("{") == unescaped.count("}") and unescaped.count("$") % 2 == 0
        tabulars = re.findall(r"\\begin{tabular}{(.*?)}\n(.*?)\\end{tabular}", source, re.S)
        assert tabulars
        for column_types, body in tabulars:
            assert re.findall(r"\\(top|mid|bottom)rule", body) == ["top", "mid", "bottom"]
            for line in re.findall(r"^.* \\\\$", body, re.M):
                spans = sum(int(n) - 1 for n in re.findall(r"\\multicolumn{(\d+)}", line))
                assert line.count(" & ") + 1 + spans == len(re.sub("{.*?}", "", column_types))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_page(tmp_path):
    letters = "".join(map(chr, [*range(0xA1, 0x250), *range(0x2010, 0x2030)]))
    body = "\n\\clearpage\n".join(
        [*render_edge_cases(), r"\raggedright " + latex.escape_text(" ".join(letters))]
    )
    preamble = r"\documentclass{article}" + latex.PACKAGES.removeprefix("%")
    (tmp_path / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout
    assert not re.search("Overfull|Float too large", process.stdout), process.stdout
