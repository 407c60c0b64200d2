"""Emits the code that records a run: snapshots, crossing times and the least test loss."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.ir import FLAG, INTEGER, Index, Value
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.tracing import Traced
from semdyn.engine.dynamics import searches

# Jacobi's method takes two rows as orthogonal below this cosine. A handful of sweeps gets there.
COSINE, MAX_SWEEPS = 1e-14, 30


class Recorder:
    """Emits the code that stores a run's snapshots and crossing times as training reaches them."""

    def __init__(self, context: Context) -> None:
        self.context, self.code, self.fields = context, context.code, context.fields
        self.crossing, self._taken = context.fields["crossing"], context.run.new(name="taken")
        self._strengths = self.code.routine(partial(_read_strengths, context), INTEGER, INTEGER)

    def read(self, block: Buffer, out: Buffer) -> None:
        """Compute the strengths of a block of UᵀWV into a row, for all lanes. Both are scratch."""
        self._strengths(block.offset, out.offset)

    def upcoming(self) -> Value:
        """Return the clock at the next snapshot, or infinity after the last."""
        clocks, taken = self.fields["snapshot_clocks"], self._taken[0]
        time = clocks[taken.at_most(clocks.columns - 1).integer()]
        return (taken < clocks.columns).select(time, math.inf)

    @contextmanager
    def due(self, clock: Value) -> Iterator[Value]:
        """Emit a loop over the snapshots not yet taken up to `clock`. Yield each one's clock."""
        with self.code.repeat(lambda: self.upcoming() <= clock):
            yield self.upcoming()
            self._taken[0] = self._taken[0] + 1.0

    def take(self, state: Index, loss: Value, strengths: Buffer) -> None:
        """Inside `due`, store the current snapshot."""
        slot, copy = self._taken[0].integer(), self.context.target.copy
        self.fields["loss"][slot] = loss
        for name, source in ("strength", strengths), ("states", self.context.row(state)):
            if name in self.fields:
                record = self.fields[name]
                copy(record.part(1, record.columns, slot), source.part(1, record.columns))

    def note_test(self, loss: Value, clock: Value, live: Value | None = None) -> None:
        """Store a test loss and its clock, for each live run in which it is the least so far."""
        record = self.fields["least"]
        lower = searches.is_new_minimum(loss, record[0])
        if live is not None:
            lower = lower & live
        for place, value in enumerate((loss, clock)):
            record[place] = lower.select(value, record[place])

    def waiting(self) -> Iterator[tuple[Index, Index, Value]]:
        """Emit a loop over the levels that some run in the lanes has yet to cross.

        Yield the index into `crossing`, the mode, and the level. The level is NaN for runs that
        have crossed it.
        """
        for mode in self.code.range(0, self.context.layout.modes):
            for place in self.code.range(3 * mode, 3 * mode + 3):
                time = self.crossing[place]
                waits = ~time.equals(time)  # the time is still NaN
                with self.code.when(self.context.target.any(waits)):
                    yield place, mode, waits.select(self.fields["levels"][place], math.nan)


def _read_strengths(context: Context, block: Index, out: Index) -> None:
    """Emit the routine behind `Recorder.read`, whose arguments are offsets in scratch memory.

    A mode's strength is its diagonal entry of the block. Tied modes have no preferred basis, so
    their strengths are the singular values of their own sub-block.
    """
    code, count, target = context.code, context.watched, context.target
    matrix, result = context.scratch.at(block, count, count), context.scratch.at(out, 1, count)
    with target.single_thread(), target.all_lanes():
        target.copy(result, matrix.diagonal)
        if "ties" not in context.fields:
            return
        for mode in code.range(0, count - 1):
            size = context.fields["ties"][mode]
            tied, values = matrix.rebased(mode, mode), result.rebased(0, mode)
            pair = size.equals(2.0)
            with code.when(target.any(pair)):
                entries = (tied.load(row, column) for row in range(2) for column in range(2))
                for place, strength in enumerate(
                    searches.tied_pair_strengths(context.xp, *entries)
                ):
                    values[place] = pair.select(strength, values[place])
            if context.large_ties:
                with target.each_run(size > 2.0):
                    _singular_values(context, tied, target.own(size).integer(), values)


def _singular_values(context: Context, block: Buffer, size: Value, out: Buffer) -> None:
    """Emit the singular values of a size × size block, largest first, into `out`.

    This is the one-sided Jacobi method. It rotates pairs of rows until all are orthogonal, and
    their norms are then the singular values.
    """
    code, xp, count = context.code, context.xp, context.watched
    work, squares = context.scratch.new(count, count), context.scratch.new(count)
    context.target.elementwise([work], lambda: [0.0])
    for row in code.range(0, size):
        for column in code.range(0, size):
            work.store(row, column, block.load(row, column))
    scale = xp.sum(abs(xp.wrap(work))).at_least(1e-300)  # so that no square underflows
    xp.assign([work], [xp.wrap(work) * (1.0 / scale)])

    def row_at(row: Index) -> Traced:
        return xp.wrap(work.part(1, count, row))

    changed, sweeps = code.variable(1, FLAG), code.variable(0)
    with code.repeat(lambda: changed & (sweeps < MAX_SWEEPS)):
        changed.set(0)
        sweeps.set(sweeps + 1)
        for row in code.range(0, size):
            squares[row] = xp.sum(row_at(row) * row_at(row))
        for second in code.range(1, size):
            for first in code.range(0, second):
                a, b, alpha, beta = row_at(first), row_at(second), squares[first], squares[second]
                gamma = xp.sum(a * b)
                with code.when(gamma * gamma > COSINE**2 * abs(alpha * beta) + 1e-100):
                    half = 0.5 * (beta - alpha)
                    root = (half * half + gamma * gamma).sqrt()
                    tangent = gamma / (half + (half < 0.0).select(-root, root))
                    cosine = 1.0 / (1.0 + tangent * tangent).sqrt()
                    rotated = [cosine * (a - tangent * b), cosine * (b + tangent * a)]
                    xp.assign([a.materialize(), b.materialize()], rotated)
                    squares[first], squares[second] = (
                        alpha - tangent * gamma,
                        beta + tangent * gamma,
                    )
                    changed.set(1)
    for row in code.range(0, size):  # largest first, by insertion
        carried = code.variable(xp.sum(row_at(row) * row_at(row)).sqrt() * scale)
        for place in code.range(0, row):
            there = out[place]
            out[place] = there.at_least(carried)
            carried.set(carried.at_most(there))
        out[row] = carried
