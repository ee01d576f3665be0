"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008).

    minimise  sum over all x, i of (1 + w_xi) (used_xi - p_x . q_i)^2 + reg (|P|^2 + |Q|^2)

where used_xi is 1 or 0, and w_xi = alpha * strength_xi is 0 for an item that x has not used.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import matchmark as mm
from matchmark_recommenders import linalg
from matchmark_recommenders.factors._kernels.als import solve_rows
from matchmark_recommenders.factors.base import FactorModel, Factors, impute_mean
from matchmark_recommenders.feedback import Strength, to_strengths
from matchmark_recommenders.history import bind_by_fold_in, drop_cold_items
from matchmark_recommenders.matrices import take_rows
from matchmark_recommenders.simd import alloc_padded

_INIT_STD = 0.003


@dataclass
class Ials(FactorModel):
    """Latent factors for top-k recommendation, by implicit-feedback ALS."""

    name = "ials"
    rank_only = True
    search_space: ClassVar = {"factors": (32, 128), "reg": (10, 30, 100), "alpha": (1, 3, 10, 30)}

    factors: mm.Count = 64
    """The dimension of each p and q."""
    rounds: mm.Count = 15
    """The number of iterations, each of which solves for P and then Q."""
    reg: mm.Positive | None = None
    """By default 2/3 of the mean 1 + w of the used items, times the cube root of the user count."""
    alpha: mm.NonNegative = 3.0
    """The confidence that a unit of strength adds."""
    strength: Strength = "auto"
    """How a rating or a count becomes a strength."""

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        by_user = linalg.with_values(train.by_user, self.alpha * to_strengths(train, self.strength))
        by_item = mm.transpose(by_user, train.n_items)
        p, q = alloc_padded(train.n_users, self.factors), alloc_padded(train.n_items, self.factors)
        linalg.fill_uniform(q, _INIT_STD, rng)
        q[:, self.factors :] = q[train.item_counts == 0] = 0
        n_active, confidence = np.count_nonzero(train.user_counts), 1 + float(by_user.values.mean())
        self.train, self.penalty = train, self.reg or 2 / 3 * confidence * n_active ** (1 / 3)
        p_buffer, q_buffer = alloc_padded(*p.shape), alloc_padded(*q.shape)
        for _ in mm.progress(range(self.rounds)):
            self._update_side(by_user, p, q, p_buffer, q_buffer)
            self._update_side(by_item, q, p, q_buffer, p_buffer)
        impute_mean(p, train.user_counts)
        self.set_factors(train, Factors(p[:, : self.factors], q[:, : self.factors]))
        q = self.item_vectors
        self.gram = linalg.matmul_tn(q, q) + self.penalty * np.eye(self.factors)

    bind_queries = bind_by_fold_in

    def fold_in(self, history: mm.Ratings) -> None:
        """Solve the equations of `_update_side` exactly for the users in `history`."""
        history, q = drop_cold_items(history, self.train), self.item_vectors
        confidences = self.alpha * to_strengths(self.train, self.strength, history)
        users = np.flatnonzero(history.user_counts)
        w = take_rows(linalg.with_values(history.by_user, confidences), users)
        sums = linalg.sparse_matmul(linalg.with_values(w, 1 + w.values), q)
        self.set_users(history, linalg.solve_by_row(w, q, self.gram, sums))

    def _update_side(
        self, rows: mm.Rows, target: mm.Array, other: mm.Array, x: mm.Array, y: mm.Array
    ) -> None:
        """Update each p of `target` towards solving (Q'Q + reg I + sum w q q') p = sum (1 + w) q.

        Q is `other`. Q'Q + reg I is common to all rows. In the coordinates `x` and `y` it is the
        identity, so it costs nothing to apply, and it preconditions conjugate gradients.
        """
        gram = linalg.matmul_tn(other, other)
        if not np.isfinite(gram).all():
            raise mm.ModelError(f"the model diverged with alpha={self.alpha:g}: reduce alpha")
        eigenvalues, axes = np.linalg.eigh(gram[: self.factors, : self.factors])
        scales = np.sqrt(np.maximum(eigenvalues, 1e-6 * eigenvalues[-1]) + self.penalty)
        axes = np.pad(axes, (0, len(gram) - self.factors))
        scales = np.pad(scales, (0, len(gram) - self.factors), constant_values=1.0)
        linalg.matmul(target, axes * scales, out=x)
        linalg.matmul(other, axes / scales, out=y)
        solve_rows(rows, x, y)
        linalg.matmul(x, (axes / scales).T, out=target)
