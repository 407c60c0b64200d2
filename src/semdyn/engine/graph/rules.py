"""Rewrites torch's operations as nodes. The rules have the names and arguments of its aten library.

Operations that are missing here may still be covered by torch's own decompositions into these.
Derivatives at kinks follow torch, because its backward pass is traced like any other code.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.graph.entries import Entries
from semdyn.engine.graph.nodes import Node, Operand, Unsupported

LARGEST_UNROLLED_POWER = 16


def _unary(operation: str) -> Callable[[Node], Node]:
    return lambda x: x.apply(operation)


exp, log, log1p, sqrt, floor = map(_unary, ("exp", "log", "log1p", "sqrt", "floor"))
tanh, sigmoid, erf = map(_unary, ("tanh", "sigmoid", "erf"))


def expm1(x: Node) -> Node:
    """Return eˣ − 1, in a form that keeps its digits for a tiny x."""
    return tanh(0.5 * x) * (exp(x) + 1)


def clamp(x: Node, min: Node | None = None, max: Node | None = None) -> Node:
    if min is not None:
        x = x.apply("maximum", min)
    if max is not None:
        x = x.apply("minimum", max)
    return x


def sign(x: Node) -> Node:
    return (x > 0).select(1, (x < 0).select(-1, 0))


def trunc(x: Node) -> Node:
    return (x < 0).select(-floor(-x), floor(x))


def is_odd(x: Node) -> Node:
    return (x - 2 * floor(0.5 * x)).equals(1)


def round_to_even(x: Node) -> Node:
    below = floor(x)
    rest = x - below
    return below + rest.equals(0.5).select(is_odd(below), rest > 0.5)


def power(base: Node, exponent: Node) -> Node:
    """Return a power. A small multiple of ½ as the exponent becomes part of the program."""
    number = exponent.number
    if number is not None and abs(number) <= LARGEST_UNROLLED_POWER and (2 * number).is_integer():
        return _unrolled_power(base, number)
    values = base.values
    if values is not None and values.size == 1 and 0 < values.item() < 1:
        return exp(exponent * base.builder.constant(math.log(values.item())))
    size = exp(exponent * log(abs(base)))
    whole = floor(exponent).equals(exponent)
    not_a_number = base.builder.constant(math.nan)
    signed = whole.select(is_odd(exponent).select(-size, size), not_a_number)
    return exponent.equals(0).select(1, base.equals(1).select(1, (base < 0).select(signed, size)))


def _unrolled_power(x: Node, exponent: float) -> Node:
    if exponent < 0:
        return 1 / _unrolled_power(x, -exponent)
    if exponent == 0:
        return x.builder.literal(1)
    if exponent % 1:
        return sqrt(x) * _unrolled_power(x, exponent - 0.5)
    half = _unrolled_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def divide(x: Node, y: Node, rounding_mode: str | None = None) -> Node:
    if rounding_mode is not None:
        raise NotImplementedError
    return x / y


def softplus(x: Node, beta: Operand = 1, threshold: Operand = 20) -> Node:
    drive = x * beta
    return (drive > threshold).select(x, log1p(exp(drive)) / beta)


def elu(x: Node, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Node:
    return (x > 0).select(x * scale, expm1(x * input_scale) * (alpha * scale))


def elu_backward(
    gradient: Node, alpha: Node, scale: Node, input_scale: Node, is_result: Node, x: Node
) -> Node:
    below = x + alpha * scale if is_result.number else alpha * scale * exp(x * input_scale)
    return gradient * (x <= 0).select(input_scale * below, scale)


GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_gate(x: Node, approximate: str) -> Node:
    """Return the factor on x in GELU: the normal distribution function, or its approximation."""
    if approximate == "tanh":
        return 0.5 * (1 + tanh(GELU_SCALE * (x + GELU_CUBIC * (x * x * x))))
    return 0.5 * (1 + erf(x * math.sqrt(0.5)))


def gelu(x: Node, approximate: str = "none") -> Node:
    return x * _gelu_gate(x, approximate)


def gelu_backward(gradient: Node, x: Node, approximate: str = "none") -> Node:
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        slope = 2 * GELU_SCALE * gate * (1 - gate) * (1 + 3 * GELU_CUBIC * (x * x))
    else:
        slope = exp(-0.5 * (x * x)) * (1 / math.sqrt(2 * math.pi))
    return gradient * (gate + x * slope)


def log_sigmoid(x: Node) -> Node:
    return x.apply("minimum", 0) - log1p(exp(-abs(x)))


# These take nodes: one for each tensor, broadcast to a common shape, and one for each number.
ELEMENTWISE: dict[str, Callable[..., Node]] = {
    "add": lambda x, y, alpha=1: x + y * alpha,
    "sub": lambda x, y, alpha=1: x - y * alpha,
    "rsub": lambda x, y, alpha=1: y - x * alpha,
    "mul": lambda x, y: x * y,
    "div": divide,
    "addcmul": lambda x, a, b, value=1: x + a * value * b,
    "addcdiv": lambda x, a, b, value=1: x + a * value / b,
    "lerp": lambda a, b, t: (abs(t) < 0.5).select(a + t * (b - a), b - (b - a) * (1 - t)),
    "neg": lambda x: -x,
    "abs": abs,
    "sign": sign,
    "sgn": sign,
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": trunc,
    "round": round_to_even,
    "reciprocal": lambda x: 1 / x,
    "sqrt": sqrt,
    "rsqrt": lambda x: 1 / sqrt(x),
    "pow": power,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "xlogy": lambda x, y: y.equals(y).select(x.equals(0).select(0, x * log(y)), y),
    "erf": erf,
    "maximum": lambda x, y: x.apply("maximum", y),
    "minimum": lambda x, y: x.apply("minimum", y),
    "clamp": clamp,
    "clamp_min": clamp,
    "clamp_max": lambda x, max: clamp(x, None, max),
    "where": lambda flag, x, y: flag.select(x, y),
    "masked_fill": lambda x, flag, value: flag.select(value, x),
    # Activations, and their derivatives.
    "tanh": tanh,
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid": sigmoid,
    "sigmoid_backward": lambda gradient, y: gradient * (y * (1 - y)),
    "relu": lambda x: x.apply("maximum", 0),
    "threshold_backward": lambda gradient, x, threshold: (x <= threshold).select(0, gradient),
    "leaky_relu": lambda x, slope=0.01: (x > 0).select(x, x * slope),
    "leaky_relu_backward": lambda gradient, x, slope, _: (x > 0).select(gradient, gradient * slope),
    "hardtanh": lambda x, least=-1, most=1: clamp(x, least, most),
    "softshrink_backward": lambda gradient, x, width: (abs(x) <= width).select(0, gradient),
    "silu": lambda x: x * sigmoid(x),
    "silu_backward": lambda gradient, x: gradient * sigmoid(x) * (1 + x * (1 - sigmoid(x))),
    "softplus": softplus,
    "softplus_backward": lambda gradient, x, beta, threshold: (x * beta > threshold).select(
        gradient, gradient * sigmoid(x * beta)
    ),
    "elu": elu,
    "elu_backward": elu_backward,
    "celu": lambda x, alpha=1: elu(x, alpha, 1, 1 / alpha),
    "gelu": gelu,
    "gelu_backward": gelu_backward,
}
# Likewise, but the results are flags. Other rules never give one: `+` on flags is not a sum.
LOGICAL: dict[str, Callable[..., Node]] = {
    "lt": lambda x, y: x < y,
    "le": lambda x, y: x <= y,
    "gt": lambda x, y: x > y,
    "ge": lambda x, y: x >= y,
    "eq": lambda x, y: x.equals(y),
    "ne": lambda x, y: x.equals(y).select(0, 1),
    "isnan": lambda x: x.equals(x).select(0, 1),
    "isinf": lambda x: abs(x).equals(math.inf),
    "logical_not": lambda x: x.select(0, 1),
    "logical_and": lambda x, y: x.select(y.select(1, 0), 0),
    "logical_or": lambda x, y: x.select(1, y.select(1, 0)),
    "logical_xor": lambda x, y: x.select(y.select(0, 1), y.select(1, 0)),
}
LOGICAL |= {f"bitwise_{name}": LOGICAL[f"logical_{name}"] for name in ("not", "and", "or", "xor")}

Dimensions = int | Sequence[int] | None


class ArrayRules:
    """The rules that depend on shapes. They take and return a tensor as the array of its ids."""

    def __init__(self, entries: Entries) -> None:
        self._entries, self._constant = entries, entries.builder.constant

    def elementwise(self, rule: Callable[..., Node], *args: Any, **kwargs: Any) -> Array:
        """Apply a rule of `ELEMENTWISE` or `LOGICAL`."""
        arrays = [x for x in (*args, *kwargs.values()) if isinstance(x, np.ndarray)]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        columns = next((size for size in reversed(shape) if size > 1), 1)

        def as_node(x: Any) -> Any:
            if isinstance(x, np.ndarray):
                return self._entries.node(np.broadcast_to(x, shape).reshape(-1, columns))
            return self._constant(x) if isinstance(x, int | float) else x

        result = rule(*map(as_node, args), **{name: as_node(x) for name, x in kwargs.items()})
        return self._entries.ids(result.broadcast((math.prod(shape) // columns, columns))).reshape(
            shape
        )

    def _along(
        self, dim: Dimensions, rule: Callable[..., Node], *arrays: Array, keepdim: bool = True
    ) -> Array:
        """Apply a rule to matrices in which each row holds the entries along some dimensions.

        The rule gives a matrix of the same shape, or one number for each row.
        """
        shape = arrays[0].shape
        along = _dimensions(dim, len(shape))
        order = [axis for axis in range(len(shape)) if axis not in along] + along
        length = math.prod(shape[axis] for axis in along)
        rows = [self._entries.node(x.transpose(order).reshape(-1, length)) for x in arrays]
        result = rule(*rows)
        if result.shape[1] == 1:
            shape = tuple(1 if axis in along else size for axis, size in enumerate(shape))
        ids = self._entries.ids(result).reshape([shape[axis] for axis in order])
        ids = ids.transpose(np.argsort(order))
        return ids if keepdim else ids.squeeze(tuple(along))

    def _reduce(self, operation: str, x: Array, dim: Dimensions, keepdim: bool) -> Array:
        if math.prod(x.shape[axis] for axis in _dimensions(dim, x.ndim)) == x.size and x.ndim > 1:
            # Reduce a matrix as it lies, since making one row of it might need a copy.
            total = self._entries.node(x.reshape(-1, x.shape[-1])).reduced(operation, None)
            x = self._entries.ids(total).reshape([1] * x.ndim)
        return self._along(dim, lambda rows: rows.reduced(operation, -1), x, keepdim=keepdim)

    def sum(
        self, x: Array, dim: Dimensions = None, keepdim: bool = False, dtype: Any = None
    ) -> Array:
        return self._reduce("sum", x, dim, keepdim)

    def mean(
        self, x: Array, dim: Dimensions = None, keepdim: bool = False, dtype: Any = None
    ) -> Array:
        total = self.sum(x, dim, keepdim)
        return self.elementwise(lambda total: total / (x.size // total.size), total)

    def amax(self, x: Array, dim: Dimensions = None, keepdim: bool = False) -> Array:
        return self._reduce("max", x, dim, keepdim)

    def amin(self, x: Array, dim: Dimensions = None, keepdim: bool = False) -> Array:
        negate = ELEMENTWISE["neg"]
        return self.elementwise(negate, self.amax(self.elementwise(negate, x), dim, keepdim))

    def any(self, x: Array, dim: Dimensions = None, keepdim: bool = False) -> Array:
        return self.amax(self.elementwise(lambda x: x.select(1, 0), x), dim, keepdim)

    def all(self, x: Array, dim: Dimensions = None, keepdim: bool = False) -> Array:
        return self.amin(self.elementwise(lambda x: x.select(1, 0), x), dim, keepdim)

    def _positions(self, x: Node) -> Node:
        return self._constant(np.arange(x.shape[1]))

    def argmax(self, x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
        def first_largest(x: Node) -> Node:  # as in torch, NaN counts as the largest
            largest = x.equals(x).select(x.equals(x.reduced("max", -1)), 1)
            return -largest.select(-self._positions(x), -math.inf).reduced("max", -1)

        return self._along(dim, first_largest, x, keepdim=keepdim)

    def argmin(self, x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
        return self.argmax(self.elementwise(ELEMENTWISE["neg"], x), dim, keepdim)

    def max(self, x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
        values = self.amax(x, dim, keepdim)
        return values if dim is None else (values, self.argmax(x, dim, keepdim))

    def min(self, x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
        values = self.amin(x, dim, keepdim)
        return values if dim is None else (values, self.argmin(x, dim, keepdim))

    def _chosen(self, x: Array, dim: int, index: Array) -> Array:
        """Return flags for the entries of x that `index` names, which is one along `dim`."""
        if index.shape != (*x.shape[: dim % x.ndim], 1, *x.shape[dim % x.ndim + 1 :]):
            raise NotImplementedError
        spread = np.broadcast_to(index, x.shape)
        return self._along(dim, lambda index: index.equals(self._positions(index)), spread)

    def scatter(self, x: Array, dim: int, index: Array, source: Any) -> Array:
        if np.shape(source) not in ((), index.shape):
            raise NotImplementedError
        return self.elementwise(Node.select, self._chosen(x, dim, index), source, x)

    def scatter_add(self, x: Array, dim: int, index: Array, source: Array) -> Array:
        added = self.scatter(np.zeros_like(x), dim, index, source)
        return self.elementwise(ELEMENTWISE["add"], x, added)

    def gather(self, x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
        return self.sum(self.elementwise(Node.select, self._chosen(x, dim, index), x, 0), dim, True)

    def _one_hot(self, index: Array, count: int) -> Node:
        column, positions = self._entries.node(index.reshape(-1, 1)), np.arange(count)
        if column.values is None:
            return column.equals(self._constant(positions))
        return self._constant(np.broadcast_to(column.values, column.shape) == positions)

    def embedding(self, table: Array, index: Array, *options: Any) -> Array:
        rows = self._one_hot(index, len(table)) @ self._entries.node(table)
        return self._entries.ids(rows).reshape(*index.shape, -1)

    def embedding_dense_backward(
        self, gradient: Array, index: Array, count: int, padding: int, by_frequency: bool
    ) -> Array:
        if padding != -1 or by_frequency:
            raise NotImplementedError
        rows = self._entries.node(gradient.reshape(index.size, -1))
        return self._entries.ids(self._one_hot(index, count).T @ rows)

    def linalg_vector_norm(
        self,
        x: Array,
        order: float = 2,
        dim: Dimensions = None,
        keepdim: bool = False,
        dtype: Any = None,
    ) -> Array:
        if order == math.inf:
            return self.amax(self.elementwise(abs, x), dim, keepdim)
        if not 0 < order < math.inf:
            raise NotImplementedError
        sizes = x if order == 2 else self.elementwise(abs, x)
        total = self.sum(self.elementwise(power, sizes, order), dim, keepdim)
        return self.elementwise(power, total, 1 / order)

    def var(
        self, x: Array, dim: Dimensions = None, correction: float | None = 1, keepdim: bool = False
    ) -> Array:
        squares = self.elementwise(lambda x, m: (x - m) * (x - m), x, self.mean(x, dim, True))
        total = self.sum(squares, dim, keepdim)
        freedom = x.size // total.size - (1 if correction is None else correction)
        return self.elementwise(lambda total: total / max(freedom, 0), total)

    def std(self, *args: Any, **kwargs: Any) -> Array:
        return self.elementwise(sqrt, self.var(*args, **kwargs))

    def _softmax(self, x: Array, dim: int, half_to_float: bool) -> Array:
        def rule(x: Node) -> Node:
            powers = exp(x - x.reduced("max", -1))
            return powers * (1 / powers.reduced("sum", -1))

        return self._along(dim, rule, x)

    def _softmax_backward_data(self, gradient: Array, y: Array, dim: int, dtype: Any) -> Array:
        return self._along(dim, lambda g, y: y * (g - (g * y).reduced("sum", -1)), gradient, y)

    def _log_softmax(self, x: Array, dim: int, half_to_float: bool) -> Array:
        def rule(x: Node) -> Node:
            shifted = x - x.reduced("max", -1)
            return shifted - log(exp(shifted).reduced("sum", -1))

        return self._along(dim, rule, x)

    def _log_softmax_backward_data(self, gradient: Array, y: Array, dim: int, dtype: Any) -> Array:
        return self._along(dim, lambda g, y: g - exp(y) * g.reduced("sum", -1), gradient, y)

    def log_sigmoid_forward(self, x: Array) -> tuple[Array, Array]:
        return self.elementwise(log_sigmoid, x), x  # the second is only for the backward pass

    def log_sigmoid_backward(self, gradient: Array, x: Array, unused: Array) -> Array:
        return self.elementwise(lambda gradient, x: gradient * sigmoid(-x), gradient, x)

    def mm(self, a: Array, b: Array) -> Array:
        return self._entries.ids(self._entries.node(a) @ self._entries.node(b))

    def mv(self, a: Array, b: Array) -> Array:
        return self.mm(a, b[:, None])[:, 0]

    def dot(self, a: Array, b: Array) -> Array:
        return self.sum(self.elementwise(ELEMENTWISE["mul"], a, b))

    def bmm(self, a: Array, b: Array) -> Array:
        if len(a) > 1:
            raise Unsupported("it multiplies stacks of matrices")
        return self.mm(a[0], b[0])[None]

    def _added(self, x: Array, product: Array, beta: float, alpha: float) -> Array:
        if beta == 0:  # torch then ignores x, even if it is NaN
            return self.elementwise(ELEMENTWISE["mul"], product, alpha)
        return self.elementwise(lambda p, a, x, b: p * a + x * b, product, alpha, x, beta)

    def addmm(self, x: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
        return self._added(x, self.mm(a, b), beta, alpha)

    def addmv(self, x: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
        return self._added(x, self.mv(a, b), beta, alpha)


def _dimensions(dim: Dimensions, count: int) -> list[int]:
    """Return the dimensions that torch's argument `dim` names. None and [] name them all."""
    named = [dim] if isinstance(dim, int) else list(dim or range(count))
    return sorted(axis % count for axis in named) if count else []


# The operations that `ArrayRules` covers.
ON_ARRAYS = {name for name in vars(ArrayRules) if not name.startswith("_") or "softmax" in name}
ON_ARRAYS.remove("elementwise")
