"""Select the event and feature tables in the directory layouts of published data sets."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from matchmark.errors import InputError
from matchmark.readers.features.inference import EntityType, get_feature_roles
from matchmark.readers.formats.detection import open_split_lines
from matchmark.readers.storage.files import File
from matchmark.readers.storage.shards import StoredTable, format_table_names
from matchmark.readers.table.sources import read_table
from matchmark.readers.table.table import Table

_CODEC = r"(\.(gz|bz2|xz))?"
_EXT = rf"\.(csv|tsv|txt|dat|jsonl?|parquet|xlsx|mtx|npz){_CODEC}"
_DATA_FILE = rf".*{_EXT}|(.*\.(inter|rating|data|base|train|test|valid|negative)|[^.]*){_CODEC}"
# In each tuple, the first pattern with any match is used.
_COMPLETE_FILES = (r"u\.data", r".*\.inter", r"(combined_data_\d|mv_\d{7})\.txt", f"ratings?{_EXT}")
_LIKELY_FILES = (
    rf"(.*[-_])?(ratings?|interactions|user_artists){_EXT}",
    rf"(.*[-_])?events{_EXT}",
    rf".*{_EXT}",
)
_FEATURE_FILES = {
    "item": (r".*\.item", rf"(movies?|items?|movie_titles){_EXT}", rf"catalog(ue)?{_EXT}"),
    "user": (r".*\.user", rf"users?{_EXT}"),
}
_TAG_FILE = rf"tags?{_EXT}"
_SUBSET_NAMES = {
    "train": r"train(ing)?(set|data)?|(?<=\.)base",
    "test": r"test(ing)?(set|data)?",
    "other": r"(val|valid|validation|dev)(set|data)?|neg|negatives?",
}


class SelectedTables(NamedTuple):
    data: StoredTable
    test: StoredTable | None = None


class FeatureFile(NamedTuple):
    """A feature table, and its column names if the file has no header."""

    open: Callable[[], Table]
    names: Sequence[str] = ()
    is_supplement: bool = False


def select_tables(path: Path, tables: Sequence[StoredTable]) -> SelectedTables:
    """Select the table with all events, or else the training table and its test table."""
    if len(tables) == 1:
        return SelectedTables(tables[0])
    candidates = _list_event_tables(tables)
    unsplit, trains, tests = (
        [table for table in candidates if _infer_subset(table) == subset]
        for subset in (None, "train", "test")
    )
    matches = _match_tables(unsplit, _COMPLETE_FILES)
    if trains and not matches:
        if len(trains) > 1 or len(tests) > 1:
            reason = f"several training or test files ({format_table_names(trains + tests)})"
            raise InputError(f"{path}: {reason}; give the paths of one pair to --data and --test")
        if tests or not _match_tables(unsplit, _LIKELY_FILES[:-1]):
            return SelectedTables(*trains, *tests)
    matches = matches or _match_tables(unsplit, _LIKELY_FILES) or unsplit
    if len(matches) != 1:
        names = format_table_names(matches or tables)
        raise InputError(
            f"{path}: cannot identify the ratings file among {names}; give its path to --data, "
            "or if all are shards of one table, name them part-1, part-2..."
        )
    return SelectedTables(matches[0])


def describe_selection(tables: Sequence[StoredTable], selection: SelectedTables) -> list[str]:
    if len(tables) < 2:
        return []
    note = f"Read {selection.data.label}"
    if selection.test:
        note += f" for training and {selection.test.label} for testing"
    ignored = [t for t in _list_event_tables(tables) if all(t is not used for used in selection)]
    return [f"{note}; ignored {format_table_names(ignored)}." if ignored else f"{note}."]


def _list_event_tables(tables: Sequence[StoredTable]) -> list[StoredTable]:
    groups = (*_FEATURE_FILES.values(), [_TAG_FILE])
    used = {table.label for patterns in groups for table in _match_tables(tables, patterns)}
    return [t for t in _match_tables(tables, [_DATA_FILE]) if t.label not in used]


def _infer_subset(table: StoredTable) -> str | None:
    for name in reversed(table.label.split("/")):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        patterns = _SUBSET_NAMES.items()
        subsets = [s for s, regex in patterns if re.search(rf"(?<![a-z])({regex})(?![a-z])", words)]
        if subsets:
            return subsets[0] if len(subsets) == 1 else "other"
    return None


def find_feature_files(files: Sequence[StoredTable], entity: EntityType) -> list[FeatureFile]:
    if len(files) == 1:
        return []
    matches = _match_tables(files, _FEATURE_FILES[entity])
    feature_files = [to_feature_file(file, entity) for file in matches[:1]]
    if entity == "item" and (tags := _match_tables(files, [_TAG_FILE])):
        tag_file = to_feature_file(tags[0], entity)._replace(is_supplement=True)
        if tags[0].file.name != "tags.dat":
            feature_files.append(tag_file)
        elif _match_tables(files, [r"movies\.dat"]):  # Last.fm's is only a vocabulary
            feature_files.append(tag_file._replace(names=("user", "item", "tag", "timestamp")))
    return feature_files


def to_feature_file(source: object, entity: EntityType) -> FeatureFile:
    roles = get_feature_roles(entity)
    if isinstance(source, str):
        source = Path(source).expanduser()
    file = source.file if isinstance(source, StoredTable) else source
    if isinstance(file, File) and re.fullmatch(r"movie_titles\.(txt|csv)", file.name):
        # The Netflix Prize's titles contain unquoted commas.
        return FeatureFile(lambda: Table.from_sheet(open_split_lines(file, 3), roles))
    return FeatureFile(lambda: read_table(source, roles, "keyed"))


def _match_tables(tables: Sequence[StoredTable], patterns: Sequence[str]) -> list[StoredTable]:
    for pattern in patterns:
        match = re.compile(pattern, re.IGNORECASE).fullmatch
        if matches := [t for t in tables if match(t.file.name) or match(_get_logical_name(t))]:
            return matches
    return []


def _get_logical_name(table: StoredTable) -> str:
    """`items-*.csv` and `items.parquet/*` have the logical name `items.csv`."""
    stem, star, _ = table.label.partition("*")
    name = stem.rstrip("/-_.").rpartition("/")[2].partition(".")[0]
    return f"{name}.csv" if star else table.file.name
