"""An exception from a plugin in the main process exits with code 2 and its source location."""

import pytest
from click.testing import CliRunner

from matchmark.cli import cli
from support import write_plugin

PLUGIN = """
def raise_error(*_):
    raise KeyError("oops")

class Data(mm.DataSource):
    name = "broken"
    load = fetch = status = raise_error

class Exits(mm.DataSource):
    name = "exits"
    def load(self):
        sys.exit(1)

class Basis(mm.RatingMetric):
    name, higher_is_better, basis = "basis", False, raise_error
    def measure(self, scored):
        return 0.0

class Direction(Basis):
    name, higher_is_better = "direction", property(raise_error)

class Validation(mm.Split):
    name, for_validation = "validation", raise_error
    def test_masks(self, events, rng):
        yield rng.random(len(events)) < 0.2

class Times(Validation):
    name, needs_times = "times", property(raise_error)

class Ranks(Sound):
    name, rank_only = "ranks", property(raise_error)

class Learner(mm.CtrLearner):
    name, estimate, uses_true_rates = "rates", raise_error, property(raise_error)

class Build(mm.AdInstance):
    name, build = "build", raise_error

matchmark_datasets = mm.hookimpl(lambda: [Data, Exits])
matchmark_metrics = mm.hookimpl(lambda: [Basis, Direction])
matchmark_splits = mm.hookimpl(lambda: [Validation, Times])
matchmark_ctr_learners = mm.hookimpl(lambda: [Learner])
matchmark_ad_instances = mm.hookimpl(lambda: [Build])
"""


@pytest.mark.parametrize(
    "command",
    [
        "data list",
        "data fetch broken",
        "data describe broken",
        "data describe exits",
        "rec --data broken",
        "rec --data broken --out result.json",
        "rec -m global-mean --metric basis",
        "rec -m global-mean --metric direction",
        "rec -m global-mean --split times",
        "rec -m ranks",
        "tune -m baseline --split validation",
        "ads --ctr rates",
        "ads --instance build",
    ],
)
def test_plugin_exception_reports_source_location(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plugin = write_plugin(tmp_path / "faulty.py", PLUGIN)
    completed = CliRunner().invoke(cli, [*command.split(), "--plugin", str(plugin)])
    assert completed.exit_code == 2, completed.exception
    assert "(faulty.py, line " in completed.stderr


def test_check_fetches_only_explicitly_named_data_source(tmp_path):
    source = f"""
class Remote(mm.DataSource):
    name = "remote"
    def fetch(self):
        Path({str(tmp_path / "fetched")!r}).touch()
    def load(self):
        self.fetch()

@dataclass
class Local(Remote):
    name = "local"
    path: Path

matchmark_datasets = mm.hookimpl(lambda: [Remote, Local])
"""
    plugin = str(write_plugin(tmp_path / "remote.py", source))
    for name, is_named in [(plugin, False), ("remote", True)]:
        completed = CliRunner().invoke(cli, ["plugins", "check", name, "--plugin", plugin])
        assert "dataset remote" in completed.stdout
        assert (completed.exit_code, (tmp_path / "fetched").exists()) == (int(is_named), is_named)
