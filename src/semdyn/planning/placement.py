"""Places runs on a GPU where that is expected to pay, and on the CPU otherwise.

A GPU job has a price in cores, and must beat that many. On a workstation, the remaining cores then
take back as much work as lets them finish together with the GPUs.
"""

import math
from collections.abc import Iterable, Sequence

from semdyn.planning.cost import CUDA_START_SECONDS, START_BYTES
from semdyn.planning.options import JobOptions
from semdyn.planning.pieces import SHARD_BYTES, Piece, by_kind, costs_of, priced, seconds_of

# The price of a GPU job on a cluster, in cores, for its wait in the queue and its accounting.
GPU_PRICE = 16

# Why runs are on their device, as `plan` prints it.
LITTLE = "there is too little to do to repay the start of a GPU job"
SHORT = "their tables, starts and measures take most of the time, and a GPU does not help those"
FEW = "too few of them have one shape to fill a GPU"
LARGE = "one of them needs more memory than a GPU job has"
SLOW = "a GPU is not expected to beat {cores} at them"
FAST = "a GPU is expected to beat {cores} at them"
SOONER = "the cores alone are expected to finish sooner than with a GPU"
IDLE = "the cores would idle while the GPU trains the others"


def placed(pieces: Sequence[Piece], options: JobOptions) -> list[Piece]:
    """Move pieces that are priced for the CPU to their best device, and note the reason."""
    # A GPU job must beat what it displaces: on a workstation, the cores that it takes.
    price = GPU_PRICE if options.on_cluster else options.gpu_cores
    if seconds_of(pieces) <= price * CUDA_START_SECONDS:
        return _because(LITTLE, pieces)
    stay: list[Piece] = []
    pairs: list[tuple[Piece, Piece]] = []  # the same seeds, on the CPU and on a GPU
    for kind in by_kind(pieces):
        own, gaining = _split_by_gain(kind, options, price)
        stay += own
        pairs += gaining
    if not options.on_cluster:
        pairs, back = _balanced(pairs, seconds_of(stay), options)
        stay += back
    moved = [gpu for _, gpu in pairs]
    if not (moved and _repays(stay, [core for core, _ in pairs], moved, options)):
        reasons = {p.family.root: p.reason for p in stay if p.reason != IDLE}
        why = LITTLE if options.on_cluster else SOONER
        return [piece.because(reasons.get(piece.family.root, why)) for piece in pieces]
    return stay + _because(FAST.format(cores=_cores_text(price)), moved)


def _split_by_gain(
    kind: Sequence[Piece], options: JobOptions, price: int
) -> tuple[list[Piece], list[tuple[Piece, Piece]]]:
    """Split pieces of one kind into those that stay on the CPU and those that gain on a GPU.

    The latter are returned as pairs, priced for the CPU and for the GPU.
    """
    stay, gaining = [], {}
    gpu_costs = costs_of((piece.family for piece in kind), options, "cuda")
    for piece, cost in zip(kind, gpu_costs, strict=True):
        core = piece.each
        tables = (piece.alone - piece.cost.own_seconds) / options.gpu_cores
        starts = CUDA_START_SECONDS * cost.disk / SHARD_BYTES["cuda"]
        if cost.memory > options.memory_on("cuda") - START_BYTES:
            reason = LARGE
        elif price * (cost.own_seconds + tables + starts) < core:
            gaining[piece.family] = piece
            continue
        elif piece.cost.training_seconds + piece.shared < core / 2:
            reason = SHORT
        else:
            reason = SLOW.format(cores=_cores_text(price))
        stay.append(piece.because(reason))
    on_gpu = priced(gaining, options, "cuda")
    if price * seconds_of(on_gpu) >= seconds_of(gaining.values()):
        return stay + _because(FEW, gaining.values()), []
    return stay, [(gaining[piece.family], piece) for piece in on_gpu]


def _balanced(
    pairs: Sequence[tuple[Piece, Piece]], busy: float, options: JobOptions
) -> tuple[list[tuple[Piece, Piece]], list[Piece]]:
    """Give seeds back to the cores until they would finish together with the GPUs.

    The cores have `busy` seconds of work already, and take the seeds that gain least on a GPU.
    Returns the pairs that the GPUs keep, and the pieces that the cores take.
    """
    cores = options.cores_beside_gpus
    if not cores:
        return list(pairs), []
    gpu_end = seconds_of(gpu for _, gpu in pairs) / options.gpus + CUDA_START_SECONDS
    cpu_end, taken = busy / cores, {}
    for cpu, gpu in sorted(pairs, key=lambda pair: pair[0].each / pair[1].each):
        saved, added = gpu.alone / options.gpus, cpu.each / cores
        # A run is not shared among cores, so the GPUs must outlast even a single one.
        most = min(
            (gpu_end - cpu_end) / (saved + added), (gpu_end - cpu.each) / saved, len(cpu.seeds)
        )
        taken[cpu] = count = max(0, math.floor(most))
        gpu_end -= count * saved
        cpu_end += count * added
    kept, back = [], []
    for cpu, gpu in pairs:
        count = taken[cpu]
        if count < len(cpu.seeds):
            rest = slice(count, None)
            kept.append((cpu.only(rest), gpu.only(rest)))
        if count:
            back.append(cpu.only(slice(count)))
    return kept, _because(IDLE, back)


def _repays(
    stay: Sequence[Piece], before: Sequence[Piece], after: Sequence[Piece], options: JobOptions
) -> bool:
    """Whether moving some pieces to GPUs still pays, once the start of their jobs is counted."""
    if options.on_cluster:
        return GPU_PRICE * (seconds_of(after) + CUDA_START_SECONDS) < seconds_of(before)
    gpus = seconds_of(after) / options.gpus + CUDA_START_SECONDS
    cores = (seconds_of(stay) + gpus * (options.cores - options.cores_beside_gpus)) / options.cores
    alone = max([seconds_of([*stay, *before]) / options.cores, *(piece.each for piece in before)])
    return max(gpus, cores) < alone


def _because(reason: str, pieces: Iterable[Piece]) -> list[Piece]:
    return [piece.because(reason) for piece in pieces]


def _cores_text(count: int) -> str:
    return f"{count} cores" if count > 1 else "a core"
