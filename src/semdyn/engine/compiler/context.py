"""What all parts of one layout's program share: its code, its two memories and its tracer."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from semdyn.engine.batch import Batch
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.target import Target
from semdyn.engine.compiler.tracing import Traced, Tracer
from semdyn.engine.compiler.value import DOUBLE, SINGLE, Index
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import Matrix

Shapes: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Signature:
    """All of a batch that decides its program: the layout, and the shapes of a run's arrays."""

    layout: Layout
    watched: int
    large_ties: bool  # whether more than two modes tie in any run
    most_shown: int  # room for the items of an epoch
    constants: Shapes
    others: Shapes  # the controls, and what is recorded

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """That of a batch."""
        constants, controls = (
            tuple((name, part.shape[1:]) for name, part in arrays.items())
            for arrays in (batch.constants, batch.controls)
        )
        large_ties = bool(np.max(batch.controls.get("ties", 0)) > 2)
        others = (*controls, *batch.recorded.items())
        room = batch.most_shown
        if batch.layout.resampled:  # so that like frequencies share a program
            room = max(2 ** (room - 1).bit_length(), 8)
        return cls(batch.layout, batch.watched, large_ties, room, constants, others)


class Context:
    """One layout's program while it is being written.

    A run's memory holds its constants, its progress and its record. Scratch memory holds nothing
    that outlives a call. Training reads and writes states there, and a routine is told of one by
    its offset.
    """

    def __init__(self, signature: Signature, target: Target) -> None:
        self.layout, self.watched, self.target = signature.layout, signature.watched, target
        self.large_ties, self.most_shown = signature.large_ties, signature.most_shown
        self.code, self.run, self.scratch = target.code, target.run, target.scratch
        self.precision = SINGLE if self.layout.dtype == "float32" else DOUBLE  # of the weights
        self.xp = Tracer(target, self.precision)
        self._shapes = dict(signature.constants + signature.others)
        # A batch's constants and controls, and what is recorded, by their names there.
        self.fields = {
            name: self.run.new(*shape, element=element, name=name)
            for shapes, element in (
                (signature.constants, self.precision),
                (signature.others, DOUBLE),
            )
            for name, shape in shapes
        }
        self.state = self.run.new(self.layout.state_size, name="state")
        self.clock, self.diverged, self.ended = (
            self.run.new(name=name) for name in ("clock", "diverged", "ended")
        )

    def constants(self) -> dict[str, Matrix]:
        """`fields` as the maths takes them, for the routine that is being written."""
        return {n: self.xp.of(v) if self._shapes[n] else v[0] for n, v in self.fields.items()}

    def new_row(self, size: int) -> Buffer:
        """Room in scratch memory for numbers like the weights."""
        return self.scratch.new(size, element=self.precision)

    def row(self, state: Index) -> Buffer:
        """The state at an offset in scratch memory."""
        return self.scratch.at(state, 1, self.layout.state_size, self.precision)

    def matrices(self, state: Index) -> list[Traced]:
        """The same as its matrices."""
        return self.xp.unpack(self.xp.of(self.row(state)), self.layout.state_shapes)
