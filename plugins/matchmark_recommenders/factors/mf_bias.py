"""Biases and latent factors, fitted by stochastic gradient descent (Koren et al., 2009)."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark_recommenders.baseline import Biases, fit_biases
from matchmark_recommenders.factors._kernels.sgd import Targets
from matchmark_recommenders.factors.base import Factors, compute_std
from matchmark_recommenders.factors.descent import SgdModel, SgdTrainer


@dataclass
class MfBias(SgdModel):
    """Biases and latent factors, fitted by SGD.

    r_xi = mean + b_x + b_i + p_x . q_i

    Each rating updates p_x by lr (error q_i - reg p_x), and q_i, b_x and b_i likewise.
    """

    name = "mf-bias"

    reg_user_bias: mm.NonNegative | None = None
    """The regularisation of b_x."""
    reg_item_bias: mm.NonNegative | None = None
    """The regularisation of b_i."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        self.set_factors(train, self.fit_factors(train, rng))

    def fit_factors(self, train: mm.Ratings, rng: np.random.Generator) -> Factors:
        """Fit to (r - mean) / std; blend with the baseline by `confidence`, 1 given `epochs`."""
        targets = Targets(train, train.mean, std := compute_std(train))
        p, q = self.init_vectors(targets, rng)
        users = self.create_side(p, self.reg_user, self.reg_user_bias)
        items = self.create_side(q, self.reg_item, self.reg_item_bias)
        self.confidence = SgdTrainer(users, items, self.lr).fit_targets(targets, self.epochs, rng)
        p *= self.confidence * std
        b_x, b_i = (self.confidence * std * side.biases.astype(float) for side in (users, items))
        if self.confidence < 1:
            baseline = fit_biases(train)
            b_x += (1 - self.confidence) * baseline.users
            b_i += (1 - self.confidence) * baseline.items
        return Factors(p[:, : self.factors], q[:, : self.factors], Biases(train.mean, b_x, b_i))
