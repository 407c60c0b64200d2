"""The loops over matrices in written code, for one run at a time on a CPU.

Other targets spread that work otherwise. On a CPU all add in the same order, whatever the width of
their vectors, and so give the same bits.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

from semdyn.engine.compiler.ir import IRModule
from semdyn.engine.compiler.memory import Buffer, Memory
from semdyn.engine.compiler.value import Index, Mutable, Number, Value, vector

# A sum over a matrix has this many partial sums, to which the columns go in turn.
PARTIAL_SUMS = 8

# From one entry of each input, or a few neighbours, to those of each result.
Entries: TypeAlias = Callable[..., Sequence[Number]]
Join: TypeAlias = Callable[[Value, Number], Value]
Loop: TypeAlias = Callable[..., Iterable[Index]]  # like `range`


class Target:
    """How a program's work is spread over the hardware: here, in vectors along a matrix's rows.

    Args:
        width: The numbers in a vector.
        registers: The vectors that the processor holds.
        code: The module to write into.
        lanes: The runs that lie side by side in memory.
    """

    vectors_a_turn = 1  # of a loop over entries. More would take the flow long to compile

    def __init__(
        self, width: int, registers: int, code: IRModule | None = None, lanes: int = 1
    ) -> None:
        self.width, self.registers, self.code = width, registers, code or IRModule()
        self.run, self.scratch = Memory(self.code.run, lanes), Memory(self.code.scratch, lanes)

    def together(self) -> AbstractContextManager[None]:
        """A context in which every value has a number for each run in the lanes."""
        return nullcontext()

    def any(self, flag: Value) -> Value:
        """Whether a flag holds for any of those runs."""
        return flag

    def each_run(self, flag: Value) -> AbstractContextManager[None]:
        """A context that runs for each of them for which a flag holds, one after another."""
        return self.code.when(flag)

    def own(self, value: Value) -> Value:
        """Within `each_run`, that run's number of a value."""
        return value.now()

    def set_own(self, variable: Mutable, number: Number) -> None:
        """Within `each_run`, set that run's number of a variable."""
        variable.set(number)

    def alone(self) -> AbstractContextManager[None]:
        """A context for work that only one thread of a run does. No value may leave it."""
        return nullcontext()

    def temporary(self, rows: int, columns: int, element: str) -> Buffer:
        """Zeroed room that only the routine being written uses."""
        return self.scratch.new(rows, columns, element=element)

    def column_reader(self, matrix: Buffer, live: Value) -> Callable[[Buffer, Value], None]:
        """What copies one column of a matrix that stays as it is. Each run may ask for another."""
        return lambda out, column: self.copy(out, matrix.part(out.rows, 1, 0, column))

    def loop(self, views: Sequence[Buffer]) -> Loop:
        """What writes the loops over some matrices."""
        return self.code.range

    def copy(self, out: Buffer, source: Buffer) -> None:
        """out = source."""
        self.each([out], lambda value: [value], source)

    def each(self, outs: Sequence[Buffer], function: Entries, *inputs: Buffer) -> None:
        """outs = function(*inputs), entry by entry."""
        views = along_rows((*outs, *inputs))
        loop = self.loop(views)
        for row in loop(0, views[0].rows):
            for first, span in spans(loop, views[0].columns, self.width * self.vectors_a_turn):
                for start, width in self.code.interleaved(self._vectors(span)):
                    put(views, len(outs), function, row, first + start, width)

    def _vectors(self, span: int) -> list[tuple[int, int]]:
        return [(start, min(self.width, span - start)) for start in range(0, span, self.width)]

    def _total(self, start: float, view: Buffer, width: int) -> Mutable:
        return self.code.variable(start, vector(view.element, width * self.code.lanes))

    def fold(self, join: Join, start: float, function: Entries, *inputs: Buffer) -> Value:
        """The one result of function(*inputs), joined over all entries."""
        views = along_rows(inputs)
        loop, columns = self.loop(views), views[0].columns
        count = len(self._vectors(min(PARTIAL_SUMS, columns)))
        totals = [self._total(start, views[0], self.width) for _ in range(count)]
        for row in loop(0, views[0].rows):
            for first, span in spans(loop, columns, PARTIAL_SUMS):
                for total, (offset, width) in zip(totals, self._vectors(span), strict=False):
                    (value,) = function(*(view.load(row, first + offset, width) for view in views))
                    assert isinstance(value, Value)
                    total.set(join(total, value.widened(total.width, start)))
        parts, half = [total.now() for total in totals], PARTIAL_SUMS // self.width
        while half := half // 2:
            parts[: len(parts[half:])] = map(join, parts[:half], parts[half:])
            del parts[half:]
        return parts[0].fold(join) if self.width > 1 else parts[0]

    def fold_columns(
        self, out: Buffer, join: Join, start: float, function: Entries, *inputs: Buffer
    ) -> None:
        """`fold` down each column, into the single row `out`."""
        loop = self.loop([out, *inputs])
        for first, span in self.columns(loop, out.columns):
            totals = {piece: self._total(start, out, piece[1]) for piece in self._vectors(span)}
            for row in loop(0, inputs[0].rows):
                views = [view.pinned(row, first) for view in inputs]
                for piece, total in totals.items():
                    total.set(join(total, *function(*(view.load(0, *piece) for view in views))))
            for (column, width), total in totals.items():
                out.store(0, first + column, total, width)

    def columns(self, loop: Loop, count: int) -> Iterator[tuple[Index, int]]:
        """A loop over independent columns. Yields the first of each turn, and how many."""
        return spans(loop, count, self.width * self.vectors_a_turn)

    def product(
        self, outs: Sequence[Buffer], a: Buffer, b: Buffer, function: Entries, *inputs: Buffer
    ) -> None:
        """outs = function(a · b, *inputs). A tile stays in registers until it is stored."""
        out, loop = outs[0], self.loop([*outs, a, b, *inputs])
        if self.width > 1 and out.columns == 1 < out.rows:
            self.product([o.T for o in outs], b.T, a.T, function, *(view.T for view in inputs))
            return
        if self.width > 1 and b.across != 1 and b.columns > 1 and out.rows > 1:
            self.copy(turned := self.temporary(b.rows, b.columns, b.element), b)
            b = turned
        vectors = math.ceil(out.columns / self.width)
        tall, wide = self._tile(out.rows, vectors, a.columns)
        short = a.columns * out.rows * vectors <= (128 if self.width == 1 else 32)
        inner = range if short else loop
        for top, rows in spans(loop, out.rows, tall):
            for left, columns in spans(loop, out.columns, wide * self.width):
                views = [view.pinned(top, left) for view in (*outs, *inputs)]
                factors = a.part(rows, a.columns, top), b.part(b.rows, columns, 0, left)
                sums = self.tile(inner, *factors, range(rows), self._vectors(columns))
                for (row, start, width), total in sums.items():
                    put(views, len(outs), function, row, start, width, total)

    def tile(
        self,
        loop: Loop,
        a: Buffer,
        b: Buffer,
        rows: Sequence[int],
        pieces: Sequence[tuple[int, int]],
    ) -> dict[tuple[int, int, int], Mutable]:
        """Some entries of a · b: for each of some rows, the vectors at some (start, width)."""
        sums = {(row, *piece): self._total(-0.0, a, piece[1]) for row in rows for piece in pieces}
        for inner in loop(0, a.columns):
            column_of_a, row_of_b = a.pinned(0, inner), b.pinned(inner, 0)
            loaded = {piece: row_of_b.load(0, *piece) for piece in pieces}
            for row in rows:
                factor = column_of_a.load(row, 0)
                for piece, values in loaded.items():
                    sums[row, *piece].set(factor.multiply_add(values, sums[row, *piece]))
        return sums

    def _tile(self, rows: int, vectors: int, inner: int) -> tuple[int, int]:
        """The rows and vectors of the tile that needs the fewest loads."""
        # A short sum loses by a large tile, as measured up to 24 terms: 9 sums keep AVX2's
        # multipliers busy and 12 AVX-512's, and the stores of more hold the next tile up.
        enough = {16: 9, 32: 12}.get(self.registers) if inner <= 24 else None
        most = min(4 * inner + 4, enough or self.registers)

        def option(wide: int) -> tuple[float, int, int]:
            room = min(self.registers - wide - 1, most)
            down = math.ceil(rows / max(room // wide, 1))
            tall, along = math.ceil(rows / down), math.ceil(vectors / wide)
            ragged = (rows % tall > 0) + (vectors % wide > 0)
            return (along * rows + down * vectors) * (1 + 0.15 * ragged), tall, wide

        widest = min(vectors, self.registers // 2 - 1, most)
        return min(map(option, range(1, widest + 1)))[1:]


def put(
    views: Sequence[Buffer],
    outs: int,
    function: Entries,
    row: Index,
    column: Index,
    width: int = 1,
    *first: Value,
) -> None:
    """At one place, the first `outs` of some views = function(*first, *the others)."""
    loaded = [view.load(row, column, width) for view in views[outs:]]
    for out, value in zip(views[:outs], function(*first, *loaded), strict=True):
        out.store(row, column, value, width)


def along_rows(matrices: Sequence[Buffer]) -> Sequence[Buffer]:
    """Matrices of one shape, arranged to have long rows."""
    rows, columns = matrices[0].rows, matrices[0].columns
    if all(matrix.dense for matrix in matrices):
        return [matrix.shaped(1, rows * columns) for matrix in matrices]
    return [matrix.T for matrix in matrices] if columns == 1 else matrices


def spans(loop: Loop, length: int, span: int) -> Iterator[tuple[Index, int]]:
    """A loop that covers `length` in spans, and then what is left."""
    stop = length - length % span
    for start in loop(0, stop, span):
        yield start, span
    if stop < length:
        yield stop, length - stop
