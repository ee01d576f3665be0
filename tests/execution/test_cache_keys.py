"""Which tasks get a cache key, and which inputs the key depends on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pytest

import matchmark as mm
from matchmark.execution.tasks.calls import FileDigestCache, prepare_call
from matchmark.execution.tasks.task import SharedData, Task
from matchmark.plugin.component import Component, is_cacheable
from matchmark.plugin.registry import Registry
from matchmark_recommenders.averages import GlobalMean
from matchmark_recommenders.hybrid import Hybrid


@dataclass
class Cacheable(Component):
    cacheable = True
    source: Any = None
    side: Literal["users", "items"] = "users"


class SamePackageSubclass(Cacheable):
    pass


class OtherPackageSubclass(GlobalMean):
    pass


class NonCacheableMetric(mm.RatingMetric):
    higher_is_better = True

    def measure(self, scored):
        return 0.0


@pytest.fixture(autouse=True)
def _patch_importable(monkeypatch):
    """pytest imports this module under a name that a worker cannot import."""
    monkeypatch.setattr("matchmark.execution.tasks.calls._is_importable", lambda module: True)


def compute_key(**arguments):
    return prepare_call(
        Task("", SharedData("", tuple), mm.threads, **arguments), FileDigestCache(), cacheable=True
    ).key


@pytest.mark.parametrize("kind", ["model", "metric", "policy", "ctr", "instance"])
def test_bundled_components_are_cacheable(kind):
    bundled = [e.cls for e in Registry().get_entries(kind).values() if e.origin == "matchmark"]
    assert bundled
    assert [cls for cls in bundled if not is_cacheable(cls)] == []


def test_key_requires_cacheable_declared_in_each_component_package():
    assert compute_key(model=Hybrid([GlobalMean()]), metrics={"m": SamePackageSubclass()})
    assert compute_key(model=OtherPackageSubclass()) is None
    assert compute_key(model=Hybrid([Hybrid([OtherPackageSubclass()])])) is None
    assert compute_key(model=GlobalMean(), metrics={"m": NonCacheableMetric()}) is None
    assert compute_key(model=Cacheable(OtherPackageSubclass)) is None


@pytest.mark.parametrize("source", ["w/deep/file", Path("w/deep/file"), "w", "~/w", ["link"]])
def test_key_depends_on_content_of_path_parameters(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("link").symlink_to("w")
    model, file = Hybrid([Cacheable(source)]), Path("w/deep/file")
    keys = [compute_key(model=model)]
    file.parent.mkdir(parents=True)
    for content in ("1", "2", "1"):
        file.write_text(content)
        os.utime(file, (0, 0))
        keys.append(compute_key(model=model))
    assert all(keys)
    assert len(set(keys)) == 3
    assert keys[1] == keys[3]


def test_key_ignores_literals_and_is_none_for_unhashable_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original_key = compute_key(model=Cacheable())
    os.mkfifo("users")
    assert compute_key(model=Cacheable()) == original_key
    assert compute_key(model=Cacheable("users")) is None
    assert compute_key(model=Cacheable("no\0path" * 1000))
