import gc
import weakref

import numpy as np
import pytest

import matchmark as mm


def test_parallel_preserves_order_when_nested():
    def compute_row(n):
        return mm.parallel(lambda m: n * m, range(3))

    assert mm.parallel(compute_row, range(200)) == [[0, n, 2 * n] for n in range(200)]


def test_parallel_propagates_exceptions():
    with pytest.raises(ZeroDivisionError):
        mm.parallel(lambda n: 1 / (n - 150), range(200))


def test_parallel_retains_no_reference_to_results():
    gc.disable()
    try:
        reference = weakref.ref(mm.parallel(np.zeros, [1])[0])
        assert reference() is None
    finally:
        gc.enable()
