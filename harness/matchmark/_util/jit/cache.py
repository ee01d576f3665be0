"""numba's disk cache, keyed by a kernel's fingerprint instead of its file's modification time.

This needs numba's private interface. If that changes, `kernel` falls back to `cache=True`.
"""

import fcntl
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.sigutils import normalize_signature

from matchmark._util.files import cache_folder
from matchmark._util.jit.fingerprint import Fingerprint

_MAX_VERSIONS = 16
_LOCK_TIMEOUT_SECONDS, _POLL_SECONDS = 20.0, 0.01  # the lock's holder may be suspended
_UserLocator, _InTreeLocator, *_OTHER_LOCATORS = CompileResultCacheImpl._locator_classes


class _FallbackLocator(_InTreeLocator):  # type: ignore[misc, valid-type]
    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._cache_path = str(cache_folder() / "kernels" / self.get_suitable_cache_subpath(file))


class _KernelCacheImpl(CompileResultCacheImpl):
    # The fallback serves a read-only installation.
    _locator_classes = [_UserLocator, _InTreeLocator, _FallbackLocator, *_OTHER_LOCATORS]


class KernelCache(FunctionCache):
    """Installs itself in `dispatcher`. Files are per fingerprint, so versions can never mix."""

    _impl_class = _KernelCacheImpl

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        # Overriding a name that numba no longer uses would fail silently, so check that they exist.
        attrgetter("_impl_class", "_index_key", "load_overload", "save_overload")(FunctionCache)
        attrgetter("_cache_file")(self), attrgetter("_cache", "compile")(dispatcher)
        self._dispatcher = dispatcher
        self._stem = re.sub(r"-\d+\.py\w+$", "", self._impl.filename_base)  # strip the line number
        self._seen_versions: set[str | None] = set()
        self._lock_scopes: list[ExitStack] = []
        dispatcher._cache = self

    @contextmanager
    def scope_file_lock(self) -> Iterator[None]:
        """Hold any lock that `load_overload` acquires, so that only one process compiles."""
        with global_compiler_lock, ExitStack() as scope:
            self._lock_scopes.append(scope)
            scope.callback(self._lock_scopes.pop)
            yield

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba calls this immediately before compiling, when every global is defined."""
        version = Fingerprint(self._dispatcher).digest
        self._seen_versions.add(version)
        if version is None:
            return None
        if "<" in (name := self._py_func.__qualname__.partition("@")[0]):
            # A factory's kernels share a name, which would collide in the linker.
            self._py_func.__qualname__ = f"{name}@{version}"
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._stem}-{version}", version)
        if (entry := self._load_entry(sig, target_context)) is not None:
            return entry
        self._acquire_file_lock(sig)
        return self._load_entry(sig, target_context)

    def _acquire_file_lock(self, sig: Any) -> None:
        """Lock the kernel until `scope_file_lock` exits. The wait is reported as compilation."""
        args, return_type = normalize_signature(sig)
        details = {"dispatcher": self._dispatcher, "args": args, "return_type": return_type}
        path = Path(self.cache_path, f"{self._stem}.lock")
        # Without the lock, the kernel is merely compiled twice.
        with suppress(OSError), event.trigger_event("numba:compile", data=details):
            lock = self._lock_scopes[-1].enter_context(path.open("w"))
            for _ in range(int(_LOCK_TIMEOUT_SECONDS / _POLL_SECONDS)):
                with suppress(BlockingIOError):
                    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(_POLL_SECONDS)

    def _load_entry(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except ImportError, AttributeError, EOFError, UnpicklingError:
            self.flush()  # the entry is corrupt, or refers to an argument class that has moved
            return super().load_overload(sig, target_context)  # raises if that was not the cause

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save the code, unless it may include a callee compiled before a global changed."""
        fingerprint = Fingerprint(self._dispatcher)
        if fingerprint.digest and all(
            kernel._cache._seen_versions <= {Fingerprint(kernel).digest}
            for kernel in fingerprint.kernels
            if isinstance(kernel._cache, KernelCache)
        ):
            super().save_overload(sig, data)
            self._prune_versions()

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()

    def _prune_versions(self) -> None:
        directory = Path(self.cache_path)
        with suppress(OSError):  # another process may be pruning too
            indexes = sorted(directory.glob(f"{self._stem}-*.nbi"), key=lambda f: f.stat().st_mtime)
            for index in indexes[:-_MAX_VERSIONS]:
                for file in directory.glob(f"{index.stem}.*"):
                    file.unlink()
