"""Sharing large inputs with workers through an unlinked file, which a crash cannot leak."""

import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle

from matchmark.errors import MatchmarkError
from matchmark.execution.tasks.task import SharedData

_ALIGNMENT = 64

Extents = list[tuple[int, int]]
"""An object's byte ranges in the file: its pickle, followed by each array's buffer."""


_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class ScratchFile:
    def __init__(self) -> None:
        self._extents: dict[str, Extents] = {}
        with translate_write_errors():
            self.file = tempfile.TemporaryFile()  # noqa: SIM115 (see `close`)

    def store(self, data: SharedData[Any]) -> Extents:
        """Append `data` to the file, unless its digest is already there."""
        if data.digest not in self._extents:
            buffers: list[pickle.PickleBuffer] = []
            extents = []
            with translate_write_errors():
                frame = cloudpickle.dumps(data.make(), protocol=5, buffer_callback=buffers.append)
                for chunk in (frame, *(buffer.raw() for buffer in buffers)):
                    self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
                    extents.append((start := self.file.tell(), start + self.file.write(chunk)))
                self.file.flush()
            self._extents[data.digest] = extents
        return self._extents[data.digest]

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, which fails on a full disk
            self.file.close()


def load_data(extents: Extents, descriptor: int) -> Any:
    """Unpickle a new copy of an object, whose arrays are read-only views of the file."""
    _mappings.add(mapping := mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    frame, *buffers = (memoryview(mapping)[start:stop] for start, stop in extents)
    return pickle.loads(frame, buffers=buffers)


def is_mapped() -> bool:
    """Whether this process still references data returned by `load_data`."""
    return bool(_mappings)


@contextmanager
def translate_write_errors(subject: str = "the data for the workers") -> Iterator[None]:
    """Re-raise a lack of disk space or memory as an error that names the temporary directory."""
    try:
        yield
    except (OSError, MemoryError) as error:
        cause = "this machine ran out of memory"
        if isinstance(error, OSError):
            cause = f"{error.strerror}; set TMPDIR to a directory with more free space"
        directory = os.fsdecode(tempfile.tempdir or "a temporary directory")
        raise MatchmarkError(f"cannot write {subject} to {directory}: {cause}") from None
