"""The documentation's examples run, its links resolve, and its tables match the code."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from matchmark.plugin.registry import KINDS, Registry
from support import ROOT, run_doc_examples

DOCS = ROOT / "docs"


@pytest.mark.parametrize(
    "name", ["running", "ci", "results", "plugin-contract", "python", "outside-models"]
)
def test_examples_run(name, tmp_path):
    run_doc_examples(DOCS / f"{name}.md", tmp_path, Path(sys.executable).parent)


SMALL_DATASET = "synthetic:users=80,items=60,ratings=2000"
SUBSTITUTIONS = {
    r"synthetic:users=70000\S+|ml-1m/ratings.csv.gz": SMALL_DATASET,
    r"^matchmark (rec|recommend) -m": rf"matchmark \1 --data {SMALL_DATASET} -m",
    r"^matchmark worst-case": r"\g<0> --steps 30",
    r"^matchmark ads$": r"\g<0> --trials 2",
    r"^python (benchmarks/\S+)": rf"python {ROOT}/\1 --runs 1",
}


@pytest.mark.parametrize("name", ["ads", "ad-plugins", "models", "factor-models", "data"])
def test_large_examples_run_on_small_data(name, ratings_file, tmp_path):
    (tmp_path / "movies.csv").write_text("item,title,genres\ni0,Up,Comedy|Drama\ni1,It,Horror\n")
    run_doc_examples(DOCS / f"{name}.md", tmp_path, Path(sys.executable).parent, SUBSTITUTIONS)


def test_guide_recipes_run_documented_protocols(tmp_path):
    guide = DOCS / "evaluating.md"
    substitutions = {r"^matchmark (rec(?= --split)|recommend)": rf"\g<0> --data {SMALL_DATASET}"}
    outputs = run_doc_examples(guide, tmp_path, Path(sys.executable).parent, substitutions)
    default, repeats, sessions, completion, *_ = filter(None, outputs)
    quoted_protocol = re.search(r"^  Protocol .*?(?=^  All items)", guide.read_text(), re.S | re.M)
    assert quoted_protocol[0] in default
    assert re.findall(r"^Top-k accuracy \((.+)\)$", default, re.M) == [
        "temporal (all items)",
        "temporal (new items)",
    ]
    assert "queries" in repeats and "New items" not in repeats
    assert re.search(r"Protocol +next,", sessions)
    assert "next:reveal-fraction=0.5 (new items)" in completion


def test_tuning_examples_run_on_small_data(ratings_file, tmp_path):
    substitutions = {
        r"filmtrust/ratings.txt|ml-100k/u.data": str(ratings_file),
        r'"ml-small"': f'"{SMALL_DATASET}"',
        r"candidates( =)? 12": r"candidates\1 2",
        r"^matchmark (rec|tune) -m": rf"matchmark \1 --data {SMALL_DATASET} -m",
    }
    outputs = run_doc_examples(
        DOCS / "studies.md", tmp_path, Path(sys.executable).parent, substitutions
    )
    assert outputs[-1].count("\nease (tuned)") == 3


def test_command_reference_is_current():
    generated = runpy.run_path(DOCS / "write_cli_reference.py")["reference"]()
    assert (DOCS / "cli.md").read_text() == generated, "run docs/write_cli_reference.py"


def test_bundled_plugins_are_documented():
    documentation = "".join(page.read_text() for page in DOCS.glob("*.md"))
    registry = Registry()
    names = [
        n
        for kind in KINDS
        for n, e in registry.get_entries(kind).items()
        if e.origin == "matchmark"
    ]
    assert [name for name in names if not re.search(f"`{name}[`:]", documentation)] == []


def test_documented_tolerances_match_metrics():
    rows = re.findall(
        r"^\| `(\S+)`.*\| (higher|lower) \| (\S+) \|$", (DOCS / "metrics.md").read_text(), re.M
    )
    metrics = Registry().get_classes("metric")
    assert {name: (better == "higher", float(floor)) for name, better, floor in rows} == {
        name: (metric.higher_is_better, metric.floor * (4 if metric.in_rating_units else 1))
        for name, metric in metrics.items()
    }


def extract_headings(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    return [heading.lower() for heading in re.findall(r"^#+ (.+)", prose, re.M)]


def to_anchor(heading):
    return re.sub(r"[^\w -]", "", heading).replace(" ", "-")


def test_links_and_anchors_resolve():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.glob("*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to missing file {link}"
            if anchor:
                anchors = map(to_anchor, extract_headings(target))
                assert anchor in anchors, f"{page.name} links to missing anchor {link}"


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_standard_terms_occur_in_headings():
    terms = (
        "cross-validation, hyperparameter, regularization, learning rate, confidence interval, "
        "cold start, early stopping, leakage, k-core, negative sampling, click-through rate, "
        "training set, test set, recommendation"
    )
    headings = "\n".join(line for page in DOCS.glob("*.md") for line in extract_headings(page))
    assert [term for term in terms.split(", ") if term not in headings] == []


def test_workflow_actions_support_node_24():
    min_major_versions = {"checkout": 5, "setup-python": 6, "upload-artifact": 6}
    actions = re.findall(r"uses: actions/(\S+)@v(\d+)", (DOCS / "ci.md").read_text())
    assert actions and all(int(major) >= min_major_versions[name] for name, major in actions)
