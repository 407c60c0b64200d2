"""A torch module as a network. Importing this needs no torch, and only calling the module does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from semdyn.arrays import Array
from semdyn.data.table import Table
from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network, Parameter, Response, Work
from semdyn.engine.dynamics.objectives import Objective
from semdyn.engine.dynamics.ops import NUMPY, Matrix, Ops, Shape
from semdyn.engine.networks.architecture import Architecture, Started
from semdyn.engine.networks.spec import STEPS, ModuleSpec
from semdyn.engine.networks.traced import TracedModule, constants_name
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task, TaskShape
from semdyn.errors import InputError
from semdyn.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import nn

# The multiplications that `least_squares_loss` may take, once for each run.
MAX_REGRESSION_WORK = 10**9


@dataclass(frozen=True)
class ModuleNetwork(Network):
    """A torch module, followed by an output activation."""

    spec: ModuleSpec
    output_activation: str
    # What makes its `Evaluation`s, once it is `on_torch`.
    _evaluate: Callable[..., Evaluation] | None = field(default=None, compare=False, repr=False)

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.spec.parameters

    def named(self, weights: Sequence[Array]) -> dict[str, Array]:
        """Return (…, row, column) matrices by their names, and in their true shapes."""
        return {
            parameter.name: matrix.reshape(matrix.shape[:-2] + parameter.shape)
            for parameter, matrix in zip(self.parameters, weights, strict=True)
            if parameter != STEPS
        }

    def rebuilt(self, weights: Sequence[Array], seed: int) -> "nn.Module":
        """Return a new module of the run `seed`, with given weights and in evaluation mode."""
        from semdyn.engine.networks.rebuilding import rebuilt

        return rebuilt(self.spec, weights, seed)

    def respond(self, weights: Sequence[Array], patterns: Constants, seed: int) -> Response:
        from semdyn.engine.networks.rebuilding import responses

        drive, activities = responses(self.spec, weights, patterns, seed)
        return Response(ACTIVATIONS[self.output_activation].forward(NUMPY, drive), activities)

    def evaluate(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> Evaluation:
        assert self._evaluate, "a module is evaluated in the form of `on_torch` or of `traced`"
        return self._evaluate(xp, objective, constants, weights)

    def on_torch(self, seeds: Sequence[int], device: str) -> tuple[Network, dict[str, Array]]:
        from semdyn.engine.networks.eager import Batched, EagerEvaluation, Loop

        spec = self.spec
        caller = Loop(spec, seeds) if spec.path == "loop" else Batched(spec, seeds, device)
        evaluate = partial(EagerEvaluation, caller, self.output_activation)
        return replace(self, _evaluate=evaluate), {"run": np.arange(len(seeds), dtype=np.float64)}

    def traced(self, minibatches: Sequence[int]) -> tuple[Network, dict[str, Array]]:
        from semdyn.engine.networks.tracing import graphs_of

        spec, found = self.spec, graphs_of(self.spec, minibatches)
        graphs = {showing: graph for showing, (graph, _) in found.items()}
        still, shape = tuple(spec.still), self.output_shape
        module = TracedModule(
            spec.parameters, still, self.output_activation, shape, spec.work, graphs
        )
        return module, {constants_name(showing): row for showing, (_, row) in found.items()}

    def work(self, algorithm: str) -> Work:
        return self.spec.work

    @property
    def output_shape(self) -> Shape:
        n_items, n_features, _, _ = self.spec.blueprint.sizes
        return n_features, n_items

    @property
    def path(self) -> tuple[str, str]:
        return self.spec.path, self.spec.reason


class ModuleArchitecture(Architecture):
    """Any torch module. A built-in one may have a subclass, which fills some of the hooks."""

    def network(
        self,
        shape: TaskShape,
        settings: Settings,
        lesioned: bool,
        before: Network | None,
        kept: bool,
    ) -> Network:
        assert settings.module, "the module must have been probed"
        if before and before.parameters != settings.module.parameters:
            fix = "Give the phases one dtype, and tables with inputs of one kind."
            raise InputError(f"the module keeps other buffers than in the phase before. {fix}")
        return ModuleNetwork(settings.module, settings.network.output_activation)

    def start(
        self,
        layout: Layout,
        settings: Settings,
        own: OwnStart | None,
        tasks: Sequence[Task],
        seeds: Sequence[int],
    ) -> Started:
        from semdyn.engine.networks.rebuilding import own_weights

        spec, std = settings.module, settings.network.init_std
        assert spec
        drawn, rows, bases, floors = own_weights(spec, seeds), [], [], []
        for row, (task, seed) in enumerate(zip(tasks, seeds, strict=True)):
            weights = [matrices[row] for matrices in drawn]
            if own:
                arrays = own.given(start_shapes(spec.parameters), task.table, seed)
                weights = with_given(spec.parameters, weights, arrays)
            elif std is not None:
                rng = generator(seed, Stream.WEIGHTS)
                for parameter, matrix in zip(spec.parameters, weights, strict=True):
                    if parameter.learns:
                        matrix[:] = std * rng.standard_normal(matrix.shape)
            groups, basis = self.rotate(layout, task, [[matrix] for matrix in weights])
            rows.append(np.concatenate([matrix.ravel() for (matrix,) in groups]))
            floors.append([np.abs(matrix).max() for (matrix,) in groups])
            bases.append(basis)
        effective = np.full((len(seeds), tasks[0].modes.rank), np.nan)
        return Started(np.array(rows), bases, _without_zeros(np.array(floors)), effective)


def inputs_of(task: Task) -> Array:
    """Return the (item, input) patterns that a module is given."""
    return np.eye(task.shape.n_items) if task.table.inputs is None else task.table.inputs


def least_squares_loss(task: Task, first: Array, second: Array) -> float:
    """Return the least loss of any map that is bilinear in two (item, …) patterns.

    If that is costly, or entries are masked or weighted, return only the bound 0.
    """
    terms = first.shape[1] * second.shape[1]
    if task.shape.entrywise or len(first) * terms**2 > MAX_REGRESSION_WORK:
        return 0.0
    roots = np.sqrt(task.frequencies)
    products = roots * (first[:, :, None] * second[:, None]).reshape(len(first), -1)
    targets = roots * task.table.training_values
    errors = targets - products @ np.linalg.lstsq(products, targets)[0]
    return float(np.vdot(errors, errors)) / 2


def start_shapes(parameters: Sequence[Parameter]) -> dict[str, tuple[int, ...]]:
    """Return the `shapes` that a user's start is given: that of each parameter, by name."""
    return {parameter.name: parameter.shape for parameter in parameters if parameter.layer}


def given_std(parameters: Sequence[Parameter], start: OwnStart, table: Table) -> float:
    """Return the root mean square of the weights that learn, in the user's start for seed 0."""
    arrays = start.given(start_shapes(parameters), table, 0)
    learning = [parameter for parameter in parameters if parameter.learns]
    weights = with_given(learning, [np.empty(0)] * len(learning), arrays)
    squares = sum(np.vdot(matrix, matrix) for matrix in weights)
    return float(np.sqrt(squares / max(sum(matrix.size for matrix in weights), 1)))


def with_given(
    parameters: Sequence[Parameter], weights: Sequence[Array], arrays: Mapping[str, Array]
) -> list[Array]:
    """Replace weights by the user's arrays. Only what does not learn may be left out."""
    replaced = []
    for parameter, matrix in zip(parameters, weights, strict=True):
        names = [name for name in (parameter.name, *parameter.aliases) if name in arrays]
        if not names and parameter.learns:
            fix = "Save the whole state_dict of the module."
            raise InputError(f"it has no {parameter.name}. {fix}")
        for name in names:
            array = arrays[name]
            if array.shape != parameter.shape:
                fix = f"and the module needs {parameter.shape}. Fix it, or check the module's keys."
                raise InputError(f"{name} has the shape {array.shape}, {fix}")
            if not np.isfinite(array).all():
                raise InputError(f"{name} has numbers that are not finite. Fix it.")
            if not np.array_equal(array, arrays[names[0]]):
                fix = "are one parameter, and have different values. Give one of them."
                raise InputError(f"{names[0]} and {name} {fix}")
        replaced.append(arrays[names[0]].reshape(parameter.matrix) if names else matrix)
    return replaced


def _without_zeros(floors: Array) -> Array:
    """Give a parameter that starts at zero the smallest floor of the run's others, or else 1."""
    least = floors.min(axis=1, keepdims=True, initial=1.0, where=floors > 0)
    return np.where(floors > 0, floors, least)
