"""CSV encoding, and an output directory in which only files written by matchmark are replaced."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow import csv

from matchmark._util.arrays import Array
from matchmark._util.files import expand_home, save_file, validate_output_path
from matchmark.errors import InputError
lazy from matchmark._util.arrow import to_arrow_array, to_arrow_strings

_ROW_BATCH_SIZE = 2**17
_NEEDS_QUOTES = '[,"\r\n]'
_MANIFEST = ".matchmark-files.json"


class DictionaryColumn(NamedTuple):
    """A column whose row r holds `texts[codes[r]]`."""

    codes: Array
    texts: Sequence[str]


def encode_csv(columns: Mapping[str, Array | DictionaryColumn]) -> Iterator[bytes]:
    """Yield CSV chunks, with shortest round-trip floats and an empty cell for NaN.

    pyarrow quotes all string cells or none, so they are quoted only if one of them requires it.
    """
    arrays, needs_quotes = [], False
    for column in columns.values():
        if isinstance(column, DictionaryColumn):
            codes, texts = to_arrow_array(column.codes), to_arrow_strings(column.texts)
            if pc.any(is_special := pc.match_substring_regex(texts, _NEEDS_QUOTES)).as_py():
                needs_quotes = needs_quotes or pc.any(is_special.take(codes)).as_py()
            arrays.append(pa.DictionaryArray.from_arrays(codes, texts))
        else:
            values = to_arrow_array(column)
            arrays.append(pc.if_else(pc.is_nan(values), pa.nulls(1, values.type)[0], values))
    table = pa.RecordBatch.from_arrays(arrays, list(columns))
    options = csv.WriteOptions(quoting_style="needed" if needs_quotes else "none")
    options.quoting_header = "needed" if re.search(_NEEDS_QUOTES, "".join(columns)) else "none"
    for start in range(0, max(len(table), 1), _ROW_BATCH_SIZE):
        options.include_header = start == 0
        csv.write_csv(table.slice(start, _ROW_BATCH_SIZE), sink := pa.BufferOutputStream(), options)
        yield sink.getvalue().to_pybytes()


class OutputDirectory:
    """A directory with a manifest, by which a later run distinguishes our files from the user's."""

    def __init__(self, path: Path, names: Iterable[str], inputs: Sequence[object]) -> None:
        """Raise `InputError` if writing `names` would overwrite `inputs` or a user's file."""
        self.path = expand_home(path)
        self._previous = self._find_unmodified_files()
        for name in dict.fromkeys([*names, *self._previous]):
            validate_output_path(file := self.path / name, inputs=inputs)
            if file.exists() and name not in self._previous:
                raise InputError(
                    f"{file}: this file was created or modified outside matchmark and would be "
                    "overwritten; move it, or write to another directory"
                )

    def write(self, files: Iterable[tuple[str, Iterable[bytes]]]) -> list[Path]:
        """Write each file from its chunks, then remove the stale files of a previous run."""
        checksums = {}
        try:
            for name, chunks in files:
                save_file(self.path / name, content := b"".join(chunks))
                checksums[name] = hashlib.sha256(content).hexdigest()
            for name in self._previous.keys() - checksums.keys():
                (stale_file := self.path / name).unlink(missing_ok=True)
                if stale_file.parent != self.path and not any(stale_file.parent.iterdir()):
                    stale_file.parent.rmdir()
            self._previous = {}
        finally:
            if (manifest := self._previous | checksums) or (self.path / _MANIFEST).exists():
                save_file(self.path / _MANIFEST, json.dumps(manifest, indent=1))
        return [self.path / name for name in checksums]

    def _find_unmodified_files(self) -> dict[str, str]:
        try:
            recorded = dict(json.loads((self.path / _MANIFEST).read_bytes()))
        except OSError, ValueError, TypeError:
            return {}
        return {
            name: checksum
            for name, checksum in recorded.items()
            if re.fullmatch(r"([\w-]+/)?[\w-]+\.\w+", name)
            and (file := self.path / name).is_file()
            and hashlib.sha256(file.read_bytes()).hexdigest() == checksum
        }
