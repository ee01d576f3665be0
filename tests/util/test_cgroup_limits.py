"""cgroup memory and CPU limits, read from a fake cgroup file system."""

import builtins
import os
import re
from types import SimpleNamespace

import psutil
import pytest

import matchmark as mm
from matchmark._util import memory, threads
from matchmark_recommenders.linear.ease import Ease

GB = 2**30
UNLIMITED_V1 = 9223372036854771712


def make_v2_files(group, limit, used=0):
    stat = f"anon {used - used // 4}\nfile {GB}\nshmem {used // 4}\n"
    return {f"{group}/memory.max": limit, f"{group}/memory.stat": stat}


def make_v1_files(group, limit, used=0):
    stat = f"rss 0\ntotal_cache {GB}\ntotal_rss {used - used // 4}\ntotal_shmem {used // 4}\n"
    return {f"memory/{group}/memory.limit_in_bytes": limit, f"memory/{group}/memory.stat": stat}


@pytest.fixture
def write_cgroup_files(tmp_path, monkeypatch):
    """Return a function that writes cgroup files, on a machine with 48 of 64 GB available."""
    machine = SimpleNamespace(available=48 * GB, total=64 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "membership")

    def write_cgroup_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))

    return write_cgroup_files


@pytest.mark.parametrize(
    ("membership", "files", "available", "total"),
    [
        ("0::/", make_v2_files(".", 4 * GB, GB), 3, 4),
        ("0::/a/b", make_v2_files("a/b", "max") | make_v2_files("a", 4 * GB, GB), 3, 4),
        ("0::/a/b", make_v2_files("a/b", 4 * GB, GB) | make_v2_files("a", 8 * GB, 7 * GB), 1, 4),
        ("0::/a", make_v2_files("a", "max") | make_v2_files("other", GB), 48, 64),
        ("4:memory:/docker/unseen\n1:cpu:/\n0::/", make_v1_files(".", 4 * GB, GB), 3, 4),
        (
            "4:memory:/a/b",
            make_v1_files("a/b", UNLIMITED_V1) | make_v1_files("a", 2 * GB, GB),
            1,
            2,
        ),
        ("4:memory:/a", make_v1_files("a", UNLIMITED_V1), 48, 64),
        ("0::/", {"memory.max": 4 * GB}, 4, 4),
        (None, {}, 48, 64),
    ],
)
def test_lowest_memory_limit_applies(write_cgroup_files, membership, files, available, total):
    write_cgroup_files(files | ({"membership": membership} if membership else {}))
    assert memory.get_available_memory() == (available * GB, total * GB)
    assert mm.memory_limit() == total * GB


def test_ease_respects_container_memory_limit(write_cgroup_files):
    data = SimpleNamespace(n_users=2**15, n_items=2**15)  # 4 GB of float32
    assert Ease(max_gb=8).unsuited(data) is None
    write_cgroup_files({"membership": "0::/", **make_v2_files(".", 2 * GB)})
    assert re.search("4 GB.* 2 GB", Ease(max_gb=8).unsuited(data))


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}, 1),
    ],
)
def test_core_count_respects_cpu_quota(write_cgroup_files, tmp_path, monkeypatch, files, cores):
    def redirect_paths(function):
        def call(path, *arguments, **keywords):
            if isinstance(path, str):
                path = path.replace("/sys/fs/cgroup", str(tmp_path))
            return function(path, *arguments, **keywords)

        return call

    write_cgroup_files(files)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(os.path, "exists", redirect_paths(os.path.exists))
    monkeypatch.setattr(builtins, "open", redirect_paths(open))
    assert threads.count_usable_cores.__wrapped__() == cores
