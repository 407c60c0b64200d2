"""Holds what a job draws to its plan, and to the stored runs that it goes on from."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from semdyn.data import Model
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.problem import Problem
from semdyn.fingerprint import agree
from semdyn.job.batches import Batch
from semdyn.measures.user import UserMeasure
from semdyn.planning.families import Training
from semdyn.store.manifest import Manifest
from semdyn.store.shards import Shard
from semdyn.store.trainings import label
from semdyn.sweep import draws
from semdyn.sweep.draws import NORMAL, NUMPY, PERMUTATION, Draws, Flat
from semdyn.sweep.point import Described, Point
from semdyn.sweep.versions import Changes
from semdyn.usercode.data_files import MAX_FILES

# Built-in tables can change only all together, so a few of each batch bear witness for the rest.
WITNESSES = 4
_RESTORE = "Restore it and resume, or run or submit the sweep file again"
_OTHER_NUMPY = (
    f"the job's NumPy {np.__version__} draws other numbers than the plan or the stored runs had. "
    "Install the same NumPy on every node, and resume"
)


class ChangedError(RuntimeError):
    """Something gives other numbers than it gave under the same id."""


@dataclass
class _Drawn:
    """What one own function has drawn for a batch."""

    what: str  # it does if it has changed
    again: Callable[[int], float]  # draws a seed anew
    rows: list[int] = field(default_factory=list)
    fingerprints: list[tuple[int, float]] = field(default_factory=list)  # with their seeds

    def add(self, row: int, seed: int, fingerprint: float) -> None:
        self.rows.append(row)
        self.fingerprints.append((seed, fingerprint))


class DrawCheck:
    """The fingerprints that one job knows, and those that it has `seen` itself."""

    def __init__(self, manifest: Manifest, sources: Sequence[Shard], saved: Draws) -> None:
        self._planned = manifest.draws or {}
        self._known = draws.flat(self._planned) | draws.flat(saved)
        self.seen: Flat = draws.flat(saved)
        self._followed: Counter[str] = Counter()  # files, by subject
        points = manifest.points if sources else ()
        copied = {draws.files_id(measure) for point in points for measure in point.extra}
        for source in sources:
            if not Changes.between(source.versions, manifest.versions).ways:
                self._known |= draws.flat(source.draws)
                self.seen |= draws.flat({s: own for s, own in source.draws.items() if s in copied})

    def faults(
        self,
        runs: Batch,
        problems: Sequence[Problem],
        starts: Mapping[Training, OwnStart | None],
        model_of: Callable[[Point], Model],
    ) -> dict[int, BaseException]:
        """By row, why runs of a batch that has just been drawn must not train."""
        try:
            self._check_built_in(runs, problems, [training.point for training in starts])
        except ChangedError as error:
            return dict.fromkeys(range(len(runs)), error)
        start_ids = {t: draws.start_id(t.point) for t, start in starts.items() if start}
        if not (start_ids or any(draws.has_own_table(training.point) for training in starts)):
            return {}
        subjects: dict[str, _Drawn] = {}
        for row, (training, seed) in enumerate(runs):
            point, start = training.point, starts[training]
            model = model_of(point)
            if draws.has_own_table(point) and not point.same_task:
                what = f"{label(point.data)} gives another table"
                again = partial(_table_again, model)
                own = subjects.setdefault(point.data_id, _Drawn(what, again))
                own.add(row, point.table_seed(seed), draws.of_table(problems[row].task.table))
            if start and (subject := start_ids[training]):
                what = f"{start.function} gives other weights"
                own = subjects.setdefault(
                    subject, _Drawn(what, partial(draws.of_start, point, model))
                )
                own.add(row, seed, start.drawn[seed])
        faults: dict[int, BaseException] = {}
        for subject, own in subjects.items():
            try:
                self._check_own(subject, own)
            except (Exception, SystemExit) as error:
                faults |= dict.fromkeys(own.rows, error)
        return faults

    def _check_own(self, subject: str, own: _Drawn) -> None:
        """The plan's seed is drawn last, so that it shows a change at any time before."""
        found = list(own.fingerprints)
        for seed in map(int, self._planned.get(subject, ())):
            if found[-1][0] != seed:
                found.append((seed, own.again(seed)))
        message = f"{own.what} than before: a file or a package has changed. {_RESTORE}"
        self._note([((subject, str(seed)), value) for seed, value in found], message)

    def _check_built_in(
        self, runs: Batch, problems: Sequence[Problem], points: Sequence[Point]
    ) -> None:
        streams = [NORMAL, PERMUTATION] if any(point.damage for point in points) else [NORMAL]
        found = [((NUMPY, name), draws.of_numpy()[name]) for name in streams]
        for row in range(0, len(runs), len(runs) // WITNESSES + 1):
            point, seed = runs[row][0].point, runs[row][1]
            key = point.data_id, str(point.table_seed(seed))
            if not (draws.has_own_table(point) or key in self.seen or key in dict(found)):
                found.append((key, draws.of_table(problems[row].task.table)))
        self._note(found, _OTHER_NUMPY)

    def check_files(self, described: Described, measure: UserMeasure) -> None:
        """Raise unless the files that a measure has read are as they were."""
        subject = str(draws.files_id(described))
        for name, value in measure.code.files_read().items():
            key = subject, name
            self._followed[subject] += key not in self._known
            if key in self._known or self._followed[subject] <= MAX_FILES:
                message = f"{name} has changed since {measure.function} first read it. {_RESTORE}"
                self._note([(key, value)], message)

    def _note(self, found: Sequence[tuple[tuple[str, str], float]], message: str) -> None:
        if not all(agree(value, self._known.get(key, value)) for key, value in found):
            raise ChangedError(message)
        self._known.update(found)
        self.seen.update(found)


def _table_again(model: Model, seed: int) -> float:
    return draws.of_table(model.table(seed))
