"""Generates a batch's program, loads the batch into its memory, and trains it on a CPU."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.batch import Batch
from semdyn.engine.compiler.context import Context, Signature
from semdyn.engine.compiler.descent import CompiledDescent
from semdyn.engine.compiler.ir import INTEGER, Value
from semdyn.engine.compiler.jit import ENTRY, Program, vectors
from semdyn.engine.compiler.lanes import Lanes
from semdyn.engine.compiler.memory import HostMemory, Memory
from semdyn.engine.compiler.target import Target
from semdyn.engine.dynamics.layout import Layout

# Multiplications between two chances to save: a few tenths of a second.
BUDGET = 2e9
# `Lanes` is faster only up to this many weights: in general, and with one item to a step.
LARGEST, LARGEST_ONLINE = 4_000, 40_000


def write_training(context: Context) -> Callable[..., Value]:
    """Emit the routine `ENTRY` for any target, and return a function that emits a call to it.

    The routine trains for at most a given number of epochs or steps, and returns their count.
    """
    if context.layout.algorithm != "flow":
        return context.code.routine(CompiledDescent(context).write, INTEGER, name=ENTRY)
    from semdyn.engine.compiler.flow import CompiledFlow  # SciPy's tableau is slow to load

    return context.code.routine(CompiledFlow(context).write, INTEGER, name=ENTRY)


def step_effort(batch: Batch) -> float:
    """Estimate the time of an epoch, or of a step of the flow, in multiplications."""
    layout = batch.layout
    tie_effort = 20 * batch.watched if "ties" in batch.controls else 0
    observing = batch.watched**2 * (layout.network.width + tie_effort)
    passes = 15 if layout.algorithm == "flow" else max(batch.most_shown / layout.n_items, 1)
    return layout.effort * passes + observing


class LoadedBatch:
    """A batch in the memory of its program. A subclass adds `advance` to make it a `Trainer`."""

    path: str

    def __init__(self, batch: Batch, memory: Memory) -> None:
        self.batch, self._runs = batch, HostMemory(memory, len(batch.state))
        given = {**batch.constants, **batch.controls}
        self._changing = {
            f"{self.path}.{name}": name for name in memory.fields if name not in given
        }
        start: dict[str, Array | float] = dict.fromkeys(batch.recorded, np.nan)
        if batch.streams.size:
            start["stream"] = batch.streams
        for name, part in (given | start | {"state": batch.state}).items():
            self._runs[name] = part
        self._runs["ended"] = 1.0  # a scalar also reaches the spare lanes, which then stay idle
        self._runs["ended"] = np.zeros(len(batch.state))

    @property
    def finished(self) -> bool:
        return bool(self._runs["ended"].all())

    @property
    def progress(self) -> float:
        runs = self._runs
        shares = runs["clock"] / np.where(runs["end"] > 0, runs["end"], 1)
        return float(np.maximum(runs["ended"], shares).mean())

    def save(self) -> dict[str, Array]:
        return {key: self._runs[name].copy() for key, name in self._changing.items()}

    def restore(self, saved: Mapping[str, Array]) -> None:
        if saved.keys() == self._changing.keys():
            for key, name in self._changing.items():
                self._runs[name] = saved[key]

    def record(self) -> dict[str, Array]:
        record = {name: self._runs[name] for name in (*self.batch.recorded, "state")}
        return self.batch.completed(record) | {"diverged": self._runs["diverged"] > 0}


def in_lanes(batch: Batch) -> bool:
    """Return whether `Lanes` would train a batch faster than `Target`. Both give the same bits.

    Runs that share a vector all take as long as the longest of them, which counts against the gain.
    """
    layout, lanes, epochs = batch.layout, vectors()[0], batch.controls["end"]
    longest = padded(epochs, (len(epochs) + -len(epochs) % lanes,)).reshape(-1, lanes).max(axis=1)
    return bool(_gain(layout, lanes) * epochs.sum() > lanes * longest.sum())


def _gain(layout: Layout, lanes: int) -> float:
    """Estimate the speed-up of full lanes over one run, whose vectors hold a row of items."""
    items = layout.batch_size if layout.algorithm == "sgd" else layout.columns
    if layout.algorithm == "flow" or layout.size > (LARGEST_ONLINE if items == 1 else LARGEST):
        return 0
    partial_vector = 0.3 if items % lanes else 0
    return 1 + 50 / (50 + layout.size) + partial_vector


@lru_cache(maxsize=64)
def _compiled(signature: Signature, side_by_side: bool) -> tuple[Context, Program]:
    target = Lanes(*vectors()) if side_by_side else Target(*vectors())
    context = Context(signature, target)
    write_training(context)
    return context, Program(str(context.code))


class CompiledTrainer(LoadedBatch):
    """A `Trainer` that calls compiled code for one run after another, or one vector of runs."""

    path = "compiled"

    def __init__(self, batch: Batch) -> None:
        context, self._program = _compiled(Signature.of(batch), in_lanes(batch))
        super().__init__(batch, context.run)
        self._lanes, self._scratch = context.run.lanes, HostMemory(context.scratch, 1)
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
