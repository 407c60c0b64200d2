"""The target with one run in each lane of a CPU's vectors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from semdyn.backends.compiled.memory import Memory, View
from semdyn.backends.compiled.target import Entries, Target
from semdyn.backends.compiled.value import FLAG, INTEGER, Index, Number, Value, Variable


class Lanes(Target):
    """Several runs take their steps together, so that the smallest matrix fills the vectors.

    What only some of them need at an epoch, such as a snapshot, is done for each in turn. No
    instruction mixes two lanes.
    """

    vectors_a_turn = 2  # whose long chains of dependent work then overlap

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

    def by_columns(self, matrix: View, live: Value) -> Callable[[], View]:
        """Each run gets a transposed copy to itself, or every entry would cost a cache line."""
        size, plain = matrix.rows * matrix.columns, Memory(self.code.scratch)
        start = self.scratch.new(size, element=matrix.element).offset * self.run.lanes

        def copy() -> View:
            offset = start + self.code.lane * size
            return plain.at(offset, matrix.columns, matrix.rows, matrix.element).T

        with self.each_run(live):
            self.copy(copy(), matrix)
        return copy

    def product(
        self, outs: Sequence[View], a: View, b: View, function: Entries, *inputs: View
    ) -> None:
        """A transpose whose columns would crowd two sets of the cache is read along its rows."""
        if a.across % 32 == 0:
            a, b, outs, inputs = b.T, a.T, [out.T for out in outs], tuple(v.T for v in inputs)
        super().product(outs, a, b, function, *inputs)

    def own(self, value: Value) -> Value:
        return value.lane(self.code.lane)

    def set_own(self, variable: Variable, number: Number) -> None:
        variable.set(variable.with_lane(self.code.lane, number))
