"""A `TensorGraph` as plain data, and the interpreter that runs it on `Ops`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from semdyn.engine.dynamics.ops import Matrix, Ops, Shape


class Elementwise(NamedTuple):
    function: Callable[..., Matrix]  # of `xp` and the operands
    effort: float = 0.5  # for one entry, in the multiplications of a matrix product


ELEMENTWISE = {
    "add": Elementwise(lambda xp, x, y: x + y),
    "subtract": Elementwise(lambda xp, x, y: x - y),
    "multiply": Elementwise(lambda xp, x, y: x * y),
    "divide": Elementwise(lambda xp, x, y: x / y, 8),
    "negate": Elementwise(lambda xp, x: -x),
    "abs": Elementwise(lambda xp, x: abs(x)),
    "floor": Elementwise(lambda xp, x: xp.floor(x)),
    "maximum": Elementwise(lambda xp, x, y: xp.maximum(x, y), 2),
    "minimum": Elementwise(lambda xp, x, y: xp.minimum(x, y), 2),
    "sqrt": Elementwise(lambda xp, x: xp.sqrt(x), 15),
    "exp": Elementwise(lambda xp, x: xp.exp(x), 40),
    "log": Elementwise(lambda xp, x: xp.log(x), 50),
    "log1p": Elementwise(lambda xp, x: xp.log1p(x), 60),
    "tanh": Elementwise(lambda xp, x: xp.tanh(x), 40),
    "sigmoid": Elementwise(lambda xp, x: xp.sigmoid(x), 40),
    "erf": Elementwise(lambda xp, x: xp.erf(x), 100),
    # Each compares x with y, and chooses a or b. So a graph holds numbers only, and no flags.
    "if_less": Elementwise(lambda xp, x, y, a, b: xp.where(x < y, a, b), 1),
    "if_at_most": Elementwise(lambda xp, x, y, a, b: xp.where(x <= y, a, b), 1),
    "if_equal": Elementwise(lambda xp, x, y, a, b: xp.where((x <= y) & (x >= y), a, b), 2),
}
CHOICES = ("if_less", "if_at_most", "if_equal")
REDUCTIONS = ("sum", "max")
# The effort of storing an entry and loading it again, and that of starting a loop.
STORE_EFFORT, LOOP_EFFORT = 2, 40


class Instruction(NamedTuple):
    """One operation of a graph. Its result is a matrix.

    Besides `ELEMENTWISE`, whose operands broadcast, the operations and their `detail` are:

    - `input` and `constant` (which one), and `literal` (its value);
    - `product`; `sum` and `max` (the axis, or None);
    - `transpose`, `broadcast`, `reshape`, `part` (top and left), and `join` (the axis).
    """

    operation: str
    operands: tuple[int, ...]  # indices of earlier steps
    shape: Shape
    detail: Any = None
    stored: bool = False  # whether a lazy back end computes it into memory at once


def matrix_shape(shape: Sequence[int]) -> Shape:
    """Return the shape of the matrix that holds a graph's input or output. A vector is a column."""
    if len(shape) < 2:
        return math.prod(shape), 1
    return math.prod(shape[:-1]), shape[-1]


@dataclass(frozen=True)
class TensorGraph:
    """A function of matrices, as steps in the order of their computation."""

    steps: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    constant_shapes: tuple[Shape, ...]

    def run(self, xp: Ops, inputs: Sequence[Matrix], constants: Matrix) -> list[Matrix]:
        """Return the outputs. `constants` is the array that `trace` returned, as a single row.

        On a lazy back end, an output may still have to read the inputs; see `Ops.detached`.
        """
        return self.begin(xp, inputs, constants).outputs

    def begin(self, xp: Ops, inputs: Sequence[Matrix], constants: Matrix) -> "GraphRun":
        """Compute the outputs that need only the first inputs, such as those of a forward pass."""
        return GraphRun(self, xp, inputs, constants, {})

    def ancestors(self, steps: Iterable[int]) -> list[int]:
        """Return the given steps and all that they need, in order."""
        needed = set(steps)
        for index in reversed(range(len(self.steps))):
            if index in needed:
                needed.update(self.steps[index].operands)
        return sorted(needed)

    @cached_property
    def inputs_needed(self) -> list[int]:
        """For each step, how many of the first inputs must be known to compute it."""
        counts: list[int] = []
        for step in self.steps:
            own = step.detail + 1 if step.operation == "input" else 0
            counts.append(max([own, *(counts[operand] for operand in step.operands)]))
        return counts

    @cached_property
    def multiplications(self) -> int:
        """The multiplications in the matrix products."""
        products = (step for step in self.steps if step.operation == "product")
        return sum(math.prod(p.shape) * self.steps[p.operands[0]].shape[1] for p in products)

    @cached_property
    def _loops(self) -> list[Instruction]:
        """The steps that compile to a loop of their own."""
        looping = (*REDUCTIONS, "join")
        return [
            step
            for index, step in enumerate(self.steps)
            if step.stored or step.operation in looping or index in self.outputs
        ]

    @property
    def loops(self) -> int:
        """The loops in the compiled code, which decide how long it takes to compile.

        One with more arithmetic than a few exponentials counts as several.
        """
        count = sum(len(step.operands) if step.operation == "join" else 1 for step in self._loops)
        arithmetic = (ELEMENTWISE.get(step.operation) for step in self.steps)
        return max(count, int(sum(each.effort for each in arithmetic if each) / 100))

    @property
    def temporaries(self) -> int:
        """The numbers that the compiled code stores, with the outputs and repacked factors."""
        factors = (self.steps[s.operands[1]] for s in self.steps if s.operation == "product")
        repacked = [factor for factor in factors if factor.operation == "transpose"]
        return sum(math.prod(step.shape) for step in (*self._loops, *repacked))

    @cached_property
    def effort(self) -> float:
        """The compiled code's estimated time, in multiplications."""
        effort: float = self.multiplications
        for step in self.steps:
            if step.operation in ELEMENTWISE:
                effort += ELEMENTWISE[step.operation].effort * math.prod(step.shape)
            elif step.operation in REDUCTIONS:
                effort += 2 * math.prod(self.steps[step.operands[0]].shape)
        return effort + STORE_EFFORT * self.temporaries + LOOP_EFFORT * self.loops


class GraphRun:
    """A graph evaluated as far as its first inputs allow.

    `outputs` has None for each output that needs a later input.
    """

    def __init__(
        self,
        graph: TensorGraph,
        xp: Ops,
        inputs: Sequence[Matrix],
        constants: Matrix,
        known: dict[int, Matrix],
    ) -> None:
        self._graph, self._xp, self._inputs, self._known = graph, xp, inputs, known
        self._row, self._constants = constants, xp.unpack(constants, graph.constant_shapes)
        ready = [index for index in graph.outputs if graph.inputs_needed[index] <= len(inputs)]
        for index in graph.ancestors(ready):
            if index not in known:
                step = graph.steps[index]
                result = self._compute(step, [known[operand] for operand in step.operands])
                known[index] = xp.evaluated(result) if step.stored else result
        self.outputs = [
            xp.broadcast(known[index], *graph.steps[index].shape) if index in ready else None
            for index in graph.outputs
        ]

    def finish(self, inputs: Sequence[Matrix]) -> list[Matrix]:
        """Return all outputs, given the remaining inputs. What is known is not computed again."""
        given = [*self._inputs, *inputs]
        return GraphRun(self._graph, self._xp, given, self._row, dict(self._known)).outputs

    def _compute(self, step: Instruction, operands: list[Matrix]) -> Matrix:
        xp, shapes = self._xp, [self._graph.steps[operand].shape for operand in step.operands]
        if step.operation in CHOICES and step.shape not in shapes[:2]:
            # A flag cannot be stored, so it must have the result's shape.
            operands[0] = xp.broadcast(operands[0], *step.shape)
        match step.operation:
            case "input":
                return self._inputs[step.detail]
            case "constant":
                return self._constants[step.detail]
            case "literal":
                return xp.constant(step.detail, self._row)
            case "product":
                return operands[0] @ operands[1]
            case "sum":
                return xp.sum(operands[0], step.detail)
            case "max":
                return xp.max(operands[0], step.detail)
            case "transpose":
                return operands[0].mT
            case "broadcast":
                return xp.broadcast(operands[0], *step.shape)
            case "reshape":
                return xp.reshaped(operands[0], *step.shape)
            case "part":
                return xp.part(operands[0], *step.shape, *step.detail)
            case "join":
                pairs = zip(operands, shapes, strict=True)
                return xp.joined([xp.broadcast(part, *shape) for part, shape in pairs], step.detail)
        return ELEMENTWISE[step.operation].function(xp, *operands)
