"""The few calls of NVIDIA's driver API that semdyn makes, with failures as exceptions."""

from typing import Any, NamedTuple
from uuid import UUID

# The kernel is PTX for this compute capability, which the driver compiles for any later GPU.
MIN_CAPABILITY = (6, 0)
# CUDA 12.0, in the form that `driver_version` returns.
MIN_DRIVER = 12000


class DriverError(RuntimeError):
    """The driver is absent, or has refused a call."""


class GpuMemoryError(DriverError, MemoryError):
    """The GPU has run out of memory."""


class Gpu(NamedTuple):
    """A GPU, as the driver describes it."""

    index: int  # type: ignore[assignment]
    name: str
    capability: tuple[int, int]
    memory: int  # in bytes
    multiprocessors: int
    shared_memory: int = 48 * 1024  # the most that one block can have, in bytes
    uuid: str = ""  # the same in every process, which the index is not


def api() -> Any:
    """Import and return NVIDIA's bindings of the driver."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DriverError("the package cuda-bindings is missing. Install semdyn[cuda].") from None
    return driver


def call(function: str, *arguments: Any) -> Any:
    """Call a function of the driver, and return its result if it has one. Raises `DriverError`."""
    bound = getattr(api(), function)
    try:
        status, *results = bound(*arguments)
    except RuntimeError as error:  # the bindings found no driver, or one without that function
        raise DriverError(f"no usable NVIDIA driver was found: {error}") from None
    if status == api().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise GpuMemoryError(f"{function} gave {status.name}.")
    if status != api().CUresult.CUDA_SUCCESS:
        raise DriverError(f"{function} gave {status.name}.")
    return results[0] if results else None


def driver_version() -> int:
    """Return the newest CUDA version that the driver supports, as 1000·major + 10·minor."""
    return int(call("cuDriverGetVersion"))


def gpus() -> list[Gpu]:
    """Return the GPUs that this process may use."""
    call("cuInit", 0)
    return [_describe(index) for index in range(call("cuDeviceGetCount"))]


def _describe(index: int) -> Gpu:
    device = call("cuDeviceGet", index)

    def attribute(name: str) -> int:
        which = api().CUdevice_attribute[f"CU_DEVICE_ATTRIBUTE_{name}"]
        return int(call("cuDeviceGetAttribute", which, device))

    return Gpu(
        index,
        call("cuDeviceGetName", 128, device).partition(b"\0")[0].decode(),
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        call("cuDeviceTotalMem", device),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        str(UUID(bytes=call("cuDeviceGetUuid", device).bytes)),
    )
