"""A small network that scores each candidate, fitted by a softmax over each user's candidates."""

from typing import NamedTuple

import numpy as np

import matchmark as mm

_HIDDEN_SIZE = 64
_USER_BATCH_SIZE = 32
_EPOCHS = 10
_LEARNING_RATE = 0.005
_BETA_1, _BETA_2 = 0.9, 0.99
_SAMPLE_SIZE = 1000
Examples = list[mm.Array]  # signals, the mask of present candidates, and the mask of hits


class Network(NamedTuple):
    """z = relu(x A + a) . b + x . c"""

    A: mm.Array
    a: mm.Array
    b: mm.Array
    c: mm.Array

    def compute_hidden(self, x: mm.Array) -> mm.Array:
        return np.maximum(x @ self.A + self.a, 0)

    def compute_scores(self, x: mm.Array) -> mm.Array:
        return self.compute_hidden(x) @ self.b + x @ self.c

    def compute_gradient(self, x: mm.Array, present: mm.Flags, hits: mm.Flags) -> Network:
        """Differentiate the mean over users of -log softmax(z), averaged over a user's hits."""
        x = x[present]
        hidden, z = self.compute_hidden(x), np.full(present.shape, -np.inf, np.float32)
        z[present] = hidden @ self.b + x @ self.c
        softmax = np.exp(z - z.max(axis=1, keepdims=True))
        softmax /= softmax.sum(axis=1, keepdims=True)
        d_z = (softmax - hits / hits.sum(axis=1, keepdims=True, dtype=np.float32))[present] / len(z)
        d_hidden = (hidden > 0) * d_z[:, None] * self.b
        return Network(x.T @ d_hidden, d_hidden.sum(axis=0), d_z @ hidden, d_z @ x)


class Ranker:
    """The network and its input scaling. `signals` has the shape users x candidates x signals."""

    def __init__(self, examples: Examples, reg: float, rng: np.random.Generator) -> None:
        """Fit with Adam. Every user in `examples` must have a hit. Overwrites the signals."""
        signals, present, hits = examples
        sample = signals[:_SAMPLE_SIZE][present[:_SAMPLE_SIZE]]
        self.unit = np.abs(sample).mean(axis=0) / 2 + np.float32(1e-12)
        sample = np.arcsinh(sample / self.unit)  # scores are heavy-tailed
        self.mean, self.std = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-3)
        batches = mm.spans(len(signals), _USER_BATCH_SIZE)
        for batch in batches:
            signals[batch] = self._scale_inputs(signals[batch])

        width = signals.shape[2]
        initial = rng.standard_normal((width, _HIDDEN_SIZE), np.float32) / width**0.5
        sizes = _HIDDEN_SIZE, _HIDDEN_SIZE, width
        self.network = Network(initial, *(np.zeros(size, np.float32) for size in sizes))
        means, squares = ([np.zeros_like(p) for p in self.network] for _ in range(2))
        order = np.concatenate([rng.permutation(len(batches)) for _ in range(_EPOCHS)])
        for step, batch in enumerate((batches[n] for n in order), start=1):
            gradient = self.network.compute_gradient(signals[batch], present[batch], hits[batch])
            rate = _LEARNING_RATE * (1 - step / len(order))
            rate *= (1 - _BETA_2**step) ** 0.5 / (1 - _BETA_1**step)
            for p, g, mean, square in zip(self.network, gradient, means, squares, strict=True):
                g += reg * p
                mean += (1 - _BETA_1) * (g - mean)
                square += (1 - _BETA_2) * (g * g - square)
                p -= rate * mean / (np.sqrt(square) + 1e-8)

    def _scale_inputs(self, signals: mm.Array) -> mm.Array:
        return (np.arcsinh(signals / self.unit) - self.mean) / self.std

    def compute_scores(self, signals: mm.Array) -> mm.Array:
        """Return log odds, up to a constant for each user."""
        return self.network.compute_scores(self._scale_inputs(signals))
