"""Snapshots, crossing times and the least test loss in written code."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.strengths import strengths
from semdyn.engine.compiler.value import INTEGER, Index, Value
from semdyn.engine.dynamics import searches


class Recorder:
    """Writes the code that stores a run's snapshots and crossing times as training reaches them."""

    def __init__(self, kernel: Context) -> None:
        self.kernel, self.code, self.fields = kernel, kernel.code, kernel.fields
        self.crossing, self._taken = kernel.fields["crossing"], kernel.run.new(name="taken")
        self._strengths = self.code.routine(partial(strengths, kernel), INTEGER, INTEGER)

    def read(self, block: Buffer, out: Buffer) -> None:
        """Put the strengths in a block of UᵀWV into a row, for all lanes. Both are scratch."""
        self._strengths(block.offset, out.offset)

    def upcoming(self) -> Value:
        """The clock at the next snapshot; infinite after the last."""
        schedule, taken = self.fields["schedule"], self._taken[0]
        time = schedule[taken.at_most(schedule.columns - 1).integer()]
        return (taken < schedule.columns).pick(time, math.inf)

    @contextmanager
    def due(self, clock: Value) -> Iterator[Value]:
        """A loop over the snapshots up to `clock` that are still to `take`. Yields their times."""
        with self.code.repeat(lambda: self.upcoming() <= clock):
            yield self.upcoming()
            self._taken[0] = self._taken[0] + 1.0

    def take(self, state: Index, loss: Value, strengths: Buffer) -> None:
        """Store the snapshot that is due."""
        slot, copy = self._taken[0].integer(), self.kernel.target.copy
        self.fields["loss"][slot] = loss
        for name, source in ("strength", strengths), ("states", self.kernel.row(state)):
            if record := self.fields.get(name):
                copy(record.part(1, record.columns, slot), source.part(1, record.columns))

    def note_test(self, loss: Value, clock: Value, live: Value | None = None) -> None:
        """Store a test loss and its clock, for each `live` run whose least it is so far."""
        record = self.fields["least"]
        lower = searches.lower(loss, record[0])
        lower = lower if live is None else lower & live
        for place, value in enumerate((loss, clock)):
            record[place] = lower.pick(value, record[place])

    def waiting(self) -> Iterator[tuple[Index, Index, Value]]:
        """A loop over the levels that some run has still to cross.

        Yields the place in `crossing`, the mode, and the level: NaN where it is crossed already.
        """
        for mode in self.code.range(0, self.kernel.layout.modes):
            for place in self.code.range(3 * mode, 3 * mode + 3):
                time = self.crossing[place]
                with self.code.when(self.kernel.target.any(waits := ~time.equals(time))):
                    yield place, mode, waits.pick(self.fields["levels"][place], math.nan)
