"""A manifest: the frozen description of what one shard's job is to do."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

from semdyn.store.block import Runs
from semdyn.store.files import read_record, write_record
from semdyn.store.folder import Store
from semdyn.sweep.draws import NUMPY, Draws, own_subjects
from semdyn.sweep.point import Point, digest, points_from_json, points_to_json
from semdyn.sweep.versions import Versions, current

# The least time that is expected for part of a shard: the start of its job, and a little more.
SHORTEST_SECONDS = 2.1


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
    # Older formats lack some of the rest, and None is not stored.
    sources: Sequence[str] | None = None  # the shards whose stored trainings it reuses
    trainings: int | None = None  # the phases of runs that it trains, if not one for each of `runs`
    device: str = "cpu"  # the device that it was cut for
    reasons: Mapping[str, int] | None = None  # why the plan chose it, with counts of runs
    versions: Versions = field(default_factory=current)  # of the release that cut it
    attempt: int | None = None  # numbers the shards that try failed measures again
    draws: Draws | None = None  # the fingerprints that its job must find unchanged

    @cached_property
    def name(self) -> str:
        """The shard's name, a digest of its runs.

        Runs that are stored again, with weights or after a correction, get another name.
        """
        keeps = any(point.keep != "none" for point in self.points)
        content: Any = [self.runs, self.trainings] if keeps else self.runs
        if self.attempt:
            content = [content, self.attempt]
        if self.versions:
            content = [content, self.versions]
        return digest(content)[:16]

    @property
    def n_runs(self) -> int:
        return sum(len(seeds) for _, seeds in self.runs)

    def held_to(self, draws: Draws) -> Self:
        """Return the manifest with those of the fingerprints in `draws` that concern its points."""
        points = self.points if draws.keys() - {NUMPY} else ()
        phases: dict[str, Point] = {}
        for point in points:
            for phase in point.phases_after(lambda phase: phase.id in phases):
                phases[phase.id] = phase
        subjects = [NUMPY, *(subject for p in phases.values() for subject in own_subjects(p))]
        return replace(self, draws={name: draws[name] for name in subjects if name in draws})

    def device_under(self, chosen: str) -> str:
        """Return the job's device. The user's choice, unless auto, overrules the plan's."""
        return self.device if chosen == "auto" else chosen

    def only(self, wanted: Collection[tuple[str, int]]) -> Self:
        """Return a manifest of some of the runs, each given as (point, seed)."""
        runs = [(name, [s for s in seeds if (name, s) in wanted]) for name, seeds in self.runs]
        kept, share = [bool(seeds) for _, seeds in runs], len(wanted) / self.n_runs
        if share == 1:
            return self
        return replace(
            self,
            runs=list(compress(runs, kept)),
            points=list(compress(self.points, kept)),
            batch_sizes=list(compress(self.batch_sizes, kept)),
            seconds=max(self.seconds * share, min(self.seconds, SHORTEST_SECONDS)),
            trainings=self.trainings and math.ceil(self.trainings * share),
            reasons=self.reasons and {why: math.ceil(n * share) for why, n in self.reasons.items()},
        )

    def __getstate__(self) -> tuple[list[Point], dict[str, Any]]:
        """Give pickle all phases in order first, or it would recurse along each chain."""
        phases: dict[int, Point] = {}
        for point in self.points:
            for phase in point.phases_after(lambda phase: id(phase) in phases):
                phases[id(phase)] = phase
        return list(phases.values()), vars(self)

    def __setstate__(self, state: tuple[list[Point], dict[str, Any]]) -> None:
        vars(self).update(state[1])

    def write(self, store: Store) -> None:
        """Store the manifest under its name."""
        content = {
            name: value
            for name, value in vars(self).items()
            if name != "name" and value is not None
        }
        points = points_to_json(self.points)
        write_record(store.manifest(self.name), content | {"points": points})

    @classmethod
    def read(cls, store: Store, name: str) -> Self:
        """Read a stored manifest. One of a later format is refused."""
        content, inputs = read_record(store.manifest(name)), store.inputs
        points = points_from_json(content["points"], inputs)
        return cls(**{"versions": {}, **content, "points": points})
