"""A one-file plugin whose fit uses multiprocessing with the platform's default start method."""

import multiprocessing
from dataclasses import dataclass

import numpy as np

import matchmark as mm


def compute_square(number):
    return number * number


@dataclass
class PoolMean(mm.Recommender):
    """The global mean, after a multiprocessing.Pool call."""

    name = "pool-mean"
    start_method: str = "default"

    def fit(self, train, rng):
        context = multiprocessing.get_context(
            None if self.start_method == "default" else self.start_method
        )
        with context.Pool(1) as pool:
            pool.map(compute_square, range(4))
        self.mean = train.mean

    def predict(self, pairs):
        return np.full(len(pairs), self.mean)


@mm.hookimpl
def matchmark_recommenders():
    return [PoolMean]
