"""What all parts of one layout's program share: its code, its two memories and its tracer."""

from collections.abc import Mapping

from semdyn.backends.compiled.ir import Code, Index
from semdyn.backends.compiled.loops import Memory, View
from semdyn.backends.compiled.tracing import Traced, Tracer
from semdyn.dynamics.layout import Layout
from semdyn.dynamics.ops import Matrix


class Kernel:
    """One layout's program while it is being written.

    A run's memory holds its constants, its progress and its record. Scratch memory holds nothing
    that outlives a call. Training reads and writes states there, and a routine is told of one by
    its offset.
    """

    def __init__(self, layout: Layout, watched: int, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.layout, self.watched, self._shapes = layout, watched, shapes
        self.code = Code()
        self.run, self.scratch = Memory(self.code.run), Memory(self.code.scratch)
        self.xp = Tracer(self.scratch)
        # A batch's constants and controls, and what is recorded, by their names there.
        self.fields = {name: self.run.new(*shape, name=name) for name, shape in shapes.items()}
        self.state = self.run.new(layout.state_size, name="state")
        self.clock, self.diverged, self.ended = (
            self.run.new(name=name) for name in ("clock", "diverged", "ended")
        )
        # Multiplications that a call may still do. It returns at the first step after they run out.
        self.budget = self.scratch.new(name="budget")

    def constants(self) -> dict[str, Matrix]:
        """`fields` as the maths takes them, for the routine that is being written."""
        return {n: self.xp.of(v) if self._shapes[n] else v[0] for n, v in self.fields.items()}

    def spend(self, multiplications: Matrix) -> None:
        """Count work against the call's budget."""
        self.budget[0] = self.budget[0] - multiplications

    def row(self, state: Index) -> View:
        """The state at an offset in scratch memory."""
        size = self.layout.state_size
        return View(self.code.scratch, state, 1, size, size)

    def matrices(self, state: Index) -> list[Traced]:
        """The same as its matrices."""
        return self.xp.unpack(self.xp.of(self.row(state)), self.layout.state_shapes)
