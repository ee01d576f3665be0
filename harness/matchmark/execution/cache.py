"""The disk cache of task results. Any error in an entry or the directory is a cache miss."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from matchmark._util.files import cache_folder, write_atomically
from matchmark._util.memory import parse_size
from matchmark.errors import InputError
from matchmark.execution.tasks import codec
from matchmark.execution.tasks.dependencies import DependencyFingerprint, Fingerprints

_LIMIT_VARIABLE, _DEFAULT_LIMIT = "MATCHMARK_CACHE_LIMIT", "2GB"
_FRACTION_AFTER_PRUNING = 0.9
_BLOCK_SIZE = 4096
# The user chooses the directory, so files with other names are never removed.
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}|\.matchmark-[0-9a-f]+\.tmp")


class CacheEntry(NamedTuple):
    last_used: int
    size: int
    path: str


def get_task_directory() -> Path:
    return cache_folder() / "tasks"


def get_size_limit() -> int:
    text = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT
    try:
        return parse_size(text)
    except ValueError as error:
        raise InputError(f"{_LIMIT_VARIABLE}={text}: {error}") from None


def list_entries(directory: Path) -> list[CacheEntry]:
    """List the entries of `directory`, least recently used first."""
    listing = []
    with suppress(OSError), os.scandir(directory) as files:
        for file in files:
            with suppress(OSError):  # another run may be pruning
                if _ENTRY_NAME.fullmatch(file.name):
                    size = _round_to_blocks((stat := file.stat()).st_size)
                    listing.append(CacheEntry(stat.st_mtime_ns, size, file.path))
    return sorted(listing)


def prune_entries(directory: Path, max_bytes: float) -> int:
    """Evict least recently used entries down to `max_bytes`, and return the remaining bytes."""
    candidates = list_entries(directory)
    size = sum(entry.size for entry in candidates)
    for entry in candidates:
        if size <= max_bytes:
            break
        Path(entry.path).unlink(missing_ok=True)
        size -= entry.size
    return size


class TaskCache:
    """One file per entry: a checksum of the key and the content, a newline, and the content.

    Entries can contain ratings, so only their owner may read them.
    """

    def __init__(self, directory: Path, is_unchanged: Callable[[Fingerprints], bool]) -> None:
        self._directory, self._is_unchanged, self._limit = directory, is_unchanged, get_size_limit()
        self._size: int | None = None

    def get(self, key: str) -> tuple[Any] | None:
        """Return `(value,)` if the entry is intact and its dependencies are unchanged."""
        try:
            checksum, _, content = (self._directory / key).read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != _compute_checksum(key, content):
            return None
        with suppress(OSError):
            os.utime(self._directory / key)
        value, dependencies = codec.decode(content)
        fingerprints = [DependencyFingerprint(*fields) for fields in dependencies]
        return (value,) if self._is_unchanged(fingerprints) else None

    def put(self, key: str, value: Any, dependencies: Fingerprints) -> None:
        content = codec.encode((value, dependencies))
        content = _compute_checksum(key, content) + b"\n" + content
        size, capacity = _round_to_blocks(len(content)), _FRACTION_AFTER_PRUNING * self._limit
        with suppress(OSError):
            if self._size is None:
                self._directory.mkdir(parents=True, exist_ok=True)
                self._directory.chmod(0o700)
                self._size = prune_entries(self._directory, self._limit)
            if size <= capacity:
                if self._size + size > self._limit:
                    self._size = prune_entries(self._directory, capacity - size)
                write_atomically(self._directory / key, content, private=True)
                self._size += size


def _round_to_blocks(size: int) -> int:
    return -(-size // _BLOCK_SIZE) * _BLOCK_SIZE


def _compute_checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).hexdigest().encode()
