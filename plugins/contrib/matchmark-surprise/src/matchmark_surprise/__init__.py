"""Surprise's models as matchmark recommenders. Parameters keep Surprise's names and defaults."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
lazy import surprise

import matchmark as mm


class _Adapter(mm.Recommender):
    cacheable = True
    handles_implicit = False
    slow = True
    algorithm: ClassVar[str]
    """The name of Surprise's class."""
    truncates: ClassVar[bool] = False
    """Whether it casts ratings to integers. Its estimates scale with the ratings, so they are
    passed as integer multiples of a small unit."""

    def get_arguments(self, seed: int) -> dict[str, Any]:
        """Return the constructor's keyword arguments."""
        return asdict(self) | {"random_state": seed}

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        values, self._unit = train.values.astype(float), 1.0
        if self.truncates:
            # A power of two keeps half stars exact; 24 bits fit a C int with room for differences.
            self._unit = 2.0 ** (int(np.frexp(np.abs(values).max())[1]) - 24)
            values = np.round(values / self._unit)
        rows = zip(train.users.tolist(), train.items.tolist(), values.tolist(), strict=True)
        data = surprise.Dataset(surprise.Reader(rating_scale=train.scale))
        trainset = data.construct_trainset([(*row, None) for row in rows])
        arguments = self.get_arguments(int(rng.integers(2**32)))
        self._fitted = getattr(surprise, self.algorithm)(**arguments).fit(trainset)
        self._train = train

    def predict(self, pairs: mm.Pairs) -> mm.Predictions:
        values = np.empty(len(pairs))
        fallback = self._train.user_counts[pairs.users] * self._train.item_counts[pairs.items] == 0
        for index, pair in enumerate(zip(pairs.users.tolist(), pairs.items.tolist(), strict=True)):
            prediction = self._fitted.predict(*pair, clip=False)
            values[index] = prediction.est * self._unit
            fallback[index] |= prediction.details["was_impossible"]
        return mm.Predictions(values, fallback)


class _BiasedAdapter(_Adapter):
    """A model that scores a grid by matrix product. Surprise itself predicts one pair per call."""

    slow = False

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        super().fit(train, rng)
        fitted, trainset = self._fitted, self._fitted.trainset
        users = [trainset.to_raw_uid(user) for user in trainset.all_users()]
        items = [trainset.to_raw_iid(item) for item in trainset.all_items()]
        p = getattr(fitted, "pu", np.empty((len(users), 0)))
        q = getattr(fitted, "qi", np.empty((len(items), 0)))
        # As [p, b_u, 1] . [q, 1, b_i], with zeros for cold-start users and items.
        self._p = np.zeros((train.n_users, p.shape[1] + 2))
        self._q = np.zeros((train.n_items, q.shape[1] + 2))
        self._p[users, :-1], self._p[:, -1] = np.column_stack([p, fitted.bu]), 1
        self._q[items, :-2], self._q[:, -2], self._q[items, -1] = q, 1, fitted.bi

    def score_all(self, grid: mm.Grid) -> mm.Array:
        return self._train.mean + self._p[grid.users] @ self._q[grid.items].T


@dataclass
class Baseline(_BiasedAdapter):
    """Surprise's BaselineOnly."""

    name = "surprise-baseline"
    algorithm = "BaselineOnly"
    n_epochs: mm.Count = 10
    reg_u: mm.NonNegative = 15
    reg_i: mm.NonNegative = 10

    def get_arguments(self, seed: int) -> dict[str, Any]:
        return {"bsl_options": asdict(self), "verbose": False}


@dataclass
class Svd(_BiasedAdapter):
    """Surprise's SVD."""

    name = "surprise-svd"
    algorithm = "SVD"
    search_space = {"n_factors": [20, 100], "reg_all": [0.02, 0.05, 0.1]}
    n_factors: mm.Count = 100
    n_epochs: mm.Count = 20
    lr_all: mm.Positive = 0.005
    reg_all: mm.NonNegative = 0.02

    def item_factors(self) -> mm.Array:
        return self._q[:, :-2]


@dataclass
class SvdPlusPlus(_Adapter):
    """Surprise's SVDpp."""

    name = "surprise-svdpp"
    algorithm = "SVDpp"
    n_factors: mm.Count = 20
    n_epochs: mm.Count = 20
    lr_all: mm.Positive = 0.007
    reg_all: mm.NonNegative = 0.02


@dataclass
class Nmf(_Adapter):
    """Surprise's NMF."""

    name = "surprise-nmf"
    algorithm = "NMF"
    n_factors: mm.Count = 15
    n_epochs: mm.Count = 50
    reg_pu: mm.NonNegative = 0.06
    reg_qi: mm.NonNegative = 0.06


@dataclass
class Knn(_Adapter):
    """Surprise's KNNBasic."""

    name = "surprise-knn"
    algorithm = "KNNBasic"
    search_space = {"k": [20, 40, 80]}
    k: mm.Count = 40
    similarity: Literal["msd", "cosine", "pearson", "pearson_baseline"] = "msd"
    user_based: bool = True

    def get_arguments(self, seed: int) -> dict[str, Any]:
        options = {"name": self.similarity, "user_based": self.user_based}
        return {"k": self.k, "sim_options": options, "verbose": False}


class KnnWithMeans(Knn):
    """Surprise's KNNWithMeans."""

    name = "surprise-knn-means"
    algorithm = "KNNWithMeans"


class KnnBaseline(Knn):
    """Surprise's KNNBaseline."""

    name = "surprise-knn-baseline"
    algorithm = "KNNBaseline"


@dataclass
class SlopeOne(_Adapter):
    """Surprise's SlopeOne."""

    name = "surprise-slope-one"
    algorithm = "SlopeOne"
    truncates = True

    def get_arguments(self, seed: int) -> dict[str, Any]:
        return {}


@dataclass
class CoClustering(_Adapter):
    """Surprise's CoClustering."""

    name = "surprise-co-clustering"
    algorithm = "CoClustering"
    truncates = True
    n_cltr_u: mm.Count = 3
    n_cltr_i: mm.Count = 3
    n_epochs: mm.Count = 20


@mm.hookimpl
def matchmark_recommenders() -> list[type[mm.Recommender]]:
    return [Baseline, Svd, SvdPlusPlus, Nmf, Knn, KnnWithMeans, KnnBaseline, SlopeOne, CoClustering]
