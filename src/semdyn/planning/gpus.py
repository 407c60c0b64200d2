"""Finds this machine's GPUs, and checks whether torch and the fused kernel can use each."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from semdyn.engine.cuda import driver
from semdyn.engine.cuda.driver import DriverError, Gpu
from semdyn.errors import last_line

# Loading torch from a shared disk is slow, and a hung driver never answers.
SURVEY_SECONDS = 120
DRIVER_FILE = Path("/dev/nvidiactl")
# A multiprocessor's assumed speed in float64, by compute capability, against one of an A100's 108.
# GPUs that are made for graphics have a sixteenth of its float64 units, and keep those busier.
FLOAT64_SPEEDS = {(6, 0): 1.0, (7, 0): 1.0, (8, 0): 1.0, (9, 0): 2.0, (10, 0): 2.0}
GRAPHICS_SPEED, A100_MULTIPROCESSORS = 0.2, 108


class Verdict(NamedTuple):
    """Whether one GPU can be used, and if not, why."""

    gpu: Gpu
    unusable: str | None  # why torch cannot compute on it
    outdated: str | None  # why the fused kernel cannot run on it

    def objection(self, device: str) -> str | None:
        """Return why `--device` leaves this GPU out, or None if it is used.

        `auto` needs the fused kernel. A user who insists on `cuda` can do with torch alone.
        """
        return self.unusable or (self.outdated if device == "auto" else None)


def float64_speed(gpu: Gpu) -> float:
    """Return a GPU's speed in float64, relative to the A100 that `planning.cost` assumes."""
    each = FLOAT64_SPEEDS.get(gpu.capability, GRAPHICS_SPEED)
    return each * gpu.multiprocessors / A100_MULTIPROCESSORS


def visible_gpus() -> list[Gpu]:
    """List the GPUs through the driver, or through torch if the driver's bindings fail.

    Raises `DriverError` if there are GPUs, but CUDA does not start.
    """
    with suppress(DriverError):
        return driver.gpus()
    import torch

    try:  # torch counts GPUs through NVML, which needs no working CUDA
        found = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    except (RuntimeError, AssertionError) as error:
        raise DriverError(f"CUDA does not start: {last_line(error).rstrip('.')}.") from None
    return [
        Gpu(
            index,
            it.name,
            (it.major, it.minor),
            it.total_memory,
            it.multi_processor_count,
            uuid=str(it.uuid),
        )
        for index, it in enumerate(found)
    ]


def examined(gpu: Gpu) -> Verdict:
    """Examine a GPU in this process, which loads torch and creates a CUDA context."""
    named = "{} (compute capability {}.{})".format(gpu.name, *gpu.capability)
    return Verdict(gpu, _unusable(gpu, named), _outdated(gpu, named))


def _unusable(gpu: Gpu, named: str) -> str | None:
    import torch

    if not torch.version.cuda:
        return (
            f"torch {torch.__version__} is built without CUDA, so it cannot use the {named}. "
            "Install a CUDA build of torch."
        )
    try:
        # torch counts a GPU that it has no code for, and fails only once it computes there.
        ones = torch.ones((2, 2), dtype=torch.float64, device=f"cuda:{gpu.index}")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        needed, present = 1000 * int(torch.version.cuda.split(".")[0]), _driver_version()
        built = f"torch {torch.__version__}, which is built for CUDA {torch.version.cuda}"
        if present and present < needed:
            return (
                f"The NVIDIA driver supports only CUDA {_release(present)}, too old for {built}. "
                f"Update the driver, or install a build of torch for CUDA {present // 1000}."
            )
        if "no kernel image" in str(error):
            return (
                f"The {named} is not supported by {built}. Install a build of torch that has "
                "sm_{}{}; those for CUDA 12.6 go back to sm_50.".format(*gpu.capability)
            )
        return f"torch cannot compute on the {named}: {last_line(error)}"
    return None


def _outdated(gpu: Gpu, named: str) -> str | None:
    if gpu.capability < driver.MIN_CAPABILITY:
        least = "{}.{}".format(*driver.MIN_CAPABILITY)
        return f"The {named} is too old for semdyn's kernel, which needs {least}."
    present = _driver_version()
    if present and present < driver.MIN_DRIVER:
        return (
            f"The NVIDIA driver supports only CUDA {_release(present)}, too old for semdyn's "
            f"kernel, which needs {_release(driver.MIN_DRIVER)}. Update the driver."
        )
    return None


def _driver_version() -> int | None:
    with suppress(DriverError):
        return driver.driver_version()
    return None


def _release(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@cache
def survey() -> list[Verdict]:
    """Examine every GPU, in a child process."""
    if not (shutil.which("nvidia-smi") or DRIVER_FILE.exists()):  # spares loading torch
        return []
    return _examined_apart(None)


def verdict(gpu: Gpu) -> Verdict:
    """Examine one GPU, in a child process."""
    found = _examined_apart(gpu.index)
    return found[0] if found else Verdict(gpu, f"The {gpu.name} has stopped answering.", None)


def _examined_apart(index: int | None) -> list[Verdict]:
    """Examine the GPU at `index`, or all of them, in a child process.

    This process must not create a context, because a GPU in exclusive-process mode admits only one.
    """
    program = f"import {__name__} as gpus; gpus.print_verdicts({index})"
    command = [sys.executable, "-P", "-c", program]
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, timeout=SURVEY_SECONDS, check=True
        )
    except subprocess.SubprocessError as error:
        said = ""
        if isinstance(error, subprocess.CalledProcessError):
            said = error.stderr.strip().rpartition("\n")[2]
        why = f"The GPUs could not be examined: {said or 'the attempt crashed or hung'}."
        return [Verdict(Gpu(0, "GPU", (0, 0), 0, 0), why, None)]
    rows = json.loads(answer.stdout.splitlines()[-1])
    return [Verdict(Gpu(i, name, tuple(c), *more), *why) for (i, name, c, *more), *why in rows]


def print_verdicts(index: int | None) -> None:
    """Print the verdicts as JSON. This is what the child of `_examined_apart` runs."""
    print(json.dumps([examined(gpu) for gpu in visible_gpus() if index in (None, gpu.index)]))
