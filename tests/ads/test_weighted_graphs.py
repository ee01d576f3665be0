"""A graph's entries as the values of its matches."""

import numpy as np
import pytest
from scipy import io, optimize, sparse

import matchmark as mm
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.optimum import solve_optimum
from matchmark.ads.simulation.trials import simulate_trial
from matchmark.readers.ads.workloads import read_graph
from matchmark_policies.budgeted import Greedy


def compute_optimum_and_greedy(path, weights):
    workload = read_graph(path, weights)
    upper = solve_optimum(workload, AuctionRules()).upper
    return upper / 1e6, simulate_trial(workload, Greedy()).revenue / 1e6


def test_weighted_optimum_equals_linear_sum_assignment(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 99, (12, 8)) / 10 * (rng.random((12, 8)) < 0.4)
    io.mmwrite(tmp_path / "g.mtx", sparse.coo_array(values))
    expected = values[optimize.linear_sum_assignment(values, maximize=True)].sum()
    assert compute_optimum_and_greedy(tmp_path / "g.mtx", "use")[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(None, "--weights use"), ("use", "row 1, column 2: .*value -3")],
)
def test_ambiguous_or_negative_weights_are_rejected(tmp_path, weights, message):
    io.mmwrite(tmp_path / "g.mtx", sparse.coo_array([[2.0, -3.0]]))
    with pytest.raises(mm.InputError, match=message):
        read_graph(tmp_path / "g.mtx", weights)


def test_gmission_matches_known_values(real_data):
    path = real_data / "graphs" / "gmission.mtx"
    assert compute_optimum_and_greedy(path, "use") == (5290.7622, 4403.2276)
    assert compute_optimum_and_greedy(path, "ignore") == (532, 532)
