"""Serializing a task's call for a worker, with its plugin files and its cache key."""

import copy
import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from matchmark._util.arrays import compute_digest
from matchmark._util.files import expand_home, walk_paths
from matchmark._util.references import get_package_name
from matchmark.errors import SpecError, describe_exception
from matchmark.execution.tasks.dependencies import locate_package
from matchmark.execution.tasks.pickling import dump_by_value
from matchmark.execution.tasks.task import Task
from matchmark.plugin.component import Component, find_possible_paths, is_cacheable
from matchmark.plugin.one_file import PluginFile

_MAX_PATH_COUNT = 10_000
"""Bounds the hashing when a parameter such as `separator=/` names a directory by accident."""


@dataclass(frozen=True)
class Call:
    """A function and its arguments, serialized for another process."""

    load: Callable[[], Any]
    """Returns the function and a new copy of its arguments and keywords."""
    files: tuple[PluginFile, ...]
    packages: frozenset[str]
    """The top-level modules that define the plugin classes in it."""
    key: str | None
    """The cache key; None if the result must not be cached."""
    file_digests: Mapping[str, str | None]
    """Each parameter value that may be a path, with the file digest that the key includes."""

    def run(self, data: Any) -> Any:
        for file in self.files:
            file.load()
            file.make_importable()
        function, arguments, keywords = self.load()
        return function(data, *arguments, **keywords)


class _Description:
    """A canonical string for a value, and the modules that define its classes and functions."""

    def __init__(self, value: Any) -> None:
        self.modules: set[str] = set()
        self.components: list[Component | type[Component]] = []
        self.is_opaque = False  # True if the string is incomplete, and so unusable as a key
        self._ancestors: set[int] = set()
        self.text = self._describe_value(value)

    def _describe_value(self, value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float | PurePath | np.generic):
            return repr(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return compute_digest(value)
        if issubclass(value if inspect.isclass(value) else type(value), Component):
            self.components.append(value)
        if inspect.isclass(value) or inspect.isfunction(value):
            self.modules.add(value.__module__)
            self.is_opaque |= "<" in value.__qualname__  # a closure's values are not visible
            return f"{value.__module__}.{value.__qualname__}"

        members: Iterable[Any] = ()
        if id(value) in self._ancestors:
            self.is_opaque = True
        elif isinstance(value, Mapping):
            members = value.items()
        elif isinstance(value, list | tuple | range):
            members = value
        elif isinstance(value, Enum):
            members = [value.name]
        elif isinstance(value, Component) or is_dataclass(value):
            members = [object.__getstate__(value)]
        else:
            self.is_opaque = True
        self._ancestors.add(id(value))
        member_text = ",".join(map(self._describe_value, members))
        self._ancestors.discard(id(value))
        return f"{self._describe_value(type(value))}({member_text})"


class FileDigestCache:
    """Digests of the files and directories that specs name. A file is reread only if modified."""

    def __init__(self) -> None:
        self._digests: dict[tuple[int, ...], str] = {}

    def hash_path(self, name: str) -> str | None:
        """Hash the contents of path `name`; "" if it is absent, None if it cannot be hashed."""
        if not os.path.exists(root := expand_home(name)):  # noqa: PTH110 (it never raises)
            return ""
        paths = list(islice(walk_paths(root), _MAX_PATH_COUNT))
        try:
            if len(paths) == _MAX_PATH_COUNT or not all(p.is_file() or p.is_dir() for p in paths):
                return None
            entries = (f"{p.relative_to(root)}:{self._hash_file(p)}" for p in sorted(paths))
            return compute_digest(*entries)
        except OSError:
            return None

    def _hash_file(self, path: Path) -> str:
        if path.is_dir():
            return ""
        stat = path.stat()
        signature = stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns
        if signature not in self._digests:
            with path.open("rb") as file:
                self._digests[signature] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._digests[signature]


def prepare_call(
    task: Task[Any], hashes: FileDigestCache, *, cacheable: bool, in_process: bool = False
) -> Call:
    """Pickle `task`. Code that a worker cannot import is pickled by value."""
    call = (task.function, task.arguments, task.keywords)
    try:
        description = _Description(call)
        files = tuple(filter(None, map(PluginFile.from_module, sorted(description.modules))))
        modules = description.modules - {file.module_name for file in files}
        packages = {name: name.partition(".")[0] for name in modules if name in sys.modules}
        absent = {package for package in set(packages.values()) if not _is_importable(package)}
        by_value = [sys.modules[name] for name, package in packages.items() if package in absent]
        load: Callable[[], Any] = partial(copy.deepcopy, call)
        if not in_process:  # unpickling here would replace the methods of a script's classes
            load = partial(pickle.loads, dump_by_value(call, by_value))
    except Exception as error:
        cause = describe_exception(error)
        raise SpecError(f"{task.label} cannot be sent to a worker: {cause}") from error

    cacheable = cacheable and not by_value and not description.is_opaque
    cacheable = cacheable and all(map(is_cacheable, description.components))
    names = sorted(set(find_possible_paths(description.components)))
    digests = {name: hashes.hash_path(name) if cacheable else None for name in names}
    key = None
    if cacheable and None not in digests.values():
        code = description.text, repr(digests), *(repr(file.source) for file in files)
        key = compute_digest(sys.version, task.data.digest, *code)
    plugin_packages = frozenset(map(get_package_name, description.components))
    return Call(load, files, plugin_packages, key, digests)


def _is_importable(name: str) -> bool:
    return name != "__main__" and (name in sys.stdlib_module_names or bool(locate_package(name)))
