"""The state that all parts of one program share while it is being generated."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from semdyn.engine.batch import Batch
from semdyn.engine.compiler.ir import DOUBLE, SINGLE, Index
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.target import Target
from semdyn.engine.compiler.tracing import Traced, Tracer
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import Matrix

Shapes: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Signature:
    """Everything about a batch that decides its program. Equal signatures share compiled code."""

    layout: Layout
    watched: int
    large_ties: bool  # whether more than two modes tie in any run
    most_shown: int  # the most items in an epoch, perhaps rounded up
    constants: Shapes
    others: Shapes  # the controls, and what is recorded

    @classmethod
    def of(cls, batch: Batch) -> Self:
        constants, controls = (
            tuple((name, part.shape[1:]) for name, part in arrays.items())
            for arrays in (batch.constants, batch.controls)
        )
        large_ties = bool(np.max(batch.controls.get("ties", 0)) > 2)
        others = (*controls, *batch.recorded.items())
        most_shown = batch.most_shown
        if batch.layout.resampled:  # a power of 2, so that similar frequencies share a program
            most_shown = max(2 ** (most_shown - 1).bit_length(), 8)
        return cls(batch.layout, batch.watched, large_ties, most_shown, constants, others)


class Context:
    """One program under construction: its module, its target, its tracer and its two memories.

    `run` memory persists between calls, and holds a run's constants, progress and record. `scratch`
    memory holds nothing that outlives a call. Training works on copies of the state in scratch
    memory, which routines pass to each other as offsets.
    """

    def __init__(self, signature: Signature, target: Target) -> None:
        self.layout, self.watched, self.target = signature.layout, signature.watched, target
        self.large_ties, self.most_shown = signature.large_ties, signature.most_shown
        self.code, self.run, self.scratch = target.code, target.run, target.scratch
        self.precision = SINGLE if self.layout.dtype == "float32" else DOUBLE  # of the weights
        self.xp = Tracer(target, self.precision)
        self._shapes = dict(signature.constants + signature.others)
        # The batch's constants, controls and record, under the names that `Batch` gives them.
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
        """Return `fields` as the maths takes them. Scalars are loaded in the current routine."""
        return {n: self.xp.wrap(v) if self._shapes[n] else v[0] for n, v in self.fields.items()}

    def new_row(self, size: int) -> Buffer:
        """Allocate a row in scratch memory, in the precision of the weights."""
        return self.scratch.new(size, element=self.precision)

    def row(self, state: Index) -> Buffer:
        """Return the state at an offset in scratch memory, as one row."""
        return self.scratch.at(state, 1, self.layout.state_size, self.precision)

    def matrices(self, state: Index) -> list[Traced]:
        """Return the state at an offset in scratch memory, as the matrices of `state_shapes`."""
        return self.xp.unpack(self.xp.wrap(self.row(state)), self.layout.state_shapes)
