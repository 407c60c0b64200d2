"""Which of a sweep's runs are done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.store.block import Runs, Status
from semdyn.store.failures import Failure, read_failures
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.shards import Shard, scan
from semdyn.sweep.point import digest
from semdyn.sweep.sweep import Sweep


class Places:
    """Finds stored runs in a sweep by their ids and seeds, never by a float's value."""

    def __init__(self, sweep: Sweep) -> None:
        self.shape = (len(sweep.points), len(sweep.seeds))
        self._points = {point.id: index for index, point in enumerate(sweep.points)}
        self._quotas = np.array(sweep.quotas or [len(sweep.seeds)] * len(sweep.points))
        self._seeds = {seed: index for index, seed in enumerate(sweep.seeds)}

    def find(self, runs: Runs) -> tuple[Array, Array]:
        """The rows of `runs` that the sweep has, and their flat places in (point, seed)."""
        lookup = self._seeds.get
        points = np.repeat(
            np.array([self._points.get(point, -1) for point, _ in runs], dtype=np.int64),
            [len(seeds) for _, seeds in runs],
        )
        seeds = np.array([lookup(seed, -1) for _, seeds in runs for seed in seeds], dtype=np.int64)
        rows = np.flatnonzero((points >= 0) & (seeds >= 0) & (seeds < self._quotas[points]))
        return rows, points[rows] * self.shape[1] + seeds[rows]


@dataclass(frozen=True, eq=False)
class Holding:
    """The runs of a sweep that one block of a shard holds."""

    shard: Shard
    block: int
    rows: Array
    places: Array


@dataclass(frozen=True, eq=False)
class Ledger:
    """The store at one moment, held against a sweep. It reads no shard itself."""

    sweep: Sweep
    shards: Sequence[Shard]  # also those of runs that the sweep no longer has
    damage: Sequence[DamagedError]
    failures: Sequence[Failure]

    @classmethod
    def read(cls, store: Store, sweep: Sweep) -> Self:
        """Look at the store."""
        return cls(sweep, *scan(store), read_failures(store))

    def without(self, damage: Sequence[DamagedError]) -> Self:
        """The ledger once more shards are known to be damaged."""
        names = {error.path.stem for error in damage}
        shards = [shard for shard in self.shards if shard.name not in names]
        return type(self)(self.sweep, shards, [*self.damage, *damage], self.failures)

    @cached_property
    def places(self) -> Places:
        """The sweep's index of runs."""
        return Places(self.sweep)

    @cached_property
    def holdings(self) -> list[Holding]:
        """Where the sweep's finished runs are."""
        found = (
            Holding(shard, index, *self.places.find(block["runs"]))
            for shard in self.shards
            for index, block in enumerate(shard.blocks)
        )
        return [holding for holding in found if len(holding.rows)]

    @cached_property
    def used(self) -> list[Shard]:
        """The shards that hold any of the sweep's runs."""
        return list({holding.shard.name: holding.shard for holding in self.holdings}.values())

    @cached_property
    def status(self) -> Array:
        """Each run's `Status`, (point, seed)."""
        status = np.where(self.sweep.wanted, Status.MISSING, Status.SKIPPED).astype(np.int8)
        for failure in self.failures:
            status.flat[self.places.find(failure.runs)[1]] = Status.FAILED
        for holding in self.holdings:
            status.flat[holding.places] = Status.DONE
            if diverged := holding.shard.blocks[holding.block]["diverged"]:
                status.flat[holding.places[np.isin(holding.rows, diverged)]] = Status.DIVERGED
        return status

    @property
    def finished(self) -> Array:
        """Which runs are stored, (point, seed). A diverged run is finished too."""
        return np.asarray((self.status == Status.DONE) | (self.status == Status.DIVERGED))

    @property
    def left(self) -> Array:
        """Which runs are still to be trained, (point, seed)."""
        return np.asarray((self.status == Status.MISSING) | (self.status == Status.FAILED))

    @property
    def complete(self) -> bool:
        """Whether every run is stored, and no further round of refinement is due."""
        return not (self.left.any() or self.sweep.refining)

    def count(self, status: Status) -> int:
        """The number of runs with a status."""
        return int(np.count_nonzero(self.status == status))

    def standing_failures(self) -> Iterator[tuple[Failure, int]]:
        """Each failure that no later job has made good, with its number of runs."""
        for failure in self.failures:
            places = self.places.find(failure.runs)[1]
            if count := int(np.count_nonzero(self.status.flat[places] == Status.FAILED)):
                yield failure, count

    @cached_property
    def state(self) -> str:
        """Changes whenever the summary would."""
        sweep = self.sweep
        return digest(
            [
                [sweep.document, sweep.dims, [point.id for point in sweep.points]],
                sweep.refinement,
                [shard.sha256 for shard in self.used],
                np.flatnonzero(self.status == Status.FAILED).tolist(),
            ]
        )
