"""Group the files of a directory into tables, each with one or more shards."""

import re
from collections.abc import Sequence
from os.path import commonpath
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote

from matchmark.readers.storage.files import File

_SHARD_NAME = re.compile(
    r"(|.*?[-_.])(?:(?:part|chunk|shard|batch)[-_.]?(?:[mr]-)?\d.*"  # Spark, Dask
    r"|\d+-of-\d+.*|0\d\d[\d_]*(?:\..*)?|(?:19|20)\d\d[-_]?\d\d[-_\d]*\..*)"  # counters, dates
    r"|(?:[-\da-f]{32,}|\d+)(?:[-_]\d+)?\..*"  # Arrow, Polars
    r"|((?:data|ratings?|events|interactions|combined_data)[-_])\d+\..*"
)
_PARTITION_KEY = re.compile(r"([^=]+)=(.*)")
_SPLIT_PARTITION = re.compile(r"(?i)fold=.*|.*=(train(ing)?|test(ing)?|val|valid(ation)?|dev)")
_SPLIT_SUFFIXES = (".train", ".base", ".test", ".valid")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Shard(NamedTuple):
    """A file, and the partition keys from the `key=value` directories above it."""

    file: File
    keys: dict[str, str]


class StoredTable(NamedTuple):
    """One table in a directory or an archive."""

    label: str
    """The path below the files' common directory, with `*` for the shard number."""
    shards: list[Shard]

    @property
    def file(self) -> File:
        return self.shards[0].file


def group_shards(root: PurePath, files: Sequence[File]) -> list[StoredTable]:
    paths = [PurePath(str(file)).parts for file in files]
    parents = [PurePath(*path[:-1]) for path in paths]
    common_depth = len(PurePath(commonpath(parents or [root])).parts)
    tables: dict[str, list[Shard]] = {}
    for file, path in zip(files, paths, strict=True):
        # A tar file's members are in a temporary directory, not under `root`.
        depth = len(root.parts) if path[: len(root.parts)] == root.parts else common_depth
        matches = filter(None, map(_PARTITION_KEY.fullmatch, path[depth:-1]))
        keys = {unquote(key[1]): unquote(key[2]).replace(_NULL_PARTITION, "") for key in matches}
        directories = filter(_is_table_directory, path[common_depth:-1])
        name = path[-1]
        if (shard := _SHARD_NAME.fullmatch(name)) and not name.endswith(_SPLIT_SUFFIXES):
            suffix = re.search(r"(\.(csv|tsv|txt|jsonl?|parquet))?(\.(gz|bz2|xz))?$", name)
            name = f"{shard[1] or shard[2] or ''}*{(suffix and suffix[1]) or ''}"
        tables.setdefault("/".join([*directories, name]), []).append(Shard(file, keys))
    return [StoredTable(label, shards) for label, shards in tables.items()]


def _is_table_directory(name: str) -> bool:
    return not _PARTITION_KEY.match(name) or bool(_SPLIT_PARTITION.fullmatch(name))


def format_table_names(tables: Sequence[StoredTable]) -> str:
    return ", ".join(table.label for table in tables[:8]) + ", ..." * (len(tables) > 8) or "no file"
