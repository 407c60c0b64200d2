"""Prices families on a device. A `Piece` is some seeds of a family, with cost and batch size."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from semdyn.data.user_model import UserModel
from semdyn.errors import InputError
from semdyn.planning.cost import PHASE_SECONDS, START_BYTES, Cost, has_exact_twin, priced_steps
from semdyn.planning.families import Family, Training
from semdyn.planning.options import JobOptions
from semdyn.sweep.grid import MAX_RUNS
from semdyn.sweep.point import Point

# The most results in a shard. Each checkpoint writes them again, but a GPU needs many runs.
SHARD_BYTES = {"cpu": 1.3e8, "cuda": 5e8}
# More memory than this makes no batch faster on a CPU.
CPU_BATCH_BYTES = 6e8
# Drawing a batch must fit well within the time between SLURM's warning and its kill.
DRAWING_SECONDS = 8
OWN_TABLES = 16  # in a batch, from a user's function, whose time is unknown
OPENING_SECONDS = 0.015  # of a shard, for each stored phase that a batch passes through
FINAL_BYTES = 400  # for the array and the key of a phase's final state


@dataclass(eq=False, slots=True)  # not frozen, which is slow where there are 100,000
class Piece:
    """Some seeds of one family, on a device."""

    family: Family
    device: str
    kind: int  # the same for the pieces of one `priced` list that share their batches
    cost: Cost  # for one seed
    batch: int
    alone: float  # seconds for each seed, with its share of its table
    shared: float  # further seconds for each seed: its share of its batch
    reason: str = ""  # why it is on this device, if the plan chose that

    @property
    def point(self) -> Point:
        """The point of its first phase."""
        return self.family.root.point

    @property
    def seeds(self) -> Sequence[int]:
        return self.family.seeds

    @property
    def each(self) -> float:
        """The seconds that one seed takes."""
        return self.alone + self.shared

    def only(self, seeds: slice) -> "Piece":
        """Return a piece with a slice of the seeds."""
        return self._with(Family(self.family.root, self.seeds[seeds]), self.reason)

    def because(self, reason: str) -> "Piece":
        """Return a copy that gives `reason` for its device."""
        return self._with(self.family, reason)

    def _with(self, family: Family, reason: str) -> "Piece":
        prices = self.cost, self.batch, self.alone, self.shared
        return Piece(family, self.device, self.kind, *prices, reason)


def batch_kind(training: Training) -> Hashable:
    """Return what trainings must have in common to share a batch."""
    stored = training.stored
    source = (stored.shard.name, stored.block) if stored else None
    return training.point.layout, training.keeps_states, source


def by_kind(pieces: Iterable[Piece]) -> Iterable[list[Piece]]:
    """Group the pieces that can share batches."""
    kinds = defaultdict(list)
    for piece in pieces:
        kinds[piece.kind].append(piece)
    return kinds.values()


def seconds_of(pieces: Iterable[Piece]) -> float:
    """Return the time that some pieces take, one after another."""
    return sum(piece.each * len(piece.seeds) for piece in pieces)


def family_cost(family: Family, options: JobOptions, device: str) -> Cost:
    """Return the cost of one seed of a family. Two of its phases are in memory at a time."""
    trainings, machine = family.root.tree(), options.machine(device)
    costs = [Cost.of(t.point, machine, trained=t.to_train) for t in trainings]
    if family.lone:
        return costs[0]
    tables = {t.point.data_id: c.table_seconds for t, c in zip(trainings, costs, strict=True)}
    kinds = {batch_kind(t): c.batch_seconds for t, c in zip(trainings, costs, strict=True)}
    later_phases = len(trainings[-1].point.chain) - 1
    read_phases = min(sum(bool(t.stored or t.coming) for t in trainings), later_phases)
    between = PHASE_SECONDS * later_phases + OPENING_SECONDS * read_phases
    # A checkpoint needs the final state of every phase that others follow.
    finals = sum(FINAL_BYTES + 8 * t.point.layout.state_size for t in trainings if t.children)
    return Cost(
        training_seconds=sum(cost.training_seconds for cost in costs),
        host_seconds=sum(cost.host_seconds for cost in costs),
        batch_seconds=sum(kinds.values()) + between,
        table_seconds=sum(tables.values()),
        memory=2 * max(cost.memory for cost in costs) + finals,
        disk=sum(c.disk * len(t.measured) for t, c in zip(trainings, costs, strict=True)),
        best_batch=min(cost.best_batch for cost in costs),
        loading_seconds=max(cost.loading_seconds for cost in costs),
    )


def costs_of(kind: Iterable[Family], options: JobOptions, device: str) -> list[Cost]:
    """Return the costs of families that share batches.

    Single points with about the same number of steps are priced once, which keeps large plans
    quick.
    """
    known: dict[Hashable, Cost] = {}
    costs = []
    for family in kind:
        point = family.root.point
        key: Hashable = family
        if family.lone:
            steps = priced_steps(point) if family.root.to_train else 0.0
            length = round(20 * math.log1p(steps))  # to within 5%
            measures = point.numbers, len(point.extra), point.data.name, has_exact_twin(point)
            key = length, point.keep, point.masked, point.tested, measures
        if key not in known:
            known[key] = family_cost(family, options, device)
        costs.append(known[key])
    return costs


def priced(related: Iterable[Family], options: JobOptions, device: str) -> list[Piece]:
    """Price families, in an order that keeps batches and tables together.

    Raises `InputError` if a single run would not fit in a job's memory.
    """
    kinds = defaultdict(list)
    for family in related:
        kinds[batch_kind(family.root)].append(family)
    budget = options.memory_on(device) - START_BYTES
    pieces = []
    for kind, alike in enumerate(kinds.values()):
        members = list(zip(alike, costs_of(alike, options, device), strict=True))
        memory = max(cost.memory for _, cost in members)
        if memory > budget:
            raise _too_large(members[0][0].root.point, memory, options, device)
        usable = budget / 2 if device == "cuda" else min(budget / 2, CPU_BATCH_BYTES)
        count = sum(len(family.seeds) for family, _ in members)
        batch = max(1, min(members[0][1].best_batch, int(usable / memory)))
        batch = min(
            batch, min(_most_drawn_at_once(family.root.point, cost) for family, cost in members)
        )
        for family, cost in sorted(members, key=lambda member: member[0].root.point.data_id):
            on_table = 1 if family.root.point.data_seed is None else len(family.seeds)
            alone = cost.own_seconds + cost.table_seconds / on_table
            together = min(batch, count, max(SHARD_BYTES[device] / cost.disk, 1))
            together = min(together, options.runs_per_job or together)
            shared = cost.batch_seconds / together
            pieces.append(Piece(family, device, kind, cost, batch, alone, shared))
    return pieces


def _too_large(point: Point, memory: float, options: JobOptions, device: str) -> InputError:
    allowed, layout = options.memory_on(device), point.layout
    fix = "give --memory-gb if the device has more"
    if allowed < options.memory_gb * 1e9:
        fix = "choose a partition whose jobs may have more" if options.on_cluster else "the CPU"
    return InputError(
        f"one run on {layout.n_items:,} × {layout.n_features:,} needs about "
        f"{(memory + START_BYTES) / 1e9:,.1f} GB, and a job has {allowed / 1e9:.3g}. "
        f"Use a smaller table, fewer hidden units, snapshots or extra measures, or {fix}."
    )


def _most_drawn_at_once(point: Point, cost: Cost) -> int:
    """Return the most runs whose tables can be drawn in one step, during which no job stops."""
    if point.data_seed is not None:
        return MAX_RUNS
    if point.data.name == UserModel.name:
        return OWN_TABLES
    return max(1, int(DRAWING_SECONDS / cost.table_seconds))
