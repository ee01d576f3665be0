"""The problem for SciPy's solvers: as a maximum flow, a linear or an integer program."""

from typing import Any

import numpy as np
lazy from scipy import optimize, sparse
lazy from scipy.sparse import csgraph, csr_array

from matchmark._util.arrays import Array, Floats
from matchmark.ads.optimum.problem import Problem

_MAX_NODES = 500
_MAX_UNITS = 10**5
"""Up to this many units in a bid, the solver's tolerance of 1e-6 is less than one unit."""


def solve_max_flow(problem: Problem) -> int | None:
    """Solve a flow from keywords to advertisers. Return None unless all charges are equal."""
    bid, slots = int(problem.costs[0]), problem.rules.slots
    clicks, remainders = np.divmod(problem.budgets, bid)
    fractional = problem.rules.budget_rule == "cap" and remainders[problem.advertisers].any()
    max_flow = slots * int(problem.counts.sum())
    if not problem.unit_rates or (problem.costs != bid).any() or fractional or max_flow >= 2**31:
        return None

    # The nodes are the source, the keywords, the advertisers and the sink.
    keywords = 1 + np.arange(len(problem.counts))
    advertisers = 1 + len(keywords) + np.arange(len(clicks))
    sink = advertisers[-1] + 1
    tails = [np.zeros_like(keywords), keywords[problem.keywords], advertisers]
    heads = [keywords, advertisers[problem.advertisers], np.full_like(advertisers, sink)]
    demands = problem.counts[problem.keywords]
    edges = [slots * problem.counts, demands, np.minimum(clicks, max_flow)], tails, heads
    capacities, *ends = (np.concatenate(arrays, dtype=np.int32) for arrays in edges)
    network = csr_array((capacities, tuple(ends)), shape=(sink + 1, sink + 1))
    return bid * int(csgraph.maximum_flow(network, 0, sink).flow_value)


def build_matrix(rows: Array, entries: Array, n_rows: int) -> Any:
    """Return a sparse matrix whose column j has `entries[j]` in row `rows[j]`."""
    return csr_array((entries, (rows, np.arange(len(rows)))), (n_rows, len(rows)))


def _build_constraints(problem: Problem, unit: int) -> tuple[Any, Any]:
    """Return the matrices that sum a plan by keyword, and its costs by advertiser."""
    by_keyword = build_matrix(problem.keywords, np.ones(len(problem.pairs)), len(problem.counts))
    return by_keyword, build_matrix(problem.advertisers, problem.costs / unit, len(problem.budgets))


def solve_lp(problem: Problem) -> tuple[Floats, Floats]:
    """Return the optimal fractional plan, and the dual price of each budget."""
    unit, n = int(np.median(problem.costs)), len(problem.pairs)
    matrix = sparse.vstack(_build_constraints(problem, unit))
    limits = np.concatenate([problem.rules.slots * problem.counts, problem.budgets / unit])
    bounds = np.column_stack([np.zeros(n), problem.counts[problem.keywords]])
    objective = -problem.costs / unit
    result = optimize.linprog(objective, matrix, limits, bounds=bounds, method="highs-ipm")
    if not result.success:  # possible with badly scaled amounts; zeros still give valid bounds
        return np.zeros(n), np.zeros(len(problem.budgets))
    return result.x, -result.ineqlin.marginals[len(problem.counts) :]


def solve_milp(problem: Problem) -> tuple[Floats, int] | None:
    """Return the best integer plan found and an upper bound, or None if amounts are too precise."""
    cap, n, m = problem.rules.budget_rule == "cap", len(problem.pairs), len(problem.budgets)
    amounts = [problem.costs, problem.budgets] if cap else [problem.costs]
    unit = int(np.gcd.reduce(np.concatenate(amounts)))
    if problem.costs.max() > _MAX_UNITS * unit:
        return None
    # The variables are the plan and each advertiser's revenue, which its budget bounds. Revenue
    # equals the costs under `skip`, and may fall short of them under `cap`.
    by_keyword, by_advertiser = _build_constraints(problem, unit)
    impressions = sparse.hstack([by_keyword, sparse.csr_array((len(problem.counts), m))])
    unpaid = sparse.hstack([by_advertiser, -sparse.eye_array(m)])
    supply = problem.rules.slots * problem.counts
    result = optimize.milp(
        np.repeat([0, -1], [n, m]),
        integrality=np.ones(n + m),
        bounds=(0, np.concatenate([problem.counts[problem.keywords], problem.budgets // unit])),
        constraints=[(impressions, 0, supply), (unpaid, 0, np.inf if cap else 0)],
        options={"node_limit": _MAX_NODES, "mip_rel_gap": 0},
    )
    if result.x is None:
        return None
    return result.x[:n].round(), unit * int(0.5 - result.mip_dual_bound)
