"""Emits the loops over matrices: elementwise functions, reductions and matrix products.

`Target` does so for one run at a time on a CPU, and its subclasses spread the work in other ways.
The CPU targets add in the same order at any vector width, and so give the same bits.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

from semdyn.engine.compiler.ir import Index, IRModule, Mutable, Number, Value, vector
from semdyn.engine.compiler.memory import Buffer, Memory

# A sum over a matrix keeps this many partial sums, whatever the vector width. Column n goes to
# partial sum n mod 8, which fixes the order of the additions.
PARTIAL_SUMS = 8

# An elementwise function. It takes an entry (or a vector of them) of each input, and returns those
# of each output.
Elementwise: TypeAlias = Callable[..., Sequence[Number]]
Combine: TypeAlias = Callable[[Value, Number], Value]
# Either `IRModule.range`, which emits a loop, or Python's `range`, which unrolls it.
Loop: TypeAlias = Callable[..., Iterable[Index]]


class Target:
    """Spreads one run's work over a CPU core, with SIMD vectors along a matrix's rows.

    The methods from `all_lanes` to `single_thread` are trivial here. Training loops call them so
    that they are also right when runs share a vector, or threads share a run.

    Args:
        width: The numbers in a vector.
        registers: The processor's vector registers.
        code: The module to emit into.
        lanes: The runs that are interleaved in memory.
    """

    # The vectors in one iteration of an elementwise loop. More would make the flow slow to compile.
    unroll = 1

    def __init__(
        self, width: int, registers: int, code: IRModule | None = None, lanes: int = 1
    ) -> None:
        self.width, self.registers = width, registers
        self.code = IRModule() if code is None else code
        self.run, self.scratch = Memory(self.code.run, lanes), Memory(self.code.scratch, lanes)

    def all_lanes(self) -> AbstractContextManager[None]:
        """Return a context in which every `Value` holds a number for each run in the lanes."""
        return nullcontext()

    def any(self, flag: Value) -> Value:
        """Return whether a flag is set for any run in the lanes."""
        return flag

    def each_run(self, flag: Value) -> AbstractContextManager[None]:
        """Return a context whose body runs once for each run whose flag is set."""
        return self.code.when(flag)

    def own(self, value: Value) -> Value:
        """Inside `each_run`, return the current run's element of a value."""
        return value.now()

    def set_own(self, variable: Mutable, number: Number) -> None:
        """Inside `each_run`, set the current run's element of a variable."""
        variable.set(number)

    def single_thread(self) -> AbstractContextManager[None]:
        """Return a context whose body only one of a run's threads runs. No `Value` may leave it."""
        return nullcontext()

    def temporary(self, rows: int, columns: int, element: str) -> Buffer:
        """Allocate a zeroed buffer for the current routine alone."""
        return self.scratch.new(rows, columns, element=element)

    def column_reader(self, matrix: Buffer, live: Value) -> Callable[[Buffer, Value], None]:
        """Return `read(out, column)`, which copies a column of a constant matrix to `out`.

        Each run in the lanes may ask for a different column.
        """
        return lambda out, column: self.copy(out, matrix.part(out.rows, 1, 0, column))

    def loop(self, buffers: Sequence[Buffer]) -> Loop:
        """Choose whether loops over these buffers are emitted or unrolled."""
        return self.code.range

    def copy(self, out: Buffer, source: Buffer) -> None:
        self.elementwise([out], lambda value: [value], source)

    def packed(self, matrix: Buffer) -> Buffer:
        """Copy a matrix to a contiguous temporary, and return that."""
        contiguous = self.temporary(matrix.rows, matrix.columns, matrix.element)
        self.copy(contiguous, matrix)
        return contiguous

    def elementwise(self, outs: Sequence[Buffer], function: Elementwise, *inputs: Buffer) -> None:
        """Emit `outs = function(*inputs)`, entry by entry."""
        buffers = along_rows((*outs, *inputs))
        loop = self.loop(buffers)
        for row in loop(0, buffers[0].rows):
            for first, span in spans(loop, buffers[0].columns, self.width * self.unroll):
                for start, width in self.code.interleaved(self._vectors(span)):
                    compute_at(buffers, len(outs), function, row, first + start, width)

    def _vectors(self, span: int) -> list[tuple[int, int]]:
        """Cut a span of columns into vectors, and return the (start, width) of each."""
        return [(start, min(self.width, span - start)) for start in range(0, span, self.width)]

    def _total(self, start: float, buffer: Buffer, width: int) -> Mutable:
        return self.code.variable(start, vector(buffer.element, width * self.code.lanes))

    def reduce(
        self, combine: Combine, start: float, function: Elementwise, *inputs: Buffer
    ) -> Value:
        """Reduce `function(*inputs)` over all entries to one number, beginning from `start`."""
        buffers = along_rows(inputs)
        loop, columns = self.loop(buffers), buffers[0].columns
        count = len(self._vectors(min(PARTIAL_SUMS, columns)))
        totals = [self._total(start, buffers[0], self.width) for _ in range(count)]
        for row in loop(0, buffers[0].rows):
            for first, span in spans(loop, columns, PARTIAL_SUMS):
                for total, (offset, width) in zip(totals, self._vectors(span), strict=False):
                    loaded = [buffer.load(row, first + offset, width) for buffer in buffers]
                    (value,) = function(*loaded)
                    assert isinstance(value, Value)
                    total.set(combine(total, value.widened(total.width, start)))
        # Combine the partial results by halves: first across vectors, and then within the last one.
        parts, half = [total.now() for total in totals], PARTIAL_SUMS // self.width // 2
        while half:
            combined = list(map(combine, parts[:half], parts[half:]))
            parts = combined + parts[len(combined) : half]
            half //= 2
        return parts[0].reduce(combine) if self.width > 1 else parts[0]

    def reduce_columns(
        self, out: Buffer, combine: Combine, start: float, function: Elementwise, *inputs: Buffer
    ) -> None:
        """Reduce each column of `function(*inputs)` to its entry in the row `out`."""
        loop = self.loop([out, *inputs])
        for first, span in self.columns(loop, out.columns):
            totals = {piece: self._total(start, out, piece[1]) for piece in self._vectors(span)}
            for row in loop(0, inputs[0].rows):
                buffers = [buffer.rebased(row, first) for buffer in inputs]
                for piece, total in totals.items():
                    loaded = [buffer.load(0, *piece) for buffer in buffers]
                    total.set(combine(total, *function(*loaded)))
            for (column, width), total in totals.items():
                out.store(0, first + column, total, width)

    def columns(self, loop: Loop, count: int) -> Iterator[tuple[Index, int]]:
        """Emit a loop over independent columns. Yield each iteration's first column and count."""
        return spans(loop, count, self.width * self.unroll)

    def matmul(
        self, outs: Sequence[Buffer], a: Buffer, b: Buffer, function: Elementwise, *inputs: Buffer
    ) -> None:
        """Emit `outs = function(a @ b, *inputs)`, where `function` is elementwise.

        The product is computed in tiles. A tile's sums stay in registers until they are complete,
        and go through `function` on their way to memory.
        """
        out, loop = outs[0], self.loop([*outs, a, b, *inputs])
        if self.width > 1 and out.columns == 1 and out.rows > 1:  # a column cannot fill a vector
            self.matmul([o.T for o in outs], b.T, a.T, function, *(buffer.T for buffer in inputs))
            return
        if self.width > 1 and b.column_stride != 1 and b.columns > 1 and out.rows > 1:
            b = self.packed(b)  # its rows are loaded as vectors
        vectors = math.ceil(out.columns / self.width)
        tall, wide = self._tile_shape(out.rows, vectors, a.columns)
        short = a.columns * out.rows * vectors <= (128 if self.width == 1 else 32)
        inner = range if short else loop  # a short sum is unrolled
        for top, rows in spans(loop, out.rows, tall):
            for left, columns in spans(loop, out.columns, wide * self.width):
                buffers = [buffer.rebased(top, left) for buffer in (*outs, *inputs)]
                factors = a.part(rows, a.columns, top), b.part(b.rows, columns, 0, left)
                sums = self.tile(inner, *factors, range(rows), self._vectors(columns))
                for (row, start, width), total in sums.items():
                    compute_at(buffers, len(outs), function, row, start, width, total)

    def tile(
        self,
        loop: Loop,
        a: Buffer,
        b: Buffer,
        rows: Sequence[int],
        pieces: Sequence[tuple[int, int]],
    ) -> dict[tuple[int, int, int], Mutable]:
        """Emit the sums of one tile of `a @ b`, and return them by (row, start, width).

        `pieces` has the (start, width) of each vector in a row of the tile.
        """
        sums = {(row, *piece): self._total(-0.0, a, piece[1]) for row in rows for piece in pieces}
        for inner in loop(0, a.columns):
            column_of_a, row_of_b = a.rebased(0, inner), b.rebased(inner, 0)
            loaded = {piece: row_of_b.load(0, *piece) for piece in pieces}
            for row in rows:
                factor = column_of_a.load(row, 0)
                for piece, values in loaded.items():
                    sums[row, *piece].set(factor.multiply_add(values, sums[row, *piece]))
        return sums

    def _tile_shape(self, rows: int, vectors: int, inner: int) -> tuple[int, int]:
        """Return the rows and the vectors per row of the tile that needs the fewest loads."""
        # For sums of up to 24 terms, a large tile is slower. 9 sums keep AVX2's multipliers busy,
        # and 12 AVX-512's. Storing more than that only delays the next tile.
        enough = self.registers
        if inner <= 24:
            enough = {16: 9, 32: 12}.get(self.registers, enough)
        most = min(4 * inner + 4, enough)

        def option(wide: int) -> tuple[float, int, int]:
            sums = min(self.registers - wide - 1, most)  # the other registers hold the factors
            tiles_down = math.ceil(rows / max(sums // wide, 1))
            tall, tiles_along = math.ceil(rows / tiles_down), math.ceil(vectors / wide)
            loads = tiles_along * rows + tiles_down * vectors
            ragged = (rows % tall > 0) + (vectors % wide > 0)
            return loads * (1 + 0.15 * ragged), tall, wide

        widest = min(vectors, self.registers // 2 - 1, most)
        return min(map(option, range(1, widest + 1)))[1:]


def compute_at(
    buffers: Sequence[Buffer],
    outs: int,
    function: Elementwise,
    row: Index,
    column: Index,
    width: int = 1,
    *first: Value,
) -> None:
    """Emit `function` at one position: load its inputs, and store its results.

    The first `outs` buffers take the results, and the others are inputs. `first` has any arguments
    that are in registers already, such as a sum of a product.
    """
    loaded = [buffer.load(row, column, width) for buffer in buffers[outs:]]
    for out, value in zip(buffers[:outs], function(*first, *loaded), strict=True):
        out.store(row, column, value, width)


def along_rows(matrices: Sequence[Buffer]) -> Sequence[Buffer]:
    """View matrices of one shape so that their rows are as long as possible."""
    rows, columns = matrices[0].rows, matrices[0].columns
    if all(matrix.contiguous for matrix in matrices):
        return [matrix.reshaped(1, rows * columns) for matrix in matrices]
    return [matrix.T for matrix in matrices] if columns == 1 else matrices


def spans(loop: Loop, length: int, span: int) -> Iterator[tuple[Index, int]]:
    """Emit a loop over `length` in steps of `span`, then the remainder. Yield (start, count)."""
    stop = length - length % span
    for start in loop(0, stop, span):
        yield start, span
    if stop < length:
        yield stop, length - stop
