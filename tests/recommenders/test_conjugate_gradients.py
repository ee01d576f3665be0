import numpy as np
import pytest

from matchmark_recommenders.conjugate_gradients import solve_cg


def solve_system(a, b, x, max_steps, tolerance):
    def apply_system(system, v, out):
        out[:] = system @ v

    buffers = b - a @ x, np.empty_like(x), np.empty_like(x)
    solve_cg.py_func(apply_system, a, x, buffers, max_steps, tolerance)
    return x


@pytest.mark.parametrize("size", [1, 2, 6])
def test_solve_cg_converges_in_n_steps_for_n_unknowns(size):
    rng = np.random.default_rng(size)
    root, (b, start) = rng.normal(size=(size, size)), rng.normal(size=(2, size))
    a = root @ root.T + np.eye(size)
    np.testing.assert_allclose(solve_system(a, b, start, size, 0), np.linalg.solve(a, b), atol=1e-8)


def test_solve_cg_stops_at_tolerance():
    # One step of 2/3 along (1, 1) leaves a ninth of the squared residual.
    a, b = np.diag([1.0, 2.0]), np.ones(2)
    np.testing.assert_allclose(solve_system(a, b, np.zeros(2), 9, 0.12), [2 / 3, 2 / 3])
    np.testing.assert_allclose(solve_system(a, b, np.zeros(2), 9, 0.11), [1, 1 / 2])
