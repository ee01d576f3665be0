"""Factors with biases that drift in time (Koren, 2009).

Each effect has one damped coefficient per group of ratings. Effects are backfitted to the
residuals of the others. Their damping is estimated too, so an absent effect shrinks to 0.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from annotated_types import Interval

import matchmark as mm
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.history import bind_by_fold_in, copy_with

_SESSION_SECONDS = (86_400, 600, 60)  # a user's ratings within one such window have a common offset
_INITIAL_DAMPING = 100  # in ratings; high, because groups of one rating do not update it
_ROUNDS = 12
_EPSILON = 1e-30


@dataclass
class MfTime(MfBias):
    """Latent factors with biases that drift in time.

    r_xi(t) = drift_x(t) + drift_i(t) + `mf-bias` fitted to the residuals of the drift
    """

    name = "mf-time"
    slow = True

    bins: Annotated[int, Interval(ge=1, le=1000)] = 30
    """The number of equal periods in which an item's bias may differ."""

    def unsuited(self, data: mm.Summary) -> str | None:
        return "requires timestamps" if data.times is None else super().unsuited(data)

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        if train.times is None:
            raise mm.InputError(f"{self.name}: {self.unsuited(train.summary)}")
        self.drift = Drift(train, self.bins)
        detrended = train.values - np.add(*self.drift.predict(train.pairs))
        self.set_factors(train, self.fit_factors(train.with_values(detrended), rng))
        self.known = train

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        times, indexes = self.drift.user_times[users], self.drift.user_indexes[users]
        drift = copy_with(self.drift, user_times=times, user_indexes=indexes)
        return copy_with(super().select_users(users), drift=drift)

    def fold_in(self, history: mm.Ratings) -> None:
        """Update the factors only. The drift is not refitted, so it is 0 for a new user."""
        super().fold_in(history)
        if len(history) and history.last_times is not None:
            has_history = history.user_counts > 0
            self.drift.user_times = np.where(has_history, history.last_times, self.drift.user_times)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        values, fallback = super().predict(pairs)
        return mm.Predictions(values + np.add(*self.drift.predict(pairs)), fallback)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        scores = super().score_all(grid)
        times = self.drift.get_times(grid)
        scores += self.drift.predict_users(grid.users, times)[:, None].astype(np.float32)
        scores += self.drift.item_drift.take(grid.items, axis=1)[self.drift.to_periods(times)]
        return scores

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        """Add the drift terms, evaluated at the time of the user's last rating."""
        user_drift, item_drift = self.drift.predict(mm.Pairs(np.array([user]), np.array([item])))
        terms = {"drift of the user bias": user_drift, "drift of the item bias": item_drift}
        return super().explain(user, item) + [mm.Reason(k, v.item()) for k, v in terms.items()]


class Effect(NamedTuple):
    """Rating n gets coefficients[groups[n]] * inputs[n], out of `size` coefficients."""

    groups: mm.Array
    size: int
    inputs: mm.Floats | float = 1.0


class Drift:
    """The time-dependent component of a rating. Trends are not extrapolated beyond the data."""

    def __init__(self, train: mm.Ratings, bins: int) -> None:
        users, items, times = train.users, train.items, train.times
        assert times is not None and train.last_times is not None
        self.n_users, self.bins, self.last_times = train.n_users, bins, train.last_times
        self.user_times = train.last_times  # per user, the time of a query that has no timestamp
        self.user_indexes = np.arange(train.n_users, dtype=np.int32)  # into the fitted effects
        self.start, self.length = int(times.min()), int(np.ptp(times)) + 1
        self.first_times = self.last_times.copy()
        np.minimum.at(self.first_times, users, times)
        self.user_centres = _average_groups(users, self._scale_times(times), train.user_counts)
        self.sessions = [np.unique(keys) for keys in self._to_session_keys(users, times)]

        periods = self.to_periods(times)
        item_centres = _average_groups(items, periods.astype(float), train.item_counts)
        effects = [
            Effect(items, train.n_items),
            Effect(users, train.n_users),
            Effect(periods, bins),
            Effect(items, train.n_items, periods - item_centres[items]),
            Effect(periods * train.n_items + items, bins * train.n_items),
            *self._get_user_effects(users, times),
        ]
        # The first two effects, the static biases, only keep those biases out of the others.
        coefficients = _backfit_effects(train.values - train.mean, effects)[2:]
        common, slopes, offsets, *self.user_coefficients = coefficients
        trends = slopes * (np.arange(bins)[:, None] - item_centres)
        self.item_drift = (common[:, None] + trends + offsets.reshape(bins, -1)).astype(np.float32)

    def predict(self, pairs: mm.Pairs) -> tuple[mm.Floats, mm.Array]:
        times = self.get_times(pairs)
        item_drift = self.item_drift[self.to_periods(times), pairs.items]
        return self.predict_users(pairs.users, times), item_drift

    def get_times(self, query: mm.Pairs | mm.Grid) -> mm.Integers:
        return self.user_times[query.users] if query.times is None else query.times

    def _scale_times(self, times: mm.Integers) -> mm.Floats:
        return (times - self.start) / self.length

    def to_periods(self, times: mm.Integers) -> mm.Integers:
        return np.clip(self._scale_times(times) * self.bins, 0, self.bins - 1).astype(np.int64)

    def _to_session_keys(self, users: mm.Indexes, times: mm.Integers) -> list[mm.Integers]:
        return [times // seconds * self.n_users + users for seconds in _SESSION_SECONDS]

    def _get_user_effects(self, users: mm.Indexes, times: mm.Integers) -> list[Effect]:
        clipped = np.clip(times, self.first_times[users], self.last_times[users])
        elapsed = self._scale_times(clipped) - self.user_centres[users]
        effects = [Effect(users, self.n_users, np.sign(elapsed) * np.abs(elapsed) ** 0.4)]
        for known, keys in zip(self.sessions, self._to_session_keys(users, times), strict=True):
            indexes = np.searchsorted(known, keys).clip(max=len(known) - 1)
            effects.append(Effect(indexes, len(known), (known[indexes] == keys).astype(float)))
        return effects

    def predict_users(self, users: mm.Indexes, times: mm.Integers) -> mm.Floats:
        effects = self._get_user_effects(self.user_indexes[users], times)
        fitted = zip(self.user_coefficients, effects, strict=True)
        return np.sum([values[effect.groups] * effect.inputs for values, effect in fitted], axis=0)


def _average_groups(groups: mm.Indexes, values: mm.Floats, counts: mm.Integers) -> mm.Floats:
    return np.bincount(groups, values, len(counts)) / np.maximum(counts, 1)


def _backfit_effects(residuals: mm.Floats, effects: list[Effect]) -> list[mm.Floats]:
    """Return each effect's coefficients. `residuals` holds the targets, and is updated in place."""
    coefficients = [np.zeros(effect.size) for effect in effects]
    squares = [np.bincount(g, np.ones(len(g)) * x**2, size) for g, size, x in effects]
    per_rating = np.array([column.sum() for column in squares]) / len(residuals) + _EPSILON
    dampings, dof = _INITIAL_DAMPING * per_rating, np.zeros(len(effects))
    for _ in range(_ROUNDS):
        for n, (groups, size, inputs) in enumerate(effects):
            sums = np.bincount(groups, residuals * inputs, size) + squares[n] * coefficients[n]
            fitted = sums / (squares[n] + dampings[n])
            residuals -= (fitted - coefficients[n])[groups] * inputs
            coefficients[n] = fitted
            # MacKay's update: the variance of the noise over that of the coefficients.
            dof[n] = (squares[n] / (squares[n] + dampings[n])).sum()
            noise = np.square(residuals).sum() / max(len(residuals) - dof.sum(), 1)
            signal = (np.square(fitted).sum() + _EPSILON) / (dof[n] + _EPSILON)
            dampings[n] = max(noise / signal, per_rating[n])
    return coefficients
