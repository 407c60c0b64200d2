"""A batch of runs on the compiled path. They train one after another, each within the cache."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from semdyn.arrays import Array
from semdyn.engine import constants
from semdyn.engine.compiled.descent import Descent
from semdyn.engine.compiled.frame import Frame
from semdyn.engine.compiled.machine import ENTRY, Program
from semdyn.engine.compiled.recorder import Recorder
from semdyn.engine.layout import Layout
from semdyn.engine.problem import Problem

# Multiplications between two chances to save: a few tenths of a second.
FUEL = 2e9
RECORD = ("strength", "loss", "crossing", "states")


@lru_cache(maxsize=64)
def _compiled(
    layout: Layout, watched: int, shapes: tuple[tuple[str, tuple[int, ...]], ...], keep_states: bool
) -> tuple[Frame, Program]:
    frame = Frame(layout, watched, dict(shapes))
    recorder = Recorder(frame, keep_states)
    if layout.algorithm == "flow":
        from semdyn.engine.compiled.flow import Flow  # SciPy's integrators are slow to load

        frame.code.routine(Flow(frame, recorder).write, name=ENTRY)
    else:
        frame.code.routine(Descent(frame, recorder).write, name=ENTRY)
    return frame, Program(frame.code)


class CompiledBatch:
    """No run's numbers depend on where the calls that train it begin and end."""

    def __init__(self, problems: Sequence[Problem], keep_states: bool) -> None:
        self.problems = problems
        self.burnt = 0.0  # fuel so far
        layout, watched = problems[0].layout, constants.watched(problems)
        state = np.stack([problem.state for problem in problems])
        given = constants.of_networks(problems, watched) | _terms(problems, watched, state)
        shapes = tuple((name, part.shape[1:]) for name, part in given.items())
        frame, self._program = _compiled(layout, watched, shapes, keep_states)
        self._memory, self._runs = frame.run.allocate(len(problems))
        self._room, self._scratch = frame.scratch.allocate(1)
        self._changing = [name for name in self._runs if name not in given]
        start = {"state": state} | {name: np.nan for name in RECORD if name in self._runs}
        if layout.algorithm == "flow":
            start["step"] = constants.first_steps(problems)
        for name, part in (given | start).items():
            self._runs[name][...] = part

    @property
    def finished(self) -> bool:
        """Whether every run has reached its end."""
        return bool(self._runs["ended"].all())

    @property
    def progress(self) -> float:
        """The share of the batch's training time that lies behind it."""
        runs = self._runs
        return float(np.maximum(runs["ended"], runs["clock"] / runs["end"]).mean())

    def advance(self) -> None:
        """Train until the fuel is spent."""
        ended, fuel = self._runs["ended"], self._scratch["fuel"]
        first, stride = self._memory.ctypes.data, self._memory.strides[0]
        scratch, orders = self._room.ctypes.data, self._scratch.get("orders")
        fuel[0] = FUEL
        for row in np.flatnonzero(ended == 0).tolist():
            while fuel[0] > 0 and not ended[row]:
                if orders is not None:
                    self._shuffle(row, orders[0])
                self._program.call(first + row * stride, scratch)
        self.burnt += FUEL - fuel[0]

    def _shuffle(self, row: int, orders: Array) -> None:
        done = int(self._runs["clock"][row])
        epochs = min(len(orders), int(self._runs["end"][row]) - done)
        orders[:epochs] = constants.orders(self.problems[row].seed, done, epochs, orders.shape[1])

    def save(self) -> dict[str, Array]:
        """All that changes in training."""
        return {f"compiled.{name}": self._runs[name].copy() for name in self._changing}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Take up what `save` gave, if this path gave it."""
        if set(saved) == {f"compiled.{name}" for name in self._changing}:
            for name in self._changing:
                self._runs[name][...] = saved[f"compiled.{name}"]

    def record(self) -> dict[str, Array]:
        """What was recorded, by the stepper's clock."""
        runs = self._runs
        record = {name: runs[name] for name in (*RECORD, "state") if name in runs}
        return record | {"diverged": runs["diverged"] > 0}


def _terms(problems: Sequence[Problem], watched: int, state: Array) -> dict[str, Array]:
    """What each run's stepper and recorder need to know."""
    layout, schedules = problems[0].layout, constants.schedules(problems)
    terms = {
        "end": schedules[:, -1],
        "schedule": np.pad(schedules, ((0, 0), (0, 1)), constant_values=np.inf),
        "levels": constants.levels(problems),
    }
    if any(start < layout.modes for p in problems for start, _ in p.task.modes.ties):
        terms["ties"] = np.zeros((len(problems), watched))  # each block's size, at its first mode
        for sizes, problem in zip(terms["ties"], problems, strict=True):
            for start, stop in problem.task.modes.ties:
                if start < layout.modes:
                    sizes[start] = stop - start
    if layout.algorithm == "flow":
        layers = problems[0].split(np.abs(state))[: layout.depth]
        terms["floor"] = np.stack([layer.max((1, 2)) for layer in layers], axis=1)
        terms["rtol"] = np.array([problem.settings.train.rtol for problem in problems])
    else:
        terms["tick"] = np.array([problem.settings.tick for problem in problems])
        terms["energy"] = np.array([problem.task.energy for problem in problems])
    return terms
