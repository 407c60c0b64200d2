"""Pieces: the seeds of a family, with their price and their batch size on one device."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from semdyn.data.user_model import UserModel
from semdyn.errors import InputError
from semdyn.planning.cost import START_BYTES, Cost
from semdyn.planning.families import Family, Training
from semdyn.planning.options import Options
from semdyn.sweep.grid import MAX_RUNS
from semdyn.sweep.point import Point

# A job writes its results again at every checkpoint. A card needs many runs to be filled.
SHARD_BYTES = {"cpu": 1.3e8, "cuda": 5e8}
# More memory than this makes no batch faster on a CPU.
CPU_BATCH_BYTES = 6e8
# Drawing a batch must fit well within SLURM's warning. Nobody knows what a user's function takes.
DRAWING_SECONDS = 8
OWN_TABLES = 16


@dataclass(frozen=True, eq=False)
class Piece:
    """Some seeds of one family, on a device."""

    family: Family
    device: str
    cost: Cost  # for one seed
    batch: int
    alone: float  # seconds for each seed, with its share of its table
    shared: float  # and its share of its batch
    reason: str = ""  # why it is on this device, if the plan chose that

    @property
    def point(self) -> Point:
        """The point of its first phase."""
        return self.family.root.point

    @property
    def seeds(self) -> Sequence[int]:
        """Its seeds."""
        return self.family.seeds

    @property
    def seconds(self) -> float:
        """The time that all its seeds take."""
        return (self.alone + self.shared) * len(self.seeds)

    def only(self, seeds: slice) -> "Piece":
        """Some of its seeds."""
        family = Family(self.family.root, self.seeds[seeds])
        return Piece(
            family, self.device, self.cost, self.batch, self.alone, self.shared, self.reason
        )


def batch_kind(training: Training) -> Hashable:
    """What trainings must have in common to share a batch."""
    stored = training.stored
    return (
        training.point.layout,
        training.keeps_states,
        stored and (stored.shard.name, stored.block),
    )


def by_kind(pieces: Iterable[Piece]) -> Iterable[list[Piece]]:
    """The groups of pieces that share their batches."""
    kinds = defaultdict(list)
    for piece in pieces:
        kinds[batch_kind(piece.family.root)].append(piece)
    return kinds.values()


def seconds_of(pieces: Iterable[Piece]) -> float:
    """The time that some pieces take, one after another."""
    return sum(piece.seconds for piece in pieces)


def family_cost(family: Family, options: Options, device: str) -> Cost:
    """The cost of one seed of a family. A batch holds its own phase, and the one before."""
    trainings, machine = family.root.tree(), options.machine(device)
    costs = [Cost.of(t.point, machine, trained=t.to_train) for t in trainings]
    if len(trainings) == 1 == len(family.root.measured):
        return costs[0]
    tables = {t.point.data_id: c.table_seconds for t, c in zip(trainings, costs, strict=True)}
    kinds = {batch_kind(t): c.batch_seconds for t, c in zip(trainings, costs, strict=True)}
    return Cost(
        training_seconds=sum(cost.training_seconds for cost in costs),
        host_seconds=sum(cost.host_seconds for cost in costs),
        batch_seconds=sum(kinds.values()),
        table_seconds=sum(tables.values()),
        memory=2 * max(cost.memory for cost in costs),
        disk=sum(c.disk * len(t.measured) for t, c in zip(trainings, costs, strict=True)),
        best_batch=min(cost.best_batch for cost in costs),
    )


def priced(related: Iterable[Family], options: Options, device: str) -> list[Piece]:
    """The families in an order that keeps batches and tables together. Refuses what cannot fit."""
    kinds = defaultdict(list)
    for family in related:
        kinds[batch_kind(family.root)].append((family, family_cost(family, options, device)))
    budget = options.memory_on(device) - START_BYTES
    pieces = []
    for members in kinds.values():
        memory = max(cost.memory for _, cost in members)
        if memory > budget:
            raise _too_large(members[0][0].root.point, memory, options, device)
        room = budget / 2 if device == "cuda" else min(budget / 2, CPU_BATCH_BYTES)
        count = sum(len(family.seeds) for family, _ in members)
        batch = max(1, min(members[0][1].best_batch, int(room / memory)))
        batch = min(batch, min(_drawable(family.root.point, cost) for family, cost in members))
        for family, cost in sorted(members, key=lambda member: member[0].root.point.data_id):
            on_table = 1 if family.root.point.data_seed is None else len(family.seeds)
            alone = cost.own_seconds + cost.table_seconds / on_table
            together = min(batch, count, max(SHARD_BYTES[device] / cost.disk, 1))
            together = min(together, options.runs_per_job or together)
            pieces.append(Piece(family, device, cost, batch, alone, cost.batch_seconds / together))
    return pieces


def _too_large(point: Point, memory: float, options: Options, device: str) -> InputError:
    allowed, layout = options.memory_on(device), point.layout
    mend = "give --memory-gb if the device has more"
    if allowed < options.memory_gb * 1e9:
        mend = "choose a partition whose jobs may have more" if options.on_cluster else "the CPU"
    return InputError(
        f"one run on {layout.n_items:,} × {layout.n_features:,} needs about "
        f"{(memory + START_BYTES) / 1e9:,.1f} GB, and a job has {allowed / 1e9:.3g}. "
        f"Use a smaller table, fewer hidden units, snapshots or extra measures, or {mend}."
    )


def _drawable(point: Point, cost: Cost) -> int:
    """How many runs' tables can be drawn in one go. No checkpoint holds a table."""
    if point.data_seed is not None:
        return MAX_RUNS
    if point.data.name == UserModel.name:
        return OWN_TABLES
    return max(1, int(DRAWING_SECONDS / cost.table_seconds))
