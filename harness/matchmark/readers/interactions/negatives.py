"""Read a file of negatives: per line, a test pair and the items to rank it among."""

import re
from pathlib import Path

import numpy as np

from matchmark._util.arrays import Indexes
from matchmark.errors import InputError
from matchmark.readers.table.sources import read_lines
from matchmark.rec.data.dataset import Dataset


def read_negatives(path: Path, dataset: Dataset) -> dict[tuple[int, int], Indexes]:
    """Return the negatives by (user, item) index, without duplicates or the test item."""
    users = {name: index for index, name in enumerate(dataset.user_ids)}
    items = {name: index for index, name in enumerate(dataset.item_ids)}
    lines, negatives = read_lines(path), {}
    n_listed = n_unknown = 0
    for code, line in enumerate(lines.texts):
        if not (names := _split_fields(line)):
            continue  # a spreadsheet's empty row
        if len(names) < 3:
            lines.reject_rows(lines.codes == code, "must have a user, a test item and negatives")
        if names[0] in users and names[1] in items:
            pair = users[names[0]], items[names[1]]
            indexes = [items.get(name, -1) for name in names[2:]]
            if pair in negatives:
                lines.reject_rows(lines.codes == code, "repeats an earlier test pair")
            negatives[pair] = np.array(sorted({*indexes} - {-1, pair[1]}), np.int32)
            n_listed, n_unknown = n_listed + len(indexes), n_unknown + indexes.count(-1)
    if n_unknown > n_listed / 20:
        reason = f"{n_unknown / n_listed:.0%} of the negatives are not items of {dataset.name}"
        raise InputError(f"{path}: {reason}, which would inflate every metric")
    return negatives


def _split_fields(line: str) -> list[str]:
    """Split `(0,25) 1064 174`. Ids may contain spaces if the separator is a tab, `,` or `;`."""
    if pair := re.match(r"\"?\((.*?),(.*?)\)\"?", line):
        ids = [name.strip(" '") for name in pair.groups()]
        return ids + _split_fields(line[pair.end() + 1 :])
    fields = re.split("[\t,;]", line) if re.search("[\t,;]", line) else line.split()
    return [name for field in fields if (name := field.strip(' "[]'))]
