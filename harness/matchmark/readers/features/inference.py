"""Infer the key column of a feature table, and the name and type of each other column."""

import re
import shlex
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from matchmark.readers.formats.header import Roles, match_aliases, normalize_name
from matchmark.readers.formats.numbers import is_missing, is_number
from matchmark.readers.formats.sheet import SheetRow
from matchmark.readers.table import roles
from matchmark.readers.table.column import Column
from matchmark.readers.table.table import Table

EntityType = Literal["item", "user"]
FeatureType = Literal[
    "ignored", "feedback", "title", "text", "flag", "list", "category", "number", "date"
]

TRUE_VALUES = frozenset({"1", "1.0", "true", "yes"})
_FLAG_VALUES = TRUE_VALUES | {"0", "0.0", "false", "no"}
_TYPE_ALIASES: dict[FeatureType, str] = {
    "title": " ".join(roles.TITLE_ALIASES) + " name",
    "text": "tag tags description desc overview plot summary synopsis abstract keywords tagline "
    "text review bio about",
    "list": "genre genres category categories class classes actors cast authors interests",
    "category": "gender sex occupation country language director author artist brand",
    "number": "year releaseyear yearofpublication age price runtime",
    "date": "releasedate released published publicationdate",
}
_IGNORED_NAME = re.compile(
    r"|index|unnamed\d*|rownames|(zip|post(al)?)(code)?|e?mail|phone|(image)?url.*|.*(url|link)"
    r"|(imdb|tmdb)(id)?|id|(first|last|full|original)(name|title)"
)
_FEEDBACK = re.compile(
    r"rating|rated|rater|star|review|vote|score|popular|bestsell|trending|like[sd]|favou?rite"
    r"|view[se]|click|play(s|count)|listen|download|purchase|bought|orders|sales|sold|conversion"
)
_FEEDBACK_NAMES = re.compile(r"(n|num)?(count|members|fans|users|interactions|rank)(count)?")
_NOT_FEEDBACK = re.compile(
    r"((?<!aver)(?<!percent)age|content|mpaa|esrb|pegi|energy)rating|start(?!otal)|starring|.*price"
)
_NUMERIC_PREFIX = re.compile(r"\W*\d")
_ID_SUFFIX = re.compile(r"([\W_](?i:id)|[a-z](Id|ID))(:token)?$")
_URL = re.compile(r"https?://|www\.")
_MIN_TEXT_WORDS = 5
_ID_ALIASES = {"item": roles.ITEM_ALIASES, "user": roles.USER_ALIASES}
MOVIELENS_100K_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)


@dataclass(frozen=True)
class RatingsPreview:
    """The ratings' header and first rows, if known, and the column that was read for each role."""

    header: Sequence[str] = ()
    rows: Sequence[SheetRow] = ()
    columns: Mapping[str, str] = field(default_factory=dict)

    def get_id_name(self, entity: EntityType) -> str:
        name = self.columns.get(entity, "")
        return name if name in self.header else ""

    def format_advice(self, entity: EntityType, keys: Set[str]) -> str:
        """Suggest `--columns` if an unassigned column has more of `keys` in its first rows."""
        if not self.get_id_name(entity):
            return ""
        rows = [dict(zip(self.header, row.cells, strict=False)) for row in self.rows]

        def count_matches(name: str) -> int:
            return sum(row.get(name, "").strip() in keys for row in rows)

        def is_candidate(name: str) -> bool:
            return _is_id_candidate(name, [row.get(name, "") for row in rows], entity)

        unassigned = (name for name in self.header if name not in self.columns.values())
        best = max([self.columns[entity], *filter(is_candidate, unassigned)], key=count_matches)
        if best == self.columns[entity]:
            return ""
        # The option takes an unnamed column by its 1-based position, not by its label.
        positions = {roles.format_column_label("", i): str(i + 1) for i in range(len(self.header))}
        values = positions | {name: name for name in self.header}
        columns = {**self.columns, entity: best}.items()
        option = shlex.quote(",".join(f"{role}={values[name]}" for role, name in columns))
        return f"Its ids match the ratings' column {best!r} better: try --columns {option}"


def find_key_column(
    names: Sequence[str], columns: list[Column], ids: Set[str], entity: EntityType, id_name: str
) -> tuple[int, bool]:
    """Return the column that matches the most `ids`, and whether only its values identified it.

    `id_name` is the header of the id column in the ratings.
    """

    def count_matches(index: int) -> int:
        return sum(text in ids for text in columns[index].texts)

    key_name = normalize_name(id_name) if id_name else None
    same_name = [index for index, name in enumerate(names) if normalize_name(name) == key_name]
    best_named = max([*same_name, *_find_key_candidates(names, entity)], key=count_matches)
    if count_matches(best_named):
        return best_named, False
    others = [
        index
        for index, (name, column) in enumerate(zip(names, columns, strict=True))
        if _is_id_candidate(name, column.texts, entity)
        and 2 * count_matches(index) > min(len(ids), len(column))
    ]
    return (max(others, key=count_matches), True) if others else (best_named, False)


def get_feature_roles(entity: EntityType) -> Roles:
    groups: Roles = {feature_type: (names,) for feature_type, names in _TYPE_ALIASES.items()}
    return {"id": (*_ID_ALIASES[entity], "id"), **groups}


def _find_key_candidates(names: Sequence[str], entity: EntityType) -> list[int]:
    """Return the columns that may have the ratings' ids, the most likely first."""
    title_aliases = _TYPE_ALIASES["title"]
    groups = (*_ID_ALIASES[entity], "id", title_aliases if entity == "item" else "name")
    matches = [column for group in groups for column in match_aliases(names, group)]
    keys = [column for column, name in enumerate(names) if _ID_SUFFIX.search(name)]
    if any(normalize_name(names[column]) not in title_aliases.split() for column in matches):
        return matches
    return [*matches, *(keys[:1] or [0])]


def _is_id_candidate(name: str, texts: Sequence[str], entity: EntityType) -> bool:
    """Numbers such as a runtime match ids by coincidence, so they also need an id's name."""
    return _has_id_name(name, _ID_ALIASES[entity]) or not _is_numeric(texts)


def _has_id_name(name: str, aliases: Sequence[str]) -> bool:
    return bool(_ID_SUFFIX.search(name) or match_aliases([name], " ".join(aliases)))


def infer_column_names(table: Table, columns: Sequence[Column], entity: EntityType) -> list[str]:
    """Return the header, or else the names that MovieLens gives a table of this shape."""
    if table.header is not None:
        return table.header
    columns = list(columns)
    while len(columns) > 1 and columns[-1].texts == [""]:
        columns.pop()
    names = ["id", *(f"column{index + 1}" for index in range(1, len(columns)))]
    genders = [set(column.texts) <= {"M", "F"} for column in columns]
    if entity == "user" and len(columns) == 5 and any(genders[1:3]):
        names[1:] = [*(("gender", "age") if genders[1] else ("age", "gender")), "occupation", "zip"]
    elif entity == "item" and len(columns) == 24 and not _is_numeric(columns[1].texts):
        names[1:] = ["title", "release date", "", "url", *MOVIELENS_100K_GENRES.split()]
    elif entity == "item":
        rest = [i for i in range(1, len(columns)) if not _is_numeric(columns[i].texts)]
        if rest and _is_title(columns[rest[0]]):
            names[rest.pop(0)] = "title"
        if len(rest) == 1 and infer_feature_type("column", columns[rest[0]], entity) != "text":
            names[rest[0]] = "genres"
    return names + [""] * (table.width - len(names))


def infer_feature_type(name: str, column: Column, entity: EntityType) -> FeatureType:
    """Infer the type from `name` if it is a known alias, and otherwise from the cells."""
    normalized = normalize_name(name)
    texts = [text for text in column.texts if not is_missing(text)]
    if not texts or _IGNORED_NAME.fullmatch(normalized):
        return "ignored"
    if _is_feedback_aggregate(normalized, texts):
        return "feedback"
    for feature_type, names in _TYPE_ALIASES.items():
        if normalized in names.split():
            if feature_type == "number" and normalized == "age" and not _is_numeric(texts):
                return "category"  # such as 18-24
            return "ignored" if feature_type == "title" and entity == "user" else feature_type
    if all(text.lower() in _FLAG_VALUES for text in texts):
        return "flag"
    aliases = [*roles.USER_ALIASES, *roles.ITEM_ALIASES, *roles.TIME_ALIASES]
    if _has_id_name(name, aliases) or _URL.match(texts[0]):
        return "ignored"
    if name.endswith(":token_seq") or any("|" in text for text in texts[:1000]):
        return "list"
    if _is_numeric(texts) and not name.endswith(":token"):
        return "number"
    if np.mean([len(text.split()) for text in texts[:1000]]) >= _MIN_TEXT_WORDS:
        return "text"
    # A constant column, or one with only unique values, carries no similarity information.
    return "category" if 1 < len(column.texts) < len(column) else "ignored"


def _is_feedback_aggregate(normalized: str, texts: Sequence[str]) -> bool:
    """Match names such as average_rating or units_sold, with values such as `4.5 out of 5`."""
    has_keyword = _FEEDBACK.search(_NOT_FEEDBACK.sub("", normalized))
    if not (has_keyword or _FEEDBACK_NAMES.fullmatch(normalized)):
        return False
    is_numeric = (_NUMERIC_PREFIX.match(text) or text.lower() in _FLAG_VALUES for text in texts)
    return 2 * sum(map(bool, is_numeric)) > len(texts)


def _is_numeric(texts: Sequence[str]) -> bool:
    sample = [text for text in texts[:200] if not is_missing(text)]
    return 2 * sum(map(is_number, sample)) > len(sample)


def _is_title(column: Column) -> bool:
    n_lists = sum("|" in text for text in column.texts)
    return len(column.texts) > 0.9 * len(column) and n_lists <= 0.1 * len(column.texts)
