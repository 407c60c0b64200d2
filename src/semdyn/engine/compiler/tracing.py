"""`Ops` as lazy expressions, which become loops only when they are stored.

Elementwise work is fused into one loop, and into the matrix product that it follows. Two rules
follow from that:

- An expression that is used twice is computed twice, unless `xp.evaluated` stores it.
- An expression reads its operands when it is stored, not when it is built. So store it before
  their memory changes.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from itertools import accumulate
from typing import Any

from semdyn.engine.compiler import elementary
from semdyn.engine.compiler.ir import Number, Value, vector
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.target import Combine, Elementwise, Target
from semdyn.engine.dynamics.ops import Matrix, Shape


class Traced:
    """A matrix in generated code, as a node of an expression.

    With a `function`, it is that elementwise function of its `operands`. With only `operands`, it
    is their matrix product. With neither, it wraps a buffer. Once a node has been materialised,
    later uses read its buffer, until the branch or loop that stored it closes.
    """

    def __init__(
        self,
        xp: "Tracer",
        shape: Shape,
        function: Callable[..., Number] | None = None,
        operands: Sequence[Matrix] = (),
    ) -> None:
        self.xp, self.shape, self.function, self.operands = xp, shape, function, operands
        self._buffer: Buffer | None = None
        self._scope: object = None  # the branch or loop that filled it; None if always valid

    @property
    def stored(self) -> Buffer | None:
        """The buffer that holds the matrix at this point of the code, if any does."""
        return self._buffer if self._scope in (None, *self.xp.code.scopes) else None

    def materialize(self, out: Buffer | None = None) -> Buffer:
        """Return a buffer that holds the matrix, emitting its computation if need be.

        If `out` is given, the matrix is always stored there.
        """
        if out is None:
            if self.stored is not None:
                return self.stored
            out = self.xp.allocate(*self.shape)
        self.xp.keep([self], [out])
        return out

    @property
    def mT(self) -> "Traced":
        """The transpose, which is a view of the materialised matrix."""
        return self.xp.wrap(self.materialize().T)

    def __matmul__(self, other: "Traced") -> "Traced":
        return Traced(self.xp, (self.shape[0], other.shape[1]), None, (self, other))

    def _map(self, function: Callable[..., Number], *others: Matrix) -> Matrix:
        return self.xp.map(function, self, *others)

    __add__ = __radd__ = partialmethod(_map, operator.add)
    __mul__ = __rmul__ = partialmethod(_map, operator.mul)
    __sub__ = partialmethod(_map, operator.sub)
    __rsub__ = partialmethod(_map, lambda x, y: y - x)
    __truediv__ = partialmethod(_map, operator.truediv)
    __rtruediv__ = partialmethod(_map, lambda x, y: y / x)
    __neg__, __abs__ = partialmethod(_map, operator.neg), partialmethod(_map, abs)
    __lt__, __le__ = partialmethod(_map, operator.lt), partialmethod(_map, operator.le)
    __gt__, __ge__ = partialmethod(_map, operator.gt), partialmethod(_map, operator.ge)
    __and__, __or__ = partialmethod(_map, operator.and_), partialmethod(_map, operator.or_)
    __invert__ = partialmethod(_map, operator.invert)


def _maximum(x: Value, y: Number) -> Value:
    return ((x < y) | ~y.equals(y)).select(y, x) if isinstance(y, Value) else x.at_least(y)


def _minimum(x: Value, y: Number) -> Value:
    return ((x > y) | ~y.equals(y)).select(y, x) if isinstance(y, Value) else x.at_most(y)


def _reads(x: Matrix, buffers: Sequence[Buffer], seen: set[Traced]) -> bool:
    """Return whether storing an expression might read any of the buffers."""
    if not isinstance(x, Traced) or x in seen:
        return False
    seen.add(x)
    if x.stored:
        return any(map(x.stored.may_overlap, buffers))
    return any(_reads(operand, buffers, seen) for operand in x.operands)


class Tracer:
    """Implements `Ops` for `Traced` matrices, and for `Value`s as a run's scalars."""

    def __init__(self, target: Target, precision: str) -> None:
        self.target, self.code, self.precision = target, target.code, precision
        self.allocate = partial(target.temporary, element=precision)
        self.sqrt, self.exp = partial(self.map, Value.sqrt), partial(self.map, elementary.exp)
        self.tanh = partial(self.map, elementary.tanh)
        self.log = partial(self.map, elementary.log)
        self.log1p = partial(self.map, elementary.log1p)
        self.erf = partial(self.map, elementary.erf)
        self.floor = partial(self.map, lambda x: x.intrinsic("floor"))
        self.sigmoid = partial(self.map, elementary.sigmoid)
        self.maximum, self.minimum = partial(self.map, _maximum), partial(self.map, _minimum)
        self.where = partial(self.map, Value.select)
        self.add_product = partial(self.map, lambda x, a, b: x + a * b)

    def wrap(self, buffer: Buffer) -> Traced:
        """Wrap an existing buffer as a traced matrix."""
        traced = Traced(self, (buffer.rows, buffer.columns))
        traced._buffer = buffer
        return traced

    def map(self, function: Callable[..., Number], *operands: Matrix) -> Matrix:
        """Apply an elementwise function to operands that broadcast. It is lazy for matrices."""
        shapes = [x.shape for x in operands if isinstance(x, Traced)]
        if not shapes:
            return function(*operands)
        rows, columns = map(max, zip(*shapes, strict=True))

        def fitted(x: Matrix) -> Matrix:
            if isinstance(x, Value):
                return x.now()
            if not isinstance(x, Traced) or x.shape == (rows, columns):
                return x
            # An operand that broadcasts is stored first, so that it is computed only once.
            if x.shape == (1, 1):
                return x.materialize()[0]
            return self.wrap(x.materialize().broadcast(rows, columns))

        return Traced(self, (rows, columns), function, [fitted(x) for x in operands])

    def sum(self, x: Matrix, axis: int | None = None) -> Matrix:
        return self._reduce(operator.add, -0.0, x, axis)

    def max(self, x: Matrix, axis: int | None = None) -> Matrix:
        return self._reduce(_maximum, -math.inf, x, axis)

    def _reduce(self, combine: Combine, start: float, x: Matrix, axis: int | None) -> Matrix:
        if not isinstance(x, Traced) or (axis and x.shape[axis] == 1):
            return x
        _, function, buffers = self._fused([x], fuse_product=False)
        if axis is None:
            return self.target.reduce(combine, start, function, *buffers)
        if axis == -1:
            buffers = [buffer.T for buffer in buffers]
        out = self.allocate(1, buffers[0].columns)
        self.target.reduce_columns(out, combine, start, function, *buffers)
        return self.wrap(out if axis == -2 else out.T)

    def resized(self, x: Traced, rows: int, columns: int) -> Traced:
        if x.shape == (rows, columns):
            return x
        kept = min(rows, x.shape[0]), min(columns, x.shape[1])
        if kept != x.shape:
            return self.resized(self.wrap(x.materialize().part(*kept)), rows, columns)
        buffer = self.allocate(rows, columns)  # the rest is never written, and stays zero
        self.assign([buffer.part(*kept)], [x])
        return self.wrap(buffer)

    def joined(self, parts: Sequence[Traced], axis: int) -> Traced:
        *starts, length = accumulate((part.shape[axis] for part in parts), initial=0)
        if axis == -2:
            buffer, corners = self.allocate(length, parts[0].shape[1]), [(n, 0) for n in starts]
        else:
            buffer, corners = self.allocate(parts[0].shape[0], length), [(0, n) for n in starts]
        for part, corner in zip(parts, corners, strict=True):
            self.assign([buffer.part(*part.shape, *corner)], [part])
        return self.wrap(buffer)

    def part(self, x: Traced, rows: int, columns: int, top: int, left: int) -> Traced:
        return self.wrap(x.materialize().part(rows, columns, top, left))

    def reshaped(self, x: Traced, rows: int, columns: int) -> Traced:
        buffer = x.materialize()
        if not buffer.contiguous:
            buffer = self.target.packed(buffer)
        return self.wrap(buffer.reshaped(rows, columns))

    def broadcast(self, x: Traced | Value, rows: int, columns: int) -> Traced:
        if isinstance(x, Value):
            buffer = self.allocate(1, 1)
            buffer[0] = x
            x = self.wrap(buffer)
        if x.shape == (rows, columns):
            return x
        return self.wrap(x.materialize().broadcast(rows, columns))

    def constant(self, number: float, like: Matrix) -> Value:
        return self.code.converted(number, vector(self.precision, self.code.lanes))

    def unpack(self, row: Traced, shapes: Sequence[Shape]) -> list[Traced]:
        buffer, parts, start = row.materialize(), [], 0
        for rows, columns in shapes:
            parts.append(self.wrap(buffer.reshaped(rows, columns, start)))
            start += rows * columns
        return parts

    def evaluated(self, x: Traced, *others: Traced) -> Traced:
        lazy = [matrix for matrix in (x, *others) if not matrix.stored]
        self.keep(lazy, [self.allocate(*matrix.shape) for matrix in lazy])
        if x.materialize().column_stride != 1 and x.shape[1] > 1:  # repack a transposed view
            x.materialize(self.allocate(*x.shape))
        return x

    def detached(self, x: Matrix, others: Sequence[Traced]) -> Matrix:
        if not _reads(x, [other.materialize() for other in others], set()):
            return x
        copy = self.allocate(*x.shape)
        self.assign([copy], [x])
        return self.wrap(copy)

    def iterate(self, count: int, step: Callable[..., Sequence[Matrix]], *numbers: Matrix) -> Any:
        variables = [self.code.variable(number) for number in numbers]
        for _ in self.code.range(0, count):
            for variable, new in zip(variables, step(*(v.now() for v in variables)), strict=True):
                variable.set(new)
        return [variable.now() for variable in variables]

    def keep(self, matrices: Sequence[Traced], buffers: Sequence[Buffer]) -> None:
        """Store matrices in buffers, and make their later uses read those buffers."""
        self.assign(buffers, matrices)
        for matrix, buffer in zip(matrices, buffers, strict=True):
            matrix._buffer, matrix._scope = buffer, self.code.scopes[-1]

    def assign(self, outs: Sequence[Buffer], matrices: Sequence[Traced]) -> None:
        """Store matrices in buffers. Those of one shape share a loop and its subexpressions."""
        groups = defaultdict(list)
        for out, matrix in zip(outs, matrices, strict=True):
            groups[matrix.shape].append((out, matrix))
        for group in groups.values():
            outputs, results = zip(*group, strict=True)
            factors, function, buffers = self._fused(results, fuse_product=True)
            if factors:
                self.target.matmul(outputs, factors[0], factors[1], function, *buffers)
            else:
                self.target.elementwise(outputs, function, *buffers)

    def _fused(
        self, results: Sequence[Traced], *, fuse_product: bool
    ) -> tuple[list[Buffer], Elementwise, list[Buffer]]:
        """Flatten expressions into one elementwise function of their leaves.

        A leaf is a stored matrix or a product. With `fuse_product`, the first product that is not
        yet stored becomes the function's first argument. Every other product is materialised now.

        Returns:
            The two factors of the fused product, or an empty list; the function; and the
            buffers of its other arguments.
        """
        sources: dict[Traced, Buffer | None] = {}  # the leaves; None marks the fused product

        def visit(x: Matrix) -> None:
            if not isinstance(x, Traced) or x in sources:
                return
            if x.function and not x.stored:
                for operand in x.operands:
                    visit(operand)
            else:
                fuse = fuse_product and not x.stored and None not in sources.values()
                sources[x] = None if fuse else x.materialize()

        for result in results:
            visit(result)
        order = sorted(sources, key=lambda x: sources[x] is not None)  # the fused product first
        factors = []
        if sources[order[0]] is None:
            factors = [factor.materialize() for factor in order[0].operands]

        def function(*loaded: Value) -> list[Number]:
            known: dict[Traced, Number] = dict(zip(order, loaded, strict=True))

            def value(x: Matrix) -> Any:
                if isinstance(x, Traced) and x not in known:
                    assert x.function
                    known[x] = x.function(*map(value, x.operands))
                return known[x] if isinstance(x, Traced) else x

            return [value(result) for result in results]

        return factors, function, [buffer for buffer in sources.values() if buffer is not None]
