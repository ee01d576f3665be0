"""Amounts are integer micros (millionths of the currency), so that sums are exact."""

from collections.abc import Callable

import numpy as np

from matchmark._util.arrays import Flags, Floats, Integers
from matchmark.errors import InputError

MICROS = 1_000_000
MAX_AMOUNT = 10**12
MAX_TOTAL_BUDGET = 9 * 10**12  # in micros, just within int64

Locate = Callable[[int], str]
"""Maps a value's index to its source location, as in `bids.csv, row 7`."""


def reject_first(locate: Locate, invalid: Flags, format_reason: Callable[[int], str]) -> None:
    if invalid.any():
        index = int(invalid.argmax())
        raise InputError(f"{locate(index)}: {format_reason(index)}")


def to_micros(amounts: Floats, field_name: str, locate: Locate) -> Integers:
    """Convert `amounts` to micros, and reject any that cannot be represented exactly."""

    def reject(invalid: Flags, reason: str) -> None:
        reject_first(locate, invalid, lambda i: f"the {field_name} {amounts[i]:.15g} {reason}")

    reject_first(locate, np.isnan(amounts), lambda _: f"the {field_name} is missing")
    reject(amounts < 0, "is negative; expected 0 or more")
    reject(amounts > MAX_AMOUNT, f"is too large: the limit is {MAX_AMOUNT:,}")
    fraction, units = np.modf(amounts)
    micros = np.rint(fraction * MICROS)
    # Tolerate floating-point error in the last bits, as in 0.1 + 0.2.
    too_precise = np.abs(fraction - micros / MICROS) > 4 * np.spacing(amounts)
    reject(too_precise, "has too many decimals; expected at most 6")
    return units.astype(np.int64) * MICROS + micros.astype(np.int64)
