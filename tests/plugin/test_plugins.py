"""Loading valid and faulty plugins from packages and files."""

import os

import pytest

import matchmark as mm
from matchmark.plugin.registry import Registry
from support import install_metadata, run_cli, write_plugin

EVERY_HOOK = """
class Flat(Sound):
    name = "flat"

class Worst(mm.RatingMetric):
    name = "worst"
    higher_is_better = False
    def measure(self, scored):
        return np.abs(scored.predicted - scored.truth).max()

class First(mm.Split):
    name = "first"
    def test_masks(self, ratings, rng):
        yield np.arange(len(ratings)) == 0

class Tiny(mm.DataSource):
    name = "tiny"
    def load(self):
        ratings = mm.Ratings.from_unsorted([0, 0, 1], [0, 1, 0], [5, 1, 2])
        return mm.Dataset("tiny", ratings, ["a", "b"], ["x", "y"])

matchmark_metrics = mm.hookimpl(lambda: [Worst])
matchmark_splits = mm.hookimpl(lambda: [First])
matchmark_datasets = mm.hookimpl(lambda: [Tiny])
"""


@pytest.mark.parametrize("installed", [True, False])
def test_rating_hooks_load_from_package_and_file(tmp_path, installed):
    path = write_plugin(tmp_path / "site" / "extras.py", EVERY_HOOK)
    install_metadata(path.parent, "extras", plugin="extras")
    completed = run_cli(
        *("rec", "--data", "tiny", "--split", "first", "-m", "flat", "--metric", "worst"),
        *("--format", "json", *([] if installed else ["--plugin", path])),
        env=os.environ | ({"PYTHONPATH": str(path.parent)} if installed else {}),
    )
    assert completed.rows["flat"]["metrics"] == {"worst": 5 - 1.5}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "failed to import: ModuleNotFoundError"),
        ("def broken(:", "SyntaxError"),
        ("sys.exit(3)", "SystemExit"),
        ("@mm.hookimpl\ndef matchmark_recomenders(): ...", "did you mean 'matchmark_recommenders'"),
        ("def matchmark_splits(): ...", "lacks the @matchmark.hookimpl"),
        ("@mm.hookimpl\ndef matchmark_recommenders(config): ...", "config"),
        ("@mm.hookimpl\ndef matchmark_recommenders(): 1 / 0", "ZeroDivisionError"),
        ("@mm.hookimpl\ndef matchmark_recommenders(): return Sound", "must return a list"),
        ("@mm.hookimpl\ndef matchmark_recommenders(): return [Sound()]", "is not a class"),
        ("@mm.hookimpl\ndef matchmark_recommenders(): return [Sound]", "needs a name"),
        ("class Duplicate(Sound): name = 'baseline'", "'baseline' is registered by matchmark"),
    ],
)
def test_faulty_package_is_reported_and_others_load(tmp_path, monkeypatch, source, cause):
    module = f"broken_{tmp_path.name}"
    write_plugin(tmp_path / f"{module}.py", source)
    install_metadata(tmp_path, "aaa_broken", plugin=module)
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry([write_plugin(tmp_path / "valid.py", "class Valid(Sound): name = 'valid'")])

    models = registry.get_entries("model")

    [problem] = registry.problems
    assert problem.origin == "aaa_broken"
    assert cause in problem.cause
    assert models["baseline"].origin == "matchmark"
    assert "valid" in models


def test_missing_plugin_file_raises_input_error(tmp_path):
    with pytest.raises(mm.InputError, match=r"absent\.py"):
        Registry([tmp_path / "absent.py"])


def test_check_reports_failed_check_and_crash(tmp_path):
    source = """
class Unseeded(Sound):
    name = "unseeded"
    def fit(self, train, rng):
        self.mean = np.random.default_rng().random()

class Crashes(Sound):
    name = "crashes"
    def fit(self, train, rng):
        os._exit(9)
"""
    path = write_plugin(tmp_path / "models.py", source)
    completed = run_cli("plugins", "check", "unseeded", "crashes", "--plugin", path)
    assert completed.code == 1
    assert "same-seed: two fits with the same seed differ" in completed.out
    assert "exited with code 9" in completed.out
    assert run_cli("plugins", "check", "item-mean").code == 0


def test_new_plugin_rejects_non_empty_directory(tmp_path):
    (tmp_path / "notes.txt").write_text("models")
    with pytest.raises(mm.InputError, match="already exists"):
        mm.new_plugin("fresh", tmp_path)
