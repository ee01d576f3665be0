"""SGD initialisation, early stopping, and shrinkage of the result towards the baseline."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np

import matchmark as mm
from matchmark_recommenders.baseline import fit_biases
from matchmark_recommenders.factors._kernels import sgd
from matchmark_recommenders.factors._kernels.sgd import Side, Strata, Targets, build_strata
from matchmark_recommenders.factors.base import FactorModel, dot_pairs
from matchmark_recommenders.linalg import compute_svd, fill_uniform, with_values
from matchmark_recommenders.simd import alloc_padded

_MAX_LOSS = 4.0  # mean squared error in variances; it starts at 1 and falls if SGD converges
_MAX_HELD_OUT = 4000  # enough to fit one scalar, and a negligible loss of training data
_MAX_ROUNDS = 16
_RATING_BUDGET = 3_000_000  # rounds x ratings: only small data benefits from many rounds
_MIN_GAIN = 0.01
"""Training stops after a round that reduces the validation error by a smaller fraction, unless
the gains are still increasing, as they do while the factors grow from their initial noise."""
_MIN_Z = 2.0  # in standard errors: a smaller slope gives the model a weight of 0


class _Schedule(NamedTuple):
    """The multiplier of `lr`, and the epoch counts: initial, per round, and of the decay."""

    lr_factor: float
    initial_epochs: int
    round_epochs: int
    decay_epochs: int


_DEFAULT, _FAST = _Schedule(1, 20, 5, 15), _Schedule(2, 10, 3, 10)
_FAST_MIN_RATINGS, _FAST_MAX_LR = 500_000, 0.01


@dataclass
class SgdModel(FactorModel):
    """The hyperparameters and initialisation common to `mf` and `mf-bias`."""

    handles_implicit = False
    search_space: ClassVar = {"factors": (16, 64, 128), "reg": (0.04, 0.06, 0.08, 0.12)}

    factors: mm.Count = 64
    """The dimension of p_x and q_i."""
    epochs: mm.Count | None = None
    """The number of passes. If unset, it stops early and shrinks towards the baseline."""
    lr: mm.Positive = 0.01
    """The learning rate."""
    reg: mm.NonNegative = 0.06
    """The default of each regularisation that is unset."""
    reg_user: mm.NonNegative | None = None
    """The regularisation of p_x."""
    reg_item: mm.NonNegative | None = None
    """The regularisation of q_i."""
    init: Literal["random", "svd"] = "random"
    """Whether p and q are initialised with noise only, or with an SVD of the ratings added."""

    def init_vectors(
        self, targets: Targets, rng: np.random.Generator, svd_from: int = 0
    ) -> tuple[mm.Array, mm.Array]:
        """Return padded p and q. SVD initialisation fills the factors from index `svd_from`."""
        train, factors = targets.train, self.factors
        p, q = alloc_padded(train.n_users, factors), alloc_padded(train.n_items, factors)
        for vectors in p, q:
            # A small scale leaves less noise in the model, but grows too slowly for few epochs.
            fill_uniform(vectors, 0.035 if self.epochs else 0.02, rng)[:, factors:] = 0
        if self.init == "svd":
            centred = with_values(train.by_user, (train.values - train.mean) / targets.std)
            u, s, v = compute_svd(centred, train.n_items, factors - svd_from, rng)
            # Pure noise has singular values up to this bound, and SGD would never remove them.
            noise = (len(train) / train.n_users) ** 0.5 + (len(train) / train.n_items) ** 0.5
            for vectors, singular in (p, u), (q, v):
                vectors[:, svd_from:][:, : len(s)] += singular * np.maximum(s - noise, 0) ** 0.5
        p[train.user_counts == 0] = q[train.item_counts == 0] = 0
        return p, q

    def create_side(self, vectors: mm.Array, reg: float | None, bias_reg: float | None = 0) -> Side:
        regs = (np.float32(self.reg if value is None else value) for value in (reg, bias_reg))
        return Side(vectors, np.zeros(len(vectors), np.float32), *regs)


@dataclass
class SgdTrainer:
    """Fits `users` and `items` in place, by SGD over blocks of ratings."""

    users: Side
    items: Side
    lr: float
    learns_biases: bool = True

    def fit_targets(self, targets: Targets, epochs: int | None, rng: np.random.Generator) -> float:
        """Run `epochs`, or stop early if unset. Return the model's weight, from 0 to 1."""
        if epochs:
            self.run_epochs(build_strata(targets, rng, None), [self.lr] * epochs)
            return 1.0
        train, offset, std = targets
        held_out = rng.choice(len(train), min(len(train) // 10, _MAX_HELD_OUT), replace=False)
        is_train = np.ones(len(train), bool)
        is_train[held_out] = False
        validation = targets.take(held_out)
        pairs = mm.Pairs(validation.users, validation.items)
        baseline = fit_biases(replace(train, times=None).select(is_train)).predict(pairs)
        baseline, strata = (baseline - offset) / std, build_strata(targets, rng, is_train)
        # Without biases one large factor represents the mean, and larger steps make it noisy.
        is_fast = self.learns_biases and self.lr <= _FAST_MAX_LR
        schedule = _FAST if is_fast and len(train) >= _FAST_MIN_RATINGS else _DEFAULT

        def train_and_validate(epochs: int) -> float:
            self.run_epochs(strata, [schedule.lr_factor * self.lr] * epochs)
            return float(np.square(validation.targets - self._predict_pairs(pairs)).sum())

        error, gain = train_and_validate(schedule.initial_epochs), 0.0
        for _ in range(min(max(_RATING_BUDGET // len(train), 2), _MAX_ROUNDS)):
            last_error, last_gain = error, gain
            error = train_and_validate(schedule.round_epochs)
            gain = last_error - error
            if gain <= min(_MIN_GAIN * error, last_gain):
                break
        residuals = validation.targets - baseline
        confidence = _fit_shrunk_slope(self._predict_pairs(pairs) - baseline, residuals)
        # The validation ratings are visited twice per epoch, to offset their earlier exclusion.
        decayed_lrs = self.lr * np.linspace(schedule.lr_factor, 0.1, schedule.decay_epochs)
        self.run_epochs([[validation], [validation], *strata], decayed_lrs)
        return confidence

    def run_epochs(self, strata: Strata, lrs: Collection[float]) -> None:
        n_ratings = sum(len(block.targets) for blocks in strata for block in blocks)
        for lr in mm.progress(lrs):
            rates = np.float32(lr), np.float32(lr * self.learns_biases)
            steps = partial(sgd.run_sgd_steps, self.users, self.items, *rates)
            if not sum(sum(mm.parallel(steps, s)) for s in strata) < _MAX_LOSS * n_ratings:
                raise mm.ModelError(f"the model diverged with lr={self.lr:g}: use a smaller lr")

    def _predict_pairs(self, pairs: mm.Pairs) -> mm.Floats:
        biases = self.users.biases[pairs.users] + self.items.biases[pairs.items]
        return biases + dot_pairs(self.users.vectors, self.items.vectors, pairs)


def _fit_shrunk_slope(x: mm.Floats, y: mm.Floats) -> float:
    """Return the slope of `y` on `x` in [0, 1], shrunk for noise of variance 1."""
    norm = np.linalg.norm(x)
    if x @ y <= _MIN_Z * norm:
        return 0.0
    z = x @ y / norm
    return min(float(z / norm * (1 - (_MIN_Z / z) ** 2)), 1.0)
