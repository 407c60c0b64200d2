"""Matrices of known shape in the memory of written code, and that memory as NumPy sees it."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.compiler.value import DOUBLE, SINGLE, Index, Number, Value, vector

# Memory is laid out in words of 8 bytes: so many numbers in a word, and words in a cache line.
PER_WORD, LINE = {DOUBLE: 1, SINGLE: 2}, 8


@dataclass(frozen=True)
class Buffer:
    """A matrix in memory. Indexing it reads and writes single numbers, counted along its rows."""

    memory: "Memory"
    base: Value
    element: str
    array: tuple[Index, int]  # the offset and length of the array that it is a part of
    offset: Index
    rows: int
    columns: int
    down: int  # from one row to the next
    across: int = 1  # from one column to the next

    @property
    def T(self) -> Self:
        """The transpose."""
        rows, columns = self.columns, self.rows
        return replace(self, rows=rows, columns=columns, down=self.across, across=self.down)

    @property
    def diagonal(self) -> Self:
        """The diagonal of a square matrix, as a row."""
        return replace(self, rows=1, across=self.down + self.across)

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
        offset = self.offset + start
        return replace(self, offset=offset, rows=rows, columns=columns, down=columns, across=1)

    def spread(self, rows: int, columns: int) -> Self:
        """It with a single row or column repeated, as in broadcasting."""
        down, across = self.down * (self.rows > 1), self.across * (self.columns > 1)
        return replace(self, rows=rows, columns=columns, down=down, across=across)

    def pinned(self, row: Index, column: Index) -> Self:
        """The matrix from an entry on. Its neighbours' addresses then cost no arithmetic."""
        if self.memory.on_card:  # whose compiler sees to that
            return replace(self, offset=self._place(row, column))
        return replace(self, base=self._address(row, column, 0), offset=0)

    def _place(self, row: Index, column: Index) -> Index:
        place = self.offset
        for index, stride in (row, self.down), (column, self.across):
            if isinstance(step := index if stride == 1 else index * stride, Value) or step:
                place = place + step
        return place

    def _address(self, row: Index, column: Index, lane: Index) -> Value:
        code, lanes = self.base.code, self.memory.lanes
        place, lane = code.index(self._place(row, column)), code.index(lane if lanes > 1 else 0)
        text = f"getelementptr inbounds [{lanes} x {self.element}], {self.base}, {place}, {lane}"
        if self.memory.on_card:  # a comment, which lets a simulation check every index
            text += f" ; within {code.index(self.array[0])}, {self.array[1]}"
        code.events += 1
        return code.emit(self.base.kind, text)

    def _access(self, row: Index, column: Index) -> str:
        address = self._address(row, column, self.base.code.lane)
        return f"{address}, align {8 // PER_WORD[self.element]}"

    def load(self, row: Index, column: Index, width: int = 1) -> Value:
        """`width` neighbours in a row; or one entry, of all runs that are worked on together."""
        code = self.base.code
        kind = vector(self.element, width * code.lanes)
        if width == 1 or self.across == 1:
            return code.emit(kind, f"load {kind}, {self._access(row, column)}")
        if self.across == 0:
            return code.converted(self.load(row, column), kind)
        values, first = Value(code, kind, "poison"), self.pinned(row, column)
        for lane in range(width):
            values = values.with_lane(lane, first.load(0, lane))
        return values

    def store(self, row: Index, column: Index, number: Number, width: int = 1) -> None:
        """The inverse of `load`."""
        code = self.base.code
        value = code.converted(number, vector(self.element, width * code.lanes))
        if width == 1 or self.across == 1:
            with self.memory.storing():
                code.line(f"store {value}, {self._access(row, column)}")
            return
        for lane in range(width):
            self.store(row, column + lane, value.lane(lane))

    def __getitem__(self, index: Index) -> Value:
        return self.shaped(1, 1, index).load(0, 0)

    def __setitem__(self, index: Index, number: Number) -> None:
        self.shaped(1, 1, index).store(0, 0, number)


class Memory:
    """A stretch of memory with matrices laid out in it.

    It serves `lanes` runs: each entry of a matrix lies beside the same entry of the others.
    """

    def __init__(self, base: Value, lanes: int = 1, *, on_card: bool = False) -> None:
        self.base, self.lanes, self.on_card = base, lanes, on_card
        self.size = 0  # in words, for each run
        self.fields: dict[str, tuple[Buffer, tuple[int, ...]]] = {}
        # The context of each store. Where threads share a run, one of them makes it for all.
        self.storing: Callable[[], AbstractContextManager[None]] = nullcontext

    def new(self, *shape: int, element: str = DOUBLE, name: str | None = None) -> Buffer:
        """Room for a number, a row or a matrix. `HostMemory` can reach one that has a name."""
        rows, columns = (1, 1, *shape)[-2:]
        matrix = self.at(self.size * PER_WORD[element], rows, columns, element)
        if name:
            self.fields[name] = matrix, shape
        words, line = math.ceil(rows * columns / PER_WORD[element]), max(LINE // self.lanes, 1)
        # An odd number of lines keeps equal matrices from competing for the same cache sets.
        self.size += words if self.on_card else line * (math.ceil(words / line) | 1)
        return matrix

    def at(self, offset: Index, rows: int, columns: int, element: str = DOUBLE) -> Buffer:
        """The matrix that `new` has put at an offset."""
        array = offset, rows * columns
        return Buffer(self, self.base, element, array, offset, rows, columns, columns)


class HostMemory:
    """Zeroed copies of a `Memory` for some runs. Its named fields read and write as (run, …)."""

    def __init__(self, memory: Memory, runs: int) -> None:
        self.runs, self._lanes = runs, memory.lanes
        groups, words = math.ceil(runs / memory.lanes), memory.size * memory.lanes
        room = np.zeros(groups * words + LINE)
        skip = -(room.ctypes.data // 8) % LINE
        self.whole = room[skip : skip + groups * words].reshape(groups, words)
        self._fields = {}  # each (group, lane, …)
        for name, (view, shape) in memory.fields.items():
            numbers = self.whole.view(np.float32 if view.element == SINGLE else np.float64)
            first, length = (int(part) * memory.lanes for part in view.array)  # type: ignore[arg-type]
            field = numbers[:, first : first + length].reshape(groups, *shape, memory.lanes)
            self._fields[name] = np.moveaxis(field, -1, 1)

    def __getitem__(self, name: str) -> Array:
        field = self._fields[name]
        return field.reshape(len(field) * self._lanes, *field.shape[2:])[: self.runs]

    def __setitem__(self, name: str, values: Array | float) -> None:
        """One number goes to all lanes. Otherwise those beyond the last run stay as they are."""
        field = self._fields[name]
        if not isinstance(values, np.ndarray):
            field[...] = values
            return
        full, rest = divmod(self.runs, self._lanes)
        field[:full] = values[: self.runs - rest].reshape(field[:full].shape)
        field[full:, :rest] = values[self.runs - rest :]
