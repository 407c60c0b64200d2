"""A batch on a card, trained by launches of its fused kernel."""

import ctypes
import time
import weakref
from collections.abc import Mapping
from functools import cache
from typing import Any

from semdyn.arrays import Array
from semdyn.engine.batch import Batch
from semdyn.engine.compiler.context import Signature
from semdyn.engine.compiler.memory import HostMemory
from semdyn.engine.compiler.program import LoadedBatch, step_effort
from semdyn.engine.cuda.driver import api, call
from semdyn.engine.cuda.ptx import KERNEL, FusedKernel, fused_kernel
from semdyn.engine.cuda.sizing import THREAD_BYTES, WARP, threads_per_run

# A launch should last about this long: a job can stop only between two, and a card that drives a
# display ends any that takes seconds.
LAUNCH_SECONDS = 0.3
# The multiplications of a batch's first launch, and how much longer each next one may be.
FIRST_LAUNCH, GROWTH = 2e9, 8


def card_index(device: str) -> int:
    """The number of the card in `cuda` or `cuda:1`."""
    return int(device.partition(":")[2] or 0)


def kernel_of(batch: Batch) -> FusedKernel:
    """The kernel that trains a batch."""
    signature, threads = Signature.of(batch), threads_per_run(batch.layout)
    kernel = fused_kernel(signature, threads)
    too_large = threads == 1 and kernel.scratch_bytes > THREAD_BYTES  # as by many tied modes
    return fused_kernel(signature, WARP) if too_large else kernel


@cache
def _context(card: int) -> Any:
    """The card's primary context, which torch uses too. It lasts as long as the process."""
    call("cuInit", 0)
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", card))


@cache
def _function(ptx: str, shared_bytes: int, card: int) -> Any:
    """A kernel, loaded into the current context."""
    module = call("cuModuleLoadData", ptx.encode() + b"\0")
    function = call("cuModuleGetFunction", module, KERNEL.encode())
    # Beyond 48 KB, a kernel has to ask.
    limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call("cuFuncSetAttribute", function, limit, shared_bytes)
    return function


class _Mirror:
    """The copy on a card of an array on the host."""

    def __init__(self, host: Array, card: int) -> None:
        self._host, self._card = host, card
        self.address = _on(card, "cuMemAlloc", host.nbytes)
        # After a fault of the card this fails too, and has nothing to add.
        weakref.finalize(self, api().cuMemFree, self.address).atexit = False

    def send(self) -> None:
        _on(self._card, "cuMemcpyHtoD", self.address, self._host.ctypes.data, self._host.nbytes)

    def fetch(self) -> None:
        _on(self._card, "cuMemcpyDtoH", self._host.ctypes.data, self.address, self._host.nbytes)


def _on(card: int, function: str, *arguments: Any) -> Any:
    """Call the driver about a card. Each thread of the host has a current context of its own."""
    call("cuCtxSetCurrent", _context(card))
    return call(function, *arguments)


class KernelTrainer(LoadedBatch):
    """A `Trainer` whose runs stay on a card. Between launches only their clocks come back."""

    path = "kernel"

    def __init__(self, batch: Batch, device: str) -> None:
        self._kernel, self._card = kernel_of(batch), card_index(device)
        super().__init__(batch, self._kernel.run)
        self._status = HostMemory(self._kernel.status, len(batch.state))
        self._mirrors = [_Mirror(memory.whole, self._card) for memory in (self._runs, self._status)]
        self._function = _function(self._kernel.ptx, self._kernel.shared_bytes, self._card)
        self._mirrors[0].send()
        # A card takes as long for one run as for a few thousand.
        self.steps_a_launch = max(
            int(FIRST_LAUNCH / step_effort(batch) / max(len(batch.state), 2000)), 1
        )

    def advance(self) -> None:
        kernel, began = self._kernel, time.monotonic()
        values = (*(int(mirror.address) for mirror in self._mirrors), self.steps_a_launch)
        parameters = values, (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        grid, block, stream = (len(self._runs.whole), 1, 1), (kernel.threads, 1, 1), 0
        shape = *grid, *block, kernel.shared_bytes
        _on(self._card, "cuLaunchKernel", self._function, *shape, stream, parameters, 0)
        call("cuCtxSynchronize")
        self._mirrors[1].fetch()
        for name in kernel.status.fields:
            self._runs[name] = self._status[name]
        seconds = max(time.monotonic() - began, LAUNCH_SECONDS / GROWTH)
        self.steps_a_launch = max(int(self.steps_a_launch * LAUNCH_SECONDS / seconds), 1)

    def save(self) -> dict[str, Array]:
        self._mirrors[0].fetch()
        return super().save()

    def restore(self, saved: Mapping[str, Array]) -> None:
        super().restore(saved)
        self._mirrors[0].send()

    def record(self) -> dict[str, Array]:
        self._mirrors[0].fetch()
        return super().record()
