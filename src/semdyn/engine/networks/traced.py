"""A torch module as graphs of its forward and backward pass, which the compiler can take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.network import Network, Parameter, Work
from semdyn.engine.dynamics.objectives import Objective
from semdyn.engine.dynamics.ops import Matrix, Ops, Shape
from semdyn.engine.graph import TensorGraph
from semdyn.engine.networks.ticks import ModuleEvaluation

# What a pass is shown: a number of items, and whether their inputs are among the constants.
Showing: TypeAlias = tuple[int, bool]


def constants_name(showing: Showing) -> str:
    """Return the name under which a run has the constants of a showing's graph."""
    count, has_inputs = showing
    return f"graph{count}" if has_inputs else "graph"


@dataclass(frozen=True)
class TracedModule(Network):
    """A module without its code or its numbers. Modules that differ only in those share a program.

    A graph takes the weights, any inputs and context, and last a derivative by the outputs. It
    gives the outputs, and then the derivative by each parameter that is not `still`.
    """

    held: tuple[Parameter, ...]
    still: tuple[int, ...]
    output_activation: str
    shape: Shape
    cost: Work
    graphs: Mapping[Showing, TensorGraph] = field(hash=False)

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.held

    def evaluate(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> Evaluation:
        return TracedEvaluation(self, xp, objective, constants, weights)

    def work(self, algorithm: str) -> Work:
        return self.cost

    @property
    def output_shape(self) -> Shape:
        return self.shape


class TracedEvaluation(ModuleEvaluation):
    """A module's graph at given weights. The backward pass goes on from the forward one."""

    def __init__(
        self,
        module: TracedModule,
        xp: Ops,
        objective: Objective,
        constants: Constants,
        weights: Sequence[Matrix],
    ) -> None:
        super().__init__(xp, objective, constants, weights)
        self.module = module
        showing = constants["targets"].shape[-1], "inputs" in constants
        patterns = [constants[name] for name in ("inputs", "context") if name in constants]
        numbers = constants[constants_name(showing)]
        self._begun = module.graphs[showing].begin(xp, [*weights, *patterns], numbers)
        activation, drive = ACTIVATIONS[module.output_activation], self._begun.outputs[0]
        if not activation.linear:
            drive = xp.evaluated(drive)
        self.outputs = self.outputs_of(activation, drive)

    @property
    def decaying(self) -> Sequence[Matrix]:
        return [matrix for n, matrix in enumerate(self.weights) if n not in self.module.still]

    def backward(self, delta: Matrix) -> list[Matrix]:
        # A gradient that reads a weight is stored now, since the weights then move in place.
        xp, gradients = self.xp, iter(self._begun.finish([self.xp.evaluated(delta)])[1:])
        return [
            0.0 * matrix if n in self.module.still else xp.detached(next(gradients), self.weights)
            for n, matrix in enumerate(self.weights)
        ]
