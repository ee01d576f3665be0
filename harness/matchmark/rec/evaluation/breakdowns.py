"""Breakdowns of a fold's metrics: slices, audit rates, and points for the report's charts."""

from collections.abc import Iterator

import numpy as np

from matchmark._util.arrays import Array, Integers
from matchmark.rec.contracts.metric import Lists, Scored
from matchmark.rec.contracts.model_outputs import get_item_factors
from matchmark.rec.contracts.recommender import Recommender
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.long_tail import ChartPoints, compute_long_tail_curve
from matchmark.rec.data.slices import COUNT_BINS, get_bin_indexes, get_slice_name
from matchmark.rec.ranking.request import Ranking
from matchmark.rec.splitting.folds import Fold
from matchmark.results.measurements import AuditRates

_ROC_STEPS = 100
_MAP_ITEM_COUNT = 40
_PCA_ITEM_COUNT = 500


def iterate_slices(outputs: Scored | Lists, fold: Fold) -> Iterator[tuple[str, Scored | Lists]]:
    """The subset of `outputs` for each bin of user activity and of item popularity."""
    user_bins = get_bin_indexes(fold.count_known_items())
    item_bins = get_bin_indexes(fold.train.item_counts)
    subjects = outputs.users if isinstance(outputs, Scored) else fold.targets.subjects
    for bin_index, rows in _group_by_bin(user_bins[subjects]):
        yield get_slice_name("users", bin_index), outputs.select(rows)
    if isinstance(outputs, Scored):
        for bin_index, rows in _group_by_bin(item_bins[outputs.items]):
            yield get_slice_name("items", bin_index), outputs.select(rows)
        return
    if fold.targets.positives is not None:
        for bin_index, rows in _group_by_bin(item_bins[fold.targets.positives]):
            yield get_slice_name("items", bin_index), outputs.select(rows)
        return
    # For lists, a bin's slice counts only that bin's items as relevant.
    relevant, width = fold.relevant_items, outputs.hits.shape[1]
    relevant_users = np.repeat(np.arange(fold.test.n_users), np.diff(relevant.starts))
    hit_rows, hit_ranks = np.divmod(np.flatnonzero(outputs.hits), width)
    hit_bins = item_bins[outputs.items[hit_rows, hit_ranks]]
    for bin_index, rows in _group_by_bin(item_bins[relevant.columns]):
        n_relevant = np.bincount(relevant_users[rows], minlength=fold.test.n_users)[subjects]
        if len(kept_rows := np.flatnonzero(n_relevant)):
            hits, in_bin = np.zeros((len(kept_rows), width), bool), hit_bins == bin_index
            hits[np.cumsum(n_relevant > 0)[hit_rows[in_bin]] - 1, hit_ranks[in_bin]] = True
            lists = outputs.select(kept_rows, hits=hits, n_relevant=n_relevant[kept_rows])
            yield get_slice_name("items", bin_index), lists


def _group_by_bin(bins: Array) -> Iterator[tuple[int, Integers]]:
    for bin_index in range(len(COUNT_BINS)):
        if len(rows := np.flatnonzero(bins == bin_index)):
            yield bin_index, rows


def compute_prediction_rates(scored: Scored) -> AuditRates:
    is_clipped = scored.predicted != scored.unclipped
    return AuditRates(fallback=scored.fallback.mean(), clipped=is_clipped.mean())


def compute_list_rates(lists: Lists, ranking: Ranking) -> AuditRates:
    """The fractions of lists with a tie at the cutoff, and of recommended items with one user."""
    k = lists.items.shape[1]
    tied = 0.0
    if ranking.items.shape[1] > k:
        last, runner_up = ranking.scores[:, -2:].T
        tied = float(np.mean((ranking.items[:, k] >= 0) & (runner_up == last)))
    list_counts = lists.times_listed
    once_rated = list_counts[lists.train.item_counts == 1].sum() / max(list_counts.sum(), 1)
    return AuditRates(tied=tied, once_rated=once_rated)


def compute_charts(
    model: Recommender, train: Ratings, scored: Scored | None, lists: Lists | None
) -> dict[str, ChartPoints]:
    """The ROC curve, how the lists spread over the long tail, and the map of items."""
    charts = {}
    if scored is not None:
        charts["roc"] = _compute_roc_curve(scored)
    if lists is not None:
        charts["tail"] = compute_long_tail_curve(lists.times_listed, train.item_counts)
    if (factors := get_item_factors(model, train.n_items)) is not None:
        charts["map"] = _compute_item_map(factors, train.item_counts)
    return {name: chart for name, chart in charts.items() if chart}


def _compute_roc_curve(scored: Scored) -> ChartPoints | None:
    relevant = scored.truth >= scored.relevant
    low, high = scored.train.scale
    if relevant.all() or not relevant.any() or low == high:
        return None
    steps_from_top = ((high - scored.predicted) * (_ROC_STEPS / (high - low))).astype(np.intp)
    counts = np.bincount(2 * steps_from_top + relevant, minlength=2 * _ROC_STEPS + 2).reshape(-1, 2)
    cumulative_counts = np.vstack([[0, 0], counts[counts.any(axis=1)].cumsum(axis=0)])
    false_rate, true_rate = (cumulative_counts / cumulative_counts[-1]).round(4).T
    return ChartPoints(false_rate.tolist(), true_rate.tolist())


def _compute_item_map(factors: Array, counts: Integers) -> ChartPoints | None:
    """The most popular items on the first two principal components of popular items."""
    top_items = np.argsort(-counts, kind="stable")[:_PCA_ITEM_COUNT]
    if factors.ndim != 2 or min(len(top_items), factors.shape[1]) < 2:
        return None
    centred = np.nan_to_num(factors[top_items] - factors[top_items].mean(axis=0)).astype(np.float64)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
    x, y = (centred[:_MAP_ITEM_COUNT] @ axes).round(4).T
    return ChartPoints(x.tolist(), y.tolist(), top_items[:_MAP_ITEM_COUNT].tolist())
