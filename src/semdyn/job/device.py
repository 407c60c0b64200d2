"""Chooses and holds the device on which a job trains."""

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

from semdyn.engine.cuda.driver import DriverError, Gpu
from semdyn.planning.gpus import verdict, visible_gpus


class HeldDevice(NamedTuple):
    """The device that a job holds."""

    device: str  # as torch names it
    processor: str
    fallback: str | None = None  # why it is not the GPU that was planned


@contextmanager
def hold_device(device: str, chosen: str) -> Iterator[HeldDevice]:
    """Hold a device for the job. Among several visible GPUs, take one that no other job holds.

    `device` is the planned one, and `chosen` is the user's `--device`. Without a usable GPU the job
    fails, unless `chosen` is auto: then it falls back to the CPU.
    """
    if device == "cpu":
        yield HeldDevice(device, cpu_name())
        return
    try:
        gpus, objections = list(visible_gpus()), []
    except DriverError as error:
        gpus, objections = [], [str(error)]
    # A single visible GPU needs no lock: under SLURM, it has been given to this job.
    locks = None if len(gpus) == 1 else Path(tempfile.gettempdir())
    while gpus:
        with free_gpu(gpus, locks) as gpu:
            gpus.remove(gpu)
            objection = verdict(gpu).objection(chosen)
            if objection is None:
                yield HeldDevice(f"cuda:{gpu.index}", gpu.name)
                return
        objections.append(objection)
    why = " ".join(dict.fromkeys(objections))
    if not why:
        why = (
            "It has no GPU that torch can see. Install a CUDA build of torch, and ask for a GPU in "
            "the profile."
        )
    if chosen != "auto":
        raise RuntimeError(
            f"this job was meant for CUDA, and cannot use it on {platform.node()}. {why} "
            "Or pass --device cpu."
        )
    yield HeldDevice("cpu", cpu_name(), f"A GPU job trained on the CPU of its node. {why}")


@contextmanager
def free_gpu(gpus: Sequence[Gpu], locks: Path | None) -> Iterator[Gpu]:
    """Wait for a GPU that no job has locked, and hold its lock file in the folder `locks`.

    The kernel releases the lock however the job ends.
    """
    if locks is None:
        yield gpus[0]
        return
    for gpu in cycle(gpus):
        with (locks / f"semdyn-{os.getuid()}-gpu-{gpu.uuid}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
                continue
            yield gpu
            return


def cpu_name() -> str:
    """Return the processor's model name, or its architecture where there is none."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return platform.machine()
