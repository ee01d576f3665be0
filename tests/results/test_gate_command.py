"""`matchmark gate`, from a missing baseline to an accepted change."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import matchmark as mm
from support import make_ratings_frame, run_cli, write_plugin

PLUGIN = """
@dataclass
class Mine(Sound):
    name = "mine"
    def fit(self, train, rng):
        self.mean = train.mean + {}
"""


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    make_ratings_frame().to_csv("ratings.csv", index=False)
    options = 'data = "ratings.csv"\nplugin = "mine.py"\nmodel = "mine"\nmetric = "rmse"\n'
    Path("models.toml").write_text(options + 'split = "holdout"\nout = "models.json"\njobs = 1\n')
    return tmp_path


def write_model_with_offset(code):
    write_plugin(Path("mine.py"), PLUGIN.format(code))


def read_junit_failures():
    root = ElementTree.parse("models.junit.xml").getroot()
    return [failure.text for failure in root.iter("failure")]


def test_gate_reports_every_outcome_and_accepts_only_successful_runs(experiment):
    write_model_with_offset(0)
    with pytest.raises(mm.InputError, match=r"gate models\.toml --accept"):
        mm.gate("models.toml")
    assert "baseline not found" in read_junit_failures()[0]

    accepted = run_cli("gate", "models.toml", "--accept")
    assert (accepted.code, read_junit_failures()) == (0, [])
    assert "Smallest loss" in accepted.out
    (row,) = mm.Result.load("models.json").rows
    assert (row.random, row.samples, list(row.tallies)) == (False, {}, ["rmse"])
    recorded = Path("models.json").read_bytes()

    write_model_with_offset(0.75)
    assert run_cli("gate", "models.toml").code == 1
    assert "rmse got worse" in read_junit_failures()[0]

    with pytest.raises(mm.NotComparableError, match=r"\n  matchmark gate models\.toml --accept$"):
        mm.gate("models.toml", seed=1)
    assert "not comparable" in read_junit_failures()[0]

    write_model_with_offset("1 / 0")
    with pytest.raises(mm.ModelError, match="was not written"):
        mm.gate("models.toml", accept=True)
    assert "ZeroDivisionError" in read_junit_failures()[0]

    assert Path("models.json").read_bytes() == recorded
    titles = [line for line in Path("summary.md").read_text().splitlines() if "### models" in line]
    assert [title.split(": ")[1] for title in titles] == ["FAILED", "ACCEPTED", *["FAILED"] * 3]


def test_second_fit_detects_private_generator(experiment):
    # Seeded by a count of the fits, so that the test itself is repeatable.
    count = 'len([*Path().glob("fit-*")])'
    draw = f"np.random.default_rng(n := {count}).normal(0, 0.01)"
    write_model_with_offset(draw + '; Path(f"fit-{n}").touch()')
    mm.gate("models.toml", accept=True)
    (row,) = mm.Result.load("models.json").rows
    assert (row.random, len(row.samples["rmse"]), row.tallies) == (True, 20, {})
    assert mm.gate("models.toml", out="now.json", junit="elsewhere/gate.xml").passed
    assert len(mm.Result.load("now.json").rows[0].samples["rmse"]) >= 5
    assert Path("elsewhere/gate.xml").is_file()


def test_gate_never_overwrites_unrelated_files(experiment):
    Path("models.json").write_text('{"my": "notes"}')
    with pytest.raises(mm.InputError, match="not a result"):
        mm.gate("models.toml", accept=True)
    for name in ("models.json", "models.toml", "ratings.csv"):
        with pytest.raises(mm.InputError, match="one of the inputs"):
            mm.gate("models.toml", junit=name)
    assert Path("models.json").read_text() == '{"my": "notes"}'


def test_gate_accepts_baseline_without_repeats_or_group_sums(experiment):
    old = mm.run_rec(data="ratings.csv", model=["baseline", "mf-bias"], metric="rmse", repeats=1)
    for row in old.rows:
        row.random, row.tallies = None, {}
    old.save("old.json")
    Path("old.toml").write_text(
        'data = "ratings.csv"\nmodel = ["baseline", "mf-bias"]\nmetric = "rmse"\n'
    )
    comparison = mm.gate("old.toml")
    assert [finding.verdict for finding in comparison.findings] == ["same", "same"]
    assert "too old for a paired test" in comparison.notes[-1]


def test_changed_data_is_rejected_by_file_name(experiment):
    write_model_with_offset(0)
    mm.gate("models.toml", accept=True)
    make_ratings_frame(n_users=60).to_csv("ratings.csv", index=False)
    with pytest.raises(mm.NotComparableError, match=r"ratings\.csv differs"):
        mm.gate("models.toml")


def test_empty_data_path_is_rejected(experiment):
    Path("models.toml").write_text('data = ""')
    with pytest.raises(mm.InputError, match=r"data = '': is empty"):
        mm.run("models.toml")
