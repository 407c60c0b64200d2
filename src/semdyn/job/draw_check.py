"""Checks that a job draws the same tables and starts as its plan and its stored sources did.

A point's id covers its keys and the user's code. It cannot cover the files that this code reads, or
the numbers that a NumPy version draws. So each draw is reduced to a fingerprint (`sweep.draws`),
and a run whose fingerprint differs from a known one fails before it trains.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from semdyn.data import Model
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.problem import Problem
from semdyn.fingerprint import agree
from semdyn.job.batches import BatchRuns
from semdyn.measures.user import UserMeasure
from semdyn.planning.families import Training
from semdyn.store.manifest import Manifest
from semdyn.store.shards import Shard
from semdyn.store.trainings import label
from semdyn.sweep import draws
from semdyn.sweep.draws import NORMAL, NUMPY, PERMUTATION, Draws, Flat
from semdyn.sweep.point import Description, Point
from semdyn.sweep.versions import Changes
from semdyn.usercode.data_files import MAX_FILES

# Built-in tables can change only all together, so a few from each batch are checked for all.
SAMPLED_TABLES = 4
_RESTORE = "Restore it and resume, or run or submit the sweep file again"
_OTHER_NUMPY = (
    f"the job's NumPy {np.__version__} draws other numbers than the plan or the stored runs had. "
    "Install the same NumPy on every node, and resume"
)


class ChangedError(RuntimeError):
    """A table, a start or a file differs from what the same id gave before."""


@dataclass
class _Drawn:
    """The fingerprints of what one of the user's functions has drawn for a batch."""

    what: str  # begins the error message, as in "model.py:f gives another table"
    again: Callable[[int], float]  # draws a seed again, and returns the fingerprint
    rows: list[int] = field(default_factory=list)
    fingerprints: list[tuple[int, float]] = field(default_factory=list)  # with their seeds

    def add(self, row: int, seed: int, fingerprint: float) -> None:
        self.rows.append(row)
        self.fingerprints.append((seed, fingerprint))


class DrawCheck:
    """Compares a job's draws with the fingerprints in its manifest, checkpoint and sources.

    `seen` collects the fingerprints that go into the job's own checkpoint and shard.
    """

    def __init__(self, manifest: Manifest, sources: Sequence[Shard], saved: Draws) -> None:
        self._planned = manifest.draws or {}
        self._known = draws.flat(self._planned) | draws.flat(saved)
        self.seen: Flat = draws.flat(saved)
        self._followed: Counter[str] = Counter()  # the number of files tracked, by measure
        points = manifest.points if sources else ()
        copied = {draws.files_id(measure) for point in points for measure in point.extra}
        for source in sources:
            if not Changes.between(source.versions, manifest.versions).ways:
                self._known |= draws.flat(source.draws)
                self.seen |= draws.flat({s: own for s, own in source.draws.items() if s in copied})

    def faults(
        self,
        runs: BatchRuns,
        problems: Sequence[Problem],
        starts: Mapping[Training, OwnStart | None],
        model_of: Callable[[Point], Model],
    ) -> dict[int, BaseException]:
        """Return, by row, the error of each run in a freshly drawn batch that must not train."""
        try:
            self._check_built_in(runs, problems, [training.point for training in starts])
            for training in starts:
                self._check_code(training.point)
        except ChangedError as error:
            return dict.fromkeys(range(len(runs)), error)
        start_ids = {t: draws.start_id(t.point) for t, start in starts.items() if start}
        if not (start_ids or any(draws.has_own_table(training.point) for training in starts)):
            return {}
        subjects: dict[str, _Drawn] = {}
        of_task = cache(lambda task: draws.of_table(task.table))  # many runs may share one
        for row, (training, seed) in enumerate(runs):
            point, start = training.point, starts[training]
            model = model_of(point)
            if draws.has_own_table(point) and not point.same_task:
                what = f"{label(point.data)} gives another table"
                again = partial(_table_again, model)
                own = subjects.setdefault(point.data_id, _Drawn(what, again))
                own.add(row, point.table_seed(seed), of_task(problems[row].task))
            subject = start_ids.get(training)
            if start and subject:
                what = f"{start.function} gives other weights"
                again = partial(draws.of_start, point, model)
                own = subjects.setdefault(subject, _Drawn(what, again))
                own.add(row, seed, start.drawn[seed])
        faults: dict[int, BaseException] = {}
        for subject, own in subjects.items():
            try:
                self._check_own(subject, own)
            except (Exception, SystemExit) as error:
                faults |= dict.fromkeys(own.rows, error)
        return faults

    def _check_own(self, subject: str, own: _Drawn) -> None:
        """Raise `ChangedError` if a user's function has drawn anything other than before.

        The plan's seed always has a known fingerprint. Drawing it last reveals any change that
        happened before or during this batch.
        """
        found = list(own.fingerprints)
        for seed in map(int, self._planned.get(subject, ())):
            if found[-1][0] != seed:
                found.append((seed, own.again(seed)))
        message = f"{own.what} than before: a file or a package has changed. {_RESTORE}"
        self._compare_and_record([((subject, str(seed)), value) for seed, value in found], message)

    def _check_built_in(
        self, runs: BatchRuns, problems: Sequence[Problem], points: Sequence[Point]
    ) -> None:
        streams = [NORMAL, PERMUTATION] if any(point.damage for point in points) else [NORMAL]
        found = [((NUMPY, name), draws.of_numpy()[name]) for name in streams]
        for row in range(0, len(runs), len(runs) // SAMPLED_TABLES + 1):
            point, seed = runs[row][0].point, runs[row][1]
            key = point.data_id, str(point.table_seed(seed))
            if not (draws.has_own_table(point) or key in self.seen or key in dict(found)):
                found.append((key, draws.of_table(problems[row].task.table)))
        self._compare_and_record(found, _OTHER_NUMPY)

    def _check_code(self, point: Point) -> None:
        """Raise `ChangedError` if a point's module, or a file that its code reads, has changed.

        Seed 0 of a module stands for all, since they differ only in what torch draws.
        """
        for part in (point.code or {}).values():
            subject = draws.files_id(part) or ""
            for name, planned in self._planned.get(subject, {}).items():
                now = draws.user_code(point, part).file_now(name)
                message = f"{name} has changed since {label(part)} first read it. {_RESTORE}"
                found = (subject, name), planned if now is None else now
                self._compare_and_record([found], message)
        key = draws.module_id(point) or "", "0"
        if key[0] and key not in self.seen:
            message = (
                f"{point.network['module']} starts otherwise than when it was planned. Install the "
                "same torch on every node, restore any file that it reads, and resume"
            )
            self._compare_and_record([(key, draws.of_module(point.settings, 0))], message)

    def check_files(self, described: Description, measure: UserMeasure) -> None:
        """Raise `ChangedError` if a file that a user's measure has read has changed."""
        subject = str(draws.files_id(described))
        for name, value in measure.code.files_read().items():
            key = subject, name
            if key not in self._known:
                self._followed[subject] += 1
            if key in self._known or self._followed[subject] <= MAX_FILES:
                message = f"{name} has changed since {measure.function} first read it. {_RESTORE}"
                self._compare_and_record([(key, value)], message)

    def _compare_and_record(
        self, found: Sequence[tuple[tuple[str, str], float]], message: str
    ) -> None:
        if not all(agree(value, self._known.get(key, value)) for key, value in found):
            raise ChangedError(message)
        self._known.update(found)
        self.seen.update(found)


def _table_again(model: Model, seed: int) -> float:
    return draws.of_table(model.table(seed))
