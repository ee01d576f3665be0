"""The optimum of a weighted matching, on which the simplex method is slow."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from matchmark.ads.data.market import Workload
from matchmark.ads.data.money import MICROS


def solve_assignment(workload: Workload) -> int | None:
    """Return the optimum in micros, or None unless it is an impression log with capacities of 1."""
    market = workload.market
    if not market.unit_costs or (market.budget_micros != MICROS).any():
        return None

    n = market.n_advertisers
    bids = market.bid_micros, market.bidders, market.starts
    values = sparse.csr_array(bids, (market.n_keywords, n))[workload.queries].T
    # The solver matches every advertiser and allows no weight of 0. So each gets a dummy
    # impression of value 0, and all weights are raised by 1.
    values.data = values.data + 1
    weights = sparse.hstack([values, sparse.eye_array(n, dtype=np.int64)], format="csr")
    return int(weights[min_weight_full_bipartite_matching(weights, maximize=True)].sum()) - n
