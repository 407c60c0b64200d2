"""The array protocol as lazy expressions, which become loops only when they are stored.

Work on single entries is fused into one loop, and into the product that it follows, so a weight's
update happens as a tile of its gradient leaves the registers. An expression reads its memory when
it is stored, not when it is built: store it before that memory changes.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from typing import Any

from semdyn.engine.compiler import elementary
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.target import Entries, Join, Target
from semdyn.engine.compiler.value import Number, Value
from semdyn.engine.dynamics.ops import Matrix, Shape


class Traced:
    """A matrix in written code: one in memory, a product of two, or a function of entries."""

    def __init__(
        self,
        xp: "Tracer",
        shape: Shape,
        function: Callable[..., Number] | None = None,
        operands: Sequence[Matrix] = (),
    ) -> None:
        self.xp, self.shape, self.function, self.operands = xp, shape, function, operands
        self._view: Buffer | None = None
        self._scope: object = None  # where `_view` was filled; None if it always is

    @property
    def stored(self) -> Buffer | None:
        """Its memory, if its numbers are there at this place in the code."""
        return self._view if self._scope in (None, *self.xp.code.scopes) else None

    def view(self, room: Buffer | None = None) -> Buffer:
        """Its memory. Unless it is stored already, it is computed now, into `room` if given."""
        if room is None and (stored := self.stored):
            return stored
        self.xp.keep([self], [room := room or self.xp.room(*self.shape)])
        return room

    @property
    def mT(self) -> "Traced":
        """The transpose."""
        return self.xp.of(self.view().T)

    def __matmul__(self, other: "Traced") -> "Traced":
        return Traced(self.xp, (self.shape[0], other.shape[1]), None, (self, other))

    def _with(self, function: Callable[..., Number], *others: Matrix) -> Matrix:
        return self.xp.map(function, self, *others)

    __add__ = __radd__ = partialmethod(_with, operator.add)
    __mul__ = __rmul__ = partialmethod(_with, operator.mul)
    __sub__ = partialmethod(_with, operator.sub)
    __rsub__ = partialmethod(_with, lambda x, y: y - x)
    __truediv__ = partialmethod(_with, operator.truediv)
    __rtruediv__ = partialmethod(_with, lambda x, y: y / x)
    __neg__, __abs__ = partialmethod(_with, operator.neg), partialmethod(_with, abs)
    __lt__, __le__ = partialmethod(_with, operator.lt), partialmethod(_with, operator.le)
    __gt__, __ge__ = partialmethod(_with, operator.gt), partialmethod(_with, operator.ge)
    __and__, __or__ = partialmethod(_with, operator.and_), partialmethod(_with, operator.or_)
    __invert__ = partialmethod(_with, operator.invert)


def _maximum(x: Value, y: Number) -> Value:
    return ((x < y) | ~y.equals(y)).pick(y, x) if isinstance(y, Value) else x.at_least(y)


def _minimum(x: Value, y: Number) -> Value:
    return ((x > y) | ~y.equals(y)).pick(y, x) if isinstance(y, Value) else x.at_most(y)


class Tracer:
    """`Ops` on `Traced` matrices, and on `Value`s as a run's single numbers."""

    def __init__(self, target: Target, precision: str) -> None:
        self.target, self.code = target, target.code
        self.room = partial(target.temporary, element=precision)
        self.sqrt, self.exp = partial(self.map, Value.sqrt), partial(self.map, elementary.exp)
        self.tanh = partial(self.map, elementary.tanh)
        self.log1p = partial(self.map, elementary.log1p)
        self.sigmoid = partial(self.map, elementary.sigmoid)
        self.maximum, self.minimum = partial(self.map, _maximum), partial(self.map, _minimum)
        self.where = partial(self.map, Value.pick)
        self.add_product = partial(self.map, lambda x, a, b: x + a * b)

    def of(self, view: Buffer) -> Traced:
        """The matrix that lies in some memory."""
        traced = Traced(self, (view.rows, view.columns))
        traced._view = view
        return traced

    def map(self, function: Callable[..., Number], *operands: Matrix) -> Matrix:
        """A function of single entries, on operands that broadcast."""
        if not (shapes := [x.shape for x in operands if isinstance(x, Traced)]):
            return function(*operands)
        rows, columns = map(max, zip(*shapes, strict=True))

        def fitted(x: Matrix) -> Matrix:  # what is repeated is computed only once
            if isinstance(x, Value):
                return x.now()
            if not isinstance(x, Traced) or x.shape == (rows, columns):
                return x
            return x.view()[0] if x.shape == (1, 1) else self.of(x.view().spread(rows, columns))

        return Traced(self, (rows, columns), function, [fitted(x) for x in operands])

    def sum(self, x: Matrix, axis: int | None = None) -> Matrix:
        return self._fold(operator.add, -0.0, x, axis)

    def max(self, x: Matrix, axis: int | None = None) -> Matrix:
        return self._fold(_maximum, -math.inf, x, axis)

    def _fold(self, join: Join, start: float, x: Matrix, axis: int | None) -> Matrix:
        if not isinstance(x, Traced) or (axis and x.shape[axis] == 1):
            return x
        _, function, views = self._fused([x], product=False)
        if axis is None:
            return self.target.fold(join, start, function, *views)
        views = views if axis == -2 else [view.T for view in views]
        out = self.room(1, views[0].columns)
        self.target.fold_columns(out, join, start, function, *views)
        return self.of(out if axis == -2 else out.T)

    def resized(self, x: Traced, rows: int, columns: int) -> Traced:
        if x.shape == (rows, columns):
            return x
        kept = min(rows, x.shape[0]), min(columns, x.shape[1])
        if kept != x.shape:
            return self.resized(self.of(x.view().part(*kept)), rows, columns)
        room = self.room(rows, columns)  # the rest is never written, and stays zero
        self.assign([room.part(*kept)], [x])
        return self.of(room)

    def stacked(self, top: Traced, bottom: Traced) -> Traced:
        room = self.room(top.shape[0] + bottom.shape[0], top.shape[1])
        self.assign([room.part(*top.shape), room.part(*bottom.shape, top.shape[0])], [top, bottom])
        return self.of(room)

    def unpack(self, row: Traced, shapes: Sequence[Shape]) -> list[Traced]:
        view, parts, start = row.view(), [], 0
        for rows, columns in shapes:
            parts.append(self.of(view.shaped(rows, columns, start)))
            start += rows * columns
        return parts

    def evaluated(self, x: Traced, *others: Traced) -> Traced:
        lazy = [matrix for matrix in (x, *others) if not matrix.stored]
        self.keep(lazy, [self.room(*matrix.shape) for matrix in lazy])
        if x.view().across != 1 and x.shape[1] > 1:  # a transpose is laid out in rows of its own
            x.view(self.room(*x.shape))
        return x

    def iterate(self, count: int, step: Callable[..., Sequence[Matrix]], *numbers: Matrix) -> Any:
        variables = [self.code.variable(number) for number in numbers]
        for _ in self.code.range(0, count):
            for variable, new in zip(variables, step(*(v.now() for v in variables)), strict=True):
                variable.set(new)
        return [variable.now() for variable in variables]

    def keep(self, matrices: Sequence[Traced], rooms: Sequence[Buffer]) -> None:
        """Store matrices, and from now on read them from there."""
        self.assign(rooms, matrices)
        for matrix, room in zip(matrices, rooms, strict=True):
            matrix._view, matrix._scope = room, self.code.scopes[-1]

    def assign(self, outs: Sequence[Buffer], matrices: Sequence[Traced]) -> None:
        """Store matrices. Those of one shape share a loop, and all that they have in common."""
        groups = defaultdict(list)
        for out, matrix in zip(outs, matrices, strict=True):
            groups[matrix.shape].append((out, matrix))
        for group in groups.values():
            targets, results = zip(*group, strict=True)
            factors, function, views = self._fused(results, product=True)
            if factors:
                self.target.product(targets, factors[0], factors[1], function, *views)
            else:
                self.target.each(targets, function, *views)

    def _fused(
        self, results: Sequence[Traced], *, product: bool
    ) -> tuple[list[Buffer], Entries, list[Buffer]]:
        """The factors of a product to fuse, if any; a function of it and of views; those views."""
        sources: dict[Traced, Buffer | None] = {}

        def visit(x: Matrix) -> None:
            if not isinstance(x, Traced) or x in sources:
                return
            if x.function and not x.stored:
                for operand in x.operands:
                    visit(operand)
            else:
                fuse = product and not x.stored and None not in sources.values()
                sources[x] = None if fuse else x.view()

        for result in results:
            visit(result)
        order = sorted(sources, key=lambda x: sources[x] is not None)
        factors = [] if sources[order[0]] else [factor.view() for factor in order[0].operands]

        def function(*loaded: Value) -> list[Number]:
            known: dict[Traced, Number] = dict(zip(order, loaded, strict=True))

            def value(x: Matrix) -> Any:
                if isinstance(x, Traced) and x not in known:
                    assert x.function
                    known[x] = x.function(*map(value, x.operands))
                return known[x] if isinstance(x, Traced) else x

            return [value(result) for result in results]

        return factors, function, [view for x in order if (view := sources[x])]
