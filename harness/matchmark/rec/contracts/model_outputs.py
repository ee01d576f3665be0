"""Calling a model's optional methods and validating their results. Kernels check no index."""

import math
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from matchmark._util.arrays import Flags, Indexes, read_only, to_array
from matchmark.errors import ModelError
from matchmark.rec.contracts.recommender import Pruning, Reason, Recommender, SparseScores
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.sparse import Rows

_valid_arrays: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""Read-only weights that have passed, since each round of queries returns them again."""


def get_candidates(model: Recommender, users: Indexes, n_items: int) -> Indexes:
    """`model.listed(users)`, each row ascending, with -1 in place of each duplicate."""
    items = to_array(model.listed(users))
    if items.ndim != 2 or len(items) != len(users):
        raise ModelError(
            f"listed returned shape {items.shape}; expected {len(users)} rows of items"
        )
    if not items.size:
        return np.full((len(users), 1), -1, np.int32)
    if items.dtype.kind not in "iu":
        raise ModelError(f"listed returned dtype {items.dtype}; expected integer item indexes")
    if (outside := items[(items < -1) | (items >= n_items)]).size:
        raise ModelError(f"listed returned item {outside[0]}; expected -1 or 0 to {n_items - 1}")
    items = np.sort(items.astype(np.int32), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    return items


def get_served_mask(model: Recommender, users: Indexes) -> Flags:
    """`model.serves(users)`."""
    mask = to_array(model.serves(users))
    if mask.shape != users.shape or mask.dtype != bool:
        raise ModelError(
            f"serves returned {mask.dtype} of shape {mask.shape}; expected {len(users)} Booleans"
        )
    return mask


def get_pruning(model: Recommender, n_items: int) -> Pruning | None:
    """`model.pruning()`."""
    if (pruning := model.pruning()) is None:
        return None
    priorities, score = pruning
    if (shape := np.shape(priorities)) != (n_items,):
        raise ModelError(f"pruning returned a promise of shape {shape}; expected ({n_items},)")
    return Pruning(to_array(priorities, np.float64), score)


def get_reasons(model: Recommender, user: int, item: int, n_items: int) -> list[Reason]:
    """`model.explain(user, item)`."""
    reasons = [Reason(*reason) for reason in model.explain(user, item)]
    for text, weight, reason_item in reasons:
        if not math.isfinite(weight):
            raise ModelError(f"explain returned weight {weight} for {text!r}; expected it finite")
        if reason_item is not None and reason_item not in range(n_items):
            raise ModelError(f"explain returned item {reason_item}; expected 0 to {n_items - 1}")
    return [Reason(str(t), float(w), None if i is None else int(i)) for t, w, i in reasons]


def get_item_factors(model: Recommender, n_items: int) -> Any:
    """`model.item_factors()`, as a matrix."""
    if (factors := model.item_factors()) is None:
        return None
    if (factors := to_array(factors)).shape[:1] != (n_items,):
        raise ModelError(f"item_factors returned shape {factors.shape}; expected {n_items} rows")
    return factors


def get_sparse_scores(model: Recommender, known: Ratings) -> SparseScores | None:
    """`model.sparse_scores()`."""
    if (scores := model.sparse_scores()) is None:
        return None
    base, profiles, weights, user_terms = scores = SparseScores(*scores)
    if np.shape(base) != (known.n_items,) or base.dtype not in (np.float32, np.float64):
        raise ModelError(f"sparse_scores needs a base of {known.n_items} floats")
    if not isinstance(profiles, Rows) or not isinstance(weights, Rows):
        raise ModelError("sparse_scores needs its profiles and weights as matchmark.Rows")
    if len(profiles.starts) - 1 != known.n_users:
        raise ModelError(f"sparse_scores needs {known.n_users} profiles")
    if user_terms is not None and user_terms.shape != (known.n_users,):
        raise ModelError(f"sparse_scores needs {known.n_users} user terms")
    _validate_rows(profiles, len(weights.starts) - 1)
    _validate_finite(base, user_terms)
    if any(_valid_arrays.get(id(array)) is not array for array in weights):
        _validate_rows(weights, known.n_items)
        _valid_arrays.update({id(array): array for array in weights if not array.flags.writeable})
    return scores._replace(base=read_only(base, base.dtype.type))


def _validate_rows(rows: Rows, n_columns: int) -> None:
    starts, columns, values = rows
    if len(values) != len(columns) or (np.diff(starts, prepend=0, append=len(columns)) < 0).any():
        raise ModelError(
            "sparse_scores needs Rows with a value for each column, and starts that ascend "
            f"within 0 to {len(columns)}"
        )
    if len(columns) and not 0 <= columns.min() <= columns.max() < n_columns:
        raise ModelError(f"sparse_scores has a column outside 0 to {n_columns - 1}")
    _validate_finite(values)


def _validate_finite(*arrays: Any) -> None:
    if not all(values is None or np.isfinite(values).all() for values in arrays):
        raise ModelError("the model diverged: sparse_scores has a value that is not finite")
