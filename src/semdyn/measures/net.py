"""A network at one moment or at several, as the measures read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.network import forward
from semdyn.engine.dynamics.ops import NUMPY


@dataclass(frozen=True, eq=False)
class Net:
    """Weights in the table's own basis, at one moment or along a leading `snapshot` axis."""

    functions: Sequence[Activation]  # of each layer
    weights: list[Array]  # the matrices, (…, to, from), and then any biases, (…, to, 1)
    inputs: Array | None  # (item, input), or None for one-hot inputs
    context: Array | None = None  # (item, input), for the second hidden layer
    alive: Mapping[int, Array] = field(default_factory=dict)  # as `damage.units_left` gives

    @property
    def layers(self) -> list[Array]:
        """The weight matrices, first layer first."""
        return self.weights[: len(self.functions)]

    @property
    def biases(self) -> list[Array]:
        """Each layer's biases, or none at all."""
        return self.weights[len(self.functions) :]

    def respond(self, count: int) -> list[Array]:
        """The activity of the first `count` layers, each (…, unit, item). Removed units have 0."""
        given = {"inputs": self.inputs, "context": self.context}
        patterns = {name: part.T for name, part in given.items() if part is not None}
        layers = forward(NUMPY, self.functions, self.weights, patterns)
        activities = enumerate(layer.activity for layer in islice(layers, count))
        return [each * self.alive[n] if n in self.alive else each for n, each in activities]

    @cached_property
    def activities(self) -> list[Array]:
        """Each hidden layer's activity."""
        return self.respond(len(self.functions) - 1)

    @cached_property
    def predictions(self) -> Array:
        """The output for every item, (…, feature, item)."""
        return self.respond(len(self.functions))[-1]

    @cached_property
    def factors(self) -> tuple[Array, Array] | None:
        """(…, feature, k) and (…, k, item) whose product is `predictions`, if it is one."""
        if not self.activities or not self.functions[-1].linear:
            return None
        writing, reading = self.layers[-1], self.activities[-1]
        if self.biases:
            writing = np.concatenate([writing, self.biases[-1]], axis=-1)
            reading = np.concatenate([reading, np.ones_like(reading[..., :1, :])], axis=-2)
        return writing, reading

    def between(self, left: Array, right: Array) -> Array:
        """leftᵀ · predictions · right, for weights (feature, m) and (item, n)."""
        if self.factors is None:
            return np.asarray(left.T @ self.predictions @ right)
        writing, reading = self.factors
        return np.asarray((left.T @ writing) @ (reading @ right))

    def paired(self, left: Array, right: Array) -> Array:
        """The diagonal of `between`, (…, m)."""
        if self.factors is None:
            return np.asarray(np.sum(left * (self.predictions @ right), axis=-2))
        writing, reading = self.factors
        return np.asarray(np.sum((writing.mT @ left) * (reading @ right), axis=-2))

    def entries(self, features: Array, items: Array) -> Array:
        """The predictions for pairs of indices, (…, pair)."""
        if self.factors is None:
            return self.predictions[..., features, items]
        writing, reading = self.factors
        return np.asarray(np.sum(writing[..., features, :].mT * reading[..., items], axis=-2))

    def squared_norm(self, scales: Array) -> Array:
        """The sum of the squared predictions, (…), with each item's multiplied by its scale."""
        if self.factors is None:
            return np.asarray(np.sum((self.predictions * scales) ** 2, axis=(-2, -1)))
        writing, reading = self.factors[0], self.factors[1] * scales
        return np.asarray(np.sum((writing.mT @ writing) * (reading @ reading.mT), axis=(-2, -1)))

    @cached_property
    def svd(self) -> tuple[Array, Array, Array]:
        """The predictions at one moment as u · diag(s) · vᵀ, strongest mode first."""
        if self.factors is None:
            u, s, vt = np.linalg.svd(self.predictions, full_matrices=False)
            return u, s, vt.T
        (left, a), (right, b) = np.linalg.qr(self.factors[0]), np.linalg.qr(self.factors[1].T)
        u, s, vt = np.linalg.svd(a @ b.T, full_matrices=False)
        return left @ u, s, right @ vt.T
