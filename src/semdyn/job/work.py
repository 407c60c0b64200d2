"""Works through a manifest in memory, in small steps between which it can be saved."""

import traceback
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from semdyn.data import Model
from semdyn.engine.modes import Task
from semdyn.engine.outcome import Outcome
from semdyn.engine.problem import Problem, pose_all
from semdyn.engine.settings import Settings
from semdyn.engine.training import Training
from semdyn.measures import Measure, Run, core
from semdyn.planning.cutting import batch_kind
from semdyn.store.block import Block, Header, merge, pairs, stretches
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.manifest import Manifest
from semdyn.sweep.point import Inputs, Point

Batch = list[tuple[Point, int]]
Posed = tuple[Batch, list[Problem]]


def draws_ahead(device: str) -> bool:
    """Whether a thread draws the next batch while this one trains, so that a card need not wait."""
    return device != "cpu"


@dataclass(frozen=True, eq=False)
class _Active:
    runs: Batch
    training: Training


class Work:
    """A run whose own table or measure raises is noted in `errors`; the others go on."""

    def __init__(
        self, manifest: Manifest, inputs: Inputs, device: str, saved: Checkpoint | None = None
    ) -> None:
        self.device = device
        self.blocks = list(saved.blocks) if saved else []
        self.errors: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._saved = saved
        self._active: _Active | None = None
        self._models: dict[str, Model] = {}
        self._measures: dict[str, list[Measure]] = {}
        self._tasks: dict[tuple[str, int], Task] = {}
        done = {run for block in self.blocks for run in pairs(block.header.runs)}
        self._done = len(done)
        left = (
            [r for r in batch if (r[0].id, r[1]) not in done]
            for batch in _batches(manifest, inputs)
        )
        self._batches = deque(batch for batch in left if batch)
        self._ahead: Future[Posed] | None = None  # the first of those, while it is being drawn

    @property
    def finished(self) -> bool:
        """Whether every run has its result or its error."""
        return not (self._batches or self._active)

    @property
    def progress(self) -> float:
        """Finished runs, with parts of those in training."""
        active = self._active
        return self._done + (len(active.runs) * active.training.progress if active else 0)

    def step(self) -> None:
        """Draw the next batch, or train the present one a little, or measure it."""
        if self._active is None:
            self._active = self._begin()
        elif not self._active.training.finished:
            self._active.training.advance()
        else:
            runs, training = self._active.runs, self._active.training
            self.blocks += self._measure(runs, training.problems, training.outcome())
            self._done += len(runs)
            self._active = None

    def checkpoint(self, seconds: float) -> Checkpoint:
        """All that a later `Work` needs to go on from here."""
        self.blocks = merge(self.blocks)
        if active := self._active:
            return Checkpoint(
                self.blocks, stretches(_ids(active.runs)), active.training.save(), seconds
            )
        saved = self._saved  # the state that has not been taken up yet
        return Checkpoint(
            self.blocks, saved.training if saved else [], saved.state if saved else {}, seconds
        )

    def _begin(self) -> _Active | None:
        batch, ahead, self._ahead = self._batches.popleft(), self._ahead, None
        runs, problems = ahead.result() if ahead else self._draw(batch)
        if self._batches and draws_ahead(self.device):
            pool = ThreadPoolExecutor(1)
            self._ahead = pool.submit(self._draw, self._batches[0])
            pool.shutdown(wait=False)
        if not runs:
            return None
        keep_states = runs[0][0].spec["keeps_states"]
        training = Training(problems, device=self.device, keep_states=keep_states)
        if self._saved and pairs(self._saved.training) == _ids(runs):
            training.restore(self._saved.state)
            self._saved = None
        return _Active(runs, training)

    def _draw(self, batch: Batch) -> Posed:
        earlier, self._tasks = self._tasks, {}
        runs, posing = [], []
        for point, seed in batch:
            table = (point.data_id, point.table_seed(seed))
            if table not in self._tasks:
                with self._guard(point, seed):
                    self._tasks[table] = earlier.get(table) or _task(self._model(point), table[1])
                    earlier = {}  # runs are sorted by table, so only the first can recur
            if table in self._tasks:
                runs.append((point, seed))
                posing.append((self._tasks[table], point.settings, seed))
        self._tasks = dict(list(self._tasks.items())[-1:])
        return self._pose(runs, posing)

    def _pose(self, runs: Batch, posing: Sequence[tuple[Task, Settings, int]]) -> Posed:
        """All together, which is quick; if that fails, one by one to find the runs at fault."""
        with suppress(ArithmeticError, ValueError):
            return runs, pose_all(posing)
        posed, problems = [], []
        for run, arguments in zip(runs, posing, strict=True):
            with self._guard(*run):
                problems.append(Problem.pose(*arguments))
                posed.append(run)
        return posed, problems

    def _model(self, point: Point) -> Model:
        if (model := self._models.get(point.data_id)) is None:
            model = self._models[point.data_id] = point.build_model()
        return model

    def _measure(self, runs: Batch, problems: Sequence[Problem], outcome: Outcome) -> list[Block]:
        models = [self._model(point) for point, _ in runs]
        values = core.measure_batch(models, problems, outcome)
        layout = problems[0].layout
        sizes = {"mode": layout.modes, "snapshot": layout.snapshots}
        blocks, plain = [], []
        for row, (point, seed) in enumerate(runs):
            if point.id not in self._measures:
                self._measures[point.id] = point.build_measures(models[row])
            if not (measures := self._measures[point.id]) or outcome.diverged[row]:
                plain.append(row)
                continue
            with self._guard(point, seed):
                header = Header([(point.id, [seed])], [], core.VARIABLES, sizes, {})
                block = Block(header, {name: part[row : row + 1] for name, part in values.items()})
                blocks.append(
                    _extended(block, measures, Run(models[row], problems[row], outcome, row))
                )
        if plain:
            diverged = np.flatnonzero(outcome.diverged[plain]).tolist()
            ids = stretches(_ids([runs[row] for row in plain]))
            header = Header(ids, diverged, core.VARIABLES, sizes, {})
            blocks.append(Block(header, {name: part[plain] for name, part in values.items()}))
        # A batch's models can be large, and later batches mostly have others.
        self._models = {runs[-1][0].data_id: models[-1]}
        return merge(blocks)

    @contextmanager
    def _guard(self, point: Point, seed: int) -> Iterator[None]:
        try:
            yield
        except MemoryError:  # the job's fault and not the run's: a retry gets more
            raise
        except (Exception, SystemExit) as error:
            line = traceback.format_exception_only(error)[-1].strip().splitlines()[-1]
            if line not in self.errors:
                print(
                    f"Point {point.id}, seed {seed} failed:\n{traceback.format_exc()}", flush=True
                )
            self.errors[line].append((point.id, seed))


def _ids(runs: Batch) -> list[tuple[str, int]]:
    return [(point.id, seed) for point, seed in runs]


def _batches(manifest: Manifest, inputs: Inputs) -> Iterator[Batch]:
    """Runs of one kind, with those on one table together, in batches of about equal size."""
    kinds: dict[tuple[int, object], Batch] = defaultdict(list)
    for spec, (_, seeds), size in zip(
        manifest.points, manifest.runs, manifest.batch_sizes, strict=True
    ):
        point = Point(spec, inputs)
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


def _extended(block: Block, measures: Sequence[Measure], run: Run) -> Block:
    """A single run's block with further measures."""
    header = block.header
    values, variables, sizes = dict(block.values), dict(header.variables), dict(header.sizes)
    labels = {"item": run.table.item_names, "feature": run.table.feature_names}
    for measure in measures:
        labels |= measure.labels(run)
        for name, value in measure.measure(run).items():
            if name in values:
                raise ValueError(f"{measure.name} gives {name}, which another measure has given.")
            value = np.asarray(value, dtype=np.float64)
            variables[name], values[name] = measure.describe(name, value), value[None]
            for dim, size in zip(variables[name].dims, value.shape, strict=True):
                if sizes.setdefault(dim, size) != size or not size:
                    raise ValueError(
                        f"{name} has length {size} along {dim}, not {sizes[dim] or 1}."
                    )
    named = {dim: names for dim, names in labels.items() if names and dim in sizes}
    return Block(Header(header.runs, [], variables, sizes, named), values)
