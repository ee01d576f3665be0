"""Atomic file writes, and validation of output paths."""

import os
import re
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from matchmark.errors import InputError

_RESULT_PREFIX = re.compile(rb'\{\s*"format": \d+,\s*"inputs": \[')


def cache_folder() -> Path:
    """Return the directory of cached tasks and downloads: `MATCHMARK_CACHE_DIR`, if it is set."""
    return Path(os.environ.get("MATCHMARK_CACHE_DIR") or platformdirs.user_cache_dir("matchmark"))


def expand_home(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (it never raises)


def shorten_path(path: str) -> str:
    """Make `path` relative to the working or home directory if possible, as results are shared."""
    for prefix, directory in ((".", Path.cwd()), ("~", expand_home("~"))):
        if Path(path).is_relative_to(directory):
            return f"{prefix}/{Path(path).relative_to(directory)}"
    return path


def walk_paths(root: Path) -> Iterator[Path]:
    """Yield `root` and its descendants, following symlinks but visiting each directory once."""
    yield root
    visited = set()
    for directory, subdirectories, files in os.walk(root, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited:
            subdirectories.clear()
        else:
            visited.add(real_path)
            subdirectories.sort()
            yield from (Path(directory, name) for name in (*subdirectories, *files))


def write_atomically(path: Path, content: bytes, private: bool = False) -> None:
    """Replace `path`, preserving its owner and mode. A `private` file gets mode 0600."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()
    old_stat = path.stat() if path.exists() and not private else None
    temporary_path = path.with_name(f".matchmark-{secrets.token_hex(6)}.tmp")
    try:
        temporary_path.touch(0o600 if old_stat or private else 0o666, exist_ok=False)
        temporary_path.write_bytes(content)
        if old_stat:
            for owner, group in ((-1, old_stat.st_gid), (old_stat.st_uid, -1)):
                with suppress(OSError):  # changing the owner requires root
                    os.chown(temporary_path, owner, group)
            temporary_path.chmod(stat.S_IMODE(old_stat.st_mode))
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def save_file(path: Path, content: str | bytes) -> None:
    path = expand_home(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"{path}: cannot write this file: {error.strerror}") from None


def validate_output_path(path: Path, *, inputs: Iterable[object] = ()) -> None:
    """Raise `InputError` if `path` is not writable, or resolves to or into one of `inputs`.

    Non-path inputs are ignored. An input directory may receive new files and updated results.
    """
    path = expand_home(path)
    existing = next(filter(Path.exists, (path, *path.absolute().parents)))
    if existing.is_dir() == (existing == path):
        kind = "a directory" if existing.is_dir() else "a file, not a directory"
        raise InputError(f"{path}: cannot write this file: {existing} is {kind}")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{path}: cannot write this file: {existing} is read-only")
    for source in inputs:
        if isinstance(source, str | Path) and _would_replace(path, expand_home(source)):
            raise InputError(f"{path}: this is one of the inputs ({source}); write to another file")


def _would_replace(output: Path, source: Path) -> bool:
    output = Path(os.path.realpath(output))
    if not output.is_file():  # an input may yet appear there; a device is never replaced
        return not output.exists() and str(output) == os.path.realpath(source)
    if os.path.isdir(source) and _is_result_file(output):  # noqa: PTH112 (it never raises)
        return False
    if output.is_relative_to(os.path.realpath(source)):
        return True
    return any(os.path.isfile(file) and output.samefile(file) for file in walk_paths(source))  # noqa: PTH113


def _is_result_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_RESULT_PREFIX.match(file.read(100)))
    return False
