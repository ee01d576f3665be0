"""Temporary storage for values: in memory up to a size limit, and on disk beyond it."""

import os
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO

from matchmark.execution.tasks import scratch

_MAX_MEMORY_BYTES = 64 * 2**20


class SpillFile:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 (see `close`)

    def put[Value](self, values: Mapping[str, Value]) -> Mapping[str, Value]:
        """Store `values`, and return an equal mapping that unpickles a value on each access."""
        offsets = {}
        with scratch.translate_write_errors("the metric values of completed tasks"):
            for key, value in values.items():
                offsets[key] = self._file.seek(0, os.SEEK_END)
                self._file.write(pickle.dumps(value))
            self._file.flush()
        return _SpilledMapping(self._file, offsets)

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, which fails on a full disk
            self._file.close()


class _SpilledMapping[Value](Mapping[str, Value]):
    def __init__(self, file: IO[bytes], offsets: dict[str, int]) -> None:
        self._file, self._offsets = file, offsets

    def __getitem__(self, key: str) -> Value:
        self._file.seek(self._offsets[key])
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
