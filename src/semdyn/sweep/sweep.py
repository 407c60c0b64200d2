"""A whole sweep: its grid, its distinct points and its seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.measures import Variable
from semdyn.sweep.draws import Draws
from semdyn.sweep.grid import MAX_RUNS
from semdyn.sweep.point import Inputs, Point, points_from_json, points_to_json
from semdyn.sweep.versions import Versions, current, in_full, measures_of

SKIPPED = -1
MAX_SUMMARY_BYTES = 8e9
# A netCDF file leaves out its empty cells, which is slow, if fewer than this share have a result.
NEARLY_FULL = 0.9
# The overhead of a netCDF file, and of each variable in it.
FILE_BYTES, VARIABLE_BYTES = 1e4, 1e3


@dataclass(frozen=True, eq=False)
class Sweep:
    """A sweep, expanded and checked. Cells whose runs come out identical share one point."""

    name: str
    document: Mapping[str, Any]  # the sweep file as it was understood
    dimensions: Sequence[Mapping[str, Sequence[Any]]]  # each one's keys; the first names it
    fixed: Mapping[str, Any]  # the keys that were given one value
    seeds: Sequence[int]
    cells: Sequence[int]  # each cell's index into `points`, or `SKIPPED`, in C order
    points: Sequence[Point] = field(repr=False)
    variables: Mapping[str, Variable] = field(repr=False)
    sizes: Mapping[str, int]  # the largest length of each dimension of the variables
    # These three are for a refined sweep. `quotas` is how many of the first seeds each point has.
    # `refinement` is the state of the rounds, with a count of `seeds` for each candidate cell.
    # `candidates` is the sweep over all values that the axis may gain, if that has been loaded.
    quotas: Sequence[int] | None = None
    refinement: Mapping[str, Any] | None = field(default=None, repr=False)
    candidates: "Sweep | None" = field(default=None, repr=False)
    # The code of each function that `figures` shows. No dataset holds it.
    figure_code: Mapping[str, Any] = field(default_factory=dict, repr=False)
    source: str | None = None  # the sweep file, only to tell it from another of the same name
    versions: Versions = field(default_factory=current)  # only results that agree with them count
    draws: Draws = field(default_factory=dict, repr=False)  # the fingerprints at planning

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the axes."""
        return tuple(next(iter(keys)) for keys in self.dimensions)

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes."""
        return tuple(len(next(iter(keys.values()))) for keys in self.dimensions)

    @property
    def phased(self) -> bool:
        """Whether the sweep has phases. `phase` is then its last axis."""
        return "phases" in self.document

    @cached_property
    def chains(self) -> Array:
        """The points of each distinct sequence of phases, (sequence, phase)."""
        if not self.phased:
            return np.arange(len(self.points))[:, None]
        cells = np.reshape(self.cells, (-1, self.shape[-1]))
        return np.unique(cells[cells[:, 0] != SKIPPED], axis=0)

    @property
    def n_runs(self) -> int:
        """The number of distinct runs. A run counts once, however many phases it has."""
        if self.quotas:
            return self._count_runs(np.array(self.quotas))
        return len(self.chains) * len(self.seeds)

    def _count_runs(self, quotas: Array) -> int:
        """Count the whole runs. A shared phase may have more seeds than one that follows it."""
        return int(quotas[self.chains].min(axis=1).sum())

    @property
    def whole_runs(self) -> Array:
        """Which runs belong to the sweep with all their phases, (sequence, seed)."""
        return np.asarray(self.wanted[self.chains].all(axis=1))

    def in_any_phase(self, flags: Array) -> Array:
        """Turn flags by (point, seed) into flags of the `whole_runs`."""
        return np.asarray(flags[self.chains].any(axis=1) & self.whole_runs)

    @property
    def wanted(self) -> Array:
        """Which runs belong to the sweep, (point, seed)."""
        if not self.quotas:
            return np.ones((len(self.points), len(self.seeds)), dtype=bool)
        return np.arange(len(self.seeds)) < np.array(self.quotas)[:, None]

    @property
    def refining(self) -> bool:
        """Whether further rounds may add runs."""
        return self.refinement is not None and not self.refinement["outcome"]

    @property
    def versions_in_full(self) -> dict[str, int]:
        """The version of each of its measures, and of every way of training."""
        kinds = {tuple(measure.name for measure in point.extra): point for point in self.points}
        names = [name for point in kinds.values() for name in measures_of(point, self.variables)]
        return in_full(self.versions, names)

    @property
    def summary_bytes_per_run(self) -> int:
        """The bytes that a run takes in the summary, with its padding."""
        kept = [variable for variable in self.variables.values() if variable.in_summary]
        return 8 * sum(math.prod(self.sizes[dim] for dim in variable.dims) for variable in kept)

    @property
    def summary_memory(self) -> int:
        """The bytes of the summary in memory, where an empty cell takes as much as any."""
        return self.summary_bytes_per_run * len(self.cells) * len(self.seeds)

    @property
    def summary_bytes(self) -> float:
        """The estimated size of summary.nc, not counting the user's own measures."""
        seeds = np.append(self.wanted.sum(axis=1), 0)[list(self.cells)]
        share = float(seeds.mean()) / len(self.seeds)
        numbers = self.summary_memory * (1 if share >= NEARLY_FULL else share)
        return FILE_BYTES + VARIABLE_BYTES * (len(self.variables) + len(self.fixed)) + numbers

    def narrowed(self, refinement: Mapping[str, Any]) -> Self:
        """Cut this sweep of candidates down to the values and seeds of one round of refinement."""
        seeds = np.reshape(refinement["seeds"], self.shape)
        axis, kept = self._in_use(refinement["seeds"])
        quotas = self._quotas(refinement["seeds"])
        numbers = np.append(np.cumsum(quotas > 0) - 1, SKIPPED)
        cells = np.where(seeds > 0, numbers[np.reshape(self.cells, self.shape)], SKIPPED)
        dimensions = list(self.dimensions)
        dimensions[axis] = {k: [v[n] for n in kept] for k, v in dimensions[axis].items()}
        first_new = max(self.seeds) + 1
        return replace(
            self,
            dimensions=dimensions,
            seeds=[*self.seeds, *range(first_new, first_new + quotas.max() - len(self.seeds))],
            cells=cells.take(kept, axis).ravel().tolist(),
            points=[point for point, quota in zip(self.points, quotas, strict=True) if quota],
            quotas=quotas[quotas > 0].tolist(),
            refinement=refinement,
            candidates=self,
        )

    def affords(self, seeds: Sequence[int], max_runs: int) -> bool:
        """Return whether these candidates stay within all limits, with `seeds` in each cell."""
        axis, kept = self._in_use(seeds)
        padded = len(seeds) / self.shape[axis] * len(kept) * max(seeds)
        within = padded * self.summary_bytes_per_run <= MAX_SUMMARY_BYTES and padded <= MAX_RUNS
        return bool(within and self._count_runs(self._quotas(seeds)) <= max_runs)

    def _in_use(self, seeds: Sequence[int]) -> tuple[int, Array]:
        """Return the refined axis, and the positions along it at which any cell has seeds."""
        axis = self.dims.index(self.document["refine"]["axis"])
        return axis, np.unique(np.reshape(seeds, self.shape).nonzero()[axis])

    def _quotas(self, seeds: Sequence[int]) -> Array:
        quotas = np.zeros(len(self.points) + 1, dtype=np.int64)
        np.maximum.at(quotas, list(self.cells), list(seeds))
        return quotas[:-1]

    def to_json(self) -> dict[str, Any]:
        """Return its stored form, without the candidates and the content of input files."""
        data = {n: value for n, value in vars(self).items() if n not in ("candidates", "chains")}
        data["points"] = points_to_json(self.points)
        data["variables"] = {name: asdict(variable) for name, variable in self.variables.items()}
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any], inputs: Inputs) -> Self:
        """Undo `to_json`."""
        points = points_from_json(data["points"], inputs)
        variables = {name: variable_from_json(v) for name, v in data["variables"].items()}
        return cls(**{"versions": {}, **data, "points": points, "variables": variables})


def variable_from_json(data: Mapping[str, Any]) -> Variable:
    return Variable(**{**data, "dims": tuple(data["dims"])})
