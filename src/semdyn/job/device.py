"""Gives a job its device."""

import fcntl
import os
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from semdyn.engine.cuda.driver import Card, DriverError
from semdyn.planning.cards import verdict, visible_cards


class HeldDevice(NamedTuple):
    """The device that a job holds."""

    device: str  # as torch names it
    processor: str
    fallback: str | None = None  # why it is not the card that was planned


@contextmanager
def claimed(device: str, chosen: str) -> Iterator[HeldDevice]:
    """The device to train on. Where a job sees several cards, it takes one that no job has.

    Without a usable card the job fails, unless the user has `chosen` auto: then it takes the CPU.
    """
    if device == "cpu":
        yield HeldDevice(device, cpu_name())
        return
    try:
        cards, objections = list(visible_cards()), []
    except DriverError as error:
        cards, objections = [], [str(error)]
    alone = len(cards) == 1  # as under SLURM, which has done the sharing
    while cards:
        with free_card(cards, None if alone else Path(tempfile.gettempdir())) as card:
            cards.remove(card)
            if (objection := verdict(card).objection(chosen)) is None:
                yield HeldDevice(f"cuda:{card.index}", card.name)
                return
        objections.append(objection)
    why = " ".join(dict.fromkeys(objections)) or (
        "It has no GPU that torch can see. Install a CUDA build of torch, and ask for a GPU in the "
        "profile."
    )
    if chosen != "auto":
        raise RuntimeError(
            f"this job was meant for CUDA, and cannot use it on {platform.node()}. {why} "
            "Or pass --device cpu."
        )
    yield HeldDevice("cpu", cpu_name(), f"A GPU job trained on the CPU of its node. {why}")


@contextmanager
def free_card(cards: Sequence[Card], locks: Path | None) -> Iterator[Card]:
    """Hold one of some cards, by a file in `locks`. The system frees it however the job ends."""
    if locks is None:
        yield cards[0]
        return
    for card in cycle(cards):
        with (locks / f"semdyn-{os.getuid()}-gpu-{card.uuid}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
                continue
            yield card
            return


def cpu_name() -> str:
    """The processor's model, or else its architecture."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return platform.machine()
