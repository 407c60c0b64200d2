"""Draws the tables and the starting states of a job's batches."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from semdyn.data.model import Model, table_of
from semdyn.data.user_model import UserModel
from semdyn.engine.training.phase import Phase, architecture_of
from semdyn.engine.training.problem import Problem, State, continue_run, start_runs
from semdyn.engine.training.task import Task
from semdyn.job.batches import BatchRuns
from semdyn.job.draw_check import DrawCheck
from semdyn.planning.families import Training
from semdyn.seeding import Stream, generators
from semdyn.sweep.point import Point

# A context that turns an exception into the failure of one run, given by its training and seed.
Guard = Callable[[Training, int], AbstractContextManager[None]]
Generators = dict[tuple[str, int], np.random.Generator]  # of tables, by `data_id` and seed
Started = tuple[BatchRuns, list[Problem]]


class Problems:
    """Builds each batch's problems, leaving out runs whose table or start raises or changed."""

    def __init__(self, guard: Guard, check: DrawCheck) -> None:
        self._guard, self._check = guard, check
        self._models: dict[str, Model] = {}
        self._tasks: dict[tuple[str, int, str], Task] = {}  # by data, seed and module
        # The final states of earlier phases, by the id of the training and the seed.
        self.states: dict[tuple[str, int], State] = {}

    def model(self, point: Point) -> Model:
        """Return a point's data model, building it only once."""
        model = self._models.get(point.data_id)
        if model is None:
            model = self._models[point.data_id] = point.build_model()
        return model

    def forget_models(self) -> None:
        """Drop all models but the last. They can be large, and later batches seldom need them."""
        self._models = dict(list(self._models.items())[-1:])

    def hand_on(self, point: Point, seed: int, state: State) -> None:
        """Keep a phase's final state for the phases after it, and drop the one two phases back.

        A group's phases are trained level by level, so all that needed the dropped state have
        begun.
        """
        self.states[point.training_id, seed] = state
        if point.previous and point.previous.previous:
            self.states.pop((point.previous.previous.training_id, seed), None)

    def of(self, batch: BatchRuns) -> Started:
        """Return the runs of a batch that can begin, and their problems."""
        # Runs are sorted by table, so only the last of one batch can recur in the next.
        self._tasks = dict(list(self._tasks.items())[-1:])
        runs, phases, problems, rngs = [], [], [], _generators(batch)
        starts = {training: training.point.build_start() for training, _ in batch}
        shared: dict[tuple[Training, int], Phase] = {}  # first phases, by training and table seed
        for training, seed in batch:
            point = training.point
            state = None
            if point.previous:
                state = self.states.get((point.previous.training_id, seed))
                if not state:  # the phase before has failed, and with it all that follow
                    continue
            table = training, point.table_seed(seed)
            phase = None if state else shared.get(table)
            if not phase:
                with self._guard(training, seed):
                    if state and point.same_task:
                        task = state.basis.task
                    else:
                        task = self._task(point, seed, rngs)
                    made = Phase(task, point.settings, starts[training])
                    if state:
                        _ = task.form  # take its SVDs here, where a failure costs only this run
                        problems.append(continue_run(state, made, point.layout))
                    phase = shared[table] = made
            if phase:
                runs.append((training, seed))
                phases.append((phase, seed))
        if not problems:  # a batch of first phases
            runs, problems = self._start_runs(runs, phases)
        faults = self._check.faults(runs, problems, starts, self.model)
        for row, error in faults.items():
            with self._guard(*runs[row]):
                raise error
        if faults:
            sound = [row for row in range(len(runs)) if row not in faults]
            return [runs[row] for row in sound], [problems[row] for row in sound]
        return runs, problems

    def _start_runs(self, runs: BatchRuns, phases: Sequence[tuple[Phase, int]]) -> Started:
        """Start all runs at once, which is quick, or else one by one to find those that raise."""
        if not any(phase.own_start for phase, _ in phases):
            with suppress(Exception, SystemExit):  # a module's constructor may raise anything
                return runs, start_runs(phases)
        started, problems = [], []
        for run, phase in zip(runs, phases, strict=True):
            with self._guard(*run):
                problems += start_runs([phase])
                started.append(run)
        return started, problems

    def _task(self, point: Point, seed: int, rngs: Generators) -> Task:
        key = point.data_id, point.table_seed(seed), point.settings.network.module
        if key not in self._tasks:
            model, rng = self.model(point), rngs.pop(key[:2], None)
            table = table_of(model, key[1], rng) if rng else model.table(key[1])
            task = architecture_of(point.settings).task(table)
            if task.shape != point.task_shape:
                raise ValueError(
                    f"seed {key[1]} gives {task.shape}, where the plan has {point.task_shape}. "
                    "A table's shape must not depend on the seed."
                )
            self._tasks[key] = task
        return self._tasks[key]


def _generators(batch: BatchRuns) -> Generators:
    """Seed the generators of a batch's built-in tables together.

    A user's model is left out, because it needs a generator that NumPy itself has seeded.
    """
    points = ((training.point, seed) for training, seed in batch)
    keys = {
        (point.data_id, point.table_seed(seed))
        for point, seed in points
        if not point.same_task and point.data.name != UserModel.name
    }
    return dict(zip(keys, generators([seed for _, seed in keys], Stream.TABLE), strict=True))
