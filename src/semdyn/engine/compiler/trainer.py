"""A batch on the compiled back end. Its runs train in turn, alone or side by side in the lanes."""

from functools import lru_cache

import numpy as np

from semdyn.arrays import padded
from semdyn.engine.batch import Batch
from semdyn.engine.compiler.context import Context, Signature
from semdyn.engine.compiler.jit import Program, vectors
from semdyn.engine.compiler.lanes import Lanes
from semdyn.engine.compiler.memory import HostMemory
from semdyn.engine.compiler.program import LoadedBatch, step_effort, write_training
from semdyn.engine.compiler.target import Target
from semdyn.engine.dynamics.layout import Layout

# Multiplications between two chances to save: a few tenths of a second.
BUDGET = 2e9
# The most weights with which the lanes' runs, or those that see one item a step, still gain.
LARGEST, LARGEST_ONLINE = 4_000, 40_000


def in_lanes(batch: Batch) -> bool:
    """Whether a run in each lane is faster than one at a time. Both give the same bits."""
    layout, lanes, epochs = batch.layout, vectors()[0], batch.controls["end"]
    longest = padded(epochs, (len(epochs) + -len(epochs) % lanes,)).reshape(-1, lanes).max(axis=1)
    return bool(_gain(layout, lanes) * epochs.sum() > lanes * longest.sum())


def _gain(layout: Layout, lanes: int) -> float:
    """About how much faster full lanes are. A run alone fills its vectors with a row of items."""
    items = layout.batch_size if layout.algorithm == "sgd" else layout.columns
    if layout.algorithm == "flow" or layout.size > (LARGEST_ONLINE if items == 1 else LARGEST):
        return 0
    return 1 + 50 / (50 + layout.size) + 0.3 * (items % lanes > 0)


@lru_cache(maxsize=64)
def _compiled(signature: Signature, side_by_side: bool) -> tuple[Context, Program]:
    kernel = Context(signature, (Lanes if side_by_side else Target)(*vectors()))
    write_training(kernel)
    return kernel, Program(str(kernel.code))


class CompiledTrainer(LoadedBatch):
    """A `Trainer` that calls a layout's machine code for a few runs at a time."""

    path = "compiled"

    def __init__(self, batch: Batch) -> None:
        kernel, self._program = _compiled(Signature.of(batch), in_lanes(batch))
        super().__init__(batch, kernel.run)
        self._lanes, self._scratch = kernel.run.lanes, HostMemory(kernel.scratch, 1)
        self.steps = 0.0  # epochs or steps so far, counting runs side by side as one

    def advance(self) -> None:
        memory, scratch = self._runs.whole, self._scratch.whole.ctypes.data
        first, stride = memory.ctypes.data, memory.strides[0]
        left = allowed = max(BUDGET // (step_effort(self.batch) * self._lanes), 1)
        for group in np.unique(np.flatnonzero(self._runs["ended"] == 0) // self._lanes).tolist():
            left -= self._program.call(first + group * stride, scratch, 0, int(left))
            if left <= 0:
                break
        self.steps += allowed - left
