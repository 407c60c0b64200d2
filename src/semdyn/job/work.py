"""The work of one shard, in small steps between which it can be saved."""

import time
import traceback
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.batch import Trainer
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.train import begin, outcome_of
from semdyn.errors import last_line
from semdyn.job.batches import Batch, schedule, share_of
from semdyn.job.draw_check import DrawCheck
from semdyn.job.measuring import Trained
from semdyn.job.problems import Problems, Started
from semdyn.measures import Measure
from semdyn.planning.families import Training
from semdyn.store.block import Block, group_by_point, pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.shards import Shard, read_sidecar, verify
from semdyn.store.spill_file import SpillFile
from semdyn.store.trainings import FINAL, read_stored, stored_trainings
from semdyn.sweep.draws import Draws, nested
from semdyn.sweep.point import Point
from semdyn.sweep.versions import CORE
from semdyn.usercode import place_of

# Measuring hands back after this long, so that the job can stop or checkpoint.
MEASURING_SECONDS = 0.5
# How much of a run its training counts for; the rest is its measures.
TRAINING_SHARE = 0.9
# What all the phases that give no results count for together, so that their progress shows.
UNMEASURED_SHARE = 0.05

RunId = tuple[str, int]  # the id of a point or of a training, and a seed


def draws_ahead(device: str) -> bool:
    """Whether a thread draws the next batch while this one trains, so that a card need not wait."""
    return device != "cpu"


def _reuse_memory() -> None:
    """Have one batch's memory serve the next. Fresh pages cost a tiny run a fifth of its time.

    glibc keeps twice the largest block below 32 MiB that it has freed; see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


@dataclass(eq=False)
class _Active:
    runs: Batch
    problems: list[Problem]
    unmeasured: deque[tuple[int, Point]]  # with their rows
    trainer: Trainer | None  # unless it was trained earlier
    trained: Trained | None = None


class Work:
    """Trains and measures a manifest's runs, batch by batch.

    A run whose own table or start raises is noted in `errors`, and a measure that raises in its
    block's header; the others go on. `store` is where the manifest's sources lie. With a `share`
    of (1, 4) it takes the second quarter of each batch.
    """

    def __init__(
        self,
        manifest: Manifest,
        device: str,
        saved: Checkpoint | None = None,
        scratch: IO[bytes] | None = None,
        store: Store | None = None,
        share: tuple[int, int] = (0, 1),
    ) -> None:
        _reuse_memory()
        self.device, self._store, self._saved = device, store, saved
        self._results = SpillFile(scratch)
        earlier = saved.blocks if saved else []
        self._keep(earlier)
        self._n_runs = manifest.n_runs
        self._measured, self._measuring_seconds = 0, 0.0
        self.errors: dict[str, list[RunId]] = defaultdict(list)
        self._reported: set[str] = set()
        self._active: _Active | None = None
        self.sources = sound_sources(store, manifest)
        self._check = DrawCheck(manifest, self.sources, saved.draws if saved else {})
        self._problems = Problems(self._guard, self._check)
        self._measures: dict[str, list[Measure]] = {}
        # The final states of the present group's phases that others follow, by training and seed.
        self._finals: dict[RunId, Array] = dict(saved.finals) if saved else {}
        for line, runs in (saved.errors if saved else {}).items():
            self.errors[line] = pairs(runs)
        self._settled = {run for block in earlier for run in pairs(block.header.runs)}
        self._stored = len(self._settled)
        self._settled.update(run for runs in self.errors.values() for run in runs)

        self.paths: set[str] = set()  # of the engine, that it has trained on
        stored = stored_trainings(store, self.sources, manifest.versions) if store else {}
        whole = schedule(manifest, stored)
        groups = [[batch for batch in share_of(group, *share) if batch] for group in whole]
        self._unmeasured_batches = sum(not b[0][0].measured for group in groups for b in group)
        self._batches = deque(batch for group in groups for batch in self._left(group))
        self._unmeasured_waiting = sum(not batch[0][0].measured for batch in self._batches)
        self._ahead: Future[Started] | None = None  # the first of those, while it is being drawn

    def _left(self, group: list[Batch]) -> list[Batch]:
        """What a checkpoint leaves of a group. Phases that others follow are started again."""
        if not self._settled:
            return group
        # The batch that was training stays whole, even where some of its runs are measured.
        training = {*pairs(self._saved.training)} if self._saved else set()

        def open_(run: tuple[Training, int]) -> bool:
            return any((point.id, run[1]) not in self._settled for point in run[0].measured)

        if not any(open_(run) for batch in group for run in batch):
            return []
        left = ([r for r in b if open_(r) or r[0].children or _id(r) in training] for b in group)
        return [batch for batch in left if batch]

    @property
    def blocks(self) -> list[Block]:
        """The results so far."""
        return self._results.blocks()

    @property
    def draws(self) -> Draws:
        """The fingerprints of what they were made from."""
        return nested(self._check.seen.copy())

    @property
    def finished(self) -> bool:
        """Whether every run has its result or its error."""
        return not (self._batches or self._active)

    @property
    def progress(self) -> float:
        """Settled runs, with parts of those in training."""
        trainer = self._active and self._active.trainer
        return self._n_settled + self._under_way(trainer.progress if trainer else 0)

    def _under_way(self, share: float) -> float:
        """The parts of runs that are not settled, if the present batch has some share behind it."""
        active, progress = self._active, 0.0
        if self._unmeasured_batches:
            left: float = self._unmeasured_waiting
            left += (1 - share) if active and not active.runs[0][0].measured else 0
            progress += UNMEASURED_SHARE * (1 - left / self._unmeasured_batches)
        return progress + (TRAINING_SHARE * len(active.unmeasured) * share if active else 0)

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
        elif active.trainer and not active.trainer.finished:
            active.trainer.advance()
            self.paths.add(active.trainer.path)
        else:
            began, waiting = time.monotonic(), len(active.unmeasured)
            blocks = list(self._measure(active))
            self._measured += waiting - len(active.unmeasured)
            self._measuring_seconds += time.monotonic() - began
            self._keep(blocks)
            self._stored += sum(len(seeds) for block in blocks for _, seeds in block.header.runs)
            if not active.unmeasured:
                self._problems.forget_models()
                self._active = None
                if not (self._batches and self._batches[0][0][0].point.previous):
                    self._finals, self._problems.states = {}, {}

    def checkpoint(self, seconds: float) -> Checkpoint:
        """All that a later `Work` needs to go on from here."""
        errors = {line: group_by_point(runs) for line, runs in list(self.errors.items())}
        now = Checkpoint(self.blocks, errors, [], {}, seconds, self.progress, dict(self._finals))
        now = replace(now, draws=self.draws)
        if (active := self._active) and active.trainer:
            training = group_by_point(map(_id, active.runs))
            return replace(now, training=training, state=active.trainer.save())
        if saved := self._saved:  # its state has not been taken up yet
            progress = max(saved.progress, now.progress)
            return replace(now, training=saved.training, state=saved.state, progress=progress)
        return now

    def _begin(self) -> _Active | None:
        batch, ahead, self._ahead = self._batches.popleft(), self._ahead, None
        self._unmeasured_waiting -= not batch[0][0].measured
        runs, problems = ahead.result() if ahead else self._problems.of(batch)
        if self._batches and draws_ahead(self.device) and not self._batches[0][0][0].point.previous:
            pool = ThreadPoolExecutor(1)
            self._ahead = pool.submit(self._problems.of, self._batches[0])
            pool.shutdown(wait=False)
        if not runs:
            return None
        rows = deque(
            (row, point)
            for row, (training, seed) in enumerate(runs)
            for point in training.measured
            if (point.id, seed) not in self._settled
        )
        ids = list(map(_id, runs))
        if runs[0][0].stored or (not rows and self._finals.keys() >= {*ids}):
            return _Active(runs, problems, rows, None)
        return _Active(runs, problems, rows, self._trainer(problems, ids, runs[0][0].keeps_states))

    def _trainer(self, problems: Sequence[Problem], runs: list[RunId], states: bool) -> Trainer:
        trainer = begin(problems, self.device, states)
        saved, self._saved = self._saved, None
        if saved and pairs(saved.training) == runs:
            trainer.restore(saved.state)
        return trainer

    def _keep(self, blocks: Iterable[Block]) -> None:
        self._results.add(blocks)

    def _conclude(self, active: _Active) -> Trained | None:
        """Take a batch's core measures if it has any to take, and hand on its final states."""
        runs, problems, trained = active.runs, active.problems, None
        models = [self._problems.model(training.point) for training, _ in runs]
        if active.trainer:
            outcome = outcome_of(problems, active.trainer)
            finals, diverged = outcome.final, outcome.diverged
            trained = Trained.of(models, problems, outcome) if active.unmeasured else None
        elif self._store and (sources := [(t.stored, seed) for t, seed in runs if t.stored]):
            block = read_stored(self._store, sources, everything=bool(active.unmeasured))
            finals = block.values.get(FINAL, np.empty((len(runs), problems[0].layout.state_size)))
            diverged = np.isin(range(len(runs)), block.header.diverged)
            trained = Trained.stored(models, problems, block) if active.unmeasured else None
            if trained and CORE in sources[0][0].outdated_measures:
                trained = trained.with_core_again()
        else:
            finals, diverged = np.array([self._finals[_id(r)] for r in runs]), np.zeros(len(runs))
        for run, problem, final in zip(
            runs, problems, np.where(diverged[:, None], np.nan, finals), strict=True
        ):
            if run[0].children:
                self._finals[_id(run)] = final
                self._problems.hand_on(run[0].point, run[1], problem.end(final))
        return trained

    def _measure(self, active: _Active) -> Iterator[Block]:
        if not (trained := active.trained or self._conclude(active)):
            return
        active.trained, deadline = trained, time.monotonic() + MEASURING_SECONDS
        plain = defaultdict(list)
        while active.unmeasured:
            row, point = active.unmeasured.popleft()
            training = active.runs[row][0]
            if point.id not in self._measures:
                self._measures[point.id] = point.build_measures(trained.models[row])
            if not (measures := self._measures[point.id]) or trained.outcome.diverged[row]:
                plain["none" if training.stored else point.keep].append((row, point))
                continue
            yield trained.extended(row, point, measures, training.stored, self._check, self._report)
            if time.monotonic() >= deadline:
                break
        yield from (trained.plain(runs, keep) for keep, runs in plain.items())

    @contextmanager
    def _guard(self, training: Training, seed: int) -> Iterator[None]:
        """An exception fails the seed of a training's points, and of all that follow it."""
        try:
            yield
        except MemoryError:  # the job's fault and not the run's: a retry gets more
            raise
        except (Exception, SystemExit) as error:
            line = self._report(error, f"Point {training.point.id}", seed)
            runs = [(point.id, seed) for later in training.tree() for point in later.measured]
            self.errors[line] += [run for run in runs if run not in self._settled]

    def _report(self, error: BaseException, what: str, seed: int) -> str:
        """An exception's last line. Its traceback is printed the first time."""
        line = last_line(error) + place_of(error)
        if line not in self._reported:
            self._reported.add(line)
            trace = "".join(traceback.format_exception(error))
            print(f"{what}, seed {seed} failed:\n{trace}", flush=True)
        return line


def _id(run: tuple[Training, int]) -> RunId:
    return run[0].point.training_id, run[1]


def sound_sources(store: Store | None, manifest: Manifest) -> list[Shard]:
    """The manifest's sources. What one that is damaged held is simply trained again."""
    shards = []
    for name in manifest.sources or []:
        assert store, "a manifest with sources needs their store"
        with suppress(DamagedError, FileNotFoundError):
            shard = read_sidecar(store, name)
            verify(store, name, shard.sha256)
            shards.append(shard)
    return shards
