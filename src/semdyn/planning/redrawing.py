"""Draws stored runs' tables and starts again, to refuse a sweep in which they would differ."""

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

# Own code is called for the stored seeds until this time is up. The plan's own seed, which costs
# nothing, is always compared, and a job compares every run that it takes up.
REDRAWING_SECONDS = 5.0
# Of each built-in model so many tables are drawn, if they are small. `of_numpy` covers the rest.
BUILT_IN_TABLES, BUILT_IN_ENTRIES = 8, 4e6
_APART = "give the sweep another `name:`"


class _Witness(NamedTuple):
    """Something stored that can be drawn again."""

    holds: Callable[[], bool]
    refusal: str


def expected_draws(ledger: Ledger) -> Draws:
    """What jobs are held to: the sweep's draws, and the files that its measures have read."""
    found = dict(ledger.sweep.draws)
    for shard in ledger.used:
        for subject in filter(draws.is_files_id, shard.draws):
            found[subject] = {**found.get(subject, {}), **shard.draws[subject]}
    return found


def refuse_changed_draws(ledger: Ledger) -> None:
    """Raise `InputError` if the stored runs of a sweep's points would now come out differently.

    NumPy and the built-in models matter only if there are runs to add.
    """
    adding, points = ledger.due.any(), ledger.sweep.points
    if not ledger.shards or not (points := [p for p in points if adding or draws.own_subjects(p)]):
        return
    witnesses = _Witnesses(ledger, adding=bool(adding))
    for point in points:
        for stored in ledger.trainings.get(point.training_id, ()):
            if not stored.outdated_ways:
                witnesses.add(point, stored)
    deadline = time.monotonic() + REDRAWING_SECONDS
    _refuse(witnesses.free)
    for witness in witnesses.in_turns():
        _refuse([witness])
        if time.monotonic() > deadline:
            return


def _refuse(witnesses: Sequence[_Witness]) -> None:
    for witness in witnesses:
        holds = True
        with suppress(Exception, SystemExit):  # code that raises now adds no runs
            holds = witness.holds()
        if not holds:
            raise InputError(witness.refusal)


class _Witnesses:
    """The witnesses of some stored trainings, each once."""

    def __init__(self, ledger: Ledger, *, adding: bool) -> None:
        self._ledger, self._adding = ledger, adding
        self.free: list[_Witness] = []  # those that call no model or start
        self._own: list[Iterator[_Witness]] = []
        self._built_in: dict[str, list[Iterator[_Witness]]] = {}  # by the model's name
        self._done: set[tuple[str, str]] = set()

    def in_turns(self) -> Iterator[_Witness]:
        """The first of each subject, then the second of each, and so on."""
        built_in = [islice(_in_turns(own), BUILT_IN_TABLES) for own in self._built_in.values()]
        return _in_turns([*built_in, *self._own])

    def add(self, point: Point, stored: StoredTraining) -> None:
        """Take in what a shard has of one of the sweep's points."""
        shard = stored.shard
        if self._adding and self._new(shard, f"{NUMPY} {bool(point.damage)}"):
            for name, value in shard.draws.get(NUMPY, {}).items():
                if point.damage or name != PERMUTATION:
                    holds = partial(agree, value, draws.of_numpy()[name])
                    self.free.append(_Witness(holds, self._other_numpy(shard, "numbers")))
        if self._new(shard, point.data_id):
            self._add_tables(point, stored)
        if point.start and (subject := draws.start_id(point)) and self._new(shard, subject):
            refusal = self._changed(label(point.start), "other weights")
            self._own.append(self._of(shard, subject, partial(_start, point), refusal))
        for measure in point.extra:
            if (subject := draws.files_id(measure)) and self._new(shard, subject):
                for name, value in shard.draws.get(subject, {}).items():
                    code = UserFunction.attached(label(measure), point.inputs[str(measure.input)])
                    self.free.append(self._of_file(code, name, value))

    def _add_tables(self, point: Point, stored: StoredTraining) -> None:
        if draws.has_own_table(point):
            target, refusal = self._own, self._changed(label(point.data), "another table")
        elif self._adding and math.prod(point.shape) <= BUILT_IN_ENTRIES:
            target = self._built_in.setdefault(point.data.name, [])
            refusal = self._other_numpy(stored.shard, f"tables for {point.data.name}")
        else:
            return
        if stored.shard.draws:
            target.append(self._of(stored.shard, point.data_id, partial(_table, point), refusal))
        elif not point.masked:  # formats 1 to 3 have only the singular values to tell by
            seeds = stored.seeds if point.data_seed is None else stored.seeds[:1]
            holds = partial(self._has_spectrum, point, stored)
            target.append(_Witness(partial(holds, seed), refusal) for seed in seeds)

    def _new(self, shard: Shard, subject: str) -> bool:
        new = (shard.name, subject) not in self._done
        self._done.add((shard.name, subject))
        return new

    def _of(
        self, shard: Shard, subject: str, draw: Callable[[int], float], refusal: str
    ) -> Iterator[_Witness]:
        """A witness for each stored seed of a subject."""
        stored = shard.draws.get(subject, {})
        for seed, value in self._ledger.sweep.draws.get(subject, {}).items():
            self.free.append(_Witness(partial(agree, value, stored.get(seed, value)), refusal))

        def holds(seed: str) -> bool:
            return agree(stored[seed], draw(int(seed)))

        return (_Witness(partial(holds, seed), refusal) for seed in stored)

    def _has_spectrum(self, point: Point, stored: StoredTraining, seed: int) -> bool:
        shard, wanted = stored.shard, {stored.block: ["singular_value"]}
        found = read_values(self._ledger.store, (shard.name, shard.sha256, wanted))
        if isinstance(found, DamagedError):
            return True
        old = np.nan_to_num(found[stored.block]["singular_value"][stored.rows[seed]])
        new = Task(point.build_model().table(point.table_seed(seed))).modes.s[: len(old)]
        return bool(np.abs(old - padded(new, old.shape)).max() <= TOLERANCE * old[0])

    def _of_file(self, code: UserFunction, name: str, value: float) -> _Witness:
        def holds() -> bool:
            now = code.file_now(name)
            return now is None or agree(now, value)

        return _Witness(
            holds,
            f"{name} has changed since {code.reference} read it for the stored runs of "
            f"{self._ledger.sweep.name}. Restore it. Or, to measure anew, edit "
            f"{_file(code.reference)} (a comment will do) and run the sweep file.",
        )

    def _changed(self, function: str, what: str) -> str:
        return (
            f"{function} now gives {what} than for the stored runs of {self._ledger.sweep.name}, "
            f"so a file that it reads, or a package, has changed. Restore that. Or, to train anew, "
            f"edit {_file(function)} (a comment will do) or {_APART}, and run the sweep file."
        )

    def _other_numpy(self, shard: Shard, what: str) -> str:
        theirs = sorted({origin.numpy for origin in shard.origins} - {UNRECORDED})
        numpy = f"NumPy {theirs[0]}" if theirs else "the NumPy that they were drawn with"
        return (
            f"this installation, with NumPy {np.__version__}, draws other {what} than the stored "
            f"runs of {self._ledger.sweep.name} had. Install {numpy} and the semdyn of that time, "
            f"or {_APART}."
        )


def _table(point: Point, seed: int) -> float:
    return draws.of_table(point.build_model().table(seed))


def _start(point: Point, seed: int) -> float:
    return draws.of_start(point, point.build_model(), seed)


def _file(function: str) -> str:
    return function.rpartition(":")[0]


def _in_turns(queues: Sequence[Iterator[_Witness]]) -> Iterator[_Witness]:
    return (witness for turn in zip_longest(*queues) for witness in turn if witness)
