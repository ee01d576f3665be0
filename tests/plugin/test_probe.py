"""A plugin that crashes or hangs while loading is skipped, and the others load."""

from types import SimpleNamespace

import psutil
import pytest

import matchmark as mm
from matchmark.plugin import probe
from matchmark.plugin.registry import Registry
from support import install_metadata, run_cli, write_plugin

VALID = "class Valid(Sound): name = 'valid'\n"
HOOK = "@mm.hookimpl\ndef matchmark_splits(): "


def collect_problems(*files):
    messages = []
    Registry(files, messages.append)
    return messages


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("ctypes.string_at(0)", "import crashed: the process was killed by signal 11"),
        (HOOK + "os._exit(0)", "matchmark_splits crashed: the process exited with code 0"),
        ("os.fork() and os._exit(4)\ntime.sleep(600)", "the process exited with code 4"),
    ],
)
def test_crashing_package_is_reported_and_skipped(tmp_path, monkeypatch, capsys, source, cause):
    write_plugin(tmp_path / "fatal.py", VALID + source)
    install_metadata(tmp_path, "fatal", plugin="fatal")
    monkeypatch.syspath_prepend(tmp_path)
    names = set(mm.list_plugins()["name"])
    assert ("baseline" in names, "valid" in names) == (True, False)
    stderr = capsys.readouterr().err
    assert stderr.startswith("matchmark: plugin fatal: ")
    assert cause in stderr


def test_hanging_import_is_killed_and_fault_is_cached(tmp_path, monkeypatch, ratings_file):
    (log := tmp_path / "pids").touch()
    clock = SimpleNamespace(monotonic=lambda: 100 * log.stat().st_size)  # jumps after the import
    monkeypatch.setattr(probe, "time", clock)
    plugin = tmp_path / "hangs.py"
    plugin.write_text(
        f"import os\nprint(os.getpid(), file=open({str(log)!r}, 'a'), flush=True)\nwhile True: pass"
    )
    result = mm.run_rec(
        data=ratings_file, model="item-mean", metric="mae", plugin=plugin, timeout=30
    )
    [warning] = result.warnings
    assert warning.startswith(f"plugin {plugin}: import ")
    assert "timeout of 30 s" in warning
    assert Registry([plugin]).problems
    [pid] = map(int, log.read_text().split())
    assert not psutil.pid_exists(pid)


def test_valid_plugin_is_reprobed_only_when_dependency_changes(tmp_path):
    log, helper = tmp_path / "imports", tmp_path / "probed_helper.py"
    helper.write_text("")
    plugin = write_plugin(
        tmp_path / "a.py", f"import probed_helper\nopen({str(log)!r}, 'a').write('x')"
    )
    assert collect_problems(plugin) == collect_problems(plugin) == []
    assert log.read_text() == "xx"  # once in the child, and once here
    helper.write_text("import os; os._exit(3)")
    assert "exited with code 3" in collect_problems(plugin)[0]
    helper.write_text("")
    assert collect_problems(plugin) == []


def test_bundled_plugins_are_not_probed(monkeypatch):
    monkeypatch.delattr(probe, "probe_plugin")
    assert collect_problems() == []


def test_check_fails_for_crashing_file(tmp_path):
    (plugin := tmp_path / "fatal.py").write_text("import os; os._exit(0)")
    completed = run_cli("plugins", "check", plugin, "--plugin", plugin)
    assert completed.code == 1
    assert "loads: import crashed" in completed.out
