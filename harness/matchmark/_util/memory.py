"""Available memory on the machine or in its container, and memory sizes as text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import psutil

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_UNIT_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """Return the total memory in bytes: the machine's, or its container's limit if lower."""
    return get_available_memory()[1]


def get_available_memory() -> tuple[int, int]:
    """Return the available and the total memory, in bytes."""
    machine = psutil.virtual_memory()
    available, total = machine.available, machine.total
    for file, keys in _iterate_limit_files():
        with suppress(OSError, ValueError):  # the cgroup is absent, or its limit is "max"
            if (limit := int(file.read_text())) < machine.total:
                available, total = min(available, limit), min(total, limit)
                usage = dict(map(str.split, file.with_name("memory.stat").read_text().splitlines()))
                available = min(available, limit - sum(int(usage.get(key, 0)) for key in keys))
    return available, total


def _iterate_limit_files() -> Iterator[tuple[Path, tuple[str, str]]]:
    """Yield the limit file of each enclosing cgroup, and its keys for unreclaimable memory."""
    with suppress(OSError):  # not Linux
        for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            leaf = Path(path.lstrip("/"))
            for group in (leaf, *leaf.parents):
                if not controllers:
                    yield _CGROUP_ROOT / group / "memory.max", ("anon", "shmem")
                elif "memory" in controllers.split(","):
                    file = _CGROUP_ROOT / controllers / group / "memory.limit_in_bytes"
                    yield file, ("total_rss", "total_shmem")


def format_bytes(count: float) -> str:
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.0f} MB"


def parse_size(value: Any) -> Any:
    """Convert a string such as `2GB` to bytes. Any other type of `value` is returned unchanged."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?b?|b)", value.strip().lower())
    if not match:
        raise ValueError("expected a size with a unit, such as 500MB or 2GB")
    return int(float(match[1]) * _UNIT_BYTES[match[2] or ""])
