"""Stored trainings, which can be measured again or trained further without repeating them.

A point's `training_id` leaves its extra measures out, so stored runs are found by it whatever was
measured. Whether they serve depends on the weights that were kept, and on the versions of training
and of the measures that have changed since.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION
from semdyn.measures import AUTOMATIC, Variable
from semdyn.store.block import Block, Header
from semdyn.store.folder import Store
from semdyn.store.shards import Shard, open_shard, read_rows
from semdyn.sweep.point import WEIGHTS, Description, Point, points_from_json
from semdyn.sweep.versions import CORE, NEED_TRAINING, Changes, Versions, Way

# A shard's variables for the weights that its runs keep, in the basis of training. Datasets leave
# them out, and no measure's variable can have such a name.
FINAL, SNAPSHOTS = "kept.final", "kept.snapshots"
KEPT = {
    FINAL: Variable(("kept.state",), "final state", bulky=True),
    SNAPSHOTS: Variable(("snapshot", "kept.weight"), "weights at the snapshots"),
}
# Why core measures of version 1 may need training. No kept weights show when a level was crossed.
TIED_TIMES = "tied modes that start above half their goal are now followed differently"
# Reading past this many numbers costs less than a further call of netCDF4.
SKIPPED_NUMBERS = 4096


@dataclass(frozen=True, eq=False)
class _StoredBlock:
    """One block of a shard, and the versions that have changed since it was stored."""

    store: Store
    shard: Shard
    block: int
    changes: Changes

    @cached_property
    def early_ties(self) -> tuple[Array, Array]:
        """Two masks of rows: where a tied mode has `t_half` 0, and where the last one has.

        This skips the checksum, which would read the whole shard. A job verifies that first.
        """
        try:
            with open_shard(self.store, self.shard.name) as file:
                s, t_half = (read_rows(file, self.block, n) for n in ("singular_value", "t_half"))
        except (OSError, RuntimeError):  # damaged, so its runs will be trained
            runs = sum(len(seeds) for _, seeds in self.shard.blocks[self.block]["runs"])
            return np.ones(runs, dtype=bool), np.ones(runs, dtype=bool)
        early, tied = t_half == 0, -np.diff(s) <= RESOLUTION * s[:, :1]
        return (tied & (early[:, :-1] | early[:, 1:])).any(axis=1), early[:, -1]


@dataclass(frozen=True, eq=False)
class StoredTraining:
    """The stored runs of one point, in one block of a shard."""

    source: _StoredBlock
    point: Point
    first_row: int
    seeds: Sequence[int]

    @property
    def shard(self) -> Shard:
        """The shard that holds the runs."""
        return self.source.shard

    @property
    def block(self) -> int:
        """The number of their block in the shard."""
        return self.source.block

    @cached_property
    def outdated_ways(self) -> list[Way]:
        """The changes to training since they were stored. With any, they cannot be reused."""
        return self.source.changes.to_training(self.point)

    @cached_property
    def outdated_measures(self) -> list[str]:
        """The names of their measures that have changed."""
        variables = self.shard.blocks[self.block]["variables"]
        return self.source.changes.to_measures(self.point, variables)

    @property
    def failed_measures(self) -> Collection[str]:
        """The `label`s of the measures that have raised for them."""
        return list(self.shard.blocks[self.block].get("failed", ()))

    @cached_property
    def retaken(self) -> set[str]:
        """The names of the measures to take again, because they changed or failed."""
        return {*self.outdated_measures, *self.failed_measures}

    @cached_property
    def untimed(self) -> set[int]:
        """The seeds whose outdated core measures need training, for the reason `TIED_TIMES`."""
        if CORE not in self.outdated_measures or CORE in self.shard.versions:
            return set()
        rows = slice(self.first_row, self.first_row + len(self.seeds))
        tied, last = (mask[rows] for mask in self.source.early_ties)
        if self.shard.blocks[self.block]["sizes"]["mode"] < min(self.point.shape):
            tied = tied | last  # which may be tied with one that is not recorded
        return set(compress(self.seeds, tied.tolist()))

    @cached_property
    def rows(self) -> dict[int, int]:
        """Each seed's row in the block."""
        return {seed: row for row, seed in enumerate(self.seeds, self.first_row)}

    @property
    def weights(self) -> str:
        """Which of `WEIGHTS` were kept."""
        return WEIGHTS[len(KEPT.keys() & self.shard.blocks[self.block]["variables"].keys())]

    @property
    def diverged(self) -> set[int]:
        """The seeds that diverged. They have no measures to take, and no weights to go on from."""
        rows = {*self.shard.blocks[self.block]["diverged"]}
        return {seed for seed, row in self.rows.items() if row in rows} if rows else set()

    def has(self, measure: Description) -> bool:
        """Whether a measure's current results are stored, and can be told from the others'.

        A user's variables begin with the function's name, so they are ambiguous if one such name
        begins with another.
        """
        stems = [f"{stem}_" for stem in map(own_stem, self.point.extra) if stem]
        mixed = any(a != b and a.startswith(b) for a in stems for b in stems)
        held = measure in self.point.extra and self.retaken.isdisjoint(
            {measure.name, label(measure)}
        )
        return held and not (mixed and own_stem(measure))

    def lacking(self, points: Sequence[Point], followed: bool) -> tuple[str, str] | None:
        """Return the `keep` that would have been needed, and what needs it; or None.

        The needs are those of the measures of `points`, and of a later phase if `followed`.
        """
        needs = [("final", "a later phase")] if followed else []
        for point in points:
            pairs = zip(point.extra_reads, point.extra, strict=True)
            needs += [(reads, own_stem(m) or m.name) for reads, m in pairs if not self.has(m)]
        if points and self.retaken:
            needs += [(m.reads, m.name) for m in AUTOMATIC if m.name in self.retaken]
            if CORE in self.retaken and _converged_reads_weights(self.point):
                needs.append(("final", "converged"))
        most = max(needs, key=lambda need: WEIGHTS.index(need[0]), default=("none", ""))
        return most if WEIGHTS.index(most[0]) > WEIGHTS.index(self.weights) else None

    def serves(self, points: Sequence[Point], followed: bool) -> Collection[int]:
        """Return the seeds that need no training for `points`, nor for a later phase."""
        if self.outdated_ways:
            return ()
        unmeasurable = points and NEED_TRAINING.keys() & self.retaken
        if unmeasurable or self.lacking(points, followed):
            return self.diverged
        return self.rows.keys() - self.untimed if points and self.untimed else self.rows.keys()


def _converged_reads_weights(point: Point) -> bool:
    """Whether `converged` may need the weights. For a plain linear network it does not."""
    layout, settings = point.layout, point.settings
    hindered = layout.frozen or layout.lesioned or point.masked or settings.train.weight_decay
    return bool(hindered or layout.objective != "squared" or not settings.network.linear)


def label(measure: Description) -> str:
    """Return a measure's name as the user knows it: `file.py:name`, or a built-in name."""
    return str(measure.keys.get("function", measure.name))


def own_stem(measure: Description) -> str:
    """Return the name that begins a user's measure's variables. A built-in one has none."""
    return str(measure.keys.get("function", "")).rpartition(":")[2]


def stored_trainings(
    store: Store, shards: Iterable[Shard], versions: Versions
) -> Mapping[str, list[StoredTraining]]:
    """Index some shards by the id of the training. Those with these `versions` come first."""
    found = defaultdict(list)
    for shard in sorted(shards, key=lambda shard: shard.versions != versions):
        for stored in trainings_in(store, shard, Changes.between(shard.versions, versions)):
            found[stored.point.training_id].append(stored)
    return dict(found)


def trainings_in(store: Store, shard: Shard, changes: Changes) -> Iterator[StoredTraining]:
    """Yield the trainings in one shard, in the order of its blocks and rows."""
    points = {point.id: point for point in points_from_json(shard.points, store.inputs)}
    for number, block in enumerate(shard.blocks):
        source, row = _StoredBlock(store, shard, number, changes), 0
        for name, seeds in block["runs"]:
            yield StoredTraining(source, points[name], row, seeds)
            row += len(seeds)


def read_stored(
    store: Store, runs: Sequence[tuple[StoredTraining, int]], everything: bool
) -> Block:
    """Read some (training, seed) of one block of a verified shard.

    Unless `everything` is wanted, only the final states are read.
    """
    shard, number = runs[0][0].shard, runs[0][0].block
    header, rows = Header.from_json(shard.blocks[number]), [own.rows[seed] for own, seed in runs]
    distinct, order = np.unique(rows, return_inverse=True)
    names = [name for name in header.variables if everything or name == FINAL]
    with open_shard(store, shard.name) as file:
        values = {
            name: _read_ascending(file[f"block{number}"][name], distinct)[order] for name in names
        }
    diverged = np.flatnonzero(np.isin(rows, header.diverged)).tolist()
    return Block(Header([], diverged, header.variables, header.sizes, header.labels), values)


def _read_ascending(variable: Any, rows: Array) -> Array:
    """Read ascending rows of a netCDF variable in stretches, since a list is read row by row."""
    gap = 1 + SKIPPED_NUMBERS // math.prod(variable.shape[1:])
    stretches = np.split(rows, np.flatnonzero(np.diff(rows) > gap) + 1)
    return np.concatenate([variable[some[0] : some[-1] + 1][some - some[0]] for some in stretches])
