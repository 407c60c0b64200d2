"""The target with one run in each lane of a CPU's vectors."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from semdyn.engine.compiler.memory import Buffer, Memory
from semdyn.engine.compiler.target import Entries, Target, spans
from semdyn.engine.compiler.value import FLAG, INTEGER, Index, Mutable, Number, Value


class Lanes(Target):
    """Several runs take their steps together, so that the smallest matrix fills the vectors.

    What only some of them need at an epoch, such as a snapshot, is done for each in turn. No
    instruction mixes two lanes.
    """

    vectors_a_turn = 4  # whose long chains of dependent work then overlap. More would spill

    def __init__(self, lanes: int, registers: int) -> None:
        super().__init__(1, registers, lanes=lanes)

    @contextmanager
    def _working_on(self, lane: Index, lanes: int) -> Iterator[None]:
        code = self.code
        outer, (code.lane, code.lanes) = (code.lane, code.lanes), (lane, lanes)
        yield
        code.lane, code.lanes = outer

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._working_on(0, self.run.lanes):
            yield

    def _bits(self, flag: Value) -> Value:
        kind = f"i{flag.width}"
        return self.code.emit(kind, f"bitcast {flag} to {kind}").cast("zext", INTEGER)

    def any(self, flag: Value) -> Value:
        return ~self._bits(flag).equals(0)

    @contextmanager
    def each_run(self, flag: Value) -> Iterator[None]:
        left = self.code.variable(self._bits(flag))
        with self.code.repeat(lambda: ~left.equals(0)):
            with self._working_on(left.now().intrinsic("cttz", self.code.converted(1, FLAG)), 1):
                yield
            left.set(left & (left - 1))

    def column_reader(self, matrix: Buffer, live: Value) -> Callable[[Buffer, Value], None]:
        """Each run gets a transposed copy to itself, or every entry would cost a cache line.

        Its rows are padded to whole vectors. Idle lanes read too, and so need a valid column.
        """
        code, lanes, plain = self.code, self.run.lanes, Memory(self.code.scratch)
        shape = matrix.columns, matrix.rows + -matrix.rows % lanes
        start = self.scratch.new(*shape, element=matrix.element).offset * lanes

        def own_copy() -> Buffer:
            return plain.at(start + code.lane * math.prod(shape), *shape, matrix.element)

        with self.each_run(live):
            self.copy(own_copy().part(matrix.columns, matrix.rows).T, matrix)

        def read(out: Buffer, column: Value) -> None:
            sources = []
            for lane in range(lanes):
                with self._working_on(lane, 1):
                    sources.append(own_copy().pinned(self.own(column), 0))
            for top, count in spans(code.range, out.rows, lanes):
                with self._working_on(0, 1):
                    pieces = [source.load(0, top, lanes) for source in sources]
                for row, entries in enumerate(_transposed(pieces)[:count]):
                    out.store(top + row, 0, entries)

        return read

    def product(
        self, outs: Sequence[Buffer], a: Buffer, b: Buffer, function: Entries, *inputs: Buffer
    ) -> None:
        """A transpose whose columns would crowd two sets of the cache is read along its rows."""
        if a.across % 32 == 0:
            a, b, outs, inputs = b.T, a.T, [out.T for out in outs], tuple(v.T for v in inputs)
        super().product(outs, a, b, function, *inputs)

    def own(self, value: Value) -> Value:
        return value.lane(self.code.lane)

    def set_own(self, variable: Mutable, number: Number) -> None:
        variable.set(variable.with_lane(self.code.lane, number))


def _transposed(vectors: Sequence[Value]) -> list[Value]:
    """The columns of a square whose rows are some vectors. Ever larger blocks change places."""
    rows, size, block = list(vectors), len(vectors), 1
    while block < size:
        kept = [lane + size - block if lane & block else lane for lane in range(size)]
        for top in (row for row in range(size) if not row & block):
            upper, lower = rows[top], rows[top + block]
            rows[top] = upper.shuffled(kept, lower)
            rows[top + block] = upper.shuffled([lane + block for lane in kept], lower)
        block *= 2
    return rows
