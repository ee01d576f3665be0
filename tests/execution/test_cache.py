"""A rerun computes only uncached tasks, and never returns a stale result."""

import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest

from support import COMMAND, install_metadata, make_ratings_frame, run_cli, wait_until, write_plugin

COUNTING = """
@dataclass
class Counting(Sound):
    name = "counting"
    cacheable = True
    weight: str = os.environ["WORKSPACE"] + "/weight.txt"
    n: int = 0
    def fit(self, train, rng):
        from counting import helper
        import library
        directory = Path(os.environ["WORKSPACE"])
        with open(directory / "fit_count", "a") as log:
            log.write("x")
        while (directory / "fit_count").stat().st_size > 2 and (directory / "block").exists():
            time.sleep(0.1)
        weight = float(Path(self.weight).read_text())
        self.mean = 3.0 + helper.SHIFT + library.SHIFT + weight + rng.random() / 10
"""


class Workspace:
    def __init__(self, directory):
        self.directory, self.site = directory, directory / "site"
        write_plugin(self.site / "counting" / "__init__.py", COUNTING)
        install_metadata(self.site, "counting", plugin="counting")
        (self.site / "counting" / "helper.py").write_text("SHIFT = 0.0\n")
        (self.site / "library.py").write_text("SHIFT = 0.0\n")
        self.release = install_metadata(self.site, "library")
        (directory / "weight.txt").write_text("0.0")
        (directory / "fit_count").touch()
        make_ratings_frame().to_csv(directory / "ratings.csv", index=False)
        self.command = [
            "rec",
            "--data",
            directory / "ratings.csv",
            "--metric",
            "rmse",
            "-m",
            "counting",
        ]

    def run(self, *arguments):
        """Return the rows and the number of fit_count."""
        before = self.fit_count
        completed = run_cli(*self.command, "--format", "json", *arguments)
        assert completed.code == 0, completed.out
        return completed.rows, self.fit_count - before

    @property
    def fit_count(self):
        return (self.directory / "fit_count").stat().st_size

    def edit_file(self, name, old, new):
        path = self.directory / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKSPACE", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("MATCHMARK_CACHE_DIR", str(tmp_path / "cache"))
    return Workspace(tmp_path)


def get_metric_values(rows):
    return {spec: (row["metrics"], row["intervals"]) for spec, row in rows.items()}


def test_rerun_fits_only_uncached_tasks(workspace):
    (first, fit_count), (second, refit_count) = workspace.run(), workspace.run()
    assert (fit_count, refit_count) == (1, 0)
    assert get_metric_values(first) == get_metric_values(second)
    assert (first["counting"]["cached"], second["counting"]["cached"]) == (False, True)
    assert workspace.run("-m", "counting:n=1", "--repeats", "2")[1] == 3
    for change in (["--no-cache"], ["--seed", "1"], ["--metric", "mae"], ["--split", "last"]):
        assert workspace.run(*change)[1] == 1


def test_code_or_data_change_invalidates_only_dependent_entries(workspace):
    workspace.command += ["--repeats", "1"]  # a near tie would otherwise refit with five seeds
    previous, _ = workspace.run("-m", "item-mean")
    for change in [
        ("site/counting/__init__.py", "3.0 +", "3.25 +"),
        ("site/counting/helper.py", "0.0", "0.25"),
        ("site/library.py", "0.0", "0.25"),
        ("weight.txt", "0.0", "0.2"),
    ]:
        workspace.edit_file(*change)
        rows, fit_count = workspace.run("-m", "item-mean")
        assert (fit_count, rows["item-mean"]["cached"]) == (1, True), change
        assert rows["counting"]["metrics"] != previous["counting"]["metrics"]
        previous = rows
    workspace.release.rename(workspace.site / "library-2.0.dist-info")
    assert workspace.run()[1] == 1
    workspace.edit_file("ratings.csv", ",3.0,", ",4.0,")
    assert workspace.run()[1] == 1


def test_edit_of_plugin_file_or_sibling_module_invalidates_entry(workspace):
    source = "class One(Sound):\n name = 'one'\n cacheable = True\n"
    source += " def fit(s, *_):\n  import sibling\n  s.mean = sibling.X + 1"
    path = write_plugin(workspace.directory / "one.py", source)
    (workspace.directory / "sibling.py").write_text("X = 1")

    def run_row():
        return workspace.run("--plugin", path, "-m", "one")[0]["one"]

    errors = [run_row()["metrics"]["rmse"]]
    assert run_row()["cached"]
    for change in [("one.py", "X + 1", "X + 2"), ("sibling.py", "1", "1.25")]:
        workspace.edit_file(*change)
        errors.append(run_row()["metrics"]["rmse"])
    assert len(set(errors)) == 3


EXTERNAL_READERS = """
import sqlite3
from pyarrow import parquet
from matchmark_recommenders.averages import GlobalMean

WORKSPACE, LEVEL = os.environ["WORKSPACE"], float(os.environ["LEVEL"])

@mm.kernel
def get_level():
    return LEVEL

def define_reader(name, read):
    fit = lambda self, train, rng: setattr(self, "mean", read())
    globals()[name] = type(name, (Sound,), {"name": name, "fit": fit, "__module__": __name__})

define_reader("arrow", lambda: parquet.read_table(f"{WORKSPACE}/w.parquet")["w"][0].as_py())
database_path, QUERY = f"{WORKSPACE}/w.db", "select w from t"
define_reader("sqlite", lambda: sqlite3.connect(database_path).execute(QUERY).fetchone()[0])
define_reader("mapped", lambda: np.memmap(f"{WORKSPACE}/w.bin", np.float64)[0])
define_reader("environment", lambda: LEVEL)
define_reader("kernel", get_level)

class Derived(GlobalMean):
    name = "derived"
    def fit(self, train, rng):
        super().fit(train.with_values(np.full(len(train), LEVEL)), rng)

@mm.hookimpl(specname="matchmark_recommenders")
def list_derived():
    return [Derived]
"""


def test_non_cacheable_plugin_is_always_recomputed(workspace, monkeypatch):
    command = [
        "--plugin",
        write_plugin(workspace.directory / "external_readers.py", EXTERNAL_READERS),
    ]
    specs = ["arrow", "sqlite", "mapped", "environment", "kernel", "derived"]
    command += [argument for spec in specs for argument in ("-m", spec)]
    test_set = pd.DataFrame({"user": ["u0", "u1"], "item": "new", "rating": 5.0, "time": 2 * 10**9})
    test_set.to_csv(workspace.directory / "test.csv", index=False)
    for level in (4.0, 2.0):
        monkeypatch.setenv("LEVEL", str(level))
        weights = pd.DataFrame({"w": [level]})
        weights.to_parquet(workspace.directory / "w.parquet")
        weights.to_numpy().tofile(workspace.directory / "w.bin")
        with closing(sqlite3.connect(workspace.directory / "w.db")) as database:
            weights.to_sql("t", database, if_exists="replace")
        rows, _ = workspace.run(*command, "--test", workspace.directory / "test.csv", "--jobs", "1")
        assert {spec: rows[spec]["metrics"]["rmse"] for spec in specs} == dict.fromkeys(
            specs, 5 - level
        )
    assert rows["counting"]["cached"]


def test_result_is_not_cached_if_input_file_changes_during_task(workspace):
    source = "@dataclass\nclass Edits(Sound):\n name = 'edits'\n cacheable = True\n file: Path\n"
    source += " def fit(s, *_):\n  s.file.write_text('new')\n  s.mean = 3"
    command = ["--plugin", write_plugin(workspace.directory / "edits.py", source)]
    for _ in range(2):
        (input_file := workspace.directory / "named.txt").write_text("old")
        spec = f"edits:file={input_file}"
        assert not workspace.run(*command, "-m", spec)[0][spec]["cached"]


def test_killed_run_resumes_with_identical_result(workspace):
    (workspace.directory / "block").touch()
    five_folds = ["--split", "kfold", "--jobs", "1"]
    with subprocess.Popen([*COMMAND, *workspace.command, *five_folds]) as run:
        wait_until(
            lambda: (
                len(list(workspace.directory.glob("cache/tasks/[!.]*"))) == 2
                and workspace.fit_count == 3
            )
        )
        run.kill()
    (workspace.directory / "block").unlink()

    resumed, fit_count = workspace.run(*five_folds)

    assert fit_count == 3
    assert get_metric_values(resumed) == get_metric_values(
        workspace.run(*five_folds, "--no-cache")[0]
    )


def test_cache_tolerates_concurrent_runs_corruption_and_unwritable_directory(
    workspace, monkeypatch
):
    with ThreadPoolExecutor() as pool:
        first, second = (
            get_metric_values(rows) for rows, _ in pool.map(lambda _: workspace.run(), range(2))
        )
    assert first == second

    [entry] = (workspace.directory / "cache" / "tasks").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b'"rmse": ', b'"rmse": 1', 1))
    rows, fit_count = workspace.run()
    assert (get_metric_values(rows), fit_count) == (first, 1)

    monkeypatch.setenv("MATCHMARK_CACHE_DIR", os.devnull)  # not a directory, even for root
    assert get_metric_values(workspace.run()[0]) == first
