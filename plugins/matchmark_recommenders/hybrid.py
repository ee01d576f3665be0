"""A linear blend of any models, with weights fitted to the validation data."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

import matchmark as mm
from matchmark_recommenders.content.content import Content
from matchmark_recommenders.factors.bayes_mf import BayesMf
from matchmark_recommenders.factors.ials import Ials
from matchmark_recommenders.factors.mf_bias import MfBias
from matchmark_recommenders.factors.mf_time import MfTime
from matchmark_recommenders.factors.side_information import fit_ridge, impute_cold_start
from matchmark_recommenders.history import copy_with, merge_history, take_users
from matchmark_recommenders.linear.ease import Ease
from matchmark_recommenders.members import bind_members
from matchmark_recommenders.neighbours.learned_knn import ItemKnnLearned

_N_CASES = 4  # cold-start cases: none (0), a new item (1), a new user (2) or both (3)
_MIN_RATINGS = 20  # with a smaller training or validation set, the members are averaged
_MIN_PAIRS = 100  # with fewer, a cold-start case gets no separate weights
_TOP_K = 30


class _FeatureImputingMf(MfBias):
    name = "features"

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.set_factors(train, impute_cold_start(train, self.fit_factors(train, rng)))


@dataclass
class Hybrid(mm.Recommender):
    """A linear blend of other models.

    r_xi = constant + sum over members m of weight_m prediction_m, with weights for each case
    """

    name = "hybrid"
    cacheable = True
    slow = True
    needs_validation = True

    members: list[mm.Recommender] = field(default_factory=list)
    """The models to blend. If empty, defaults are selected for the data."""

    def unsuited(self, data: mm.Summary) -> str | None:
        return find_incompatibility(self.members, data)

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.train = self.known = train = mm.with_validation(train)
        self.models = list(self.members) or _get_default_members(train)
        self.n_members = len(self.models)
        sides = (train.user_features, train.user_counts), (train.item_features, train.item_counts)
        if not train.implicit and any(features and not counts.all() for features, counts in sides):
            self.models.append(_FeatureImputingMf())
        # Flags the models that predict on the rating scale. The others only rank.
        on_scale = np.array([not (model.rank_only or train.implicit) for model in self.models])
        self.fills = np.where(on_scale, train.mean, 0.0)
        averaged = on_scale if on_scale.any() else ~on_scale
        average = [*averaged / averaged.sum(), 0.0 if on_scale.any() else train.mean]
        self.weights = np.tile(average, (_N_CASES, 1))
        with suppress(mm.InputError):  # too little data for a validation set: keep the average
            self._fit_weights(on_scale, copy.deepcopy(rng))
        for model in self.models:
            # A copy of the unused generator makes the fit identical to a standalone one.
            model.fit(train, copy.deepcopy(rng))
        self.batch_by = "items" if any(m.batch_by == "items" for m in self.models) else "users"
        self.thread_safe = all(model.thread_safe for model in self.models)
        self.serves_new_users = any(model.serves_new_users for model in self.models)

    def bind_queries(self, queries: mm.Queries) -> Self | None:
        if (models := bind_members(self.models, queries)) is None:
            return None
        known = merge_history(take_users(self.known, queries.users), queries.ratings)
        return copy_with(self, known=known, models=models)

    def fold_in(self, history: mm.Ratings) -> None:
        """Pass `history` to the members. One without `fold_in` keeps its fitted predictions."""
        self.known = merge_history(self.known, history)
        for model in self.models:
            model.fold_in(history)

    def _fit_weights(self, on_scale: mm.Flags, rng: np.random.Generator) -> None:
        """Fit a row of `weights` for each case: a weight for each model, then a constant."""
        validation = self.train.validation
        assert validation is not None
        if min(len(validation.train), len(validation.test)) < _MIN_RATINGS:
            return
        for model in self.models:
            model.fit(validation.train, rng)
        pairs, targets = validation.test.pairs, validation.test.values
        if self.train.implicit:
            # Random negatives would be too easy: top-k metrics depend on the top-ranked items.
            lists = [validation.lists(model, _TOP_K) for model in self.models]
            pairs, targets = _label_pairs(lists, validation)
            if not len(pairs):
                return
        known = validation.train
        if validation.history is not None:
            known = merge_history(known, validation.history)
            for model in self.models:
                model.fold_in(validation.history)
        columns = [mm.predict_pairs(model, pairs, np.nan).values for model in self.models]
        predictions = np.column_stack(columns)
        for index, is_valid in enumerate(~np.isnan(predictions.T)):
            if is_valid.any() and not on_scale[index]:
                self.fills[index] = predictions[is_valid, index].mean()
        predictions = np.where(np.isnan(predictions), self.fills, predictions)

        cases = _get_cases(validation.train, known, pairs.users, pairs.items)
        members = slice(self.n_members)
        is_base, self.weights = cases == cases.min(), np.zeros_like(self.weights)
        weights = _fit_blend(predictions[is_base, members], targets[is_base], on_scale[members])
        self.weights[:, np.r_[members, -1]] = weights
        for case in range(1, _N_CASES):
            if np.count_nonzero(mask := cases == case) >= _MIN_PAIRS:
                self.weights[case] = _fit_blend(predictions[mask], targets[mask], on_scale)
            elif len(self.models) > self.n_members:
                self.weights[case] = np.arange(len(self.models) + 1) == self.n_members

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        cases = _get_cases(self.train, self.known, pairs.users, pairs.items)
        values, fallback = self.weights[cases, -1], np.ones(len(pairs), bool)
        for index, model in enumerate(self.models):
            prediction = mm.predict_pairs(model, pairs, self.fills[index])
            weights = self.weights[cases, index]
            values += weights * prediction.values
            fallback &= prediction.fallback | (weights == 0)
        return mm.Predictions(values, fallback)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        cases = _get_cases(self.train, self.known, grid.users[:, None], grid.items)
        if cases.size and cases.min() == cases.max():
            cases = cases[0, 0]
        scores = np.full(grid.shape, self.weights[cases, -1])
        for index, model in enumerate(self.models):
            if (weights := self.weights[cases, index]).any():
                prediction = np.asarray(model.score_all(grid))
                if np.isinf(prediction).any():
                    raise mm.ModelError(f"member {model.name} diverged: it has an infinite score")
                scores += weights * np.where(np.isnan(prediction), self.fills[index], prediction)
        return scores

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        pair = self.known.grid(np.array([user]), np.array([item])).pairs
        (case,) = _get_cases(self.train, self.known, pair.users, pair.items)
        *weights, constant = self.weights[case].tolist()
        reasons = [mm.Reason("constant", constant)] if constant else []
        for model, weight, fill in zip(self.models, weights, self.fills, strict=True):
            if weight:
                value = mm.predict_pairs(model, pair, fill).values.item()
                text = f"{weight:.2f} x {model.name}'s {value:.3g}"
                reasons.append(mm.Reason(text, weight * value))
        return reasons

    def item_factors(self) -> mm.Array | None:
        candidates = (model.item_factors() for model in self.models)
        return next((factors for factors in candidates if factors is not None), None)


def find_incompatibility(members: list[mm.Recommender], data: mm.Summary) -> str | None:
    for member in members:
        if reason := member.unsuited(data):
            return f"member {member.name} is incompatible: {reason}"
    return None


def _get_default_members(train: mm.Ratings) -> list[mm.Recommender]:
    members: list[mm.Recommender] = [Ials(), Ease()]
    if not train.implicit:
        # The difference between mf-time and mf-bias adds the drift to the other members.
        members = [BayesMf(), ItemKnnLearned(), MfBias(), MfTime()]
    return [model for model in [*members, Content()] if model.unsuited(train.summary) is None]


def _get_cases(train: mm.Ratings, known: mm.Ratings, users: mm.Array, items: mm.Array) -> mm.Array:
    return np.uint8(2) * (known.user_counts[users] == 0) + (train.item_counts[items] == 0)


def _label_pairs(lists: list[mm.Lists], validation: mm.Validation) -> tuple[mm.Pairs, mm.Floats]:
    """Return the union of the recommended pairs, with the label 1 for a hit and 0 otherwise.

    Only a user's last query is used: `validation.history` contains the targets of earlier ones.
    """
    train, list_users = validation.train, lists[0].users
    is_last = np.diff(list_users, append=-1) != 0
    is_last &= np.isin(list_users, validation.test.users[validation.relevant])
    cells = np.array([top.users[:, None] * np.int64(train.n_items) + top.items for top in lists])
    is_filled = np.array([top.items >= 0 for top in lists]) & is_last[:, None]
    cells, firsts = np.unique(cells[is_filled], return_index=True)
    users, items = np.divmod(cells, train.n_items)
    times = None if train.last_times is None else train.last_times[users]
    hits = np.array([top.hits for top in lists], float)[is_filled][firsts]
    return mm.Pairs(users, items, times), hits


def _fit_blend(predictions: mm.Floats, targets: mm.Floats, on_scale: mm.Flags) -> mm.Floats:
    """Return a weight for each column of `predictions`, and a constant.

    Ridge regression shrinks towards the best single rating predictor, with a cross-validated
    penalty. The weights of the rating predictors sum to 1.
    """
    n_models = len(on_scale)
    columns = np.column_stack([predictions, np.ones(len(predictions))])
    start, basis = np.zeros(n_models + 1), np.eye(n_models + 1, n_models)
    if on_scale.any():
        errors = np.square(predictions - targets[:, None]).mean(axis=0)
        best = np.where(on_scale, errors, np.inf).argmin()
        start[best] = 1.0
        basis[best, on_scale] -= 1.0
    else:
        start[-1] = targets.mean()
    # Ranking scores have an arbitrary scale, so they are standardised.
    basis[-1, ~on_scale] = -predictions.mean(axis=0)[~on_scale]
    stds = np.where(on_scale, targets.std(), predictions.std(axis=0))
    basis /= np.where(stds > 0, stds, np.inf)
    return start + basis @ fit_ridge(columns @ basis, (targets - columns @ start)[:, None])[:, 0]
