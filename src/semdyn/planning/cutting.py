"""Cuts the runs that are left into shards."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from semdyn.data.user_model import UserModel
from semdyn.errors import InputError
from semdyn.planning.cost import START_BYTES, START_SECONDS, Cost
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


def batch_kind(point: Point) -> Hashable:
    """Points of one kind can share a batch."""
    return point.layout, point.keeps_states


@dataclass(frozen=True, eq=False)
class _Piece:
    """Some seeds of one point."""

    point: Point
    seeds: Sequence[int]
    cost: Cost
    batch: int
    seconds: float  # for each run, with its share of its batch and its table


def cut(todo: Sequence[tuple[Point, Sequence[int]]], options: Options) -> list[Manifest]:
    """Shards of about equal time, each within the budgets for time, memory and size."""
    pieces = _priced(todo, options)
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


def _packed(pieces: Sequence[_Piece], target: float, most_runs: float) -> list[list[_Piece]]:
    """Fill one shard after another. Each takes runs until it has reached `target` seconds."""
    shards: list[list[_Piece]] = []
    seconds, size, runs = 0.0, 0.0, 0
    for piece in pieces:
        seeds, disk = piece.seeds, piece.cost.disk
        while seeds:
            if not shards or seconds >= target or size >= SHARD_BYTES or runs >= most_runs:
                shards.append([])
                seconds, size, runs = 0.0, 0.0, 0
            room = min((target - seconds) / piece.seconds, (SHARD_BYTES - size) / disk)
            count = math.ceil(min(room, most_runs - runs, len(seeds)))
            shards[-1].append(replace(piece, seeds=seeds[:count]))
            seeds, runs = seeds[count:], runs + count
            seconds, size = seconds + count * piece.seconds, size + count * disk
    return shards


def _priced(todo: Sequence[tuple[Point, Sequence[int]]], options: Options) -> list[_Piece]:
    """The points in an order that keeps batches and tables together."""
    kinds = defaultdict(list)
    for point, seeds in todo:
        kinds[batch_kind(point)].append((point, seeds, Cost.of(point, options.device)))
    budget = options.memory_gb * 1e9 - START_BYTES
    pieces = []
    for members in kinds.values():
        memory = max(cost.memory for _, _, cost in members)
        if memory > budget:
            layout = members[0][0].layout
            raise InputError(
                f"one run on {layout.n_items:,} × {layout.n_features:,} needs about "
                f"{(memory + START_BYTES) / 1e9:,.1f} GB, and a job has {options.memory_gb:.3g}. "
                "Use a smaller table, fewer hidden units, snapshots or extra measures, or give "
                "--memory-gb if the device has more."
            )
        room = budget / 2 if options.device == "cuda" else min(budget / 2, CPU_BATCH_BYTES)
        count = sum(len(seeds) for _, seeds, _ in members)
        batch = max(1, min(members[0][2].best_batch, int(room / memory)))
        batch = min(batch, min(_drawable(point, cost) for point, _, cost in members))
        for point, seeds, cost in sorted(members, key=lambda member: member[0].data_id):
            tables = len(seeds) if point.data_seed is None else 1
            seconds = cost.own_seconds + cost.batch_seconds / min(batch, count)
            seconds += cost.table_seconds * tables / len(seeds)
            pieces.append(_Piece(point, seeds, cost, batch, seconds))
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
        kinds[batch_kind(piece.point)].append(piece)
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
    return Manifest(
        runs=[(piece.point.id, list(piece.seeds)) for piece in pieces],
        points=[piece.point for piece in pieces],
        batch_sizes=[piece.batch for piece in pieces],
        threads=threads if large else 1,
        seconds=START_SECONDS + seconds,
        memory=START_BYTES
        + memory
        + 3 * HELD_BYTES
        + RUN_BYTES * sum(len(p.seeds) for p in pieces),
        cut=options.cut,
    )
