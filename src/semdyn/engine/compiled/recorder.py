"""Snapshots and crossing times in written code, stored as the run comes to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from semdyn.engine.compiled.code import INTEGER, Index, Value
from semdyn.engine.compiled.frame import Frame
from semdyn.engine.compiled.matrix import Matrix, copy
from semdyn.engine.compiled.strengths import strengths


class Recorder:
    """A run's record starts as NaN."""

    def __init__(self, frame: Frame, keep_states: bool) -> None:
        self.frame, self.code = frame, frame.code
        layout, run = frame.layout, frame.run
        self.taken = run.new(name="taken")
        self.strength = run.new(layout.snapshots, layout.modes, name="strength")
        self.loss = run.new(layout.snapshots, name="loss")
        self.crossing = run.new(layout.modes, 3, name="crossing")
        self.states = run.new(layout.snapshots, layout.size, name="states") if keep_states else None
        self._strengths = self.code.routine(partial(strengths, frame), INTEGER, INTEGER)
        self._now = frame.scratch.new(frame.watched)

    def read(self, block: Matrix, out: Matrix) -> None:
        """The strengths in a block. Both lie in scratch memory."""
        self._strengths(block.offset, out.offset)

    @contextmanager
    def due(self, clock: Value) -> Iterator[Value]:
        """A loop over the snapshots up to `clock` that are still to `take`. Yields their times."""
        schedule = self.frame.data["schedule"]  # it ends with infinity
        with self.code.repeat(lambda: schedule[self.taken[0].integer()] <= clock):
            yield schedule[self.taken[0].integer()]
            self.taken[0] = self.taken[0] + 1.0

    def take(self, state: Index, loss: Value, block: Matrix) -> None:
        """Store the snapshot that is due."""
        slot, layout = self.taken[0].integer(), self.frame.layout
        self.loss[slot] = loss
        self.read(block, self._now)
        copy(self.strength.part(1, layout.modes, slot), self._now.part(1, layout.modes))
        if self.states:
            copy(self.states.part(1, layout.size, slot), self.frame.flat(state))

    def waiting(self) -> Iterator[tuple[Index, Index, Value]]:
        """A loop over the levels not crossed yet: the place in `crossing`, the mode, the level."""
        for mode in self.code.range(0, self.frame.layout.modes):
            for place in self.code.range(3 * mode, 3 * mode + 3):
                time = self.crossing[place]
                with self.code.when(~time.equals(time)):
                    yield place, mode, self.frame.data["levels"][place]
