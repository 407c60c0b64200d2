"""What one job is to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from semdyn.store.block import Runs
from semdyn.store.files import read_record, write_record
from semdyn.store.folder import Store
from semdyn.sweep.point import Point, digest


@dataclass(frozen=True, eq=False)
class Manifest:
    """A shard's runs and how to batch them. The same manifest gives the same bits."""

    runs: Runs
    points: Sequence[Point]  # those of `runs`
    batch_sizes: Sequence[int]  # for each point
    threads: int
    seconds: float  # expected
    memory: float  # expected peak, in bytes
    cut: str  # the digest of the options that it was cut under
    # The rest is stored only where it differs from these defaults. Format 1 has none of it.
    sources: Sequence[str] | None = None  # the shards with stored trainings that it takes up
    trainings: int | None = None  # the phases of runs that it trains, if not one for each of `runs`

    @cached_property
    def name(self) -> str:
        """The shard's name. Runs that are stored again, with their weights, get another."""
        keeps = any(point.keep != "none" for point in self.points)
        return digest([self.runs, self.trainings] if keeps else self.runs)[:16]

    @property
    def n_runs(self) -> int:
        """The number of runs."""
        return sum(len(seeds) for _, seeds in self.runs)

    def write(self, store: Store) -> None:
        """Store it under its name."""
        content = {
            name: value
            for name, value in vars(self).items()
            if name != "name" and value is not None
        }
        points = [point.to_json() for point in self.points]
        write_record(store.manifest(self.name), content | {"points": points})

    @classmethod
    def read(cls, store: Store, name: str) -> Self:
        """A stored manifest. One of another format version is refused."""
        content, inputs = read_record(store.manifest(name)), store.inputs
        return cls(**content | {"points": [Point.from_json(p, inputs) for p in content["points"]]})
