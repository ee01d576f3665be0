"""Array types and helpers that both tracks use."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int32]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Array = NDArray[Any]


def read_only[Scalar: np.generic](values: Any, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Return `values` as a contiguous read-only array of `dtype`, copying only if necessary."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def to_array(values: Any, dtype: Any = None) -> Array:
    """`np.asarray`, which also takes a PyTorch tensor that has a gradient or is on a GPU."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, dtype)


def freeze_fields(record: object, **dtypes: type[np.generic]) -> None:
    """Apply `read_only` to the fields of a frozen dataclass named in `dtypes`, unless None."""
    for name, dtype in dtypes.items():
        if (values := getattr(record, name)) is not None:
            object.__setattr__(record, name, read_only(values, dtype))


def compute_digest(*values: Array | str | int | float | None) -> str:
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            hasher.update(f"{value.dtype.str}{value.shape}".encode())
            hasher.update(np.ascontiguousarray(value).data)
        else:
            hasher.update(f"{value!r};".encode())
    return hasher.hexdigest()
