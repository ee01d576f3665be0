"""A complete result, and its file format."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pydantic
lazy import pandas as pd

from matchmark._util.files import save_file
from matchmark.errors import InputError
from matchmark.results.migration import upgrade_result
from matchmark.results.schema import FORMAT, Input, Origin, Protocol, Row, Section, Track

_MULTILINE_NUMBER_LIST = re.compile(r"\[\n[\d\s,.e+-]+\]")


class Result(Section):
    """The rows that a run measured, with their inputs and protocols."""

    format: int
    seed: int = 0
    origin: Origin = Origin()
    versions: dict[str, str] = {}
    warnings: list[str] = []
    """Problems with plugins."""

    @classmethod
    def load(cls, path: str | Path) -> Result:
        """Read the result file at `path`. Raises `InputError` if it is unreadable or invalid."""
        try:
            document = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot read the result file: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a result file: invalid JSON: {error}") from None
        if not isinstance(document, dict) or not {"format", "rows"} <= document.keys():
            raise InputError(f"{path}: not a result file: expected the keys 'format' and 'rows'")
        if not isinstance(version := document["format"], int) or version < 1:
            raise InputError(f"{path}: invalid result: format must be an int >= 1, got {version!r}")
        if version > FORMAT:
            raise InputError(
                f"{path}: this result has format {version}, "
                f"and this matchmark reads format {FORMAT}; upgrade matchmark"
            )
        try:
            result = cls.model_validate(document)
            upgrade_result(result, document)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            location = ".".join(map(str, first["loc"]))
            raise InputError(f"{path}: invalid result at {location}: {first['msg']}") from None
        for (_, key, *_), count in Counter(row.identity for row in result.rows).items():
            if count > 1:
                raise InputError(f"{path}: invalid result: duplicate row {key}")
        return result

    def to_json(self) -> str:
        """Strict JSON, with each list of numbers on one line so that diffs stay short."""
        document: dict[str, Any] = {"format": self.format}
        document |= self.model_copy(update={"rows": []}).model_dump(mode="json")
        document["inputs"] = [*map(_drop_empty_fields, document["inputs"])]
        # One row at a time, since encoding takes ten times the memory of the text.
        rows = (_encode_json(_drop_empty_fields(row.model_dump(mode="json"))) for row in self.rows)
        row_lines = ",".join(f"\n{row}".replace("\n", "\n  ") for row in rows)
        return _encode_json(document).replace('\n "rows": []', f'\n "rows": [{row_lines}\n ]')

    def save(self, path: str | Path) -> None:
        """Write the result file to `path` atomically."""
        save_file(Path(path), self.to_json() + "\n")

    def to_records(self) -> list[dict[str, Any]]:
        """The rows as flat dicts that all have the same keys."""
        metrics = dict.fromkeys(name for row in self.rows for name in row.metrics)
        steps = dict.fromkeys(step for row in self.rows for step in row.seconds)
        return [
            row.model_dump(include={"track", "spec", "key", "input", "split", "status"})
            | {name: row.metrics.get(name) for name in metrics}
            | {f"{step}-seconds": row.seconds.get(step) for step in steps}
            | {"cached": row.cached, "message": row.message}
            for row in self.rows
        ]

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame with a row for each model or policy, input and split."""
        return pd.DataFrame(self.to_records())

    @property
    def failed(self) -> list[Row]:
        """The rows whose status is not `ok`."""
        return [row for row in self.rows if row.status != "ok"]

    def get_protocols(self, track: Track) -> list[Protocol]:
        """The protocols of `track`, which is `rec` or `ads`."""
        return [protocol for protocol in self.protocols if protocol.track == track]

    def get_rows(self, protocol: Protocol) -> list[Row]:
        """The rows that were measured under `protocol`."""
        return [row for row in self.rows if row.protocol_key == protocol.protocol_key]

    def get_input(self, protocol: Protocol | Row) -> Input:
        """The data set or market of `protocol`, which may also be a row."""
        matches = (i for i in self.inputs if (i.track, i.name) == (protocol.track, protocol.input))
        return next(matches, Input(name=protocol.input, track=protocol.track))

    def __str__(self) -> str:
        return self.to_frame().to_string()

    def __repr__(self) -> str:
        return f"<Result: {len(self.rows)} rows, {len(self.failed)} failed>"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()


def _drop_empty_fields(record: dict[str, Any]) -> dict[str, Any]:
    return {key: v for key, v in record.items() if key == "metrics" or v not in (None, [], {})}


def _encode_json(value: object) -> str:
    text = json.dumps(value, indent=1, allow_nan=False)
    return _MULTILINE_NUMBER_LIST.sub(lambda numbers: "".join(numbers[0].split()), text)
