"""Small synthetic data for the checks, and for plugin authors' tests."""

import numpy as np

from matchmark._util.arrays import Floats, read_only
from matchmark.ads.data.market import Market, Workload
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.features import Features
from matchmark.rec.data.sparse import Rows


def sample_ratings(seed: int = 0, n_users: int = 40, n_items: int = 30) -> Ratings:
    """Return five-star ratings of `n_users` x `n_items`, with times and features, from `seed`.

    The middle and the last user and item have no rating, as if they were only in the test set.
    """
    rng = np.random.default_rng(seed)
    user_factors, item_factors = rng.normal(size=(n_users, 3)), rng.normal(size=(n_items, 3))
    rated = rng.random((n_users, n_items)) < 0.45
    rated[[n_users // 2, -1], :] = rated[:, [n_items // 2, -1]] = False
    users, items = np.nonzero(rated)
    scores = 3.3 + 0.7 * (user_factors @ item_factors.T)[rated] + rng.normal(0, 0.4, len(users))
    return Ratings.from_unsorted(
        users,
        items,
        scores.round().clip(1, 5),
        times=rng.integers(10**9, 10**9 + 10**8, len(users)),
        n_users=n_users,
        n_items=n_items,
        user_features=_make_features(user_factors),
        item_features=_make_features(item_factors),
    )


def _make_features(factors: Floats) -> Features:
    rows, flags = np.nonzero(factors > 0)
    return Features(
        flags=Rows.from_sorted(rows, flags, np.ones(len(rows)), len(factors)),
        flag_names=("red", "green", "blue"),
        numbers=read_only(factors[:, :1], np.float64),
        number_names=("size",),
        texts=(),
    )


def sample_impression_log(
    seed: int = 0, n_advertisers: int = 5, n_impressions: int = 100
) -> Workload:
    """Return an impression log in which some capacities are exhausted."""
    rng = np.random.default_rng(seed)
    impressions, advertisers = np.nonzero(rng.random((n_impressions, n_advertisers)) < 0.5)
    values = rng.integers(10, 2000, len(impressions)) / 100
    capacities = rng.integers(1, 25, n_advertisers)
    market = Market.from_arrays(capacities, advertisers, impressions, values, costs=1)
    return Workload(market, np.arange(market.n_keywords, dtype=np.int32))


def sample_workload(seed: int = 0, n_advertisers: int = 8, n_queries: int = 150) -> Workload:
    """Return `n_queries` queries on a market of `n_advertisers` with click rates, from `seed`.

    Some budgets are exhausted, and one keyword has no bid.
    """
    rng, n_keywords = np.random.default_rng(seed), 7
    keywords, advertisers = np.nonzero(rng.random((n_keywords - 1, n_advertisers)) < 0.6)
    budgets = rng.integers(2, 25, n_advertisers)
    bids = rng.integers(10, 200, len(keywords)) / 100
    rates = rng.integers(3, 11, len(keywords)) / 10
    names = [f"k{keyword + 1}" for keyword in range(n_keywords)]
    market = Market.from_arrays(budgets, advertisers, keywords, bids, rates, keyword_names=names)
    return Workload(market, rng.integers(n_keywords, size=n_queries, dtype=np.int32))
