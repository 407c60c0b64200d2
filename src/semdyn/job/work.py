"""The work of one shard, in small steps between which it can be checkpointed.

A run is *settled* once it has a result or an error. `ShardWork` takes its `job.batches` in
order, and each step draws a batch, trains it a little, or measures some of it.

A job that resumes from a checkpoint gives the same bits as one that was never stopped:

- The batches are a pure function of the manifest, so the new job finds the same ones.
- Tables and starts are not saved. They are drawn again from their seeds, and `DrawCheck` confirms
  that they have not changed.
- Finished results are saved as they are, and their runs are not measured again.
- The batch in training is saved as its list of runs and its trainer's state. It is rebuilt whole,
  even if some of its runs are measured already, and the state is restored only into a batch with
  exactly those runs.
- The final states of phases that others follow are saved. Such a phase is drawn again to get its
  table and its basis, but it is not trained again.

If the trainer's state does not fit, as on another engine path, only that batch starts again.
"""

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
from semdyn.errors import InputError, last_line
from semdyn.job.batches import BatchRuns, batch_groups, share_of
from semdyn.job.draw_check import DrawCheck
from semdyn.job.measuring import Trained
from semdyn.job.problems import Problems, Started
from semdyn.measures import Measure
from semdyn.planning.families import Training
from semdyn.store.block import Block, SpillFile, group_by_point, pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.shards import Shard, read_sidecar, verify
from semdyn.store.trainings import FINAL, read_stored, stored_trainings
from semdyn.sweep.draws import Draws, nested
from semdyn.sweep.point import Point
from semdyn.sweep.versions import CORE
from semdyn.usercode import place_of

# Measuring returns after this long, so that the job can stop or checkpoint.
MEASURING_SECONDS = 0.5
# In a job's progress, training counts for this share of a run, and measuring for the rest.
TRAINING_SHARE = 0.9
# Phases that give no results together count for this much of a run, so that progress shows.
UNMEASURED_SHARE = 0.05

RunId = tuple[str, int]  # the id of a point or of a training, and a seed


def draws_ahead(device: str) -> bool:
    """Whether a thread draws the next batch during training, so that a GPU need not wait."""
    return device != "cpu"


def _reuse_memory() -> None:
    """Make malloc reuse one batch's memory for the next.

    Fresh pages cost a tiny run a fifth of its time. After freeing a block below 32 MiB, glibc keeps
    up to twice its size instead of returning it to the system; see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


class RemoteError(Exception):
    """An error from training in another process. Its arguments are those that `describe` gives."""


def describe(error: BaseException) -> tuple[str, str]:
    """Return an exception's last line with its place in the user's code, and its traceback."""
    if isinstance(error, RemoteError):
        line, trace = error.args
        return line, trace
    return last_line(error) + place_of(error), "".join(traceback.format_exception(error))


def is_fault_of_runs(error: BaseException) -> bool:
    """Return whether an error in training is the user's code's. A lack of memory is the job's."""
    if isinstance(error, RemoteError):
        return True
    own = place_of(error) or isinstance(error, InputError)
    return bool(own) and "memory" not in last_line(error).lower()


@dataclass(eq=False)
class _ActiveBatch:
    runs: BatchRuns
    problems: list[Problem]
    unmeasured: deque[tuple[int, Point]]  # the points still to measure, each with its row
    trainer: Trainer | None  # None if the batch was trained earlier
    trained: Trained | None = None


class ShardWork:
    """Trains and measures a manifest's runs, batch by batch.

    A run whose table, start or training raises is noted in `errors`, and a measure that raises is
    noted in its block's header; the other runs go on. `saved` is a checkpoint to resume from,
    `scratch` a file for results that outgrow memory, and `store` the folder with the manifest's
    sources. With a `share` of (1, 4), only the second quarter of each batch is taken.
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
        self._active: _ActiveBatch | None = None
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

        self.paths: set[str] = set()  # the engine paths that it has trained on
        stored = stored_trainings(store, self.sources, manifest.versions) if store else {}
        whole = batch_groups(manifest, stored)
        groups = [[batch for batch in share_of(group, *share) if batch] for group in whole]
        self._batches = deque(batch for group in groups for batch in self._remaining(group))
        self._unmeasured_batches = sum(not _gives_results(b) for group in groups for b in group)
        self._unmeasured_waiting = sum(not _gives_results(batch) for batch in self._batches)
        self._ahead: Future[Started] | None = None  # the next batch, while a thread draws it
        self._halves: list[Started] = []  # a stack of the parts of a batch whose training raised
        # A module is seeded through global generators, which two threads cannot share.
        self._draws_ahead = draws_ahead(device) and not any(p.code for p in manifest.points)

    def _remaining(self, group: list[BatchRuns]) -> list[BatchRuns]:
        """Return what is left of a group after a checkpoint.

        Phases that others follow stay in, because their states must be rebuilt.
        """
        if not self._settled:
            return group
        # The batch that was training stays whole, even where some of its runs are measured.
        training = {*pairs(self._saved.training)} if self._saved else set()

        def unsettled(run: tuple[Training, int]) -> bool:
            return any((point.id, run[1]) not in self._settled for point in run[0].measured)

        if not any(unsettled(run) for batch in group for run in batch):
            return []

        def needed(run: tuple[Training, int]) -> bool:
            return unsettled(run) or bool(run[0].children) or _run_id(run) in training

        left = ([run for run in batch if needed(run)] for batch in group)
        return [batch for batch in left if batch]

    @property
    def blocks(self) -> list[Block]:
        """The results so far."""
        return self._results.blocks()

    @property
    def draws(self) -> Draws:
        """The fingerprints of the tables, starts and files behind the results."""
        return nested(self._check.seen.copy())

    @property
    def finished(self) -> bool:
        """Whether every run has its result or its error."""
        return not (self._batches or self._halves or self._active)

    @property
    def progress(self) -> float:
        """The number of settled runs, plus fractions for those in training."""
        trainer = self._active.trainer if self._active else None
        return self._n_settled + self._under_way(trainer.progress if trainer else 0)

    def _under_way(self, share: float) -> float:
        """Return the progress of unsettled runs, if `share` of the active batch is trained."""
        active, progress = self._active, 0.0
        if self._unmeasured_batches:
            left: float = self._unmeasured_waiting
            if active and not _gives_results(active.runs):
                left += 1 - share
            progress += UNMEASURED_SHARE * (1 - left / self._unmeasured_batches)
        return progress + (TRAINING_SHARE * len(active.unmeasured) * share if active else 0)

    @property
    def unmeasured(self) -> int:
        """The number of runs that have neither a result nor an error."""
        return self._n_runs - self._n_settled

    @property
    def pace(self) -> float:
        """The seconds of measuring per run so far. No plan can know this for a user's measure."""
        return self._measuring_seconds / max(self._measured, 1)

    @property
    def _n_settled(self) -> int:
        return self._stored + sum(map(len, list(self.errors.values())))

    def step(self) -> None:
        """Draw the next batch, or train the present one a little, or measure some of it."""
        active = self._active
        if active is None:
            self._active = self._begin()
        elif active.trainer and not active.trainer.finished:
            with self._isolating(active.runs, active.problems):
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
                goes_on = self._halves or (self._batches and _is_later_phase(self._batches[0]))
                if not goes_on:  # the group is done
                    self._finals, self._problems.states = {}, {}

    def checkpoint(self, seconds: float) -> Checkpoint:
        """Return all that a later `ShardWork` needs to continue from here."""
        errors = {line: group_by_point(runs) for line, runs in list(self.errors.items())}
        now = Checkpoint(self.blocks, errors, [], {}, seconds, self.progress, dict(self._finals))
        now = replace(now, draws=self.draws)
        active, saved = self._active, self._saved
        if active and active.trainer:
            training = group_by_point(map(_run_id, active.runs))
            return replace(now, training=training, state=active.trainer.save())
        if saved:  # its state has not been restored yet, and must not be lost
            progress = max(saved.progress, now.progress)
            return replace(now, training=saved.training, state=saved.state, progress=progress)
        return now

    def _draw(self) -> Started:
        """Return the next batch's runs that can begin, and their problems."""
        batch = self._batches.popleft()
        ahead, self._ahead = self._ahead, None
        if not _gives_results(batch):
            self._unmeasured_waiting -= 1
        started = ahead.result() if ahead else self._problems.of(batch)
        if self._batches and self._draws_ahead and not _is_later_phase(self._batches[0]):
            pool = ThreadPoolExecutor(1)
            self._ahead = pool.submit(self._problems.of, self._batches[0])
            pool.shutdown(wait=False)
        return started

    def _begin(self) -> _ActiveBatch | None:
        """Take the next batch, and give it a trainer if it needs one. None if all runs fail."""
        runs, problems = self._halves.pop() if self._halves else self._draw()
        if not runs:
            return None
        rows = deque(
            (row, point)
            for row, (training, seed) in enumerate(runs)
            for point in training.measured
            if (point.id, seed) not in self._settled
        )
        ids = list(map(_run_id, runs))
        first = runs[0][0]  # the trainings of one batch are all of one kind
        if first.stored or (not rows and self._finals.keys() >= {*ids}):
            return _ActiveBatch(runs, problems, rows, None)
        trainer = None
        with self._isolating(runs, problems):
            trainer = self._trainer(problems, ids, first.keeps_states)
        return _ActiveBatch(runs, problems, rows, trainer) if trainer else None

    @contextmanager
    def _isolating(self, runs: BatchRuns, problems: list[Problem]) -> Iterator[None]:
        """If the user's code raises in training, start again with each half of the batch.

        So only the runs at fault fail. Any other error ends the job.
        """
        try:
            yield
        except (Exception, SystemExit) as error:
            if not is_fault_of_runs(error):
                raise
            self._active, half = None, len(runs) // 2
            if half:
                self._halves += [(runs[half:], problems[half:]), (runs[:half], problems[:half])]
            else:
                with self._guard(*runs[0]):
                    raise

    def _trainer(self, problems: Sequence[Problem], runs: list[RunId], states: bool) -> Trainer:
        trainer = begin(problems, self.device, states)
        saved, self._saved = self._saved, None
        if saved and pairs(saved.training) == runs:
            trainer.restore(saved.state)
        return trainer

    def _keep(self, blocks: Iterable[Block]) -> None:
        self._results.add(blocks)

    def _conclude(self, active: _ActiveBatch) -> Trained | None:
        """Pass a batch's final states on to later phases, and take its core measures if it has any.

        The final states come from the trainer, from a stored shard, or from the checkpoint.
        """
        runs, problems, trained = active.runs, active.problems, None
        models = [self._problems.model(training.point) for training, _ in runs]
        sources = [(training.stored, seed) for training, seed in runs if training.stored]
        if active.trainer:
            outcome = outcome_of(problems, active.trainer)
            finals, diverged = outcome.final, outcome.diverged
            trained = Trained.of(models, problems, outcome) if active.unmeasured else None
        elif self._store and sources:
            block = read_stored(self._store, sources, everything=bool(active.unmeasured))
            finals = block.values.get(FINAL, np.empty((len(runs), problems[0].layout.state_size)))
            diverged = np.isin(range(len(runs)), block.header.diverged)
            trained = Trained.stored(models, problems, block) if active.unmeasured else None
            if trained and CORE in sources[0][0].outdated_measures:
                trained = trained.with_core_again()
        else:
            finals, diverged = (
                np.array([self._finals[_run_id(r)] for r in runs]),
                np.zeros(len(runs)),
            )
        finals = np.where(diverged[:, None], np.nan, finals)
        for (training, seed), problem, final in zip(runs, problems, finals, strict=True):
            if training.children:
                self._finals[training.point.training_id, seed] = final
                self._problems.hand_on(training.point, seed, problem.end(final))
        return trained

    def _measure(self, active: _ActiveBatch) -> Iterator[Block]:
        """Yield results for some runs of a trained batch, for about `MEASURING_SECONDS`."""
        trained = active.trained
        if trained is None:
            trained = self._conclude(active)
        if trained is None:
            return
        active.trained, deadline = trained, time.monotonic() + MEASURING_SECONDS
        plain = defaultdict(list)
        while active.unmeasured:
            row, point = active.unmeasured.popleft()
            training = active.runs[row][0]
            if point.id not in self._measures:
                self._measures[point.id] = point.build_measures(trained.models[row])
            measures = self._measures[point.id]
            if not measures or trained.outcome.diverged[row]:
                plain["none" if training.stored else point.keep].append((row, point))
                continue
            yield trained.extended(row, point, measures, training.stored, self._check, self._report)
            if time.monotonic() >= deadline:
                break
        yield from (trained.plain(runs, keep) for keep, runs in plain.items())

    @contextmanager
    def _guard(self, training: Training, seed: int) -> Iterator[None]:
        """Turn an exception into the failure of one seed, in this phase and all that follow it."""
        try:
            yield
        except MemoryError:  # the job's fault and not the run's: a retry gets more
            raise
        except (Exception, SystemExit) as error:
            line = self._report(error, f"Point {training.point.id}", seed)
            runs = [(point.id, seed) for later in training.tree() for point in later.measured]
            self.errors[line] += [run for run in runs if run not in self._settled]

    def _report(self, error: BaseException, what: str, seed: int) -> str:
        """Return an exception's last line, and print its traceback the first time."""
        line, trace = describe(error)
        if line not in self._reported:
            self._reported.add(line)
            print(f"{what}, seed {seed} failed:\n{trace}", flush=True)
        return line


def _run_id(run: tuple[Training, int]) -> RunId:
    return run[0].point.training_id, run[1]


def _gives_results(batch: BatchRuns) -> bool:
    return bool(batch[0][0].measured)


def _is_later_phase(batch: BatchRuns) -> bool:
    return batch[0][0].point.previous is not None


def sound_sources(store: Store | None, manifest: Manifest) -> list[Shard]:
    """Return the manifest's undamaged source shards. The others' runs are trained again."""
    shards = []
    for name in manifest.sources or []:
        assert store, "a manifest with sources needs their store"
        with suppress(DamagedError, FileNotFoundError):
            shard = read_sidecar(store, name)
            verify(store, name, shard.sha256)
            shards.append(shard)
    return shards
