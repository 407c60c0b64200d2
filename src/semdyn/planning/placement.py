"""The placement of runs: on a GPU where that is expected to pay, and else on the CPU."""

import math
from collections.abc import Iterable, Sequence

from semdyn.planning.cost import CUDA_START_SECONDS, START_BYTES
from semdyn.planning.options import JobOptions
from semdyn.planning.pieces import SHARD_BYTES, Piece, by_kind, costs_of, priced, seconds_of

# What a GPU job counts for on a cluster, in cores: in its queue, and in its accounts.
CARD_PRICE = 16

# Why runs are on their device, as `plan` prints it.
LITTLE = "there is too little to do to repay the start of a GPU job"
SHORT = "their tables, starts and measures take most of the time, and a card does not help those"
FEW = "too few of them have one shape to fill a card"
LARGE = "one of them needs more memory than a GPU job has"
SLOW = "a card is not expected to beat {cores} at them"
FAST = "a card is expected to beat {cores} at them"
SOONER = "the cores alone are expected to finish sooner than with a card"
IDLE = "the cores would idle while the card trains the others"


def placed(pieces: Sequence[Piece], options: JobOptions) -> list[Piece]:
    """Pieces that are priced for the CPU, each on its best device and with the reason for that."""
    # A GPU job must beat what it displaces: on a workstation, the cores that it takes.
    price = CARD_PRICE if options.on_cluster else options.gpu_cores
    if seconds_of(pieces) <= price * CUDA_START_SECONDS:
        return _because(LITTLE, pieces)
    stay: list[Piece] = []
    pairs: list[tuple[Piece, Piece]] = []  # on the CPU, and on a card
    for kind in by_kind(pieces):
        own, gaining = _sorted_out(kind, options, price)
        stay += own
        pairs += gaining
    if not options.on_cluster:
        pairs, back = _shared_out(pairs, seconds_of(stay), options)
        stay += back
    moved = [card for _, card in pairs]
    if not (moved and _repays(stay, [core for core, _ in pairs], moved, options)):
        reasons = {p.family.root: p.reason for p in stay if p.reason != IDLE}
        why = LITTLE if options.on_cluster else SOONER
        return [piece.because(reasons.get(piece.family.root, why)) for piece in pieces]
    return stay + _because(FAST.format(cores=_cores(price)), moved)


def _sorted_out(
    kind: Sequence[Piece], options: JobOptions, price: int
) -> tuple[list[Piece], list[tuple[Piece, Piece]]]:
    """Of pieces that share batches: those that stay, and those that gain, on both devices."""
    stay, gaining = [], {}
    on_card = costs_of((piece.family for piece in kind), options, "cuda")
    for piece, cost in zip(kind, on_card, strict=True):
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
            reason = SLOW.format(cores=_cores(price))
        stay.append(piece.because(reason))
    cards = priced(gaining, options, "cuda")
    if price * seconds_of(cards) >= seconds_of(gaining.values()):
        return stay + _because(FEW, gaining.values()), []
    return stay, [(gaining[card.family], card) for card in cards]


def _shared_out(
    pairs: Sequence[tuple[Piece, Piece]], busy: float, options: JobOptions
) -> tuple[list[tuple[Piece, Piece]], list[Piece]]:
    """The pairs that the cards keep, and what the other cores take so that all end together.

    The cores have `busy` seconds of work already. They take what gains least on a card.
    """
    if not (cores := options.cores_beside_gpus):
        return list(pairs), []
    cards = seconds_of(card for _, card in pairs) / options.gpus + CUDA_START_SECONDS
    busy, taken = busy / cores, {}  # both are now the times at which they would end
    for core, card in sorted(pairs, key=lambda pair: pair[0].each / pair[1].each):
        saved, added = card.alone / options.gpus, core.each / cores
        # A run is not shared among cores, so the cards must outlast even a single one.
        most = min((cards - busy) / (saved + added), (cards - core.each) / saved, len(core.seeds))
        taken[core] = count = max(0, math.floor(most))
        cards, busy = cards - count * saved, busy + count * added
    kept = [
        (core.only(rest := slice(taken[core], None)), card.only(rest))
        for core, card in pairs
        if taken[core] < len(core.seeds)
    ]
    return kept, _because(IDLE, (core.only(slice(taken[core])) for core, _ in pairs if taken[core]))


def _repays(
    stay: Sequence[Piece], before: Sequence[Piece], after: Sequence[Piece], options: JobOptions
) -> bool:
    """Whether moving some pieces to cards is still worth it, once their jobs' start is counted."""
    if options.on_cluster:
        return CARD_PRICE * (seconds_of(after) + CUDA_START_SECONDS) < seconds_of(before)
    cards = seconds_of(after) / options.gpus + CUDA_START_SECONDS
    cores = (seconds_of(stay) + cards * (options.cores - options.cores_beside_gpus)) / options.cores
    alone = max([seconds_of([*stay, *before]) / options.cores, *(piece.each for piece in before)])
    return max(cards, cores) < alone


def _because(reason: str, pieces: Iterable[Piece]) -> list[Piece]:
    return [piece.because(reason) for piece in pieces]


def _cores(count: int) -> str:
    return f"{count} cores" if count > 1 else "a core"
