"""Cuts the runs that are left into shards, each with its manifest."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from semdyn.planning.cost import CUDA_START_SECONDS, START_BYTES, START_SECONDS, TORCH_BYTES
from semdyn.planning.families import Family, Todo, families, split
from semdyn.planning.options import JobOptions
from semdyn.planning.pieces import SHARD_BYTES, Piece, by_kind, family_cost, priced, seconds_of
from semdyn.planning.placement import placed
from semdyn.store.block import HELD_BYTES
from semdyn.store.manifest import Manifest

# The memory that a job holds throughout for each of its runs: ids, in lists and sets.
RUN_BYTES = 500
# And for each of its points: their records, settings and layouts.
POINT_BYTES = 8000
# A lone CPU job with large tables can use a few threads for them and their SVD.
MAX_THREADS = 4
THREADED_ENTRIES = 1e6
# Runs that share a phase go to several jobs only beyond this time, since that takes another round.
SPLIT_SECONDS = 60
STARTS = {"cpu": START_SECONDS, "cuda": CUDA_START_SECONDS}


def cut(todo: Todo, options: JobOptions) -> list[Manifest]:
    """Cut runs into shards that reuse nothing stored, and do not wait for one another."""
    return _shards(priced(families(todo, {}), options, options.first_device), options)


def cut_in_turns(
    related: Iterable[Family], options: JobOptions
) -> tuple[list[Manifest], list[Manifest]]:
    """Return the shards that can start now, and those that wait for the weights of others."""
    device = options.first_device
    whole = priced(related, options, device)
    longest = max(seconds_of(whole) / options.slots(device), SPLIT_SECONDS)
    longest = min(60 * options.minutes_on(device), longest)

    def too_large(family: Family) -> bool:
        too_many = _whole_runs(family) > (options.runs_per_job or math.inf)
        return too_many or family_cost(family, options, device).own_seconds > longest

    smaller: list[Family] = []
    for piece in whole:
        smaller += [piece.family] if piece.family.lone else split(piece.family, too_large)
    pieces = whole if len(smaller) == len(whole) else priced(smaller, options, device)
    now = [piece for piece in pieces if not piece.family.waits]
    later = [piece for piece in pieces if piece.family.waits]
    return _shards(now, options), _shards(later, options)


def parts(manifest: Manifest, count: int) -> list[Manifest]:
    """Split a manifest into up to `count` smaller ones. One with a single run gives none.

    The phases that follow from one start stay together, unless they are all that the manifest has.
    """
    trees = defaultdict(list)
    for point, (_, seeds) in zip(manifest.points, manifest.runs, strict=True):
        first = point.first.training_id
        for seed in seeds:
            trees[first, seed].append((point.id, seed))
    units = list(trees.values())
    if len(units) == 1:
        units = [[run] for run in units[0]]
    count = min(count, len(units))
    if count < 2:
        return []
    shares = (units[n * len(units) // count : (n + 1) * len(units) // count] for n in range(count))
    return [manifest.only({run for unit in share for run in unit}) for share in shares]


def _shards(pieces: Sequence[Piece], options: JobOptions) -> list[Manifest]:
    """Place pieces on their devices, and pack each device's pieces into shards."""
    if options.device == "auto":
        pieces = placed(pieces, options)
    gpu_pieces = [piece for piece in pieces if piece.device == "cuda"]
    cpu_pieces = [piece for piece in pieces if piece.device == "cpu"]
    gpu_shards = _even_shards(gpu_pieces, options, "cuda", options.slots("cuda"))
    cpu_shards = _even_shards(
        cpu_pieces, options, "cpu", options.slots("cpu", beside_gpus=bool(gpu_pieces))
    )
    spare = 1 if options.on_cluster or gpu_pieces else options.cores // max(len(cpu_shards), 1)
    manifests = [_manifest(shard, options, options.gpu_cores) for shard in gpu_shards]
    for shard in cpu_shards:
        large = any(math.prod(piece.point.shape) >= THREADED_ENTRIES for piece in shard)
        manifests.append(_manifest(shard, options, min(max(spare, 1), MAX_THREADS) if large else 1))
    return manifests


def _even_shards(
    pieces: Sequence[Piece], options: JobOptions, device: str, slots: int
) -> list[list[Piece]]:
    """Pack pieces into shards of about equal time, within the budgets for time and size."""
    total, longest, shortest = seconds_of(pieces), 60 * options.minutes_on(device), STARTS[device]
    disk = sum(piece.cost.disk * len(piece.seeds) for piece in pieces)
    shortest += max((piece.cost.loading_seconds for piece in pieces), default=0)
    if device == "cuda":  # a GPU takes hardly less for part of a batch than for all of it
        shortest += 2 * max((piece.cost.batch_seconds for piece in pieces), default=0)
        longest = max(longest, shortest)
    count = math.ceil(max(total / longest, disk / SHARD_BYTES[device], 1))
    if total > shortest:  # then no core should idle, not even at the end
        slots = min(slots, math.ceil(total / shortest))
        count = slots * math.ceil(count / slots)
    target = math.inf if options.runs_per_job else total / count * (1 - 1e-9)
    return _packed(pieces, target, SHARD_BYTES[device], options.runs_per_job or math.inf)


def _whole_runs(family: Family) -> int:
    """Return the number of whole runs that one seed of a family stands for."""
    return 1 if family.lone else sum(len(t.measured) for t in family.root.tree() if not t.children)


def _packed(
    pieces: Sequence[Piece], target: float, most_bytes: float, most_runs: float
) -> list[list[Piece]]:
    """Fill one shard after another with seeds, until it reaches `target` seconds or a limit."""
    shards: list[list[Piece]] = []
    seconds, size, runs = 0.0, 0.0, 0
    for piece in pieces:
        time, disk, each = piece.each, piece.cost.disk, _whole_runs(piece.family)
        first, last = 0, len(piece.seeds)
        while first < last:
            if not shards or seconds >= target or size >= most_bytes or runs + each > most_runs:
                shards.append([])
                seconds, size, runs = 0.0, 0.0, 0
            fitting = min((target - seconds) / time, (most_bytes - size) / disk, last - first)
            count = max(1, int(min(math.ceil(fitting), (most_runs - runs) / each)))
            shards[-1].append(piece if count == last else piece.only(slice(first, first + count)))
            first, runs = first + count, runs + count * each
            seconds, size = seconds + count * time, size + count * disk
    return shards


def _manifest(pieces: Sequence[Piece], options: JobOptions, threads: int) -> Manifest:
    """Return a shard's manifest. Its time counts each table and each batch once."""
    tables: dict[str, set[int]] = defaultdict(set)
    reasons: Counter[str] = Counter()
    seconds = memory = 0.0
    for piece in pieces:
        drawn = tables[piece.point.data_id]
        before = len(drawn)
        fixed = piece.point.data_seed
        drawn.update(piece.seeds if fixed is None else [fixed])
        seconds += piece.cost.table_seconds * (len(drawn) - before)
        seconds += piece.cost.own_seconds * len(piece.seeds)
        if piece.reason:
            reasons[piece.reason] += _whole_runs(piece.family) * len(piece.seeds)
    for same in by_kind(pieces):
        count, batch = sum(len(piece.seeds) for piece in same), same[0].batch
        seconds += math.ceil(count / batch) * max(piece.cost.batch_seconds for piece in same)
        memory = max(memory, min(count, batch) * max(piece.cost.memory for piece in same))
    loading = max(piece.cost.loading_seconds for piece in pieces)
    if loading:
        seconds, memory = seconds + loading, memory + TORCH_BYTES
    entries = [(point, piece) for piece in pieces for point in piece.family.points]
    n_runs = sum(len(piece.seeds) for _, piece in entries)
    work = [(t, piece.seeds) for piece in pieces for t in piece.family.root.tree()]
    trainings = sum(len(seeds) for training, seeds in work if training.to_train)
    return Manifest(
        runs=[(point.id, list(piece.seeds)) for point, piece in entries],
        points=[point for point, _ in entries],
        batch_sizes=[piece.batch for _, piece in entries],
        threads=threads,
        seconds=STARTS[pieces[0].device] + seconds,
        memory=START_BYTES + memory + 3 * HELD_BYTES + RUN_BYTES * n_runs + POINT_BYTES * len(work),
        cut=options.cut,
        sources=sorted({t.stored.shard.name for t, _ in work if t.stored}) or None,
        trainings=None if trainings == n_runs else trainings,
        device=pieces[0].device,
        reasons=dict(reasons) or None,
    )
