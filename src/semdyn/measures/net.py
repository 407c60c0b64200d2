"""A dense network as the measures read it, at one time or at several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.dense import forward, output_factors
from semdyn.engine.dynamics.ops import NUMPY


@dataclass(frozen=True, eq=False)
class Net:
    """A stack of dense layers, with weights in the table's own basis.

    The weights may have a leading `snapshot` axis, which every result then has too. With linear
    outputs, the predictions are a product of two thin matrices. The methods that reduce the
    predictions work on those factors, and never form the features × items matrix.
    """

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
        """Each layer's biases. The list is empty if the network has none."""
        return self.weights[len(self.functions) :]

    def layer_activities(self, count: int) -> list[Array]:
        """Return the first `count` layers' activity, each (…, unit, item). Removed units have 0."""
        given = {"inputs": self.inputs, "context": self.context}
        patterns = {name: part.T for name, part in given.items() if part is not None}
        layers = forward(NUMPY, self.functions, self.weights, patterns)
        activities = []
        for index, layer in enumerate(islice(layers, count)):
            if index in self.alive:
                activities.append(layer.activity * self.alive[index])
            else:
                activities.append(layer.activity)
        return activities

    @cached_property
    def activities(self) -> list[Array]:
        """Each hidden layer's activity."""
        return self.layer_activities(len(self.functions) - 1)

    @cached_property
    def predictions(self) -> Array:
        """The output for every item, (…, feature, item)."""
        return self.layer_activities(len(self.functions))[-1]

    @cached_property
    def factors(self) -> tuple[Array, Array] | None:
        """Factors (…, feature, k) and (…, k, item) of `predictions`, or None if it has none."""
        if not self.activities or not self.functions[-1].linear:
            return None
        return output_factors(self.functions, self.weights, self.activities[-1])

    def project(self, left: Array, right: Array) -> Array:
        """Return leftᵀ · predictions · right, for `left` (feature, m) and `right` (item, n)."""
        if self.factors is None:
            return np.asarray(left.T @ self.predictions @ right)
        readout, hidden = self.factors
        return np.asarray((left.T @ readout) @ (hidden @ right))

    def project_diagonal(self, left: Array, right: Array) -> Array:
        """Return the diagonal of `project`, (…, m)."""
        if self.factors is None:
            return np.asarray(np.sum(left * (self.predictions @ right), axis=-2))
        readout, hidden = self.factors
        return np.asarray(np.sum((readout.mT @ left) * (hidden @ right), axis=-2))

    def entries(self, features: Array, items: Array) -> Array:
        """Return the predictions for pairs of indices, (…, pair)."""
        if self.factors is None:
            return self.predictions[..., features, items]
        readout, hidden = self.factors
        return np.asarray(np.sum(readout[..., features, :].mT * hidden[..., items], axis=-2))

    def squared_norm(self, scales: Array) -> Array:
        """Return the sum of squared predictions, (…), after scaling each item's by `scales`."""
        if self.factors is None:
            return np.asarray(np.sum((self.predictions * scales) ** 2, axis=(-2, -1)))
        readout, hidden = self.factors[0], self.factors[1] * scales
        return np.asarray(np.sum((readout.mT @ readout) * (hidden @ hidden.mT), axis=(-2, -1)))

    @cached_property
    def svd(self) -> tuple[Array, Array, Array]:
        """The SVD (u, s, v) of the predictions at one time, strongest mode first."""
        if self.factors is None:
            u, s, vt = np.linalg.svd(self.predictions, full_matrices=False)
            return u, s, vt.T
        (left, a), (right, b) = np.linalg.qr(self.factors[0]), np.linalg.qr(self.factors[1].T)
        u, s, vt = np.linalg.svd(a @ b.T, full_matrices=False)
        return left @ u, s, right @ vt.T
