"""Trains a batch on a GPU, by repeated launches of its kernel."""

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
from semdyn.engine.compiler.trainer import LoadedBatch, step_effort
from semdyn.engine.cuda.driver import api, call
from semdyn.engine.cuda.kernel import KERNEL, FusedKernel, fused_kernel
from semdyn.engine.cuda.sizing import THREAD_BYTES, WARP, threads_per_run

# A launch should last about this long. A job can stop only between launches, and a GPU that drives
# a display kills a launch that takes seconds.
LAUNCH_SECONDS = 0.3
# The multiplications in a batch's first launch, and the largest factor from a launch to the next.
FIRST_LAUNCH, GROWTH = 2e9, 8


def gpu_index(device: str) -> int:
    """Return the index in a device name such as `cuda:1`. It is 0 for `cuda`."""
    _, _, index = device.partition(":")
    return int(index) if index else 0


def kernel_of(batch: Batch) -> FusedKernel:
    """Return the kernel that trains a batch."""
    signature, threads = Signature.of(batch), threads_per_run(batch.layout)
    kernel = fused_kernel(signature, threads)
    too_large = threads == 1 and kernel.scratch_bytes > THREAD_BYTES  # many ties can do that
    return fused_kernel(signature, WARP) if too_large else kernel


@cache
def _primary_context(gpu: int) -> Any:
    """Return the GPU's primary context, which torch uses too. It lasts as long as the process."""
    call("cuInit", 0)
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", gpu))


@cache
def _load_kernel(ptx: str, shared_bytes: int, gpu: int) -> Any:
    """Load a kernel into the current context."""
    module = call("cuModuleLoadData", ptx.encode() + b"\0")
    function = call("cuModuleGetFunction", module, KERNEL.encode())
    # A kernel has to opt in to more than 48 KB of shared memory.
    limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call("cuFuncSetAttribute", function, limit, shared_bytes)
    return function


class _Mirror:
    """A copy in GPU memory of an array on the host."""

    def __init__(self, host: Array, gpu: int) -> None:
        self._host, self._gpu = host, gpu
        self.address = _call_on(gpu, "cuMemAlloc", host.nbytes)
        # The status is ignored: after a GPU fault, freeing fails too, and that is no news.
        weakref.finalize(self, api().cuMemFree, self.address).atexit = False

    def send(self) -> None:
        _call_on(self._gpu, "cuMemcpyHtoD", self.address, self._host.ctypes.data, self._host.nbytes)

    def fetch(self) -> None:
        _call_on(self._gpu, "cuMemcpyDtoH", self._host.ctypes.data, self.address, self._host.nbytes)


def _call_on(gpu: int, function: str, *arguments: Any) -> Any:
    """Call the driver in a GPU's context. Each host thread has its own current context."""
    call("cuCtxSetCurrent", _primary_context(gpu))
    return call(function, *arguments)


class KernelTrainer(LoadedBatch):
    """A `Trainer` whose runs stay on a GPU. After a launch, only their clocks are copied back."""

    path = "kernel"

    def __init__(self, batch: Batch, device: str) -> None:
        self._kernel, self._gpu = kernel_of(batch), gpu_index(device)
        super().__init__(batch, self._kernel.run)
        self._status = HostMemory(self._kernel.status, len(batch.state))
        self._gpu_runs = _Mirror(self._runs.whole, self._gpu)
        self._gpu_status = _Mirror(self._status.whole, self._gpu)
        self._function = _load_kernel(self._kernel.ptx, self._kernel.shared_bytes, self._gpu)
        self._gpu_runs.send()
        # A GPU takes as long for one run as for a few thousand.
        self.steps_per_launch = max(
            int(FIRST_LAUNCH / step_effort(batch) / max(len(batch.state), 2000)), 1
        )

    def advance(self) -> None:
        kernel, began = self._kernel, time.monotonic()
        values = int(self._gpu_runs.address), int(self._gpu_status.address), self.steps_per_launch
        parameters = values, (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        grid, block, stream = (len(self._runs.whole), 1, 1), (kernel.threads, 1, 1), 0
        shape = *grid, *block, kernel.shared_bytes
        _call_on(self._gpu, "cuLaunchKernel", self._function, *shape, stream, parameters, 0)
        call("cuCtxSynchronize")
        self._gpu_status.fetch()
        for name in kernel.status.fields:
            self._runs[name] = self._status[name]
        seconds = max(time.monotonic() - began, LAUNCH_SECONDS / GROWTH)
        self.steps_per_launch = max(int(self.steps_per_launch * LAUNCH_SECONDS / seconds), 1)

    def save(self) -> dict[str, Array]:
        self._gpu_runs.fetch()
        return super().save()

    def restore(self, saved: Mapping[str, Array]) -> None:
        super().restore(saved)
        self._gpu_runs.send()

    def record(self) -> dict[str, Array]:
        self._gpu_runs.fetch()
        return super().record()
