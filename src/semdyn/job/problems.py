"""The problems of a job's batches: their tables, and the states that their runs begin in."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from semdyn.arrays import Stream
from semdyn.data.model import Model, table_of
from semdyn.data.user_model import UserModel
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import Problem, State, continue_run, start_runs
from semdyn.engine.training.task import Task
from semdyn.job.batches import Batch
from semdyn.job.draw_check import DrawCheck
from semdyn.planning.families import Training
from semdyn.seeding import generators
from semdyn.sweep.point import Point

# A context in which an exception costs only one run of a training.
Guard = Callable[[Training, int], AbstractContextManager[None]]
Generators = dict[tuple[str, int], np.random.Generator]  # of tables, by `data_id` and seed
Started = tuple[Batch, list[Problem]]


class Problems:
    """Makes each batch's problems. A run whose table or start raises or has changed is left out."""

    def __init__(self, guard: Guard, check: DrawCheck) -> None:
        self._guard, self._check = guard, check
        self._models: dict[str, Model] = {}
        self._tasks: dict[tuple[str, int], Task] = {}
        # What the phases so far have left, by the id of the training and the seed.
        self.states: dict[tuple[str, int], State] = {}

    def model(self, point: Point) -> Model:
        """A point's model."""
        if (model := self._models.get(point.data_id)) is None:
            model = self._models[point.data_id] = point.build_model()
        return model

    def forget_models(self) -> None:
        """Drop all but the last. They can be large, and later batches mostly have others."""
        self._models = dict(list(self._models.items())[-1:])

    def hand_on(self, point: Point, seed: int, state: State) -> None:
        """Keep the state that a phase has left, and drop the one from two phases before.

        A group's phases are taken in order, so all that begin in that state have begun.
        """
        self.states[point.training_id, seed] = state
        if point.previous and point.previous.previous:
            self.states.pop((point.previous.previous.training_id, seed), None)

    def of(self, batch: Batch) -> Started:
        """The runs of a batch that can begin, and their problems."""
        # Runs are sorted by table, so only the last of one batch can recur in the next.
        self._tasks = dict(list(self._tasks.items())[-1:])
        runs, phases, problems, rngs = [], [], [], _generators(batch)
        starts = {training: training.point.build_start() for training, _ in batch}
        firsts: dict[tuple[Training, int], Phase] = {}  # which the seeds on one table share
        for training, seed in batch:
            point = training.point
            state = point.previous and self.states.get((point.previous.training_id, seed))
            if point.previous and not state:  # it has failed, and with it all that follow
                continue
            table = training, point.table_seed(seed)
            if not (phase := None if state else firsts.get(table)):
                with self._guard(training, seed):
                    same = state and point.same_task and state.basis.task
                    task = same or self._task(point, seed, rngs)
                    made = Phase(task, point.settings, starts[training])
                    if state:
                        _ = task.form  # its SVDs, here where a failure costs only this run
                        problems.append(continue_run(state, made, point.layout))
                    phase = firsts[table] = made
            if phase:
                runs.append((training, seed))
                phases.append((phase, seed))
        if not problems:
            runs, problems = self._start(runs, phases)
        faults = self._check.faults(runs, problems, starts, self.model)
        for row, error in faults.items():
            with self._guard(*runs[row]):
                raise error
        if faults:
            sound = [row for row in range(len(runs)) if row not in faults]
            return [runs[row] for row in sound], [problems[row] for row in sound]
        return runs, problems

    def _start(self, runs: Batch, phases: Sequence[tuple[Phase, int]]) -> Started:
        """All together, which is quick; if that fails, one by one to find the runs at fault."""
        if not any(phase.own_start for phase, _ in phases):
            with suppress(ArithmeticError, ValueError):
                return runs, start_runs(phases)
        started, problems = [], []
        for run, phase in zip(runs, phases, strict=True):
            with self._guard(*run):
                problems += start_runs([phase])
                started.append(run)
        return started, problems

    def _task(self, point: Point, seed: int, rngs: Generators) -> Task:
        key = point.data_id, point.table_seed(seed)
        if key not in self._tasks:
            model, rng = self.model(point), rngs.pop(key, None)
            task = Task(table_of(model, key[1], rng) if rng else model.table(key[1]))
            if task.shape != point.task_shape:
                raise ValueError(
                    f"seed {key[1]} gives {task.shape}, where the plan has {point.task_shape}. "
                    "A table's shape must not depend on the seed."
                )
            self._tasks[key] = task
        return self._tasks[key]


def _generators(batch: Batch) -> Generators:
    """The generators of a batch's tables. A user's model needs one that NumPy has seeded."""
    points = ((training.point, seed) for training, seed in batch)
    keys = {
        (point.data_id, point.table_seed(seed))
        for point, seed in points
        if not point.same_task and point.data.name != UserModel.name
    }
    return dict(zip(keys, generators([seed for _, seed in keys], Stream.TABLE), strict=True))
