"""The layout of matrices in the generated code's memory, and NumPy buffers of that memory."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.compiler.ir import DOUBLE, SINGLE, Index, Number, Value, vector

# Memory is counted in words of 8 bytes.
PER_WORD = {DOUBLE: 1, SINGLE: 2}  # numbers in a word
LINE = 8  # words in a cache line


@dataclass(frozen=True)
class Buffer:
    """A strided view of a matrix in a `Memory`, like a NumPy view.

    Offsets and strides count entries. `buffer[n]` loads or stores the nth entry of a contiguous
    buffer.
    """

    memory: "Memory"
    base: Value
    element: str
    array: tuple[Index, int]  # the offset and length of the allocation that contains it
    offset: Index
    rows: int
    columns: int
    row_stride: int
    column_stride: int = 1

    @property
    def T(self) -> Self:
        rows, columns = self.columns, self.rows
        return replace(
            self,
            rows=rows,
            columns=columns,
            row_stride=self.column_stride,
            column_stride=self.row_stride,
        )

    @property
    def diagonal(self) -> Self:
        """The diagonal of a square matrix, as a row."""
        return replace(self, rows=1, column_stride=self.row_stride + self.column_stride)

    @property
    def contiguous(self) -> bool:
        """Whether the entries lie row after row, without gaps."""
        return (self.columns == 1 or self.column_stride == 1) and (
            self.rows == 1 or self.row_stride == self.columns
        )

    def may_overlap(self, other: "Buffer") -> bool:
        """Return whether the allocations of two views might share memory."""
        if self.memory is not other.memory:
            return False
        (start, length), (other_start, other_length) = self.array, other.array
        if not (isinstance(start, int) and isinstance(other_start, int)):
            return True
        unit, other_unit = PER_WORD[self.element], PER_WORD[other.element]
        return (
            start / unit < (other_start + other_length) / other_unit
            and other_start / other_unit < (start + length) / unit
        )

    def part(self, rows: int, columns: int, top: Index = 0, left: Index = 0) -> Self:
        """Return the rows × columns block whose first entry is at (`top`, `left`)."""
        return replace(self, offset=self._offset_of(top, left), rows=rows, columns=columns)

    def reshaped(self, rows: int, columns: int, start: Index = 0) -> Self:
        """View a contiguous buffer's entries, from `start` on, as a rows × columns matrix."""
        offset = self.offset + start
        return replace(
            self, offset=offset, rows=rows, columns=columns, row_stride=columns, column_stride=1
        )

    def broadcast(self, rows: int, columns: int) -> Self:
        """Repeat a single row or column to fill a shape, by a stride of 0."""
        row_stride = self.row_stride if self.rows > 1 else 0
        column_stride = self.column_stride if self.columns > 1 else 0
        return replace(
            self, rows=rows, columns=columns, row_stride=row_stride, column_stride=column_stride
        )

    def rebased(self, row: Index, column: Index) -> Self:
        """Return the view that begins at an entry, whose address is computed once, here.

        Inside a tile, every access is then a constant offset from that address.
        """
        if self.memory.on_gpu:  # the driver's compiler simplifies addresses itself
            return replace(self, offset=self._offset_of(row, column))
        return replace(self, base=self._address(row, column, 0), offset=0)

    def _offset_of(self, row: Index, column: Index) -> Index:
        place = self.offset
        for index, stride in (row, self.row_stride), (column, self.column_stride):
            step = index if stride == 1 else index * stride
            if isinstance(step, Value) or step != 0:
                place = place + step
        return place

    def _address(self, row: Index, column: Index, lane: Index) -> Value:
        code, lanes = self.base.code, self.memory.lanes
        place, lane = code.index(self._offset_of(row, column)), code.index(lane if lanes > 1 else 0)
        text = f"getelementptr inbounds [{lanes} x {self.element}], {self.base}, {place}, {lane}"
        if self.memory.on_gpu:  # a comment, which lets a simulation check every index
            text += f" ; within {code.index(self.array[0])}, {self.array[1]}"
        code.events += 1
        return code.emit(self.base.ir_type, text)

    def _access(self, row: Index, column: Index) -> str:
        address = self._address(row, column, self.base.code.lane)
        return f"{address}, align {8 // PER_WORD[self.element]}"

    def load(self, row: Index, column: Index, width: int = 1) -> Value:
        """Load `width` consecutive entries of a row; or, under `Lanes`, one entry of every lane."""
        code = self.base.code
        ir_type = vector(self.element, width * code.lanes)
        if width == 1 or self.column_stride == 1:
            return code.emit(ir_type, f"load {ir_type}, {self._access(row, column)}")
        if self.column_stride == 0:
            return code.converted(self.load(row, column), ir_type)
        values, first = Value(code, ir_type, "poison"), self.rebased(row, column)
        for lane in range(width):
            values = values.with_lane(lane, first.load(0, lane))
        return values

    def store(self, row: Index, column: Index, number: Number, width: int = 1) -> None:
        """Store what `load` would load."""
        code = self.base.code
        value = code.converted(number, vector(self.element, width * code.lanes))
        if width == 1 or self.column_stride == 1:
            with self.memory.storing():
                code.line(f"store {value}, {self._access(row, column)}")
            return
        for lane in range(width):
            self.store(row, column + lane, value.lane(lane))

    def __getitem__(self, index: Index) -> Value:
        return self.reshaped(1, 1, index).load(0, 0)

    def __setitem__(self, index: Index, number: Number) -> None:
        self.reshaped(1, 1, index).store(0, 0, number)


class Memory:
    """A region of memory, in which matrices are allocated one after another while tracing.

    It holds `lanes` runs, interleaved: each entry of a matrix lies beside the same entry of the
    other runs.
    """

    def __init__(self, base: Value, lanes: int = 1, *, on_gpu: bool = False) -> None:
        self.base, self.lanes, self.on_gpu = base, lanes, on_gpu
        self.size = 0  # in words, for each run
        self.fields: dict[str, tuple[Buffer, tuple[int, ...]]] = {}
        # Entered around every store. Where GPU threads share a run, it lets only one of them store.
        self.storing: Callable[[], AbstractContextManager[None]] = nullcontext

    def new(self, *shape: int, element: str = DOUBLE, name: str | None = None) -> Buffer:
        """Allocate a number, a row or a matrix. With a `name`, `HostMemory` can reach it."""
        rows, columns = (1, 1, *shape)[-2:]
        matrix = self.at(self.size * PER_WORD[element], rows, columns, element)
        if name:
            self.fields[name] = matrix, shape
        words, line = math.ceil(rows * columns / PER_WORD[element]), max(LINE // self.lanes, 1)
        if not self.on_gpu:
            # An odd number of lines keeps equal matrices from competing for the same cache sets.
            words = line * (math.ceil(words / line) | 1)
        self.size += words
        return matrix

    def at(self, offset: Index, rows: int, columns: int, element: str = DOUBLE) -> Buffer:
        """Return the matrix at an offset, which may be known only when the code runs."""
        array = offset, rows * columns
        return Buffer(self, self.base, element, array, offset, rows, columns, columns)


class HostMemory:
    """The NumPy array behind a `Memory`, zeroed, with a copy for each group of `lanes` runs.

    `memory[name]` reads or writes a named matrix of all runs as a (run, …) array, undoing the
    interleaving.
    """

    def __init__(self, memory: Memory, runs: int) -> None:
        self.runs, self._lanes = runs, memory.lanes
        groups, words = math.ceil(runs / memory.lanes), memory.size * memory.lanes
        unaligned = np.zeros(groups * words + LINE)
        skip = -(unaligned.ctypes.data // 8) % LINE  # to the start of a cache line
        self.whole = unaligned[skip : skip + groups * words].reshape(groups, words)
        self._fields = {}  # each (group, lane, …)
        for name, (buffer, shape) in memory.fields.items():
            numbers = self.whole.view(np.float32 if buffer.element == SINGLE else np.float64)
            first, length = (int(part) * memory.lanes for part in buffer.array)  # type: ignore[arg-type]
            field = numbers[:, first : first + length].reshape(groups, *shape, memory.lanes)
            self._fields[name] = np.moveaxis(field, -1, 1)

    def __getitem__(self, name: str) -> Array:
        field = self._fields[name]
        return field.reshape(len(field) * self._lanes, *field.shape[2:])[: self.runs]

    def __setitem__(self, name: str, values: Array | float) -> None:
        """Set a field of every run. A scalar also goes to the spare lanes after the last run."""
        field = self._fields[name]
        if not isinstance(values, np.ndarray):
            field[...] = values
            return
        full, rest = divmod(self.runs, self._lanes)
        field[:full] = values[: self.runs - rest].reshape(field[:full].shape)
        field[full:, :rest] = values[self.runs - rest :]
