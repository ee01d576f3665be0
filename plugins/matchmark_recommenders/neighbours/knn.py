"""k nearest neighbours, written here for items. For users, swap the two sides.

    prediction = b_xi + sum of s_ij (r_xj - b_xj) / (sum of s_ij + damping)

The sums are over the k items j most similar to i among those that user x rated, and never one
with s_ij < 0. In `item-knn`, b_xi is item i's mean. `damping=0` gives the classical method.
"""

from dataclasses import dataclass
from typing import ClassVar, Self, cast

import numpy as np

import matchmark as mm
from matchmark_recommenders.averages import compute_means
from matchmark_recommenders.baseline import Biases, fit_biases
from matchmark_recommenders.history import bind_by_fold_in, copy_with, merge_history, take_users
from matchmark_recommenders.linear._kernels.top_k import compute_top_k
from matchmark_recommenders.matrices import get_deviations, make_constant
from matchmark_recommenders.neighbours.implicit_knn import ImplicitItemKnn
from matchmark_recommenders.neighbours.neighbourhood import Neighbourhood
from matchmark_recommenders.neighbours.search import NeighbourModel
from matchmark_recommenders.neighbours.similarity import CENTRED, Measure, Similarities

_EPSILON = 1e-12


@dataclass
class Knn(NeighbourModel):
    """The kNN formula. A subclass defines the compared side and the baseline b."""

    k: mm.Count = 40
    """The number of neighbours that are averaged."""
    similarity: Measure | None = None
    """The measure s. By default `centered-cosine`, or `cosine` on implicit feedback."""
    shrinkage: mm.NonNegative = 0.0
    """Multiplies s by (n - 1) / (n - 1 + shrinkage), for n co-ratings."""
    weighted: bool = True
    """If false, each neighbour has weight 1 instead of s, even if s is 0."""
    damping: mm.NonNegative = 0.2
    """Shrinks an average of few or weakly similar neighbours towards b."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.train, self.known, zero = train, train, make_constant(train, 0.0)
        measure = self.similarity or ("cosine" if train.implicit else "centered-cosine")
        r = _to_ratings(train)
        centre, self.b = (zero, zero) if train.implicit else self.fit_baselines(train)
        self.centre = centre = centre if measure in CENTRED else zero
        averaged = compared = get_deviations(r, self.b, self.compares)  # r - b
        if centre is not self.b and measure != "jaccard":
            compared = get_deviations(r, centre, self.compares)  # s is measured on r - centre
        s = Similarities(compared, measure, self.shrinkage, negatives=not self.weighted)
        self.apply_search(s, train, rng)
        self.neighbours = Neighbourhood(s, averaged, self.k, self.weighted)

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        return copy_with(
            self,
            known=take_users(self.known, users),
            centre=self.centre.select_users(users),
            b=self.b.select_users(users),
            neighbours=self.neighbours.select_users(users),
        )

    def fold_in(self, history: mm.Ratings) -> None:
        self.known, s = merge_history(self.known, history), self.neighbours.similarities
        if not history.implicit:
            centre, self.b = self.refit_baselines(history)
            self.centre = centre if s.measure in CENTRED else self.centre
        if self.compares == "users":
            s.fold_in(get_deviations(_to_ratings(history), self.centre, "users"))
        else:
            self.neighbours.set_deviations(get_deviations(_to_ratings(self.known), self.b, "items"))

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        total, weight = self.neighbours.sum_pairs(pairs)  # of s_ij (r_xj - b_xj), and of s_ij
        if not self.train.implicit:  # for implicit feedback r = 1, b = 0, and the score is the sum
            total = np.divide(total, weight + self.damping, out=total, where=weight > 0)
        # If unweighted, an unrated item also has neighbours, all of similarity 0.
        fallback = (weight == 0) | (self.train.item_counts[pairs.items] == 0)
        return mm.Predictions(self.b.predict(pairs) + total, fallback)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        if not self.weighted:  # rows with no overlap also count, and no search returns them
            return super().score_all(grid)
        return self._score_grid(grid)

    def pruning(self) -> mm.Pruning | None:
        can_prune = self.compares == "items" and self.weighted and not self.train.implicit
        return mm.Pruning(self.b.items, self._score_grid) if can_prune else None

    def _score_grid(self, grid: mm.Grid, thresholds: mm.Floats | None = None) -> mm.Array:
        scores, gaps = self.b.score_all(grid), None
        if thresholds is not None:
            max_base = self.b.mean + self.b.users[grid.users] + self.b.items[grid.items].max()
            gaps = thresholds - max_base - _EPSILON * np.abs(thresholds)
        self.neighbours.add_averages(grid, self.damping, self.train.implicit, scores, gaps)
        return scores

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        biases = [reason for reason in self.b.explain(user, item) if reason.weight]
        averaged = self.train if self.compares == "users" else self.known
        return biases + self.neighbours.explain(averaged, user, item, self.damping)

    def fit_baselines(self, train: mm.Ratings) -> tuple[Biases, Biases]:
        """Return the centre of the centred measures, and b. By default both are mu + b_x + b_i."""
        biases = fit_biases(train)
        return biases, biases

    def refit_baselines(self, history: mm.Ratings) -> tuple[Biases, Biases]:
        biases = self.b.fold_in(history)
        return biases, biases

    def ignored_parameters(self, data: mm.Summary) -> list[str]:
        return ["damping"] if data.implicit else []

    def unsuited(self, data: mm.Summary) -> str | None:
        if data.implicit and self.handles_implicit:
            if self.similarity in CENTRED:
                return f"similarity={self.similarity} requires ratings: use cosine or jaccard"
            if not self.weighted:
                return "weighted=false requires ratings, got implicit feedback"
        return super().unsuited(data)


@dataclass
class KnnWithMeans(Knn):
    """b is the item or user mean, with 40 x damping pseudo-ratings at mu."""

    search_space: ClassVar = {"k": (20, 40, 80), "shrinkage": (0, 25), "damping": (0.1, 0.2, 0.5)}

    center: bool = True
    """Whether b is the damped mean of the item, or in `user-knn` of the user. If false, b is mu."""

    def fit_baselines(self, train: mm.Ratings) -> tuple[Biases, Biases]:
        mu = make_constant(train, train.mean)
        biases = compute_means(train, self.compares, 40 * self.damping) - train.mean
        b = mu._replace(items=biases) if self.compares == "items" else mu._replace(users=biases)
        return b, b if self.center else mu

    def refit_baselines(self, history: mm.Ratings) -> tuple[Biases, Biases]:
        if self.compares == "items":
            return self.centre, self.b
        centre, b = (biases.fold_in(history, 40 * self.damping) for biases in (self.centre, self.b))
        return centre, b if self.center else self.b


@dataclass
class ItemKnn(KnnWithMeans):
    """Averages the user's ratings of similar items, or on implicit feedback counts them."""

    name = "item-knn"
    compares = "items"

    @property
    def _delegate(self) -> ImplicitItemKnn | Knn:
        """The object that implements prediction, for implicit feedback or for ratings."""
        return self.implicit or cast(Knn, super())

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.implicit = ImplicitItemKnn(self._find_nearest(train, rng)) if train.implicit else None
        self.batch_by = "users" if self.implicit else "items"
        self._delegate.fit(train, rng)
        if self.center and self.weighted and not train.implicit:
            # An item that is similar to no other never has a neighbour. Its raw mean, often of one
            # rating, would rank it first for every user.
            isolated = ~self.neighbours.similarities.comparable
            self.b.items[isolated] = fit_biases(train).items[isolated]

    def _find_nearest(self, train: mm.Ratings, rng: np.random.Generator) -> mm.Rows:
        if self.similarity != "jaccard" and not self.shrinkage and self.search in (None, "exact"):
            norms = np.maximum(train.item_counts, 1) ** -0.5  # plain cosine is a matrix product
            return compute_top_k(train, self.k, norms, np.ones(train.n_users), norms)
        x = get_deviations(_to_ratings(train), make_constant(train, 0.0), "items")
        s = Similarities(x, self.similarity or "cosine", self.shrinkage)
        self.apply_search(s, train, rng)
        return s.find_nearest(self.k)

    bind_queries = bind_by_fold_in

    def select_users(self, users: mm.Indexes) -> Self:
        if self.implicit:
            return copy_with(self, implicit=self.implicit.select_users(users))
        return super().select_users(users)

    def fold_in(self, history: mm.Ratings) -> None:
        self._delegate.fold_in(history)

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        return self._delegate.predict(pairs)

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self._delegate.score_all(grid)

    def pruning(self) -> mm.Pruning | None:
        return self._delegate.pruning()

    def sparse_scores(self) -> mm.SparseScores | None:
        return self._delegate.sparse_scores()

    def explain(self, user: int, item: int) -> list[mm.Reason]:
        return self._delegate.explain(user, item)


@dataclass
class UserKnn(KnnWithMeans):
    """Averages the ratings of similar users."""

    name = "user-knn"
    compares = "users"

    damping: mm.NonNegative = 0.5


@dataclass
class ItemKnnBaseline(Knn):
    """Biases, corrected by the user's similar items."""

    name = "item-knn-baseline"
    compares = batch_by = "items"
    handles_implicit = False
    search_space: ClassVar = {**ItemKnn.search_space, "shrinkage": (100, 400)}

    similarity: Measure = "pearson"
    shrinkage: mm.NonNegative = 100.0


@dataclass
class UserKnnBaseline(Knn):
    """Biases, corrected by similar users."""

    name = "user-knn-baseline"
    compares = "users"
    handles_implicit = False
    search_space: ClassVar = ItemKnnBaseline.search_space

    similarity: Measure = "pearson"
    shrinkage: mm.NonNegative = 100.0


def _to_ratings(ratings: mm.Ratings) -> mm.Ratings:
    """Return r: `ratings`, with every value 1 for implicit feedback."""
    return ratings.with_values(np.ones(len(ratings))) if ratings.implicit else ratings
