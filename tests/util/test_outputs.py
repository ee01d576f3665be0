"""An output path must not overwrite an input."""

import shutil
from pathlib import Path

import pytest

import matchmark as mm
from matchmark._util.files import validate_output_path
from support import ROOT, make_ratings_frame, write_plugin

PLUGIN = """
@dataclass
class Weighted(Sound):
    name = "weighted"
    file: str = ""

@dataclass
class Archived(mm.DataSource):
    name = "archived"
    def fetch(self):
        return Path("archive.zip")
    def load(self):
        return mm.read_dataset("data")

@mm.hookimpl
def matchmark_datasets():
    return [Archived]
"""


@pytest.fixture(autouse=True)
def _create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("data").mkdir()
    make_ratings_frame().to_csv("data/ratings.csv", index=False)
    Path("symlink").symlink_to("data")
    Path("hard.csv").hardlink_to("data/ratings.csv")
    Path("linked").mkdir()
    Path("linked/ratings.csv").symlink_to("../data/ratings.csv")
    write_plugin(tmp_path / "models.py", PLUGIN)
    for name in ("weights", "archive.zip", "helper.py"):
        Path(name).write_text("original")
    Path("run.toml").write_text('data = "data"\nout = "run.toml"')
    shutil.copy(ROOT / "results" / "ads.json", "result.json")


def read_files():
    return {
        file: file.read_bytes()
        for file in Path().rglob("*")
        if file.is_file() and ".cache" not in file.parts
    }


def run_with_output(out, **options):
    defaults = {"data": "data", "model": "global-mean", "metric": "rmse", "plugin": "models.py"}
    return mm.run_rec(out=out, **defaults | options)


@pytest.mark.parametrize("source", ["data", "~/data", "symlink", "linked", "data/ratings.csv"])
@pytest.mark.parametrize(
    "out", ["~/data/ratings.csv", "symlink/ratings.csv", "hard.csv", "new/../data/ratings.csv"]
)
def test_input_is_detected_through_links_and_relative_paths(source, out):
    with pytest.raises(mm.InputError, match="one of the inputs"):
        validate_output_path(Path(out), inputs=[source])


COMMANDS = {
    "in the data directory": lambda: run_with_output("data/ratings.csv"),
    "plugin": lambda: run_with_output("models.py"),
    "plugin's sibling module": lambda: run_with_output("helper.py"),
    "in a spec": lambda: run_with_output("weights", model="weighted:file=weights"),
    "in a member": lambda: run_with_output(
        "weights", model="hybrid:members=[weighted(file=weights)]"
    ),
    "in a sweep": lambda: run_with_output("weights", model="weighted", sweep={"file": ["weights"]}),
    "download": lambda: run_with_output("archive.zip", data="archived"),
    "experiment": lambda: mm.run("run.toml"),
    "html": lambda: mm.report("result.json", html="~/result.json"),
    "junit": lambda: mm.compare("result.json", "result.json", junit="symlink/../result.json"),
    "worst case's plugin": lambda: mm.worst_case("greedy", plugin="models.py", out="models.py"),
    "worst case's files": lambda: mm.worst_case("greedy", save="saved", out="saved/bids.csv"),
}


@pytest.mark.parametrize("case", COMMANDS)
def test_command_rejects_overwriting_input_and_modifies_no_file(case):
    before = read_files()
    with pytest.raises(mm.InputError, match="one of the inputs"):
        COMMANDS[case]()
    assert read_files() == before


def test_result_in_data_directory_can_be_overwritten():
    for seed in (1, 2):
        run_with_output("~/data/result.json", seed=seed)
        assert mm.Result.load("data/result.json").seed == seed
