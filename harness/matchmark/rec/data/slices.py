"""Bins of user activity and item popularity, by training rating count."""

import numpy as np

from matchmark._util.arrays import Array, Integers

COUNT_BINS = {0: "no", 1: "1-4", 5: "5-19", 20: "20-99", 100: "100-499", 500: "500+"}
"""The minimum count of each bin, and its label."""


def get_bin_indexes(counts: Integers) -> Array:
    return (np.searchsorted(list(COUNT_BINS), counts, side="right") - 1).astype(np.int8)


def get_slice_name(side: str, bin_index: int) -> str:
    return f"{side} with {list(COUNT_BINS.values())[bin_index]} ratings"


SLICE_NAMES = [
    get_slice_name(side, i) for side in ("users", "items") for i in range(len(COUNT_BINS))
]
