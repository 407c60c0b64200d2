"""Matrices of known shape in written code, and the loops over them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.compiled.code import POINTER, REAL, Code, Index, Number, Value, reals

# Numbers in a vector register, and registers that a tile of a product may fill: 12 of AVX2's 16.
LANES, TILE = 4, 12
# Numbers in a cache line.
LINE = 8


@dataclass(frozen=True)
class Matrix:
    """A view of memory. Indexing it reads and writes single numbers, counted along its rows."""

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
        """A single row or column, repeated."""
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
    """Lays matrices out in a stretch of float64 numbers. NumPy can view the named ones."""

    def __init__(self, base: Value) -> None:
        self.base, self.size = base, 0
        self.fields: dict[str, tuple[int, tuple[int, ...]]] = {}

    def new(self, *shape: int, name: str | None = None) -> Matrix:
        """Room for a number, a row or a matrix."""
        rows, columns = (1, 1, *shape)[-2:]
        matrix = Matrix(self.base, self.size, rows, columns, columns)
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


def _along_rows(matrices: tuple[Matrix, ...]) -> tuple[Matrix, ...]:
    """Matrices of one shape, arranged to have long rows."""
    rows, columns = matrices[0].rows, matrices[0].columns
    if all(matrix.dense for matrix in matrices):
        return tuple(matrix.shaped(1, rows * columns) for matrix in matrices)
    return tuple(matrix.T for matrix in matrices) if columns == 1 else matrices


def each(out: Matrix, function: Callable[..., Number], *inputs: Matrix) -> None:
    """out = function(*inputs), entry by entry."""
    code, (out, *parts) = out.base.code, _along_rows((out, *inputs))
    for row in code.range(0, out.rows):
        for column, width in spans(code, out.columns, 2 * LANES, LANES):
            loaded = [part.load(row, column, width) for part in parts]
            out.store(row, column, function(*loaded), width)


def copy(out: Matrix, source: Matrix) -> None:
    """out = source."""
    each(out, lambda value: value, source)


def total(function: Callable[..., Value], *inputs: Matrix) -> Value:
    """The sum of function(*inputs) over all entries."""
    code, parts = inputs[0].base.code, _along_rows(inputs)
    columns = parts[0].columns
    widths = {4 * LANES * (columns >= 4 * LANES), LANES * (columns % (4 * LANES) >= LANES)}
    sums = {w: code.variable(0.0, reals(w)) for w in sorted(widths | {columns % LANES}) if w}
    for row in code.range(0, parts[0].rows):
        for column, width in spans(code, columns, 4 * LANES, LANES):
            sums[width].set(sums[width] + function(*(p.load(row, column, width) for p in parts)))
    first, *others = (part.fold(Value.__add__) for part in sums.values())
    return sum(others, first)


def product(
    scratch: Memory,
    out: Matrix,
    factors: tuple[Matrix, Matrix],
    function: Callable[..., Number] = lambda value: value,
    *inputs: Matrix,
) -> None:
    """out = function(a · b, *inputs). Each tile of the product stays in registers until stored."""
    code, (a, b) = out.base.code, factors
    if out.columns == 1 < out.rows:
        product(scratch, out.T, (b.T, a.T), function, *(part.T for part in inputs))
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
            target, *others = (part.pinned(top, left) for part in (out, *inputs))
            for (row, start, width), running in sums.items():
                given = (part.load(row, start, width) for part in others)
                target.store(row, start, function(running, *given), width)
