"""Independent random streams, one for each purpose, derived from the run's seed."""

import pickle
import random
from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """The identifier of a stream. Changing a value changes the split of every stored baseline."""

    SPLIT = 1
    FIT = 2
    BOOTSTRAP = 3
    TRAIN_FRACTION = 4
    RANKED_USERS = 5
    VALIDATION = 6
    TIES = 7
    NEGATIVES = 8
    TRIALS = 9
    QUERIES = 10


def create_generator(seed: int, purpose: RandomStream) -> np.random.Generator:
    return np.random.default_rng([purpose, seed])


def get_fit_seed(seed: int, fold: int = 0, repeat: int = 0) -> list[int]:
    """Return the seed of a model's generator, which is independent of the other models in a run."""
    return [int(RandomStream.FIT), fold, repeat, seed]


def get_tie_seed(seed: int) -> int:
    return int(create_generator(seed, RandomStream.TIES).integers(2**63))


def get_generator_states(rng: np.random.Generator) -> bytes:
    """Serialize the state of `rng` and of the global generators of numpy and Python."""
    return pickle.dumps([rng, np.random.get_state(), random.getstate()])  # noqa: NPY002
