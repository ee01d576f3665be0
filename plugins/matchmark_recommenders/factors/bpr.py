"""Bayesian personalised ranking (Rendle, Freudenthaler, Gantner and Schmidt-Thieme, 2009).

    maximise  sum of  ln sigmoid(p_x . (q_i - q_j)) - reg / 2 (|p_x|^2 + |q_i|^2 + |q_j|^2)

over the triples of a user x, a positive item i and a negative item j.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

import matchmark as mm
from matchmark_recommenders.factors._kernels import triples
from matchmark_recommenders.factors._kernels.sgd import shard_users, to_strata
from matchmark_recommenders.factors.base import FactorModel, Factors, impute_mean
from matchmark_recommenders.history import bind_by_fold_in, drop_cold_items
from matchmark_recommenders.linalg import fill_uniform
from matchmark_recommenders.matrices import take_rows
from matchmark_recommenders.simd import alloc_padded

_INIT_STD = 0.01
_MAX_FACTOR = 1e3  # the factors of a converged fit are near 1


@dataclass
class Bpr(FactorModel):
    """Latent factors for top-k recommendation, trained on a pairwise ranking loss."""

    name = "bpr"
    rank_only = True
    search_space: ClassVar = {
        "factors": (32, 128),
        "epochs": (100, 300),
        "reg": (0.003, 0.01, 0.02, 0.04),
    }

    factors: mm.Count = 64
    """The dimension of each p and q."""
    epochs: mm.Count = 100
    """The number of passes over the training pairs. Each pass samples new negatives."""
    lr: mm.Positive = 0.2
    """The learning rate of the first epoch. It decays linearly towards 0."""
    reg: mm.NonNegative | None = None
    """The regularisation. If unset, 1 / sqrt(number of items), and at most 0.03."""

    def in_quick_suite(self, data: mm.Summary) -> bool:
        return data.implicit

    def fit(self, train: mm.Ratings, rng: np.random.Generator) -> None:
        p, q = alloc_padded(train.n_users, self.factors), alloc_padded(train.n_items, self.factors)
        for vectors in p, q:
            fill_uniform(vectors, _INIT_STD, rng)[:, self.factors :] = 0
        q[train.item_counts == 0] = 0
        reg = min(np.count_nonzero(train.item_counts) ** -0.5, 0.03)
        self.penalty = np.float32(reg if self.reg is None else self.reg)
        self.train, self.q, self.seed = train, q, int(rng.integers(2**32))
        self.lrs = np.linspace(self.lr, 0, self.epochs, endpoint=False, dtype=np.float32)
        for lr, strata in zip(mm.progress(self.lrs), generate_epochs(train, rng), strict=False):
            for blocks in strata:
                mm.parallel(partial(triples.update_factors, p, q, lr, self.penalty), blocks)
        if not all(np.abs(vectors).max() < _MAX_FACTOR for vectors in (p, q)):
            raise mm.ModelError(f"the model diverged with lr={self.lr:g}: use a smaller lr")
        impute_mean(p, train.user_counts)
        self.set_factors(train, Factors(p[:, : self.factors], q[:, : self.factors]))

    bind_queries = bind_by_fold_in

    def fold_in(self, history: mm.Ratings) -> None:
        """Run the same epochs on `history`, from p = 0 and with q fixed."""
        history = drop_cold_items(history, self.train)
        users, items = np.flatnonzero(history.user_counts), np.flatnonzero(self.train.item_counts)
        p = alloc_padded(len(users), self.factors)

        def fit_users(chunk: slice) -> None:
            rows = take_rows(history.by_user, users[chunk])
            triples.update_users(p[chunk], self.q, self.lrs, self.penalty, rows, items, self.seed)

        mm.parallel(fit_users, mm.spans(len(users), 256))
        self.set_users(history, p[:, : self.factors])


def generate_epochs(train: mm.Ratings, rng: np.random.Generator) -> Iterator[list[list[mm.Array]]]:
    """Yield each epoch's strata, indefinitely. All triples are sampled with equal probability."""
    users, items = shard_users(train), np.flatnonzero(train.item_counts)
    n_shards, streams = len(users), rng.spawn(len(users))
    members = np.full((n_shards, -(-len(items) // n_shards)), -1, np.int32)
    item_shards, assignments = np.zeros(train.n_items, np.uint8), np.arange(len(items)) % n_shards

    def draw_blocks(index: int) -> list[mm.Indexes]:
        shard, generator = users[index], streams[index].bit_generator
        bits = generator.random_raw(train.user_counts[shard].sum()).view(np.uint32)
        return triples.draw_triples(train.by_user, shard, members, item_shards, bits)

    while True:
        rng.shuffle(items)
        members.T.flat[: len(items)], item_shards[items] = items, assignments
        yield to_strata(mm.parallel(draw_blocks, range(n_shards)))
