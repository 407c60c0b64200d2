"""The work of one shard, in small steps between which it can be saved."""

import time
import traceback
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO

from semdyn.backends import Trainer
from semdyn.data import Model
from semdyn.errors import last_line
from semdyn.job.measuring import Trained
from semdyn.measures import Measure
from semdyn.planning.cutting import batch_kind
from semdyn.store.block import Block, group_by_point, pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.manifest import Manifest
from semdyn.store.spill_file import SpillFile
from semdyn.sweep.point import Point
from semdyn.training.phase import Phase
from semdyn.training.problem import Problem, start_runs
from semdyn.training.task import Task
from semdyn.training.train import begin, outcome_of

PointRuns = list[tuple[Point, int]]
Started = tuple[PointRuns, list[Problem]]
# Measuring hands back after this long, so that the job can stop or checkpoint.
MEASURING_SECONDS = 0.5
# How much of a run its training counts for; the rest is its measures.
TRAINING_SHARE = 0.9


def draws_ahead(device: str) -> bool:
    """Whether a thread draws the next batch while this one trains, so that a card need not wait."""
    return device != "cpu"


@dataclass(eq=False)
class _Active:
    runs: PointRuns
    problems: list[Problem]
    trainer: Trainer
    unmeasured: deque[int]  # rows
    trained: Trained | None = None


class Work:
    """Trains and measures a manifest's runs, batch by batch.

    A run whose own table or measure raises is noted in `errors`; the others go on.
    """

    def __init__(
        self,
        manifest: Manifest,
        device: str,
        saved: Checkpoint | None = None,
        scratch: IO[bytes] | None = None,
    ) -> None:
        self.device = device
        self._results = SpillFile(scratch)
        self._results.add(saved.blocks if saved else [])
        self._n_runs = manifest.n_runs
        self._measured, self._measuring_seconds = 0, 0.0
        self.errors: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._saved = saved
        self._active: _Active | None = None
        self._models: dict[str, Model] = {}
        self._measures: dict[str, list[Measure]] = {}
        self._tasks: dict[tuple[str, int], Task] = {}
        for line, runs in (saved.errors if saved else {}).items():
            print(f"An earlier job failed in {len(pairs(runs))} runs; see its log. {line}")
            self.errors[line] = pairs(runs)
        self._settled = {run for block in self.blocks for run in pairs(block.header.runs)}
        self._stored = len(self._settled)
        self._settled.update(run for runs in self.errors.values() for run in runs)
        # The batch that was training stays whole, even where some of its runs are measured.
        gone = self._settled - {*pairs(saved.training if saved else [])}
        left = ([r for r in batch if (r[0].id, r[1]) not in gone] for batch in _batches(manifest))
        self._batches = deque(batch for batch in left if batch)
        self._ahead: Future[Started] | None = None  # the first of those, while it is being drawn

    @property
    def blocks(self) -> list[Block]:
        """The results so far."""
        return self._results.blocks()

    @property
    def finished(self) -> bool:
        """Whether every run has its result or its error."""
        return not (self._batches or self._active)

    @property
    def progress(self) -> float:
        """Settled runs, with parts of those in training."""
        if not (active := self._active):
            return self._n_settled
        return self._n_settled + TRAINING_SHARE * len(active.unmeasured) * active.trainer.progress

    @property
    def unmeasured(self) -> int:
        """Runs that have neither a result nor an error."""
        return self._n_runs - self._n_settled

    @property
    def pace(self) -> float:
        """Seconds that a run's measures have taken. No plan knows that of a user's own."""
        return self._measuring_seconds / max(self._measured, 1)

    @property
    def _n_settled(self) -> int:
        return self._stored + sum(map(len, list(self.errors.values())))

    def step(self) -> None:
        """Draw the next batch, or train the present one a little, or measure some of it."""
        if (active := self._active) is None:
            self._active = self._begin()
        elif not active.trainer.finished:
            active.trainer.advance()
        else:
            began, waiting = time.monotonic(), len(active.unmeasured)
            blocks = list(self._measure(active))
            self._measured += waiting - len(active.unmeasured)
            self._measuring_seconds += time.monotonic() - began
            self._results.add(blocks)
            self._stored += sum(len(seeds) for block in blocks for _, seeds in block.header.runs)
            if not active.unmeasured:
                # A batch's models can be large, and later batches mostly have others.
                self._models = dict(list(self._models.items())[-1:])
                self._active = None

    def checkpoint(self, seconds: float) -> Checkpoint:
        """All that a later `Work` needs to go on from here."""
        errors = {line: group_by_point(runs) for line, runs in list(self.errors.items())}
        if active := self._active:
            training, state = group_by_point(_ids(active.runs)), active.trainer.save()
            return Checkpoint(self.blocks, errors, training, state, seconds, self.progress)
        if saved := self._saved:  # its state has not been taken up yet
            return replace(saved, blocks=self.blocks, errors=errors, seconds=seconds)
        return Checkpoint(self.blocks, errors, [], {}, seconds, self.progress)

    def _begin(self) -> _Active | None:
        batch, ahead, self._ahead = self._batches.popleft(), self._ahead, None
        runs, problems = ahead.result() if ahead else self._draw(batch)
        if self._batches and draws_ahead(self.device):
            pool = ThreadPoolExecutor(1)
            self._ahead = pool.submit(self._draw, self._batches[0])
            pool.shutdown(wait=False)
        if not runs:
            return None
        trainer = begin(problems, self.device, runs[0][0].keeps_states)
        saved, self._saved = self._saved, None
        if saved and pairs(saved.training) == _ids(runs):
            trainer.restore(saved.state)
        rows = deque(row for row, run in enumerate(_ids(runs)) if run not in self._settled)
        return _Active(runs, problems, trainer, rows)

    def _draw(self, batch: PointRuns) -> Started:
        earlier, self._tasks = self._tasks, {}
        runs, starts = [], []
        for point, seed in batch:
            table = (point.data_id, point.table_seed(seed))
            if table not in self._tasks:
                with self._guard(point, seed):
                    self._tasks[table] = earlier.get(table) or _task(self._model(point), table[1])
                    earlier = {}  # runs are sorted by table, so only the first can recur
            if table in self._tasks:
                runs.append((point, seed))
                starts.append((Phase(self._tasks[table], point.settings), seed))
        self._tasks = dict(list(self._tasks.items())[-1:])
        return self._start(runs, starts)

    def _start(self, runs: PointRuns, starts: Sequence[tuple[Phase, int]]) -> Started:
        """All together, which is quick; if that fails, one by one to find the runs at fault."""
        with suppress(ArithmeticError, ValueError):
            return runs, start_runs(starts)
        started, problems = [], []
        for run, arguments in zip(runs, starts, strict=True):
            with self._guard(*run):
                problems += start_runs([arguments])
                started.append(run)
        return started, problems

    def _model(self, point: Point) -> Model:
        if (model := self._models.get(point.data_id)) is None:
            model = self._models[point.data_id] = point.build_model()
        return model

    def _measure(self, active: _Active) -> Iterator[Block]:
        if active.trained is None:
            models = [self._model(point) for point, _ in active.runs]
            outcome = outcome_of(active.problems, active.trainer)
            active.trained = Trained(_ids(active.runs), models, active.problems, outcome)
        trained, plain = active.trained, []
        deadline = time.monotonic() + MEASURING_SECONDS
        while active.unmeasured:
            row = active.unmeasured.popleft()
            point, seed = active.runs[row]
            if point.id not in self._measures:
                self._measures[point.id] = point.build_measures(trained.models[row])
            if not (measures := self._measures[point.id]) or trained.outcome.diverged[row]:
                plain.append(row)
                continue
            block = None
            with self._guard(point, seed):
                block = trained.extended(row, measures)
            if block:
                yield block
            if time.monotonic() >= deadline:
                break
        if plain:
            yield trained.plain(plain)

    @contextmanager
    def _guard(self, point: Point, seed: int) -> Iterator[None]:
        try:
            yield
        except MemoryError:  # the job's fault and not the run's: a retry gets more
            raise
        except (Exception, SystemExit) as error:
            line = last_line(error)
            if line not in self.errors:
                print(
                    f"Point {point.id}, seed {seed} failed:\n{traceback.format_exc()}", flush=True
                )
            self.errors[line].append((point.id, seed))


def _ids(runs: PointRuns) -> list[tuple[str, int]]:
    return [(point.id, seed) for point, seed in runs]


def _batches(manifest: Manifest) -> Iterator[PointRuns]:
    """Runs of one kind, with those on one table together, in batches of about equal size."""
    kinds: dict[tuple[int, object], PointRuns] = defaultdict(list)
    for point, (_, seeds), size in zip(
        manifest.points, manifest.runs, manifest.batch_sizes, strict=True
    ):
        kinds[size, batch_kind(point)] += [(point, seed) for seed in seeds]
    for (size, _), runs in kinds.items():
        runs.sort(key=lambda run: (run[0].data_id, run[0].table_seed(run[1])))
        count = -(-len(runs) // size)
        for index in range(count):
            yield runs[index * len(runs) // count : (index + 1) * len(runs) // count]


def _task(model: Model, seed: int) -> Task:
    table = model.table(seed)
    planned = (*model.shape, model.n_inputs)
    drawn = (*table.values.shape, None if table.inputs is None else table.inputs.shape[1])
    if drawn != planned:
        raise ValueError(
            f"seed {seed} gives (items, features, inputs) = {drawn}, where the plan has {planned}. "
            "A table's shape must not depend on the seed."
        )
    task = Task(table)
    _ = task.form  # the SVD, here where a failure costs only this table's runs
    return task
