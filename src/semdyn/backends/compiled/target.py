"""Matrices of known shape in written code, and the loops over them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self, TypeAlias

import numpy as np

from semdyn.arrays import Array
from semdyn.backends.compiled.ir import POINTER, REAL, Code, Index, Number, Value, reals

# Numbers in a vector register, and registers that a tile of a product may fill: 12 of AVX2's 16.
LANES, TILE = 4, 12
# Numbers in a cache line.
LINE = 8

# From one entry of each input, or a few neighbours, to those of each result.
Entries: TypeAlias = Callable[..., Sequence[Number]]
Join: TypeAlias = Callable[[Value, Number], Value]


@dataclass(frozen=True)
class View:
    """A matrix in memory. Indexing it reads and writes single numbers, counted along its rows."""

    base: Value
    offset: Index
    rows: int
    columns: int
    down: int  # from one row to the next
    across: int = 1  # from one column to the next

    @property
    def T(self) -> Self:
        """The transpose."""
        return type(self)(self.base, self.offset, self.columns, self.rows, self.across, self.down)

    @property
    def dense(self) -> bool:
        """Whether it lies in memory row after row, without gaps."""
        return (self.columns == 1 or self.across == 1) and (
            self.rows == 1 or self.down == self.columns
        )

    def part(self, rows: int, columns: int, top: Index = 0, left: Index = 0) -> Self:
        """A block of it."""
        return replace(self, offset=self._place(top, left), rows=rows, columns=columns)

    def shaped(self, rows: int, columns: int, start: Index = 0) -> Self:
        """Some of a dense matrix's numbers, as another."""
        return type(self)(self.base, self.offset + start, rows, columns, columns)

    def spread(self, rows: int, columns: int) -> Self:
        """It with a single row or column repeated, as in broadcasting."""
        if (rows, columns) == (self.rows, self.columns):
            return self
        down, across = self.down * (self.rows > 1), self.across * (self.columns > 1)
        return type(self)(self.base, self.offset, rows, columns, down, across)

    def _place(self, row: Index, column: Index) -> Index:
        return self.offset + row * self.down + column * self.across

    def address(self, row: Index = 0, column: Index = 0) -> Value:
        """Where an entry lies."""
        code = self.base.code
        (place,) = code.matched(self._place(row, column))
        return code.emit(POINTER, f"getelementptr inbounds {REAL}, {self.base}, {place}")

    def load(self, row: Index, column: Index, width: int = 1) -> Value:
        """`width` neighbours in a row."""
        code, kind = self.base.code, reals(width)
        if width == 1 or self.across == 1:
            return code.emit(kind, f"load {kind}, {self.address(row, column)}, align 8")
        if self.across == 0:
            return code.matched(self.load(row, column), kind=kind)[0]
        vector, first = Value(code, kind, "poison"), self.pinned(row, column)
        for lane in range(width):
            vector = code.emit(kind, f"insertelement {vector}, {first.load(0, lane)}, i32 {lane}")
        return vector

    def store(self, row: Index, column: Index, number: Number, width: int = 1) -> None:
        """The inverse of `load`."""
        code = self.base.code
        (value,) = code.matched(number, kind=reals(width))
        if width == 1 or self.across == 1:
            code.line(f"store {value}, {self.address(row, column)}, align 8")
            return
        for lane in range(width):
            self.store(row, column + lane, code.emit(REAL, f"extractelement {value}, i32 {lane}"))

    def pinned(self, row: Index, column: Index) -> Self:
        """The matrix from an entry on. Its neighbours' addresses then cost no arithmetic."""
        return replace(self, base=self.address(row, column), offset=0)

    def __getitem__(self, index: Index) -> Value:
        return self.shaped(1, 1, index).load(0, 0)

    def __setitem__(self, index: Index, number: Number) -> None:
        self.shaped(1, 1, index).store(0, 0, number)


class Memory:
    """A stretch of float64 numbers with matrices laid out in it. NumPy can view the named ones."""

    def __init__(self, base: Value) -> None:
        self.base, self.size = base, 0
        self.fields: dict[str, tuple[int, tuple[int, ...]]] = {}

    def new(self, *shape: int, name: str | None = None) -> View:
        """Room for a number, a row or a matrix."""
        rows, columns = (1, 1, *shape)[-2:]
        matrix = View(self.base, self.size, rows, columns, columns)
        if name:
            self.fields[name] = self.size, shape
        # An odd number of lines keeps equal matrices from competing for the same cache sets.
        self.size += LINE * (math.ceil(rows * columns / LINE) | 1)
        return matrix

    def allocate(self, count: int) -> tuple[Array, dict[str, Array]]:
        """`count` zeroed copies, (copy, size), and the named fields, each (copy, …)."""
        room = np.zeros(count * self.size + LINE)
        skip = -(room.ctypes.data // 8) % LINE
        whole = room[skip : skip + count * self.size].reshape(count, self.size)
        return whole, {
            name: whole[:, start : start + math.prod(shape)].reshape(count, *shape)
            for name, (start, shape) in self.fields.items()
        }


def spans(code: Code, length: int, *widths: int) -> Iterator[tuple[Index, int]]:
    """Loops that cover `length` in pieces of each width in turn, and then what is left."""
    done = 0
    for width in widths:
        stop = length - (length - done) % width
        for start in code.range(done, stop, width):
            yield start, width
        done = stop
    if done < length:
        yield done, length - done


def _along_rows(matrices: tuple[View, ...]) -> tuple[View, ...]:
    """Matrices of one shape, arranged to have long rows."""
    rows, columns = matrices[0].rows, matrices[0].columns
    if all(matrix.dense for matrix in matrices):
        return tuple(matrix.shaped(1, rows * columns) for matrix in matrices)
    return tuple(matrix.T for matrix in matrices) if columns == 1 else matrices


def each(outs: Sequence[View], function: Entries, *inputs: View) -> None:
    """outs = function(*inputs), entry by entry."""
    code, views = outs[0].base.code, _along_rows((*outs, *inputs))
    for row in code.range(0, views[0].rows):
        for column, width in spans(code, views[0].columns, 2 * LANES, LANES):
            loaded = [view.load(row, column, width) for view in views[len(outs) :]]
            for out, value in zip(views, function(*loaded), strict=False):
                out.store(row, column, value, width)


def copy(out: View, source: View) -> None:
    """out = source."""
    each([out], lambda value: [value], source)


def fold(join: Join, start: float, function: Entries, *inputs: View) -> Value:
    """The one result of function(*inputs), joined over all entries."""
    code, views = inputs[0].base.code, _along_rows(inputs)
    columns = views[0].columns
    widths = {4 * LANES * (columns >= 4 * LANES), LANES * (columns % (4 * LANES) >= LANES)}
    totals = {w: code.variable(start, reals(w)) for w in sorted(widths | {columns % LANES}) if w}
    for row in code.range(0, views[0].rows):
        for column, width in spans(code, columns, 4 * LANES, LANES):
            (value,) = function(*(view.load(row, column, width) for view in views))
            totals[width].set(join(totals[width], value))
    return reduce(join, (total.fold(join) for total in totals.values()))


def fold_columns(out: View, join: Join, start: float, function: Entries, *inputs: View) -> None:
    """`fold` down each column, into the single row `out`."""
    code = out.base.code
    for column, width in spans(code, out.columns, LANES):
        total = code.variable(start, reals(width))
        for row in code.range(0, inputs[0].rows):
            (value,) = function(*(view.load(row, column, width) for view in inputs))
            total.set(join(total, value))
        out.store(0, column, total, width)


def product(
    scratch: Memory, outs: Sequence[View], a: View, b: View, function: Entries, *inputs: View
) -> None:
    """outs = function(a · b, *inputs). A tile of the product stays in registers until stored."""
    code, out = a.base.code, outs[0]
    if out.columns == 1 < out.rows:
        product(scratch, [o.T for o in outs], b.T, a.T, function, *(view.T for view in inputs))
        return
    vectors = math.ceil(out.columns / LANES)
    wide = min(vectors, TILE // 2 if out.rows == 1 else 3 if vectors % 3 == 0 else 2)
    if b.across != 1 and b.columns > 1 and out.rows > 1:
        copy(turned := scratch.new(b.rows, b.columns), b)
        b = turned
    for left, columns in spans(code, out.columns, wide * LANES):
        pieces = [(start, min(LANES, columns - start)) for start in range(0, columns, LANES)]
        tiles = math.ceil(out.rows / (TILE // len(pieces)))
        for top, rows in spans(code, out.rows, math.ceil(out.rows / tiles)):
            sums = {
                (row, start, width): code.variable(-0.0, reals(width))
                for row in range(rows)
                for start, width in pieces
            }
            short = a.columns * out.rows * vectors <= 4 * TILE
            for inner in range(a.columns) if short else code.range(0, a.columns):
                column_of_a, row_of_b = a.pinned(top, inner), b.pinned(inner, left)
                loaded = {start: row_of_b.load(0, start, width) for start, width in pieces}
                for (row, start, _), running in sums.items():
                    if start == 0:
                        factor = column_of_a.load(row, 0)
                    running.set(running + factor * loaded[start])
            views = [view.pinned(top, left) for view in (*outs, *inputs)]
            for (row, start, width), running in sums.items():
                given = [view.load(row, start, width) for view in views[len(outs) :]]
                for target, value in zip(views, function(running, *given), strict=False):
                    target.store(row, start, value, width)
