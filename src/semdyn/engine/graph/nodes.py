"""A graph under construction. Operators on its nodes add more, simplified as they are made."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.ops import Shape
from semdyn.engine.graph.program import CHOICES

# A graph of this many loops takes about 6 s to compile. With this many nodes, tracing stops early.
MAX_LOOPS, MAX_NODES = 200, 5000
TOO_LONG = "it has too many operations to compile quickly"
# Tracing keeps a few integers for each entry of a tensor, and gains nothing on a huge one.
MAX_ENTRIES, TOO_LARGE = 2**24, "its tensors are large, and faster in torch"
# A user's number is a run-time constant, unless it is one of these.
LITERALS = (0.0, 1.0, -1.0, math.inf, -math.inf)

# A plain number is a literal: a part of the program.
Operand: TypeAlias = "Node | float"


class Unsupported(Exception):
    """A function cannot become a graph. The message is a clause, such as "it draws noise"."""


@dataclass(frozen=True, eq=False)
class Node:
    """A matrix in a graph under construction. Its fields are like those of a `Instruction`.

    Comparisons give 1 for true and 0 for false.
    """

    builder: "NodeBuilder"
    operation: str
    operands: tuple["Node", ...]
    shape: Shape
    detail: Any

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def values(self) -> Array | None:
        """The entries, if they are known while tracing. One number may stand for all."""
        if self.operation == "literal":
            return np.full((1, 1), self.detail)
        if self.operation == "constant":
            return self.builder.constants[self.detail]  # type: ignore[no-any-return]
        values = self.operands[0].values if self.operation in ("broadcast", "transpose") else None
        return values.T if values is not None and self.operation == "transpose" else values

    @property
    def number(self) -> float | None:
        """The value of all entries, if it is known while tracing."""
        values = self.values
        return float(values.item()) if values is not None and values.size == 1 else None

    def is_literal(self, number: float) -> bool:
        return self.operation == "literal" and self.detail == number

    def apply(self, operation: str, *others: Operand) -> "Node":
        """Return an elementwise operation of this node and any others."""
        return self.builder.elementwise(operation, self, *others)

    def __add__(self, other: Operand) -> "Node":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Node":
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> "Node":
        return self.builder.elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> "Node":
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> "Node":
        return self.apply("divide", other)

    def __rtruediv__(self, other: float) -> "Node":
        return self.builder.elementwise("divide", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Node":
        return self.apply("negate")

    def __abs__(self) -> "Node":
        return self.apply("abs")

    def __lt__(self, other: Operand) -> "Node":
        return self.apply("if_less", other, 1, 0)

    def __le__(self, other: Operand) -> "Node":
        return self.apply("if_at_most", other, 1, 0)

    def __gt__(self, other: Operand) -> "Node":
        return self.builder.elementwise("if_less", other, self, 1, 0)

    def __ge__(self, other: Operand) -> "Node":
        return self.builder.elementwise("if_at_most", other, self, 1, 0)

    def equals(self, other: Operand) -> "Node":
        return self.apply("if_equal", other, 1, 0)

    def __bool__(self) -> bool:
        raise TypeError("a Node is not known while tracing. Use Node.select.")

    def select(self, if_true: Operand, if_false: Operand) -> "Node":
        """Return `if_true` where this node is not 0, and `if_false` elsewhere."""
        if self.operation in CHOICES:
            x, y, a, b = self.operands
            if a.is_literal(1) and b.is_literal(0):
                return x.apply(self.operation, y, if_true, if_false)
            if a.is_literal(0) and b.is_literal(1):
                return x.apply(self.operation, y, if_false, if_true)
        return self.apply("if_equal", 0, if_false, if_true)

    @property
    def T(self) -> "Node":
        if self.size == 1:
            return self
        if self.operation == "transpose":
            return self.operands[0]
        if self.operation == "broadcast":
            return self.operands[0].T.broadcast(self.shape[::-1])
        return self.builder.node("transpose", (self,), self.shape[::-1])

    def broadcast(self, shape: Shape) -> "Node":
        if shape == self.shape:
            return self
        return self.builder.node("broadcast", (self.unbroadcast,), shape)

    @property
    def unbroadcast(self) -> "Node":
        """The scalar, row or column that this node repeats, or else the node itself."""
        return self.operands[0] if self.operation == "broadcast" else self

    def part(self, shape: Shape, top: int, left: int) -> "Node":
        if shape == self.shape:
            return self
        return self.builder.node("part", (self,), shape, (top, left))

    def reshaped(self, shape: Shape) -> "Node":
        if shape == self.shape:
            return self
        if 1 in shape and 1 in self.shape:
            return self.T
        return self.builder.node("reshape", (self,), shape)

    def reduced(self, operation: str, axis: int | None) -> "Node":
        """Return the `sum` or the `max` of all entries, of each column (−2) or of each row (−1)."""
        rows, columns = self.shape
        shape = {None: (1, 1), -2: (1, columns), -1: (rows, 1)}[axis]
        if shape == self.shape:
            return self
        return self.builder.node(operation, (self,), shape, None if shape == (1, 1) else axis)

    def __matmul__(self, other: "Node") -> "Node":
        if self._is_identity:  # one-hot inputs
            return other
        if other._is_identity:
            return self
        if self.shape[1] == 1:
            return self * other
        return self.builder.node("product", (self, other), (self.shape[0], other.shape[1]))

    @property
    def _is_identity(self) -> bool:
        values, (rows, columns) = self.values, self.shape
        return values is not None and rows == columns and np.array_equal(values, np.eye(rows))


class NodeBuilder:
    """Makes the nodes of one graph. Equal operations on the same operands are one node."""

    def __init__(self) -> None:
        self.nodes: dict[Any, Node] = {}  # in the order of their making
        self.constants: list[Array] = []
        self._constant_nodes: dict[tuple[Shape, bytes], Node] = {}

    def node(
        self, operation: str, operands: tuple[Node, ...], shape: Shape, detail: Any = None
    ) -> Node:
        key = operation, operands, shape, detail
        if key not in self.nodes:
            if len(self.nodes) == MAX_NODES:
                raise Unsupported(TOO_LONG)
            if shape[0] * shape[1] > MAX_ENTRIES:
                raise Unsupported(TOO_LARGE)
            self.nodes[key] = Node(self, operation, operands, shape, detail)
        return self.nodes[key]

    def literal(self, number: float) -> Node:
        return self.node("literal", (), (1, 1), float(number))

    def constant(self, matrix: Array | float) -> Node:
        """Return the node of a user's number or matrix. Equal ones share a node."""
        values = np.array(matrix, dtype=float, ndmin=2)
        shape = values.shape[0], values.shape[1]
        if len(values) > 1 and (values == values[:1]).all():
            return self.constant(values[:1]).broadcast(shape)
        if shape[1] > 1 and (values == values[:, :1]).all():
            return self.constant(values[:, :1]).broadcast(shape)
        if values.size == 1 and values.item() in LITERALS:
            return self.literal(values.item())
        key = shape, values.tobytes()
        if key not in self._constant_nodes:
            self._constant_nodes[key] = self.node("constant", (), shape, len(self.constants))
            self.constants.append(values)
        return self._constant_nodes[key]

    def elementwise(self, operation: str, *operands: Operand) -> Node:
        """Return an elementwise operation. What its operands only repeat is computed once."""
        nodes = [x if isinstance(x, Node) else self.literal(x) for x in operands]
        return self._simplified(operation, [x.unbroadcast for x in nodes]).broadcast(_shape(nodes))

    def _simplified(self, operation: str, operands: list[Node]) -> Node:
        """Leave out an operation that changes no number. A product with 0 may be NaN, and stays."""
        first, last = operands[0], operands[-1]
        neutral = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}.get(operation)
        if neutral is not None and last.is_literal(neutral):
            return first
        if neutral is not None and first.is_literal(neutral) and operation in ("add", "multiply"):
            return last
        if operation == "negate" and first.operation == "negate":
            return first.operands[0]
        return self.node(operation, tuple(operands), _shape(operands))


def _shape(operands: list[Node]) -> Shape:
    return max(x.shape[0] for x in operands), max(x.shape[1] for x in operands)
