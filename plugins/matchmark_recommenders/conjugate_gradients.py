"""Conjugate gradients, for kernels that solve many small systems."""

from collections.abc import Callable
from typing import Any

import matchmark as mm

_Operator = Callable[[Any, mm.Array, mm.Array], None]


@mm.kernel(inline="always")  # a kernel with a run-time function argument cannot be cached
def solve_cg(
    multiply: _Operator, system: Any, x: mm.Array, buffers: Any, max_steps: int, tolerance: float
) -> None:
    """Update `x` in place to solve A x = b; `buffers` is b - A x and two scratch arrays.

    `multiply(system, v, out)` sets out = A v. Iteration stops after `max_steps`, or once the
    squared residual has fallen to the fraction `tolerance` of its initial value.
    """
    residual, direction, product = buffers
    squares = zero = x.dtype.type(0)
    for j in range(len(x)):
        direction[j] = residual[j]
        squares += residual[j] * residual[j]
    threshold = tolerance * squares + 1e-30
    for _ in range(max_steps):
        if squares < threshold:
            break
        multiply(system, direction, product)
        curvature = zero
        for j in range(len(x)):
            curvature += direction[j] * product[j]
        step, previous, squares = squares / curvature, squares, zero
        for j in range(len(x)):
            residual[j] -= step * product[j]
            squares += residual[j] * residual[j]
        for j in range(len(x)):
            x[j] += step * direction[j]
            direction[j] = residual[j] + squares / previous * direction[j]
