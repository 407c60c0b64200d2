"""The CPU target that trains one run in each lane of a SIMD vector."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from semdyn.engine.compiler.ir import FLAG, INTEGER, Index, Mutable, Number, Value
from semdyn.engine.compiler.memory import Buffer, Memory
from semdyn.engine.compiler.target import Elementwise, Target, spans


class Lanes(Target):
    """Trains several runs in lockstep, so that even the smallest matrix fills the vectors.

    To `Target`'s loops this looks like scalar code, of width 1. But the runs are interleaved in
    memory, so each load fetches one entry of all of them. No arithmetic mixes two lanes, which is
    why a run's numbers do not depend on its neighbours. What only some runs need in an epoch, such
    as a snapshot, is done for one lane at a time in `each_run`.
    """

    # Four chains of dependent instructions overlap well. More would spill registers.
    unroll = 4

    def __init__(self, lanes: int, registers: int) -> None:
        super().__init__(1, registers, lanes=lanes)

    @contextmanager
    def _working_on(self, lane: Index, lanes: int) -> Iterator[None]:
        """Make loads and stores refer to `lanes` runs, from `lane` on."""
        code = self.code
        outer = code.lane, code.lanes
        code.lane, code.lanes = lane, lanes
        yield
        code.lane, code.lanes = outer

    @contextmanager
    def all_lanes(self) -> Iterator[None]:
        with self._working_on(0, self.run.lanes):
            yield

    def _bits(self, flag: Value) -> Value:
        """Pack a vector of flags into an integer, with a bit for each lane."""
        ir_type = f"i{flag.width}"
        return self.code.emit(ir_type, f"bitcast {flag} to {ir_type}").cast("zext", INTEGER)

    def any(self, flag: Value) -> Value:
        return ~self._bits(flag).equals(0)

    @contextmanager
    def each_run(self, flag: Value) -> Iterator[None]:
        pending = self.code.variable(self._bits(flag))
        with self.code.repeat(lambda: ~pending.equals(0)):
            lowest = pending.now().intrinsic("cttz", self.code.converted(1, FLAG))
            with self._working_on(lowest, 1):
                yield
            pending.set(pending & (pending - 1))  # clears the lowest bit

    def column_reader(self, matrix: Buffer, live: Value) -> Callable[[Buffer, Value], None]:
        """Return a reader that gathers each lane's column from a copy of that lane's matrix.

        In interleaved memory, each entry of each lane's column would cost a cache line. So every
        run first gets its own transposed copy, with rows padded to whole vectors. A read loads a
        vector from each copy, and transposes them in registers. Idle lanes read too, and so need a
        valid column.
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
                    sources.append(own_copy().rebased(self.own(column), 0))
            for top, count in spans(code.range, out.rows, lanes):
                with self._working_on(0, 1):
                    pieces = [source.load(0, top, lanes) for source in sources]
                for row, entries in enumerate(_transposed(pieces)[:count]):
                    out.store(top + row, 0, entries)

        return read

    def matmul(
        self, outs: Sequence[Buffer], a: Buffer, b: Buffer, function: Elementwise, *inputs: Buffer
    ) -> None:
        """Emit the transposed product if the stride of `a` would crowd two sets of the cache."""
        if a.column_stride % 32 == 0:
            a, b, outs, inputs = b.T, a.T, [out.T for out in outs], tuple(v.T for v in inputs)
        super().matmul(outs, a, b, function, *inputs)

    def own(self, value: Value) -> Value:
        return value.lane(self.code.lane)

    def set_own(self, variable: Mutable, number: Number) -> None:
        variable.set(variable.with_lane(self.code.lane, number))


def _transposed(vectors: Sequence[Value]) -> list[Value]:
    """Transpose a square matrix whose rows are vectors, by swapping ever larger blocks."""
    rows, size, block = list(vectors), len(vectors), 1
    while block < size:
        kept = [lane + size - block if lane & block else lane for lane in range(size)]
        for top in (row for row in range(size) if not row & block):
            upper, lower = rows[top], rows[top + block]
            rows[top] = upper.shuffled(kept, lower)
            rows[top + block] = upper.shuffled([lane + block for lane in kept], lower)
        block *= 2
    return rows
