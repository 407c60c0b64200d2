"""A layout's whole program for any target, and the memory of a batch that it trains."""

from collections.abc import Callable, Mapping

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.batch import Batch
from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.descent import CompiledDescent
from semdyn.engine.compiler.jit import ENTRY
from semdyn.engine.compiler.memory import HostMemory, Memory
from semdyn.engine.compiler.value import INTEGER, Value


def write_training(kernel: Context) -> Callable[..., Value]:
    """Write the routine `ENTRY`: it takes at most so many epochs or steps, and returns how many."""
    if kernel.layout.algorithm != "flow":
        return kernel.code.routine(CompiledDescent(kernel).write, INTEGER, name=ENTRY)
    from semdyn.engine.compiler.flow import CompiledFlow  # SciPy's tableau is slow to load

    return kernel.code.routine(CompiledFlow(kernel).write, INTEGER, name=ENTRY)


def step_effort(batch: Batch) -> float:
    """The time of an epoch, or of a step of the flow, counted in multiplications."""
    layout = batch.layout
    look = batch.watched**2 * (layout.widths[-2] + 20 * batch.watched * ("ties" in batch.controls))
    passes = 15 if layout.algorithm == "flow" else max(batch.most_shown / layout.n_items, 1)
    return layout.effort * passes + look


class LoadedBatch:
    """A batch in the memory that its program works on: all of a `Trainer` but `advance`."""

    path: str

    def __init__(self, batch: Batch, memory: Memory) -> None:
        self.batch, self._runs = batch, HostMemory(memory, len(batch.state))
        given = {**batch.constants, **batch.controls}
        self._changing = {
            f"{self.path}.{name}": name for name in memory.fields if name not in given
        }
        start: dict[str, Array | float] = dict.fromkeys(batch.recorded, np.nan)
        start |= {"stream": batch.streams} if batch.streams.size else {}
        for name, part in (given | start | {"state": batch.state}).items():
            self._runs[name] = part
        self._runs["ended"] = 1.0  # in the lanes that no run fills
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
