"""A batch on the compiled back end. Its runs train one after another, each within the cache."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from semdyn.arrays import Array
from semdyn.backends.batch import Batch
from semdyn.backends.compiled.descent import CompiledDescent
from semdyn.backends.compiled.jit import ENTRY, Program
from semdyn.backends.compiled.kernel import Kernel
from semdyn.dynamics.layout import Layout

# Multiplications between two chances to save: a few tenths of a second.
BUDGET = 2e9


@lru_cache(maxsize=64)
def _compiled(
    layout: Layout, watched: int, shapes: tuple[tuple[str, tuple[int, ...]], ...]
) -> tuple[Kernel, Program]:
    kernel = Kernel(layout, watched, dict(shapes))
    if layout.algorithm == "flow":
        from semdyn.backends.compiled.flow import CompiledFlow  # SciPy's tableau is slow to load

        kernel.code.routine(CompiledFlow(kernel).write, name=ENTRY)
    else:
        kernel.code.routine(CompiledDescent(kernel).write, name=ENTRY)
    return kernel, Program(kernel.code)


class CompiledTrainer:
    """A `Trainer` that calls a layout's machine code for one run at a time."""

    path = "compiled"

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.spent = 0.0  # multiplications so far
        given = {**batch.constants, **batch.controls}
        shapes = {name: part.shape[1:] for name, part in given.items()} | batch.recorded
        kernel, self._program = _compiled(batch.layout, batch.watched, tuple(shapes.items()))
        self._memory, self._runs = kernel.run.allocate(len(batch.state))
        self._room, self._scratch = kernel.scratch.allocate(1)
        self._changing = {f"compiled.{n}": part for n, part in self._runs.items() if n not in given}
        start = {"state": batch.state} | dict.fromkeys(batch.recorded, np.array(np.nan))
        for name, part in (given | start).items():
            self._runs[name][...] = part

    @property
    def finished(self) -> bool:
        return bool(self._runs["ended"].all())

    @property
    def progress(self) -> float:
        runs = self._runs
        shares = runs["clock"] / np.where(runs["end"] > 0, runs["end"], 1)
        return float(np.maximum(runs["ended"], shares).mean())

    def advance(self) -> None:
        ended, budget = self._runs["ended"], self._scratch["budget"]
        first, stride = self._memory.ctypes.data, self._memory.strides[0]
        scratch, orders = self._room.ctypes.data, self._scratch.get("orders")
        budget[0] = BUDGET
        for row in np.flatnonzero(ended == 0).tolist():
            while budget[0] > 0 and not ended[row]:
                if orders is not None:
                    done = int(self._runs["clock"][row])
                    epochs = min(orders.shape[1], int(self._runs["end"][row]) - done)
                    orders[0, :epochs] = self.batch.orders(row, done, epochs)
                self._program.call(first + row * stride, scratch)
        self.spent += BUDGET - budget[0]

    def save(self) -> dict[str, Array]:
        return {key: part.copy() for key, part in self._changing.items()}

    def restore(self, saved: Mapping[str, Array]) -> None:
        if saved.keys() == self._changing.keys():
            for key, part in self._changing.items():
                part[...] = saved[key]

    def record(self) -> dict[str, Array]:
        record = {name: self._runs[name] for name in (*self.batch.recorded, "state")}
        return record | {"diverged": self._runs["diverged"] > 0}
