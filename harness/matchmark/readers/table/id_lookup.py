"""Map ids to indexes. Bundled data sets use this, so it must not import pyarrow."""

from collections.abc import Iterable

import numpy as np

from matchmark._util.arrays import Indexes


def lookup_indexes(ids: Iterable[str], vocabulary: Iterable[str]) -> Indexes:
    indexes = {name: index for index, name in enumerate(vocabulary)}
    return np.array([indexes.get(name, -1) for name in ids], np.int32)
