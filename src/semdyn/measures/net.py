"""A network as the measures read it, at one time or at several."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.dense import forward, output_factors
from semdyn.engine.dynamics.network import Response
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.networks.module import ModuleNetwork
from semdyn.engine.networks.spec import ModuleSpec
from semdyn.engine.training.damage import units_left
from semdyn.engine.training.problem import Problem
from semdyn.errors import InputError, suggest

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, eq=False)
class Net(ABC):
    """Any network at given weights, which are in the table's own basis, and in evaluation mode.

    The weights may have a leading `snapshot` axis, which every result then has too. Where the
    predictions are a product of two thin matrices, the methods that reduce them work on those
    factors, and never form the features × items matrix.
    """

    weights: list[Array]  # a (…, row, column) matrix for each of the network's parameters
    inputs: Array | None  # (item, input), or None for one-hot inputs
    context: Array | None  # (item, context input)

    @property
    def patterns(self) -> dict[str, Array]:
        """The inputs and the context that it has, with a column for each item."""
        given = {"inputs": self.inputs, "context": self.context}
        return {name: part.T for name, part in given.items() if part is not None}

    @property
    @abstractmethod
    def predictions(self) -> Array:
        """The output for every item, (…, feature, item)."""

    @property
    def factors(self) -> tuple[Array, Array] | None:
        """Factors (…, feature, k) and (…, k, item) of `predictions`, or None if it has none."""
        return None

    @abstractmethod
    def activity(self, layer: int | str) -> Array:
        """Return a layer's activity, (…, unit, item). Raises `InputError` if it has none."""

    def reads_context(self, layer: int | str | None) -> bool:
        """Return whether the context is needed for a layer's activity, or else for the output."""
        return self.context is not None

    @abstractmethod
    def module(self) -> "nn.Module":
        """Return the network at one time as a new torch module, in evaluation mode."""

    def drive_module(self) -> "nn.Module":
        """Return such a module that stops short of `output_activation`."""
        return self.module()

    @property
    def dense(self) -> "DenseNet":
        """The network, for a measure that needs the dense stack."""
        assert isinstance(self, DenseNet), "this needs a dense network"
        return self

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


@dataclass(frozen=True, eq=False)
class DenseNet(Net):
    """A stack of dense layers. Its weights are the matrices, (…, to, from), and then any biases."""

    functions: Sequence[Activation]  # of each layer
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
        layers = forward(NUMPY, self.functions, self.weights, self.patterns)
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
        return self.layer_activities(len(self.functions))[-1]

    @cached_property
    def factors(self) -> tuple[Array, Array] | None:
        if not self.activities or not self.functions[-1].linear:
            return None
        return output_factors(self.functions, self.weights, self.activities[-1])

    def activity(self, layer: int | str) -> Array:
        depth = len(self.functions)
        if isinstance(layer, str) or not 1 <= layer <= depth:
            raise InputError(f"layer is {layer}. Give one from 1 to {depth}.")
        return self.layer_activities(layer)[-1]

    def reads_context(self, layer: int | str | None) -> bool:
        return self.context is not None and layer != 1

    def module(self) -> "nn.Module":
        from semdyn.measures.on_torch import DenseModule

        return DenseModule(self.functions, self.weights).eval()

    def drive_module(self) -> "nn.Module":
        return replace(self, functions=[*self.functions[:-1], ACTIVATIONS["linear"]]).module()


@dataclass(frozen=True, eq=False)
class ModuleNet(Net):
    """A torch module. `module` gives the user's own, which lacks any `output_activation`."""

    network: ModuleNetwork
    seed: int

    @cached_property
    def _response(self) -> Response:
        return self.network.respond(self.weights, self.patterns, self.seed)

    @property
    def predictions(self) -> Array:
        return self._response.predictions

    def activity(self, layer: int | str) -> Array:
        return self._response.activities[find_submodule(self.network.spec, layer)]

    def module(self) -> "nn.Module":
        return self.network.rebuilt(self.weights, self.seed)


def net_of(problem: Problem, state: Array) -> Net:
    """Return a run's network at some (…, size) states."""
    layout, table = problem.layout, problem.task.table
    given = problem.state.basis.restore(state), table.inputs, table.context
    if isinstance(layout.network, ModuleNetwork):
        return ModuleNet(*given, layout.network, problem.seed)
    return DenseNet(*given, layout.dense.functions, units_left(problem.state.intact, layout))


def find_submodule(spec: ModuleSpec, layer: int | str) -> str:
    """Return the name of the submodule whose activity `layer` means, or raise `InputError`.

    A number counts from 1 in the order in which submodules first return. A name that is a number,
    as in an `nn.Sequential`, wins over that.
    """
    names = [name for name, _ in spec.activities]
    if str(layer) in names:
        return str(layer)
    if isinstance(layer, int) and 1 <= layer <= len(names):
        return names[layer - 1]
    fix = "Pass the activity through a submodule, if only an nn.Identity."
    if names:
        fix = suggest(str(layer), names)
    fault = f"has no submodule {layer!r} whose output has a row for each item"
    raise InputError(f"{spec.blueprint.reference} {fault}. {fix}")
