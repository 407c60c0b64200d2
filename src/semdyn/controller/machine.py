"""What this machine offers to a sweep."""

import shutil
import subprocess
import sys
from typing import Any

import psutil

from semdyn.errors import InputError
from semdyn.planning.options import Options

_CARDS = (
    "import torch\n"
    "for n in range(torch.cuda.device_count()):\n"
    "    print(torch.cuda.get_device_properties(n).total_memory)"
)


def usable_cores() -> int:
    """The cores that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if sys.platform == "linux" else psutil.cpu_count() or 1


def cards() -> list[int]:
    """The memory of each GPU that torch can use, in bytes. Loads torch only if there may be one."""
    if not shutil.which("nvidia-smi"):
        return []
    answer = subprocess.run([sys.executable, "-c", _CARDS], capture_output=True, text=True)
    return [int(line) for line in answer.stdout.split()]


def local_options(
    *, device: str = "auto", cores: int | None = None, memory_gb: float | None = None, **more: Any
) -> Options:
    """The options of a sweep that runs here."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"{device!r} is not a device. Use auto, cpu or cuda.", key="device")
    found = [] if device == "cpu" else cards()
    if device == "cuda" and not found:
        raise InputError(
            "torch finds no CUDA device on this machine. Install a CUDA build of torch, or use "
            "--device cpu."
        )
    return Options(
        device="cuda" if found else "cpu",
        cores=cores or usable_cores(),
        gpus=len(found),
        memory_gb=memory_gb or min([psutil.virtual_memory().total, *found]) / 1e9,
        **more,
    )
