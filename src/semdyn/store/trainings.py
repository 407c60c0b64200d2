"""Trainings that are stored already, and can be measured again or trained further."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdyn.measures import Variable
from semdyn.store.block import Block, Header
from semdyn.store.folder import Store
from semdyn.store.shards import Shard, open_shard
from semdyn.sweep.point import WEIGHTS, Described, Point

# A shard's variables for the weights that its runs keep, in the basis of training. Datasets leave
# them out, and no measure's variable can have such a name.
FINAL, SNAPSHOTS = "kept.final", "kept.snapshots"
KEPT = {
    FINAL: Variable(("kept.state",), "final state", bulky=True),
    SNAPSHOTS: Variable(("snapshot", "kept.weight"), "weights at the snapshots"),
}


@dataclass(frozen=True, eq=False)
class StoredTraining:
    """Some runs of one point, in one block of a shard."""

    shard: Shard
    block: int
    point: Point
    first_row: int
    seeds: Sequence[int]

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

    def has(self, measure: Described) -> bool:
        """Whether it holds a measure's results, and they can be told from the others'."""
        stems = [f"{stem}_" for stem in map(own_stem, self.point.extra) if stem]
        mixed = any(a != b and a.startswith(b) for a in stems for b in stems)
        return measure in self.point.extra and not (mixed and own_stem(measure))

    def lacking(self, points: Iterable[Point], followed: bool) -> tuple[str, str] | None:
        """The `keep` that it lacks for some points and any later phase, and what needs that."""
        needs = [("final", "a later phase")] * followed
        for point in points:
            unknown = ["snapshots" if point.keeps_states else "final"] * len(point.extra)
            pairs = zip(point.reads or unknown, point.extra, strict=True)
            needs += [(reads, own_stem(m) or m.name) for reads, m in pairs if not self.has(m)]
        most = max(needs, key=lambda need: WEIGHTS.index(need[0]), default=("none", ""))
        return most if WEIGHTS.index(most[0]) > WEIGHTS.index(self.weights) else None

    def serves(self, points: Iterable[Point], followed: bool) -> Collection[int]:
        """The seeds that need no training for some points, and for any later phase."""
        return self.diverged if self.lacking(points, followed) else self.rows.keys()


def own_stem(measure: Described) -> str:
    """The name of a user's own function, with which its variables begin; else nothing."""
    return str(measure.keys.get("function", "")).rpartition(":")[2]


def stored_trainings(shards: Iterable[Shard]) -> Mapping[str, list[StoredTraining]]:
    """What some shards hold, by the id of the training."""
    found = defaultdict(list)
    for shard in shards:
        points = {data["id"]: Point.from_json(data, {}) for data in shard.points}
        for number, block in enumerate(shard.blocks):
            row = 0
            for name, seeds in block["runs"]:
                stored = StoredTraining(shard, number, points[name], row, seeds)
                found[points[name].training_id].append(stored)
                row += len(seeds)
    return dict(found)


def read_stored(
    store: Store, runs: Sequence[tuple[StoredTraining, int]], everything: bool
) -> Block:
    """Some (training, seed) of one block of a verified shard: everything, or the final states."""
    shard, number = runs[0][0].shard, runs[0][0].block
    header, rows = Header.from_json(shard.blocks[number]), [own.rows[seed] for own, seed in runs]
    distinct, order = np.unique(rows, return_inverse=True)
    names = [name for name in header.variables if everything or name == FINAL]
    with open_shard(store, shard.name) as file:
        values = {name: file[f"block{number}"][name][distinct][order] for name in names}
    diverged = np.flatnonzero(np.isin(rows, header.diverged)).tolist()
    return Block(Header([], diverged, header.variables, header.sizes, header.labels), values)
