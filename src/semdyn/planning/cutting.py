"""The cut of the runs that are left into shards."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from semdyn.data.user_model import UserModel
from semdyn.errors import InputError
from semdyn.planning.cost import START_BYTES, START_SECONDS, Cost
from semdyn.planning.families import Family, Todo, Training, families, split
from semdyn.planning.options import Options
from semdyn.store.manifest import Manifest
from semdyn.store.spill_file import HELD_BYTES
from semdyn.sweep.grid import MAX_RUNS
from semdyn.sweep.point import Point

# A job writes its results again at every checkpoint.
SHARD_BYTES = 1.3e8
# What a job holds for each of its runs, however far it is: ids, in lists and sets.
RUN_BYTES = 500
# More memory than this makes no batch faster on a CPU.
CPU_BATCH_BYTES = 6e8
# A GPU job, or a lone job with large tables, can use a few threads for tables and their SVD.
MAX_THREADS = 4
THREADED_ENTRIES = 1e6
# Drawing a batch must fit well within SLURM's warning. Nobody knows what a user's function takes.
DRAWING_SECONDS = 8
OWN_TABLES = 16
# Runs that share a phase go to several jobs only beyond this time, since that takes another round.
SPLIT_SECONDS = 60


def batch_kind(training: Training) -> Hashable:
    """What trainings must have in common to share a batch."""
    stored = training.stored
    return (
        training.point.layout,
        training.keeps_states,
        stored and (stored.shard.name, stored.block),
    )


@dataclass(frozen=True, eq=False)
class _Piece:
    """Some seeds of one family."""

    family: Family
    seeds: Sequence[int]
    cost: Cost  # for one seed
    batch: int
    seconds: float  # for each seed, with its share of its batch and its table

    @property
    def point(self) -> Point:
        return self.family.root.point


def cut(todo: Todo, options: Options) -> list[Manifest]:
    """The shards of some runs, for where nothing is stored and no shard can wait for another."""
    return _shards(_priced(families(todo, {}), options), options)


def cut_in_turns(
    related: Iterable[Family], options: Options
) -> tuple[list[Manifest], list[Manifest]]:
    """The shards that can start now, and those that wait for weights that others will keep."""
    whole = _priced(related, options)
    total = sum(piece.seconds * len(piece.seeds) for piece in whole)
    longest = min(60 * options.job_minutes, max(total / options.slots, SPLIT_SECONDS))

    def too_large(family: Family) -> bool:
        too_many = _whole_runs(family) > (options.runs_per_job or math.inf)
        return too_many or _cost(family, options.device).own_seconds > longest

    parts = [part for piece in whole for part in split(piece.family, too_large)]
    pieces = whole if len(parts) == len(whole) else _priced(parts, options)
    now, later = ([p for p in pieces if p.family.waits == waits] for waits in (False, True))
    return _shards(now, options), _shards(later, options)


def _shards(pieces: Sequence[_Piece], options: Options) -> list[Manifest]:
    """Shards of about equal time, each within the budgets for time, memory and size."""
    total = sum(piece.seconds * len(piece.seeds) for piece in pieces)
    disk = sum(piece.cost.disk * len(piece.seeds) for piece in pieces)
    count = math.ceil(max(total / (60 * options.job_minutes), disk / SHARD_BYTES, 1))
    if total > START_SECONDS:  # then no core should idle, not even at the end
        slots = min(options.slots, math.ceil(total / START_SECONDS))
        count = slots * math.ceil(count / slots)
    target = math.inf if options.runs_per_job else total / count * (1 + 1e-9)
    shards = _packed(pieces, target, options.runs_per_job or math.inf)
    spare = 1 if options.on_cluster else options.cores // max(len(shards), 1)
    return [_manifest(shard, options, min(max(spare, 1), MAX_THREADS)) for shard in shards]


def _whole_runs(family: Family) -> int:
    """The runs that one seed of a family stands for."""
    return sum(len(t.measured) for t in family.root.tree() if not t.children)


def _cost(family: Family, device: str) -> Cost:
    """The cost of one seed of a family. A batch holds its own phase, and the one before."""
    trainings = family.root.tree()
    costs = [Cost.of(t.point, device, trained=t.to_train) for t in trainings]
    if len(trainings) == 1 == len(family.root.measured):
        return costs[0]
    tables = {t.point.data_id: c.table_seconds for t, c in zip(trainings, costs, strict=True)}
    kinds = {batch_kind(t): c.batch_seconds for t, c in zip(trainings, costs, strict=True)}
    return Cost(
        own_seconds=sum(cost.own_seconds for cost in costs),
        batch_seconds=sum(kinds.values()),
        table_seconds=sum(tables.values()),
        memory=2 * max(cost.memory for cost in costs),
        disk=sum(c.disk * len(t.measured) for t, c in zip(trainings, costs, strict=True)),
        best_batch=min(cost.best_batch for cost in costs),
    )


def _packed(pieces: Sequence[_Piece], target: float, most_runs: float) -> list[list[_Piece]]:
    """One shard after another, each of which takes seeds until it has reached `target` seconds."""
    shards: list[list[_Piece]] = []
    seconds, size, runs = 0.0, 0.0, 0
    for piece in pieces:
        seeds, disk, each = piece.seeds, piece.cost.disk, _whole_runs(piece.family)
        while seeds:
            if not shards or seconds >= target or size >= SHARD_BYTES or runs + each > most_runs:
                shards.append([])
                seconds, size, runs = 0.0, 0.0, 0
            room = min((target - seconds) / piece.seconds, (SHARD_BYTES - size) / disk, len(seeds))
            count = max(1, int(min(math.ceil(room), (most_runs - runs) / each)))
            shards[-1].append(replace(piece, seeds=seeds[:count]))
            seeds, runs = seeds[count:], runs + count * each
            seconds, size = seconds + count * piece.seconds, size + count * disk
    return shards


def _priced(related: Iterable[Family], options: Options) -> list[_Piece]:
    """The families in an order that keeps batches and tables together."""
    kinds = defaultdict(list)
    for family in related:
        kinds[batch_kind(family.root)].append((family, _cost(family, options.device)))
    budget = options.memory_gb * 1e9 - START_BYTES
    pieces = []
    for members in kinds.values():
        memory = max(cost.memory for _, cost in members)
        if memory > budget:
            layout = members[0][0].root.point.layout
            raise InputError(
                f"one run on {layout.n_items:,} × {layout.n_features:,} needs about "
                f"{(memory + START_BYTES) / 1e9:,.1f} GB, and a job has {options.memory_gb:.3g}. "
                "Use a smaller table, fewer hidden units, snapshots or extra measures, or give "
                "--memory-gb if the device has more."
            )
        room = budget / 2 if options.device == "cuda" else min(budget / 2, CPU_BATCH_BYTES)
        count = sum(len(family.seeds) for family, _ in members)
        batch = max(1, min(members[0][1].best_batch, int(room / memory)))
        batch = min(batch, min(_drawable(family.root.point, cost) for family, cost in members))
        for family, cost in sorted(members, key=lambda member: member[0].root.point.data_id):
            seeds = family.seeds
            tables = len(seeds) if family.root.point.data_seed is None else 1
            seconds = cost.own_seconds + cost.batch_seconds / min(batch, count)
            seconds += cost.table_seconds * tables / len(seeds)
            pieces.append(_Piece(family, seeds, cost, batch, seconds))
    return pieces


def _drawable(point: Point, cost: Cost) -> int:
    """How many runs' tables can be drawn in one go. No checkpoint holds a table."""
    if point.data_seed is not None:
        return MAX_RUNS
    if point.data.name == UserModel.name:
        return OWN_TABLES
    return max(1, int(DRAWING_SECONDS / cost.table_seconds))


def _manifest(pieces: Sequence[_Piece], options: Options, threads: int) -> Manifest:
    kinds = defaultdict(list)
    tables: dict[str, set[int]] = defaultdict(set)
    seconds = memory = 0.0
    for piece in pieces:
        kinds[batch_kind(piece.family.root)].append(piece)
        drawn = tables[piece.point.data_id]
        before = len(drawn)
        fixed = piece.point.data_seed
        drawn.update(piece.seeds if fixed is None else [fixed])
        seconds += piece.cost.table_seconds * (len(drawn) - before)
        seconds += piece.cost.own_seconds * len(piece.seeds)
    for same in kinds.values():
        count, batch = sum(len(piece.seeds) for piece in same), same[0].batch
        seconds += math.ceil(count / batch) * max(piece.cost.batch_seconds for piece in same)
        memory = max(memory, min(count, batch) * max(piece.cost.memory for piece in same))
    large = any(math.prod(piece.point.shape) >= THREADED_ENTRIES for piece in pieces)
    entries = [(point, piece) for piece in pieces for point in piece.family.points]
    n_runs = sum(len(piece.seeds) for _, piece in entries)
    work = [(t, piece.seeds) for piece in pieces for t in piece.family.root.tree()]
    trainings = sum(len(seeds) for training, seeds in work if training.to_train)
    return Manifest(
        runs=[(point.id, list(piece.seeds)) for point, piece in entries],
        points=[point for point, _ in entries],
        batch_sizes=[piece.batch for _, piece in entries],
        threads=threads if large else 1,
        seconds=START_SECONDS + seconds,
        memory=START_BYTES + memory + 3 * HELD_BYTES + RUN_BYTES * n_runs,
        cut=options.cut,
        sources=sorted({t.stored.shard.name for t, _ in work if t.stored}) or None,
        trainings=None if trainings == n_runs else trainings,
    )
