"""Latent factors without biases, fitted by stochastic gradient descent."""

from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark_recommenders.baseline import Biases, fit_biases
from matchmark_recommenders.factors._kernels.sgd import Targets
from matchmark_recommenders.factors.base import Factors, compute_std, impute_mean
from matchmark_recommenders.factors.descent import SgdModel, SgdTrainer
from matchmark_recommenders.linalg import ProductSum

_MAX_LEVEL = 4.0  # the largest mean, in standard deviations, that factors represent stably


@dataclass
class Mf(SgdModel):
    """Latent factors, fitted by SGD.

    r_xi = p_x . q_i, by the updates of `mf-bias` with its biases fixed at 0.
    """

    name = "mf"

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        std = compute_std(train)
        level = float(np.clip(train.mean / std, -_MAX_LEVEL, _MAX_LEVEL))
        offset = 0.0 if level == train.mean / std else train.mean - level * std
        targets = Targets(train, offset, std)
        p, q = self.init_vectors(targets, rng, svd_from=1)
        # The first factor is initialised to represent the mean, which SGD would learn slowly.
        p[:, 0] += abs(level) ** 0.5
        q[:, 0] += abs(level) ** 0.5 * np.sign(level)
        users, items = self.create_side(p, self.reg_user), self.create_side(q, self.reg_item)
        trainer = SgdTrainer(users, items, self.lr, learns_biases=False)
        confidence = trainer.fit_targets(targets, self.epochs, rng)
        p, q = p[:, : self.factors], q[:, : self.factors]
        if confidence < 1:  # truncate confidence p q' + (1 - confidence) baseline to this rank
            _, b_x, b_i = fit_biases(train)
            left, right = Biases(level, b_x / std, b_i / std).to_factors()
            blend = ProductSum(len(p), len(q), self.factors, step=2)
            blend.add(confidence * p, q)
            blend.add((1 - confidence) * left, right)
            p, q = (np.pad(m, ((0, 0), (0, self.factors - m.shape[1]))) for m in blend.compress())
        impute_mean(p, train.user_counts)
        impute_mean(q, train.item_counts)
        p *= std
        shift = Biases(offset, np.zeros(len(p)), np.zeros(len(q))) if offset else None
        self.set_factors(train, Factors(p, q, shift))
