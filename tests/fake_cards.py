"""GPUs that are not there. torch computes on the CPU in their place, or fails as it would."""

import torch

from semdyn.engine.cuda import driver
from semdyn.engine.cuda.driver import Gpu
from semdyn.planning import gpus

A100 = ("NVIDIA A100", (8, 0), 40 * 10**9, 108)
V100 = ("Tesla V100", (7, 0), 16 * 10**9, 80)
KEPLER = ("Tesla K80", (3, 7), 12 * 10**9, 13)
# What torch raises, as its users have reported it.
NO_CODE = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."


def install(patch, *kinds, driver_version=13000, built_for="13.0", oldest=(7, 5)):
    """Give this process some GPUs, a driver, and a torch for some CUDA and capabilities."""
    found, ones = (
        [Gpu(index, *kind, uuid=f"{index}") for index, kind in enumerate(kinds)],
        torch.ones,
    )

    def ones_on(shape, device="cpu", **more):
        if str(device).startswith("cuda"):
            if driver_version // 1000 < int(built_for.split(".")[0]):
                raise RuntimeError(OLD_DRIVER)
            if found[int(device.partition(":")[2])].capability < oldest:
                raise RuntimeError(NO_CODE)
        return ones(shape, **more)

    patch.setattr(torch, "ones", ones_on)
    patch.setattr(torch.version, "cuda", built_for)
    patch.setattr(driver, "gpus", lambda: found)
    patch.setattr(driver, "driver_version", lambda: driver_version)
    for module in ("planning.options", "job.examination"):
        patch.setattr(f"semdyn.{module}.survey", lambda: list(map(gpus.examined, found)))
    patch.setattr("semdyn.job.device.verdict", gpus.examined)
