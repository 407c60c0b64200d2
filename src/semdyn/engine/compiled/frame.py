"""What all parts of one layout's program share: its code, and its two memories."""

from collections.abc import Mapping

from semdyn.engine.compiled.code import Code, Index
from semdyn.engine.compiled.matrix import Matrix, Memory
from semdyn.engine.layout import Layout


class Frame:
    """A run's memory holds its constants, its progress and its record.

    Scratch memory holds nothing that outlives a call. Training reads and writes states there, and
    a routine is told of one by its offset.
    """

    def __init__(
        self, layout: Layout, watched: int, constants: Mapping[str, tuple[int, ...]]
    ) -> None:
        self.layout, self.watched = layout, watched
        self.code = Code()
        self.run, self.scratch = Memory(self.code.run), Memory(self.code.scratch)
        self.data = {name: self.run.new(*shape, name=name) for name, shape in constants.items()}
        self.state = self.run.new(layout.size, name="state")
        self.clock, self.diverged, self.ended = (
            self.run.new(name=name) for name in ("clock", "diverged", "ended")
        )
        # Multiplications that a call may still do. It returns at the first step after they run out.
        self.fuel = self.scratch.new(name="fuel")

    def burn(self, multiplications: float) -> None:
        """Count work against the call's fuel."""
        self.fuel[0] = self.fuel[0] - float(multiplications)

    def flat(self, state: Index) -> Matrix:
        """The parameters at an offset in scratch memory, as one row."""
        return Matrix(self.code.scratch, state, 1, self.layout.size, self.layout.size)

    def split(self, state: Index) -> list[Matrix]:
        """The same as matrices, in the order of `layout.shapes`."""
        parts, start = [], 0
        for rows, columns in self.layout.shapes:
            parts.append(self.flat(state).shaped(rows, columns, start))
            start += rows * columns
        return parts
