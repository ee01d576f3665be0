"""Implicit ALS, against its normal equations."""

import numpy as np
import pytest

from matchmark_recommenders.factors.ials import Ials
from recommenders.synthetic import fit_model, make_counts


@pytest.mark.parametrize("factors", [3, 16, 37])
def test_ials_converges_to_solution_of_normal_equations(factors):
    train = make_counts(50, 40)
    model = fit_model(Ials(factors, rounds=300, reg=4.0, alpha=0.5, strength="raw"), train)
    values, p, q = train.csr.toarray(), model.user_vectors, model.item_vectors
    for vectors, other, rows in (p, q, values), (q, p, values.T):
        for vector, row in zip(vectors, rows, strict=True):
            weighted = other.T * (1 + 0.5 * row)
            exact = np.linalg.solve(weighted @ other + 4 * np.eye(factors), weighted @ (row > 0))
            np.testing.assert_allclose(vector, exact, atol=2e-3)
