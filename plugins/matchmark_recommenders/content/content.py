"""Content-based filtering: the cosine between a user profile and an item's features."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.averages import compute_means, explain_mean
from matchmark_recommenders.content import _kernels
from matchmark_recommenders.content.profiles import build_item_profiles
from matchmark_recommenders.history import bind_by_fold_in, copy_with, replace_rows
from matchmark_recommenders.matrices import get_row, group_pairs, take_rows
from matchmark_recommenders.reasons import select_reasons

_USER_BATCH_SIZE = 512


@dataclass
class Content(mm.Recommender):
    """Scores items by the cosine between their features and the user profile.

    profile_xf = sum over rated i of feature_if (r_xi - mean_x) / sum over rated i of |feature_if|
    r_xi = mean_x + slope cosine(profile_x, feature_i), with the slope fitted by leave-one-out
    """

    name = "content"
    cacheable = True
    thread_safe = True
    search_space: ClassVar = {"number_weight": (0, 0.5, 1, 2), "text_weight": (0, 1, 3)}

    center: bool = True
    """Whether the user's mean is subtracted from the ratings that form the profile."""
    number_weight: mm.NonNegative = 1.0
    """The weight of a numeric feature's z-score, relative to 1 for a Boolean feature."""
    text_weight: mm.NonNegative = 1.0
    """The root mean square norm of the TF-IDF vectors."""

    def unsuited(self, data: mm.Summary) -> str | None:
        return "requires item features (--items)" if data.item_features is None else None

    def ignored_parameters(self, data: mm.Summary) -> list[str]:
        if (features := data.item_features) is None:
            return []
        is_used = {"number_weight": bool(features.number_names), "text_weight": any(features.texts)}
        # Cosines depend only on ratios of weights, so a single feature type ignores them.
        is_single_type = sum(is_used.values()) + bool(features.flag_names) == 1
        return [weight for weight in is_used if is_single_type or not is_used[weight]]

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        if (features := train.item_features) is None:
            raise mm.InputError(f"{self.name}: {self.unsuited(train.summary)}")
        items, self.names = build_item_profiles(features, self.number_weight, self.text_weight)
        width = len(self.names)
        norms = np.sqrt(items.to_scipy(width).power(2).sum(axis=1))
        self.counts, self.implicit = train.user_counts, train.implicit
        ratings, self.means = _get_ratings_and_means(train)
        centres = self.means * self.center
        self.history = _kernels.History(ratings, centres, items, norms, width, not self.implicit)
        self.slope = 1.0 if train.implicit else self._fit_slope(train)

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        history = self.history._replace(ratings=take_rows(self.history.ratings, users))
        return copy_with(self, counts=self.counts[users], means=self.means[users], history=history)

    def fold_in(self, history: mm.Ratings) -> None:
        has_history, (ratings, new_means) = history.user_counts > 0, _get_ratings_and_means(history)
        self.counts = np.where(has_history, history.user_counts, self.counts)
        self.means = np.where(has_history, new_means, self.means)
        ratings = replace_rows(self.history.ratings, ratings)
        self.history = self.history._replace(ratings=ratings, centres=self.means * self.center)

    def _fit_slope(self, train: mm.Ratings) -> float:
        sum_chunk = partial(_kernels.sum_leave_one_out, self.history, self.means, self.center)
        chunks = mm.spans(train.n_users, _USER_BATCH_SIZE)
        products, squares = np.sum(mm.parallel(sum_chunk, chunks), axis=0)
        # If the cosines are not predictive, a small positive slope preserves their ranking.
        low, high = train.scale
        return max(products / squares if squares else 0.0, 1e-6 * (high - low))

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        requested, order = group_pairs(pairs.users, pairs.items, len(self.means))
        users = np.flatnonzero(np.diff(requested.starts))
        firsts, ends = requested.starts[users], requested.starts[users + 1]
        cosines = np.empty(len(pairs))
        cosines[order] = self._compute_cosines(users, firsts, ends, requested.columns, np.nan)
        is_missing = np.isnan(cosines)
        cosines[is_missing] = 0.0
        return mm.Predictions(self.means[pairs.users] + self.slope * cosines, is_missing)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        users, firsts = grid.users.astype(np.int64), np.zeros(len(grid.users), np.int64)
        cosines = self._compute_cosines(users, firsts, firsts + len(grid.items), grid.items, 0.0)
        scores = cosines.reshape(grid.shape)
        scores *= self.slope
        scores += self.means[grid.users, None]
        return scores

    def _compute_cosines(
        self, users: mm.Array, firsts: mm.Array, ends: mm.Array, items: mm.Indexes, fill: float
    ) -> mm.Floats:
        """Return the cosines of each user with `items[first:end]`, concatenated."""
        offsets = np.concatenate(([0], np.cumsum(ends - firsts)))
        cosines = np.empty(offsets[-1])

        def run_chunk(chunk: slice) -> None:
            out = cosines[offsets[chunk.start] : offsets[chunk.stop]]
            queries = users[chunk], firsts[chunk], ends[chunk]
            _kernels.compute_cosines(self.history, queries, items, fill, out)

        mm.parallel(run_chunk, mm.spans(len(users), _USER_BATCH_SIZE))
        return cosines

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        base = [] if self.implicit else [explain_mean("user", self.counts[user], self.means[user])]
        profile = _kernels.create_profile(len(self.names))
        _, norm = _kernels.build_profile(self.history, user, profile)
        norm *= self.history.item_norms[item]
        features, values = get_row(self.history.items, item)
        if not norm:
            return base
        overlap = profile.weights[features] != 0
        features = features[overlap]
        contributions = self.slope * profile.weights[features] * values[overlap] / norm
        return base + select_reasons(contributions, lambda j: self.names[features[j]], "features")


def _get_ratings_and_means(rated: mm.Ratings) -> tuple[mm.Rows, mm.Floats]:
    """Return the ratings by user and the user means: all 1 and all 0 for implicit feedback."""
    if rated.implicit:
        return rated.with_values(np.ones(len(rated))).by_user, np.zeros(rated.n_users)
    return rated.by_user, compute_means(rated, "users")
