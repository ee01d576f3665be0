"""Features of items and users."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matchmark._util.arrays import Array, Floats, compute_digest, read_only
from matchmark.rec.data.sparse import Rows


@dataclass(frozen=True, eq=False)
class Features:
    """Side information of the items or of the users. Row i belongs to index i."""

    flags: Rows
    """Categories, such as genres: a 1.0 for each one that applies, columns ascending."""
    flag_names: tuple[str, ...]
    numbers: Floats
    """One column for each numeric feature, NaN where the value is missing."""
    number_names: tuple[str, ...]
    texts: tuple[str, ...]
    """One document for each row, or an empty tuple."""
    flag_columns: tuple[str, ...] = ()
    """The columns that the flags were read from, such as `genres`."""

    def take(self, rows: Array) -> Features:
        """Return the features at the indexes `rows`, in that order. Index -1 gives an empty row."""
        starts, flags, _ = self.flags
        lengths = np.append(np.diff(starts), 0)[rows]
        new_rows = np.repeat(np.arange(len(rows)), lengths)
        offsets = starts[rows] - np.cumsum(lengths) + lengths
        entries = np.arange(len(new_rows)) + offsets[new_rows]
        numbers = np.pad(self.numbers, ((0, 1), (0, 0)), constant_values=np.nan)
        texts = (*self.texts, "")
        return replace(
            self,
            flags=Rows.from_sorted(new_rows, flags[entries], np.ones(len(entries)), len(rows)),
            numbers=read_only(numbers[rows], np.float64),
            texts=tuple(texts[row] for row in rows) if self.texts else (),
        )

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        labels = repr((self.flag_names, self.number_names, self.texts))
        return compute_digest(*self.flags, self.numbers, labels)
