"""The cache directory's permissions, size limit and eviction."""

import json
import os

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.cli import cli
from matchmark.execution.cache import TaskCache, list_entries
from support import make_ratings_frame

KEYS = [f"{number:064x}" for number in range(12)]


@pytest.fixture
def task_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MATCHMARK_CACHE_DIR", str(tmp_path))
    (tmp_path / "tasks").mkdir(0o755)
    return tmp_path / "tasks"


def test_entries_are_readable_only_by_owner(task_directory):
    mm.recommend("baseline", data=make_ratings_frame(), user="u1", explain=True)
    paths = [task_directory, *task_directory.iterdir()]
    assert len(paths) > 1 and not any(path.stat().st_mode & 0o077 for path in paths)


def test_least_recently_used_entries_are_evicted(task_directory, monkeypatch):
    monkeypatch.setenv("MATCHMARK_CACHE_LIMIT", "40KB")  # ten entries of one block
    cache = TaskCache(task_directory, lambda _: True)
    for age, key in enumerate(KEYS[:10]):
        cache.put(key, age, [])
        os.utime(task_directory / key, (age, age))
    assert cache.get(KEYS[0]) == (0,)
    cache.put(KEYS[10], 10, [])
    assert [key for key in KEYS[:11] if cache.get(key) is None] == KEYS[1:3]


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.integers(0, 70_000)), max_size=20))
def test_cache_size_never_exceeds_limit(tmp_path_factory, writes):
    directory = tmp_path_factory.mktemp("tasks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MATCHMARK_CACHE_LIMIT", "64KB")
        cache = TaskCache(directory, lambda _: True)
    for key, size in writes:
        cache.put(key, "x" * size, [])
        assert sum(file.stat().st_size for file in directory.iterdir()) <= 2**16
        assert size > 50_000 or cache.get(key) == ("x" * size,)


def test_info_and_clear_ignore_unrelated_files(task_directory):
    for key in KEYS[:3]:
        TaskCache(task_directory, lambda _: True).put(key, 1, [])
    (task_directory / "unrelated.txt").write_text("mine")
    info = json.loads(CliRunner().invoke(cli, "cache info --format json").output)
    assert (info["folder"], info["tasks"], info["limit"]) == (str(task_directory.parent), 3, 2**31)
    assert "tasks      3, " in CliRunner().invoke(cli, "cache info").output
    assert CliRunner().invoke(cli, "cache clear").output == "removed 3 finished tasks\n"
    assert ([file.name for file in task_directory.iterdir()], list_entries(task_directory)) == (
        ["unrelated.txt"],
        [],
    )


def test_invalid_limit_error_names_variable(task_directory, monkeypatch):
    monkeypatch.setenv("MATCHMARK_CACHE_LIMIT", "lots")
    with pytest.raises(mm.InputError, match="MATCHMARK_CACHE_LIMIT=lots: expected a size"):
        mm.cache_info()
