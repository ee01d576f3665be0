"""Bayesian factors, averaged over Gibbs samples.

The model is that of Salakhutdinov and Mnih (2008), with each prior mean regressed on side
information as in Macau (Simm et al., 2015), and a noise level for each user and each item.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge

import matchmark as mm
from matchmark_recommenders import linalg
from matchmark_recommenders.baseline import Biases
from matchmark_recommenders.factors import side_information
from matchmark_recommenders.factors._kernels import gibbs
from matchmark_recommenders.factors.base import FactorModel, Factors, compute_std
from matchmark_recommenders.simd import alloc_padded

_INIT_STD = 0.25
_USER_NOISE_SHAPE, _ITEM_NOISE_SHAPE = 15.0, 100.0  # of the Gamma priors on noise precisions


@dataclass
class BayesMf(FactorModel):
    """Gibbs-sampled factors that need no tuning.

    r_xi ~ Normal(mean + b_x + b_i + p_x . q_i, 1 / (precision w_x w_i))
    (p_x, b_x) ~ Normal(B' inputs_x, L^-1), and likewise for items
    """

    name = "bayes-mf"
    slow = True
    handles_implicit = False
    search_space: ClassVar = {"factors": (14, 30, 46), "who_rated": (32, 96)}

    factors: mm.Count = 30
    """The dimension of a sampled p_x and q_i."""
    sweeps: mm.Count = 150
    """The number of samples. The first eighth are burn-in."""
    who_rated: Annotated[int, Ge(0)] = 96
    """The rank of the SVD of the binary rating matrix, one of the inputs. 0 disables it."""
    kept_rank: mm.Count = 96
    """The rank to which the running average of the samples is truncated."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        std, rank = compute_std(train), self.factors
        by_user = linalg.with_values(train.by_user, (train.values - train.mean) / std)
        by_item = mm.transpose(by_user, train.n_items)
        sides = []
        for rows, column_counts, features, noise_shape in (
            (by_user, train.item_counts, train.user_features, _USER_NOISE_SHAPE),
            (by_item, train.user_counts, train.item_features, _ITEM_NOISE_SHAPE),
        ):
            svd = side_information.embed_pattern(rows, column_counts, self.who_rated, rng)
            inputs = np.column_stack([svd, side_information.densify_features(features, len(svd))])
            sides.append(_SideSampler(rows, inputs, rank, noise_shape, rng))
        users, items = sides
        products = linalg.ProductSum(train.n_users, train.n_items, self.kept_rank, rank)
        user_biases, item_biases = np.zeros(train.n_users), np.zeros(train.n_items)
        burn_in, precision = self.sweeps // 8, 2.0
        for sweep in mm.progress(range(self.sweeps)):
            for side, other in (items, users), (users, items):
                side.draw_vectors(other, precision, rng)
                errors = side.draw_noise(other, precision, rng)
            precision = rng.gamma(1 + len(train) / 2, 1 / (1 + errors / 2))
            if sweep >= burn_in:
                # Rao-Blackwellisation: the users' conditional means have less variance than draws.
                products.add(users.means[:, :rank] * users.mask, items.draws[:, :rank] * items.mask)
                user_biases += users.means[:, rank]
                item_biases += items.means[:, rank]
        scale = std / (self.sweeps - burn_in)
        p, q = products.compress()
        biases = Biases(train.mean, scale * user_biases, scale * item_biases)
        factors = Factors(scale * p, q, biases)
        self.set_factors(train, side_information.impute_cold_start(train, factors))


class _SideSampler:
    """The chain's state for all users, or for all items, and their prior."""

    def __init__(
        self, rows: mm.Rows, inputs: mm.Array, rank: int, shape: float, rng: np.random.Generator
    ) -> None:
        self.rank, self.noise_shape, self.counts = rank, shape, np.diff(rows.starts)
        self.chunks = linalg.chunk_rows(rows, 1 << 15)
        self.mask = (self.counts > 0)[:, None].astype(np.float32)
        inputs -= inputs.mean(axis=0, where=self.mask > 0, dtype=float).astype(np.float32)
        self.inputs = np.column_stack([self.mask, inputs * self.mask])
        self.input_gram = linalg.matmul_tn(self.inputs, self.inputs)
        self.input_precisions = np.ones(len(self.input_gram))
        self.draws, self.means = (alloc_padded(len(inputs), rank + 2) for _ in range(2))
        linalg.fill_uniform(self.draws, _INIT_STD, rng)[:, rank + 1 :] = 0
        self.state = gibbs.State(rows, rank, self.draws, self.means, np.ones(len(inputs), "f4"))

    def draw_prior(self, rng: np.random.Generator) -> tuple[mm.Floats, mm.Floats]:
        """Sample B and L of vector ~ N(B' inputs, L^-1), and the precision of each input."""
        size = self.rank + 1
        vectors = self.draws[:, :size] * self.mask
        root = np.linalg.inv(np.linalg.cholesky(self.input_gram + np.diag(self.input_precisions)))
        explained = root @ linalg.matmul_tn(self.inputs, vectors)
        unexplained = linalg.matmul_tn(vectors, vectors) - explained.T @ explained + np.eye(size)
        factor = _draw_wishart_root(int(np.count_nonzero(self.counts)) + size, unexplained, rng)
        noise = rng.standard_normal(explained.shape) @ np.linalg.inv(factor)
        weights = root.T @ (explained + noise)
        squared_norms = np.square(weights @ factor).sum(axis=1)
        self.input_precisions = rng.gamma(1 + size / 2, 1 / (0.01 + squared_norms / 2))
        return weights, factor @ factor.T

    def draw_vectors(self, other: _SideSampler, precision: float, rng: np.random.Generator) -> None:
        size, width = self.rank + 1, self.draws.shape[1]
        weights, prior = self.draw_prior(rng)
        shifts = linalg.matmul(self.inputs, np.pad(weights @ prior, ((0, 0), (0, width - size))))
        prior = np.pad(prior, (0, width - size)).astype(np.float32)
        side = self.state._replace(weights=self.state.weights * np.float32(precision))
        streams = rng.spawn(len(self.chunks))

        def draw_chunk(index: int) -> None:
            chunk = self.chunks[index]
            streams[index].standard_normal(dtype=np.float32, out=self.draws[chunk])
            self.draws[chunk, size:] = 0
            gibbs.draw_vectors(side, other.state, prior, shifts, chunk)

        mm.parallel(draw_chunk, range(len(self.chunks)))

    def draw_noise(self, other: _SideSampler, precision: float, rng: np.random.Generator) -> float:
        """Sample each row's noise precision. Return the weighted sum of squared errors."""
        sum_errors = partial(gibbs.sum_squared_errors, self.state, other.state)
        errors = np.concatenate(mm.parallel(sum_errors, self.chunks))
        shapes = self.noise_shape + self.counts / 2
        rates = self.noise_shape + precision * errors / 2
        self.state.weights[:] = rng.gamma(shapes, 1 / rates)
        return float((errors * self.state.weights).sum())


def _draw_wishart_root(dof: int, inverse_scale: mm.Floats, rng: np.random.Generator) -> mm.Floats:
    """Return R such that R R' is a Wishart sample, by the Bartlett decomposition."""
    size = len(inverse_scale)
    triangle = np.tril(rng.standard_normal((size, size)), -1)
    triangle += np.diag(np.sqrt(rng.chisquare(dof - np.arange(size))))
    return np.linalg.solve(np.linalg.cholesky(inverse_scale).T, triangle)
