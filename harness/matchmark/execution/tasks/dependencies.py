"""Fingerprints of the code that a task used, for cache invalidation.

A worker reports every package that it has imported, however late or indirectly.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_SITE_DIRECTORIES = {"site-packages", "dist-packages"}
_MAX_HASHED_BYTES = 2**24


class Dependency(NamedTuple):
    """A top-level package with its directory, or a single module with its file."""

    package: str
    path: str


def list_imported_packages() -> list[Dependency]:
    return sorted(
        Dependency(name, path)
        for name, module in list(sys.modules.items())
        if "." not in name and name not in sys.stdlib_module_names
        for path in _get_spec_paths(getattr(module, "__dict__", {}).get("__spec__"))
    )


class DependencyFingerprint(NamedTuple):
    """A dependency, a hash of its state, and its last change time in nanoseconds since 1970."""

    package: str
    path: str
    digest: str
    change_time: int = 0  # absent from some cache entries


type Fingerprints = list[DependencyFingerprint]


class FingerprintCache:
    def __init__(self) -> None:
        self._fingerprints: dict[Dependency, DependencyFingerprint] = {}

    def get(self, dependency: Dependency, *, refresh: bool = False) -> DependencyFingerprint:
        """With `refresh`, recompute the fingerprint of an editable package if it was modified."""
        cached = self._fingerprints.get(dependency)
        refresh = refresh and not is_installed(dependency.path)
        if not cached or (refresh and _is_modified_since(cached.path, cached.change_time)):
            self._fingerprints[dependency] = _compute_fingerprint(dependency)
        return self._fingerprints[dependency]

    def is_unchanged(self, recorded: Fingerprints) -> bool:
        return all(self.get(Dependency(f.package, f.path)).digest == f.digest for f in recorded)


def is_still_current(dependency: Dependency, imported_after: int) -> bool:
    """Whether a new import would load the same code as one made after time `imported_after`."""
    package, path = dependency
    has_moved = package != "__main__" and path not in (locate_package(package) or [path])
    return not has_moved and Path(path).exists() and not _is_modified_since(path, imported_after)


def locate_package(package: str) -> list[str]:
    """Return the paths from which a new process would import the top-level `package`."""
    specs = (finder.find_spec(package, None) for finder in sys.meta_path)
    return _get_spec_paths(next((spec for spec in specs if spec), None))


def compute_source_digest(package: str) -> str | None:
    """Hash the Python source of `package`, independently of the machine; None if it is absent."""
    files = [f for root in locate_package(package) for f in _walk_files(root) if f.endswith(".py")]
    hashes = sorted(hashlib.sha256(Path(file).read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(hashes)).hexdigest() if files else None


def _get_spec_paths(spec: Any) -> list[str]:
    if spec is None:
        return []
    return list(spec.submodule_search_locations or ([spec.origin] if spec.has_location else []))


def is_installed(path: str) -> bool:
    """Whether `path` is in a site directory, where files are not edited manually."""
    return not _SITE_DIRECTORIES.isdisjoint(Path(path).parts)


def _compute_fingerprint(dependency: Dependency) -> DependencyFingerprint:
    package, root = dependency
    hasher, change_time = hashlib.sha256(), 0
    releases = sorted(Path(root).parent.glob(f"{package}-*.dist-info/METADATA"))
    release_times = [(release, release.stat().st_mtime_ns) for release in releases]
    hasher.update(repr((locate_package(package), release_times)).encode())
    # Size and mtime identify an installed file; an editable file needs a content hash.
    is_editable = not is_installed(root)
    for file in _walk_files(root):
        try:
            stat = os.stat(file)  # noqa: PTH116 (thousands of paths)
            hash_content = is_editable and stat.st_size <= _MAX_HASHED_BYTES
            hasher.update(os.fsencode(f"{file}:{stat.st_size}:"))
            hasher.update(Path(file).read_bytes() if hash_content else b"%d" % stat.st_mtime_ns)
        except OSError:
            continue
        change_time = max(change_time, stat.st_ctime_ns)
    return DependencyFingerprint(package, root, hasher.hexdigest(), change_time)


def _is_modified_since(root: str, time_ns: int) -> bool:
    try:
        return any(os.stat(file).st_ctime_ns > time_ns for file in _walk_files(root))  # noqa: PTH116
    except OSError:
        return True


def _walk_files(root: str) -> Iterator[str]:
    if Path(root).is_file():
        yield root
    for directory, children, names in os.walk(root):
        children[:] = sorted(n for n in children if n != "__pycache__" and n[0] != ".")
        yield from (f"{directory}/{name}" for name in sorted(names) if name[0] != ".")
