"""The ledger: which of a sweep's runs are stored, and where.

Masks over runs have the shape (point, seed), and a run's *place* is its flat index in them. Each
phase is a point of its own, so a *whole run* is one seed along a chain of phases.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.store.block import Header, Runs, Status
from semdyn.store.files import DamagedError, checksum, files_in, read_if_sound
from semdyn.store.folder import Store
from semdyn.store.job_records import Failure, read_failures
from semdyn.store.lease import holder
from semdyn.store.shards import Shard, scan
from semdyn.store.trainings import FINAL, StoredTraining, stored_trainings, trainings_in
from semdyn.sweep.point import digest
from semdyn.sweep.sweep import Sweep
from semdyn.sweep.versions import CORE, Changes
from semdyn.wording import counted


class RunIndex:
    """An index of a sweep's runs by point id and seed, never by a float's value."""

    def __init__(self, sweep: Sweep) -> None:
        self._n_seeds = len(sweep.seeds)
        self._points = {point.id: index for index, point in enumerate(sweep.points)}
        self._quotas = np.array(sweep.quotas or [len(sweep.seeds)] * len(sweep.points))
        self._seeds = {seed: index for index, seed in enumerate(sweep.seeds)}

    def find(self, runs: Runs) -> tuple[Array, Array]:
        """Return the rows of `runs` that the sweep has, and their flat places in (point, seed)."""
        lookup = self._seeds.get
        points = np.repeat(
            np.array([self._points.get(point, -1) for point, _ in runs], dtype=np.int64),
            [len(seeds) for _, seeds in runs],
        )
        seeds = np.array([lookup(seed, -1) for _, seeds in runs for seed in seeds], dtype=np.int64)
        rows = np.flatnonzero((points >= 0) & (seeds >= 0) & (seeds < self._quotas[points]))
        return rows, points[rows] * self._n_seeds + seeds[rows]


@dataclass(frozen=True, eq=False)
class Location:
    """The runs of a sweep that one block of a shard holds."""

    shard: Shard
    block: int
    rows: Array  # in the block
    places: Array  # in the sweep's flat (point, seed)

    @property
    def header(self) -> Header:
        """The block's metadata."""
        return Header.from_json(self.shard.blocks[self.block])

    @property
    def failed(self) -> Mapping[str, Mapping[str, Runs]]:
        """The measures that raised for the block, as in `Header.failed`."""
        return dict(self.shard.blocks[self.block].get("failed", {}))


class FailedMeasure(NamedTuple):
    """A measure that raised one error, for runs that are otherwise done."""

    measure: str
    error: str
    runs: int
    log: str | None  # relative to the sweep's folder, if it has failed since the last start

    def __str__(self) -> str:
        return f"{self.measure} failed for {counted(self.runs, 'run')}: {self.error}"


@dataclass(frozen=True, eq=False)
class Ledger:
    """The status of a sweep's runs at one moment, read from the sidecars.

    A run counts only if its measures and its training have the sweep's versions. So an old folder
    shows all that it holds until its sweep is frozen again, and no dataset mixes versions.
    """

    store: Store
    sweep: Sweep
    shards: Sequence[Shard]  # also those of runs that the sweep no longer has
    damage: Sequence[DamagedError]
    failures: Sequence[Failure]

    @classmethod
    def read(cls, store: Store, sweep: Sweep) -> Self:
        """Scan a store for a sweep's runs."""
        return cls(store, sweep, *scan(store), read_failures(store))

    def without(self, damage: Sequence[DamagedError]) -> Self:
        """Return the ledger without some shards that have turned out to be damaged."""
        names = {error.path.stem for error in damage}
        shards = [shard for shard in self.shards if shard.name not in names]
        return replace(self, shards=shards, damage=[*self.damage, *damage]) if damage else self

    @cached_property
    def index(self) -> RunIndex:
        return RunIndex(self.sweep)

    @cached_property
    def locations(self) -> list[Location]:
        """The blocks that hold the sweep's finished runs.

        A run may have been stored a second time for the sake of its weights. Later locations
        override earlier ones, so those with weights come first, and the run's first results count.
        """
        used = [location for shard in self.shards for location in self._current_locations(shard)]
        used.sort(key=lambda at: FINAL not in at.shard.blocks[at.block]["variables"])
        return self._best_attempts(used) if any(at.failed for at in used) else used

    def _best_attempts(self, locations: Sequence[Location]) -> list[Location]:
        """Keep each run only where the fewest of its measures failed; in a tie, the latest."""
        best = np.full(self.sweep.wanted.size, -1)
        ranked = sorted(enumerate(locations), key=lambda p: (-len(p[1].failed), p[1].shard.attempt))
        for number, location in ranked:
            best[location.places] = number
        # The order must stay as given: `state` depends on it, and `prune` must not change that.
        masks = ((at, best[at.places] == number) for number, at in enumerate(locations))
        return [
            replace(at, rows=at.rows[own], places=at.places[own]) for at, own in masks if own.any()
        ]

    def _current_locations(self, shard: Shard) -> Iterator[Location]:
        """Yield the sweep's runs in each block of a shard, without the outdated ones."""
        changes = Changes.between(shard.versions, self.sweep.versions)
        if CORE in changes.measures:  # which every run has
            return
        outdated: dict[int, list[int]] = defaultdict(list)
        if changes:
            for own in trainings_in(self.store, shard, changes):
                if own.outdated_measures or own.outdated_ways:
                    outdated[own.block] += own.rows.values()
        for number, block in enumerate(shard.blocks):
            rows, places = self.index.find(block["runs"])
            if number in outdated:
                counting = ~np.isin(rows, outdated[number])
                rows, places = rows[counting], places[counting]
            if len(rows):
                yield Location(shard, number, rows, places)

    @cached_property
    def outdated(self) -> Array:
        """The mask of runs that are stored only with other versions, (point, seed)."""
        stored, left = np.zeros_like(self.status, dtype=bool), self.left
        if not left.any():
            return stored
        for shard in self.shards:
            if shard.versions == self.sweep.versions:
                continue
            for block in shard.blocks:
                stored.flat[self.index.find(block["runs"])[1]] = True
        return np.asarray(stored & left)

    @cached_property
    def used(self) -> list[Shard]:
        """The shards that hold any of the sweep's runs."""
        return list({location.shard.name: location.shard for location in self.locations}.values())

    @cached_property
    def trainings(self) -> Mapping[str, Sequence[StoredTraining]]:
        """All that the shards hold, by the id of the training."""
        return stored_trainings(self.store, self.shards, self.sweep.versions)

    @cached_property
    def status(self) -> Array:
        """Each run's `Status`, (point, seed)."""
        status = np.where(self.sweep.wanted, Status.MISSING, Status.SKIPPED).astype(np.int8)
        for failure in self.failures:
            if not failure.measure:
                status.flat[self.index.find(failure.runs)[1]] = Status.FAILED
        for location in self.locations:
            status.flat[location.places] = Status.DONE
            diverged = location.shard.blocks[location.block]["diverged"]
            if diverged:
                status.flat[location.places[np.isin(location.rows, diverged)]] = Status.DIVERGED
        return status

    @property
    def finished(self) -> Array:
        """The mask of stored runs, (point, seed). A diverged run is finished too."""
        return np.asarray((self.status == Status.DONE) | (self.status == Status.DIVERGED))

    @property
    def left(self) -> Array:
        """The mask of runs still to be trained, (point, seed)."""
        return np.asarray((self.status == Status.MISSING) | (self.status == Status.FAILED))

    @property
    def due(self) -> Array:
        """The mask of runs that are `left`, or are stored without a measure that has failed."""
        due = self.left
        for location in self.locations:
            if location.failed:
                due.flat[location.places] = True
        return due

    @property
    def complete(self) -> bool:
        """Whether every run is stored with all measures, and no round of refinement is due."""
        return not (self.due.any() or self.sweep.refining)

    @cached_property
    def failed_measures(self) -> list[FailedMeasure]:
        """The errors of measures that no later job has fixed, the commonest first."""
        places: dict[tuple[str, str], list[int]] = defaultdict(list)
        for location in (location for location in self.locations if location.failed):
            counting = set(location.places.tolist())
            for measure, errors in location.failed.items():
                for error, runs in errors.items():
                    places[measure, error] += counting.intersection(
                        self.index.find(runs)[1].tolist()
                    )
        logs = {(failure.measure, failure.error): failure.log for failure in self.failures}
        found = [
            FailedMeasure(*key, self._whole_runs(np.array(own)), logs.get(key))
            for key, own in places.items()
            if own
        ]
        return sorted(found, key=lambda failure: -failure.runs)

    @cached_property
    def _run_status(self) -> Array:
        """The `Status` of each whole run: the worst of its phases'."""
        return worst_status(self.status[self.sweep.chains])

    def count(self, *statuses: Status) -> int:
        """Count the whole runs that have any of some statuses."""
        return sum(int(np.count_nonzero(self._run_status == status)) for status in statuses)

    def missing_among(self, runs: Runs) -> int:
        """Count the whole runs that are missing and have a phase among `runs`."""
        among = np.zeros_like(self.status, dtype=bool)
        among.flat[self.index.find(runs)[1]] = True
        missing = self._run_status == Status.MISSING
        return int(np.count_nonzero(self.sweep.in_any_phase(among) & missing))

    def standing_failures(self) -> Iterator[tuple[Failure, int]]:
        """Yield each failure that no later job has fixed, with its number of whole runs."""
        for failure in self.failures:
            places = self.index.find(failure.runs)[1]
            places = places[self.status.flat[places] == Status.FAILED]
            if len(places) and not failure.measure:
                yield failure, self._whole_runs(places)

    def _whole_runs(self, places: Array) -> int:
        """Count the whole runs that have a phase at any of some places."""
        if not self.sweep.phased:
            return len(places)
        chains, n_seeds = self.sweep.chains, len(self.sweep.seeds)
        chains = chains[np.isin(chains, places // n_seeds).any(axis=1)]
        phases = chains[:, :, None] * n_seeds + np.unique(places % n_seeds)
        whole = self.sweep.wanted.ravel()[phases].all(axis=1)
        return int((np.isin(phases, places).any(axis=1) & whole).sum())

    @cached_property
    def state(self) -> str:
        """A digest that changes whenever the summary would."""
        sweep = self.sweep
        checksums = {shard.first_name: shard.first_sha256 for shard in self.used}
        return digest(
            [
                [sweep.document, sweep.dims, [point.id for point in sweep.points]],
                sweep.refinement,
                list(checksums.values()),
                np.flatnonzero(self.status == Status.FAILED).tolist(),
                *sweep.figure_code.values(),
                *sorted(sweep.versions.items()),
            ]
        )

    def is_published(self, store: Store, *, every_byte: bool = True) -> bool:
        """Whether the summary, figures and report show this state, and are as they were written."""
        record = read_if_sound(store.published)
        if not record or record["state"] != self.state:
            return False
        files = {store.root / name: sha256 for name, sha256 in record["files"].items()}
        try:
            return all(checksum(p) == files[p] if every_byte else p.exists() for p in files)
        except FileNotFoundError:
            return False


def worst_status(status: Array) -> Array:
    """Return the `Status` of whole runs, (point, seed), from that of their (point, phase, seed).

    A run with a skipped phase is skipped, though other runs may need a phase that it shares.
    """
    order = np.array([Status.DONE, Status.DIVERGED, Status.MISSING, Status.FAILED, Status.SKIPPED])
    ranks = np.argsort(order).astype(np.int8)[status]
    return np.asarray(order.astype(np.int8)[ranks.max(axis=1)])


def open_ledger(store: Store) -> Ledger:
    """Read a folder's ledger. Raises `InputError` if all of its shards have been lost."""
    ledger = Ledger.read(store, store.sweep())
    loss = None if ledger.shards else lost_shards(ledger)
    if loss:
        raise InputError(loss)
    return ledger


def lost_shards(ledger: Ledger) -> str | None:
    """Return a message if a folder lacks shards that it once had, as after a partial copy."""
    store = ledger.store
    what = _what_is_lost(ledger) if ledger.left.any() else None
    if not what or holder(store):
        return None
    rest = " summary.nc has the summary as last run." if store.summary.exists() else ""
    return (
        f"{store.root} lacks {what}, where its results are kept. Copy the whole folder, or have "
        f"`semdyn resume` train those runs again.{rest}"
    )


def _what_is_lost(ledger: Ledger) -> str | None:
    """Name what a folder has lost. None means that its missing runs were never trained.

    A start makes shards/, and summary.nc names the shards that it was made from. A shard that has
    been pruned, or found damaged, is accounted for.
    """
    import netCDF4

    store = ledger.store
    if not store.shards.exists():
        published = read_if_sound(store.published)
        if store.source_file.exists() or (published and published["state"] != ledger.state):
            return "shards/"
    if ledger.damage and not ledger.shards and not files_in(store.shards, ".nc"):
        return "the .nc files in shards/"
    known = {shard.first_name for shard in ledger.shards} | {*(read_if_sound(store.pruned) or ())}
    known |= {error.path.stem for error in ledger.damage}
    known |= {path.stem.removeprefix("shards-") for path in files_in(store.damaged, ".json")}
    try:
        with netCDF4.Dataset(store.summary) as summary:
            groups = json.loads(getattr(summary, "trained_by", "[]"))
            if not (groups or known):  # formats 1 and 2 do not name their shards
                stored = np.isin(summary["status"][:], [Status.DONE, Status.DIVERGED]).any()
                return "the files in shards/" if stored else None
    except (OSError, RuntimeError):  # there is no summary, or a damaged one
        return None
    lost = {name for group in groups for name in group["shards"]} - known
    return f"{counted(len(lost), 'shard')} in shards/" if lost else None
