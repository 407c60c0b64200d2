"""Gives a job its device."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path


@contextmanager
def claimed(device: str) -> Iterator[str]:
    """The device to train on. Where a job sees several cards, it takes one that no job has."""
    if device == "cpu":
        yield device
        return
    import torch  # only now: it takes seconds, and small networks on a CPU do without it

    count = torch.cuda.device_count()
    if not count:
        raise RuntimeError(
            f"this job was meant for CUDA, and torch {torch.__version__} finds no GPU on "
            f"{os.uname().nodename}. Install a CUDA build of torch and ask for a GPU in the "
            "profile, or pass --device cpu."
        )
    with free_card(count, Path(tempfile.gettempdir())) as card:
        yield f"cuda:{card}"


@contextmanager
def free_card(count: int, locks: Path) -> Iterator[int]:
    """Hold one of `count` cards. The system frees it however the job ends."""
    if count == 1:  # as under SLURM, which has done the sharing
        yield 0
        return
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.replace("/", "-").split(",") if visible else range(count)
    for card in cycle(range(count)):
        with (locks / f"semdyn-{os.getuid()}-gpu-{names[card]}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
                continue
            yield card
            return
