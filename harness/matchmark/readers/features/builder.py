"""Build `Features` from item or user tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from matchmark._util.arrays import Array, Floats, read_only
from matchmark._util.text import format_count, get_basename
from matchmark.errors import InputError
from matchmark.readers.features import inference
from matchmark.readers.features.inference import EntityType, FeatureType, RatingsPreview
from matchmark.readers.formats.header import normalize_name
from matchmark.readers.formats.numbers import is_missing, is_number
from matchmark.readers.table.column import Column
from matchmark.readers.table.table import Table
from matchmark.rec.data.features import Features
from matchmark.rec.data.sparse import Rows

_EMPTY_CATEGORIES = ("(no genres listed)", "[]")
_SYNONYMS = {"releaseyear": "year", "yearofpublication": "year", "genre": "genres"}
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")
_COMPACT_DATE = re.compile(r"([12]\d{3})[01]\d[0-3]\d(\.0)?")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_MAX_YEAR, _MAX_DAY = 2200, 99_999


@dataclass
class FeatureBuilder:
    """Accumulates features of `ids`. The result is independent of row and column order."""

    entity: EntityType
    ids: Sequence[str]
    ratings: RatingsPreview
    notes: list[str] = field(default_factory=list)
    titles: dict[int, str] = field(default_factory=dict)
    _flag_columns: set[str] = field(default_factory=set)
    _flags: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    _numbers: dict[str, Floats] = field(default_factory=dict)
    _texts: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add_table(self, table: Table, names: Sequence[str], is_supplement: bool) -> None:
        """A supplement, such as a file of tags, need not match any id."""
        columns = table.read(range(table.width), [name or "cell" for name in table.header or ()])
        names = names or inference.infer_column_names(table, columns, self.entity)
        vocabulary = {name: code for code, name in enumerate(self.ids)}
        id_name, ids = self.ratings.get_id_name(self.entity), vocabulary.keys()
        key, is_inferred = inference.find_key_column(names, columns, ids, self.entity, id_name)
        matches = np.array([vocabulary.get(text, -1) for text in columns[key].texts], np.int32)
        entities, n_matched = matches[columns[key].codes], np.count_nonzero(matches >= 0)
        self.notes += table.notes
        basename = get_basename(table.name)
        if is_inferred:
            self.notes.append(f"{basename}: inferred {self.entity} ids from {names[key]!r}.")
        if not is_supplement:
            self._report_matches(table.name, columns[key], int(n_matched))
        if not n_matched:
            return
        mask, excluded = entities >= 0, []
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            feature_type = inference.infer_feature_type(name, column, self.entity)
            if feature_type == "feedback":
                excluded.append(name)
            elif index != key and feature_type != "ignored":
                self._add_column(feature_type, name, column.take(mask), entities[mask])
        if excluded and not is_supplement:
            reason = "aggregates of all feedback would leak the test set"
            self.notes.append(f"{basename}: excluded {', '.join(excluded)}; {reason}.")

    def build_features(self) -> Features | None:
        if not (self._flags or self._numbers or self._texts):
            return None
        n_ids, flag_names, number_names = len(self.ids), sorted(self._flags), sorted(self._numbers)
        width = max(len(flag_names), 1)
        cells = [
            entities.astype(np.int64) * width + flag
            for flag, name in enumerate(flag_names)
            for entities in self._flags[name]
        ]
        rows, flags = np.divmod(np.unique(np.concatenate([np.empty(0, np.int64), *cells])), width)
        numbers = np.array([self._numbers[name] for name in number_names]).reshape(-1, n_ids).T
        texts = ("\n".join(sorted(self._texts.get(index, ()))) for index in range(n_ids))
        return Features(
            flags=Rows.from_sorted(rows, flags, np.ones(len(flags)), n_ids),
            flag_names=tuple(flag_names),
            flag_columns=tuple(sorted(self._flag_columns)),
            numbers=read_only(numbers, np.float64),
            number_names=tuple(number_names),
            texts=tuple(texts) if self._texts else (),
        )

    def _report_matches(self, name: str, key: Column, n_matched: int) -> None:
        if n_matched == len(self.ids):
            return
        advice = self.ratings.format_advice(self.entity, set(key.texts) - {""})
        if not n_matched:
            advice = advice or f"If another column has them, name it {self.entity}_id"
            actual, expected = (", ".join(map(repr, ids[:3])) for ids in (key.texts, self.ids))
            reason = f"match no {self.entity} in the ratings ({expected}, ...)"
            raise InputError(f"{name}: its ids ({actual}, ...) {reason}. {advice}")
        total, n_unmatched = format_count(len(self.ids), self.entity), len(self.ids) - n_matched
        note = f"matches {n_matched:,} of {total}; the other {n_unmatched:,} have no features."
        self.notes.append(f"{get_basename(name)} {note} {advice}".rstrip())

    def _add_column(self, kind: FeatureType, name: str, column: Column, entities: Array) -> None:
        label = normalize_name(name)
        label = _SYNONYMS.get(label, label)
        if kind in ("title", "text"):
            for entity_index, cell in zip(entities.tolist(), column.to_list(), strict=True):
                if cell and kind == "title":
                    self.titles.setdefault(entity_index, cell)
                elif cell:
                    self._texts[entity_index].append(" ".join(cell.split()))
        elif kind == "flag":
            is_set = np.array([text.lower() in inference.TRUE_VALUES for text in column.texts])
            self._flag_columns.add(label)
            self._flags[label].append(entities[is_set[column.codes]])
        elif kind == "number":
            is_year = label == "year"
            values = _parse_years(column, are_dates=False) if is_year else _parse_numbers(column)
            self._add_numbers(label, column, values, entities)
        elif kind == "date":
            if "year" not in self._numbers:
                self._add_numbers("year", column, _parse_years(column, are_dates=True), entities)
        else:
            order = np.argsort(column.codes, kind="stable")
            groups = np.split(entities[order], np.cumsum(np.bincount(column.codes))[:-1])
            for text, group in zip(column.texts, groups, strict=True):
                for value in _split_list(text, name) if kind == "list" else [text]:
                    if not is_missing(value) and value not in _EMPTY_CATEGORIES:
                        self._flag_columns.add(label)
                        self._flags[f"{label}={' '.join(value.split())}"].append(group)

    def _add_numbers(self, label: str, column: Column, values: Floats, entities: Array) -> None:
        is_known = ~np.isnan(values)
        is_invalid = ~is_known & ~np.array([*map(is_missing, column.texts)])[column.codes]
        if is_invalid.any():
            row, cells = int(is_invalid.argmax()), format_count(int(is_invalid.sum()), "cell")
            text, location = column.texts[column.codes[row]], get_basename(column.locate_row(row))
            self.notes.append(
                f"Read {cells} of {column.label!r} as missing: expected a "
                f"{'year' if label == 'year' else 'number'}, got {text[:60]!r} in {location}."
            )
        if is_known.any():
            numbers = self._numbers[label] = np.full(len(self.ids), np.nan)
            numbers[entities[is_known][::-1]] = values[is_known][::-1]
            conflicts = is_known & (numbers[entities] != values)
            column.reject_rows(conflicts, f"differs from an earlier row of this {self.entity}")


def _parse_numbers(column: Column) -> Floats:
    """Return NaN for text. An ambiguous number is still rejected."""
    return column.map_texts(lambda text: text if is_number(text) else "").numbers()


def _parse_years(column: Column, are_dates: bool) -> Floats:
    """Extract the year from 1995, 1995-03-01, 19950301, or a spreadsheet's day number 34759.

    A number under 10,000 is a year, but with `are_dates` only if it is a plausible one.
    """

    def extract_year(text: str) -> str:
        if compact_date := _COMPACT_DATE.fullmatch(text):
            return compact_date[1]
        return year[0] if not is_number(text) and (year := _YEAR.search(text)) else text

    years = _parse_numbers(column.map_texts(extract_year))
    years[(years > _MAX_DAY) | (are_dates & (years < 1000))] = np.nan
    is_day = years > (_MAX_YEAR if are_dates else 9999)
    days = _SPREADSHEET_EPOCH + years[is_day].astype("timedelta64[D]")
    years[is_day] = 1970 + days.astype("datetime64[Y]").astype(int)
    return years


def _split_list(text: str, name: str) -> list[str]:
    """Split `A|B`, `A, B`, `['A', 'B']` or RecBole's `A B`."""
    if name.endswith(":token_seq") and "," not in text:
        return text.split()
    if text.startswith("[") and text.endswith("]"):
        matches = re.findall(r"""["']name["']: (["'])(.*?)\1""", text)
        values = [value for _, value in matches]
        return values or [value.strip(" '\"") for value in text[1:-1].split(",")]
    return [value.strip() for value in re.split(r"\|" if "|" in text else "[;,]", text)]
