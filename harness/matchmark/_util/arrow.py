"""Building Arrow arrays without `pa.array`, which imports pandas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from matchmark._util.arrays import Array


def to_arrow_strings(texts: Sequence[str]) -> pa.Array:
    """Like `pa.array(texts)`, with null for an empty string."""
    encoded = [text.encode(errors="replace") for text in texts]
    lengths = np.array([0, *map(len, encoded)])
    validity = np.packbits(lengths[1:] > 0, bitorder="little")
    buffers = (validity, np.cumsum(lengths, dtype=np.int32), b"".join(encoded))
    return pa.Array.from_buffers(pa.string(), len(texts), [pa.py_buffer(b) for b in buffers])


def to_arrow_array(numbers: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)
