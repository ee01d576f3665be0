"""Names from users' files must not become markup, formulas or terminal commands."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import matchmark as mm
from matchmark._util.text import escape_control_characters
from matchmark.reports.document import ReportTable
from matchmark.reports.formats import render_csv
from matchmark.reports.renderers import latex, markdown, terminal
from matchmark.reports.renderers.junit import render_junit
from matchmark.results.gate.comparison import Finding

FRAGMENTS = [
    *"\\`*_[]()<>|~$&#!%^{}=+-@'\" a1.",
    "\n",
    "\x1b[2J",
    "\x00",
    "\u202e",
    "<b>",
    "&amp;",
    "é",
]
special_text = (
    st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join).filter(str.strip)
)


def make_table(text):
    return ReportTable(text, ["name", "value"], [[text, "1"]], protocol=text, notes=[text])


@given(special_text)
def test_markdown_round_trips_text(text):
    tokens = MarkdownIt("js-default", {"html": True}).parse(markdown.render_table(make_table(text)))
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    expected = escape_control_characters(text).strip()
    assert ["".join(c.content for c in children) for children in inlines] == (
        [expected, expected, "name", "value", expected, "1", expected]
    )


@given(special_text)
def test_latex_escapes_special_characters(text):
    [line] = [
        line
        for line in latex.render_table(make_table(text)).split("\n")
        if line.endswith(r" & 1 \\")
    ]
    escapes = (
        r"\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\\[&%$#_{}]|\{[\[*]?\}"
    )
    escapes += r"|\\texttt\{\\char34\}|\\'\{e\}|\\rlap\{[*=]\}"
    assert not set(re.sub(escapes, "", line.removesuffix(r" & 1 \\"))) & set("\\&%$#_{}~^[*")


@given(special_text)
def test_terminal_escapes_control_characters(text):
    assert terminal.render_table(make_table(text)).replace("\n", "").isprintable()


@given(special_text)
def test_csv_escapes_formulas_but_not_numbers(text):
    _, (name, number) = csv.reader(io.StringIO(render_csv([{"name": text, "number": -1.5}])))
    assert not name.lstrip().startswith(("=", "+", "-", "@"))
    assert (name.endswith(escape_control_characters(text)), number) == (True, "-1.5")


@given(special_text)
def test_junit_is_well_formed(text):
    xml = render_junit(
        mm.Comparison([Finding("rec", text, text, text, "failed", message=text)], [])
    )
    assert (
        ElementTree.fromstring(xml).find(".//testcase").get("name")
        == f"{escape_control_characters(text)} runs"
    )


@pytest.mark.parametrize("n_columns", [1, 4, 15])
def test_wide_table_fits_80_columns(n_columns):
    headers = [f"metric-{column}" for column in range(n_columns)]
    rows = [[name, *["0.1234"] * n_columns] for name in ("short", "long" * 18)]
    text = terminal.render_table(ReportTable("title", ["model", *headers], rows))
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("0.1234") == 2 * n_columns
    assert "long" * 18 in text
