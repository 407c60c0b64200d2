"""Draws stored runs' tables and starts again, and refuses a sweep in which they would differ.

An id cannot cover the files that a user's code reads, or the numbers that a NumPy version draws. So
shards store fingerprints of their draws. This module compares them when a sweep is planned, for as
long as `REDRAWING_SECONDS` allow, and `job.draw_check` compares them in each job.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from semdyn.arrays import padded
from semdyn.engine.training.task import Task
from semdyn.errors import InputError
from semdyn.fingerprint import TOLERANCE, agree
from semdyn.store.files import DamagedError
from semdyn.store.ledger import Ledger
from semdyn.store.origins import UNRECORDED
from semdyn.store.shards import Shard, read_values
from semdyn.store.trainings import StoredTraining, label
from semdyn.sweep import draws
from semdyn.sweep.draws import NUMPY, PERMUTATION, Draws
from semdyn.sweep.point import Point
from semdyn.usercode import UserFunction

# A user's code is called for the stored seeds until this time is up. The plan's own seed, which
# costs nothing, is always compared, and a job compares every run that it reuses.
REDRAWING_SECONDS = 5.0
# This many tables of each built-in model are drawn, if they are small. `of_numpy` covers the rest.
BUILT_IN_TABLES, BUILT_IN_ENTRIES = 8, 4e6
_RENAME = "give the sweep another `name:`"


class _Check(NamedTuple):
    """One comparison with something stored, and the error message in case it fails."""

    holds: Callable[[], bool]
    refusal: str


def expected_draws(ledger: Ledger) -> Draws:
    """Return the fingerprints that jobs must match: the sweep's, and its measures' files."""
    found = dict(ledger.sweep.draws)
    for shard in ledger.used:
        for subject in filter(draws.is_files_id, shard.draws):
            found[subject] = {**found.get(subject, {}), **shard.draws[subject]}
    return found


def refuse_changed_draws(ledger: Ledger) -> None:
    """Raise `InputError` if the stored runs of a sweep's points would now come out differently.

    NumPy and the built-in models matter only if there are runs to add.
    """
    adding = ledger.due.any()
    if not ledger.shards:
        return
    points = [point for point in ledger.sweep.points if adding or draws.own_subjects(point)]
    if not points:
        return
    checks = _Checks(ledger, adding=bool(adding))
    for point in points:
        for stored in ledger.trainings.get(point.training_id, ()):
            if not stored.outdated_ways:
                checks.add(point, stored)
    deadline = time.monotonic() + REDRAWING_SECONDS
    _refuse(checks.free)
    for check in checks.interleaved():
        _refuse([check])
        if time.monotonic() > deadline:
            return


def _refuse(checks: Sequence[_Check]) -> None:
    for check in checks:
        holds = True
        with suppress(Exception, SystemExit):  # code that raises now adds no runs
            holds = check.holds()
        if not holds:
            raise InputError(check.refusal)


class _Checks:
    """Collects the checks for some stored trainings, each only once."""

    def __init__(self, ledger: Ledger, *, adding: bool) -> None:
        self._ledger, self._adding = ledger, adding
        self.free: list[_Check] = []  # those that call no model or start
        self._own: list[Iterator[_Check]] = []
        self._built_in: dict[str, list[Iterator[_Check]]] = {}  # by the model's name
        self._done: set[tuple[str, str]] = set()

    def interleaved(self) -> Iterator[_Check]:
        """Yield the first check of each subject, then the second of each, and so on.

        So a time limit cuts every subject short, and skips none.
        """
        built_in = [islice(_interleaved(own), BUILT_IN_TABLES) for own in self._built_in.values()]
        return _interleaved([*built_in, *self._own])

    def add(self, point: Point, stored: StoredTraining) -> None:
        """Add the checks for what a shard holds of one of the sweep's points."""
        shard = stored.shard
        if self._adding and self._first_time(shard, f"{NUMPY} {bool(point.damage)}"):
            for name, value in shard.draws.get(NUMPY, {}).items():
                if point.damage or name != PERMUTATION:
                    holds = partial(agree, value, draws.of_numpy()[name])
                    self.free.append(_Check(holds, self._other_numpy(shard, "numbers")))
        if self._first_time(shard, point.data_id):
            self._add_tables(point, stored)
        subject = draws.start_id(point) if point.start else None
        if point.start and subject and self._first_time(shard, subject):
            refusal = self._changed(label(point.start), "other weights")
            self._own.append(self._of_seeds(shard, subject, partial(_start, point), refusal))
        subject = draws.module_id(point)
        if self._adding and subject and self._first_time(shard, subject):
            self._compare_planned(shard, subject, self._other_module(point))
        for parts, verb in (point.extra, "measure"), ((point.code or {}).values(), "train"):
            for part in parts:
                subject = draws.files_id(part)
                if subject and self._first_time(shard, subject):
                    for name, value in shard.draws.get(subject, {}).items():
                        code = draws.user_code(point, part)
                        self.free.insert(0, self._of_file(code, name, value, verb))

    def _add_tables(self, point: Point, stored: StoredTraining) -> None:
        if draws.has_own_table(point):
            target, refusal = self._own, self._changed(label(point.data), "another table")
        elif self._adding and math.prod(point.shape) <= BUILT_IN_ENTRIES:
            target = self._built_in.setdefault(point.data.name, [])
            refusal = self._other_numpy(stored.shard, f"tables for {point.data.name}")
        else:
            return
        if stored.shard.draws:
            target.append(
                self._of_seeds(stored.shard, point.data_id, partial(_table, point), refusal)
            )
        elif not point.masked:  # formats 1 to 3 have only the singular values to tell by
            seeds = stored.seeds if point.data_seed is None else stored.seeds[:1]
            holds = partial(self._has_spectrum, point, stored)
            target.append(_Check(partial(holds, seed), refusal) for seed in seeds)

    def _first_time(self, shard: Shard, subject: str) -> bool:
        new = (shard.name, subject) not in self._done
        self._done.add((shard.name, subject))
        return new

    def _compare_planned(self, shard: Shard, subject: str, refusal: str) -> None:
        """Add a check of each fingerprint that both the plan and a shard have."""
        stored = shard.draws.get(subject, {})
        for seed, value in self._ledger.sweep.draws.get(subject, {}).items():
            self.free.append(_Check(partial(agree, value, stored.get(seed, value)), refusal))

    def _of_seeds(
        self, shard: Shard, subject: str, draw: Callable[[int], float], refusal: str
    ) -> Iterator[_Check]:
        """Return a check for each stored seed of a subject, and add the plan's seed to `free`."""
        self._compare_planned(shard, subject, refusal)
        stored = shard.draws.get(subject, {})

        def holds(seed: str) -> bool:
            return agree(stored[seed], draw(int(seed)))

        return (_Check(partial(holds, seed), refusal) for seed in stored)

    def _has_spectrum(self, point: Point, stored: StoredTraining, seed: int) -> bool:
        shard, wanted = stored.shard, {stored.block: ["singular_value"]}
        found = read_values(self._ledger.store, (shard.name, shard.sha256, wanted))
        if isinstance(found, DamagedError):
            return True
        old = np.nan_to_num(found[stored.block]["singular_value"][stored.rows[seed]])
        new = Task(point.build_model().table(point.table_seed(seed))).modes.s[: len(old)]
        return bool(np.abs(old - padded(new, old.shape)).max() <= TOLERANCE * old[0])

    def _of_file(self, code: UserFunction, name: str, value: float, verb: str) -> _Check:
        def holds() -> bool:
            now = code.file_now(name)
            return now is None or agree(now, value)

        return _Check(
            holds,
            f"{name} has changed since {code.reference} read it for the stored runs of "
            f"{self._ledger.sweep.name}. Restore it. Or, to {verb} anew, edit "
            f"{_file(code.reference)} (a comment will do) and run the sweep file.",
        )

    def _changed(self, function: str, what: str) -> str:
        return (
            f"{function} now gives {what} than for the stored runs of {self._ledger.sweep.name}, "
            f"so a file that it reads, or a package, has changed. Restore that. Or, to train anew, "
            f"edit {_file(function)} (a comment will do) or {_RENAME}, and run the sweep file."
        )

    def _other_module(self, point: Point) -> str:
        return (
            f"{point.network['module']} now starts otherwise than in the stored runs of "
            f"{self._ledger.sweep.name}, so torch or another package has changed. Restore that, or "
            f"{_RENAME}."
        )

    def _other_numpy(self, shard: Shard, what: str) -> str:
        theirs = sorted({origin.numpy for origin in shard.origins} - {UNRECORDED})
        numpy = f"NumPy {theirs[0]}" if theirs else "the NumPy that they were drawn with"
        return (
            f"this installation, with NumPy {np.__version__}, draws other {what} than the stored "
            f"runs of {self._ledger.sweep.name} had. Install {numpy} and the semdyn of that time, "
            f"or {_RENAME}."
        )


def _table(point: Point, seed: int) -> float:
    return draws.of_table(point.build_model().table(seed))


def _start(point: Point, seed: int) -> float:
    return draws.of_start(point, point.build_model(), seed)


def _file(function: str) -> str:
    return function.rpartition(":")[0]


def _interleaved(queues: Sequence[Iterator[_Check]]) -> Iterator[_Check]:
    return (check for turn in zip_longest(*queues) for check in turn if check)
