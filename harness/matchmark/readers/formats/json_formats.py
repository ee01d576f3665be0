"""JSON Lines, and a JSON document in any of the orients of pandas' `to_json`."""

import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from matchmark._util.arrow import to_arrow_strings
from matchmark._util.threads import spans
from matchmark.errors import InputError
from matchmark.readers.formats.header import Roles, count_roles
from matchmark.readers.formats.sheet import HEAD_ROWS, Chunk, Sheet, SheetRow, drop_blank_rows
from matchmark.readers.formats.typed_sources import get_explicit_header
from matchmark.readers.storage.text import decode_lines, enumerate_blocks

type _Record = dict[str, Any]

# Numbers stay text, so that long ids keep their digits.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_ROW_BATCH_SIZE = 1 << 16


def open_json_lines(name: str, first_block: bytes, rest: Iterator[bytes], roles: Roles) -> Sheet:
    """The keys in `first_block` are the columns."""

    def parse_objects(number: int, lines: list[str]) -> Iterator[tuple[int, _Record]]:
        for row, line in enumerate(lines, number):
            if line.strip():
                try:
                    record = _DECODER.decode(line)
                except ValueError, RecursionError:
                    record = None
                if not isinstance(record, dict):
                    raise InputError(f"{name}, row {row}: expected one JSON object per line")
                yield row, record

    first_records = list(parse_objects(1, decode_lines(first_block)))
    keys = list(dict.fromkeys(key for _, record in first_records for key in record))

    def read_chunks(_: int, columns: Sequence[int]) -> Iterator[Chunk]:
        requested, seen_keys = [keys[column] for column in columns], set(keys)
        for number, block in enumerate_blocks(chain([first_block], rest)):
            records = dict(parse_objects(number, decode_lines(block)))
            for row, record in records.items():
                if not seen_keys.issuperset(record):
                    seen_keys.update(record)
                    if count_roles(list(seen_keys), roles) > count_roles(keys, roles):
                        new_keys = ", ".join(sorted(record.keys() - set(keys)))
                        raise InputError(f"{name}, row {row}: the first rows lack key {new_keys}")
            texts = [to_arrow_strings(_format_field(records.values(), key)) for key in requested]
            yield Chunk(name, array("q", records), texts)

    return Sheet(name, len(keys), _build_head(first_records, keys), read_chunks, keys)


def _build_head(records: Iterable[tuple[int, _Record]], keys: list[str]) -> list[SheetRow]:
    head = islice(records, HEAD_ROWS)
    rows = [SheetRow(n, [_format_value(record.get(key)) for key in keys]) for n, record in head]
    return drop_blank_rows(rows)


def _format_field(records: Iterable[_Record], key: str) -> list[str]:
    return [_format_value(record.get(key)) for record in records]


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "|".join(map(_format_value, value))
    return "" if value is None else json.dumps(value)


def open_json_document(name: str, content: bytes, roles: Roles) -> Sheet:
    try:
        records = _extract_records(_DECODER.decode(content.decode()), roles)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the JSON cannot be read as a table ({error})") from None
    keys = list(dict.fromkeys(key for record in records for key in record))

    def read_chunks(first_row: int, columns: Sequence[int]) -> Iterator[Chunk]:
        for rows in spans(len(records), _ROW_BATCH_SIZE):
            start = max(rows.start, first_row - 1)
            batch = records[start : rows.stop]
            texts = [to_arrow_strings(_format_field(batch, keys[column])) for column in columns]
            yield Chunk(name, range(start + 1, start + len(batch) + 1), texts)

    head = _build_head(enumerate(records, 1), keys)
    return Sheet(name, len(keys), head, read_chunks, get_explicit_header(keys))


def _extract_records(document: Any, roles: Roles) -> list[_Record]:
    match document:
        case list() if _are_instances(document, dict):
            return document
        case list() if _are_instances(document, list):
            return _build_records([str(n) for n in range(len(document[0]))], document)
        case {"columns": list(names), "data": list(rows)} if _are_instances(rows, list):
            return _build_records([*map(_format_value, names)], rows)
        case dict() if _are_instances(document.values(), dict):
            inner_keys = list(dict.fromkeys(key for value in document.values() for key in value))
            if count_roles(list(document), roles):
                columns = document.items()
                return [{"": i} | {key: cells.get(i) for key, cells in columns} for i in inner_keys]
            if count_roles(inner_keys, roles):
                return [{"": index} | record for index, record in document.items()]
        case dict():
            arrays = [value for value in document.values() if value and isinstance(value, list)]
            tables = [values for values in arrays if _are_instances(values, dict)]
            if len(tables) == 1:
                return tables[0]
            is_columnar = not tables and _are_instances(document.values(), list)
            if is_columnar and count_roles([*document], roles):
                return _build_records(list(document), list(zip(*document.values(), strict=True)))
    raise ValueError('expected an array of objects, such as [{"user": 1, "item": 2}, ...]')


def _are_instances(values: Any, expected_type: type) -> bool:
    return all(isinstance(value, expected_type) for value in values)


def _build_records(names: list[str], rows: Sequence[Sequence[Any]]) -> list[_Record]:
    if len(set(names)) < len(names):
        raise ValueError("duplicate column names")
    if any(len(row) != len(names) for row in rows):
        raise ValueError("rows differ in length")
    return [dict(zip(names, row, strict=True)) for row in rows]
