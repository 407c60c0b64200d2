"""The few calls of NVIDIA's driver API that semdyn makes, with failures as exceptions."""

from typing import Any, NamedTuple
from uuid import UUID

# The kernel is PTX for this compute capability, which the driver compiles for any later card.
MIN_CAPABILITY = (6, 0)
# As `driver_version` gives it: that of CUDA 12.0.
MIN_DRIVER = 12000


class DriverError(RuntimeError):
    """The driver is absent, or has refused a call."""


class CardMemoryError(DriverError, MemoryError):
    """The card has run out of memory."""


class Card(NamedTuple):
    """A GPU, as the driver describes it."""

    index: int  # type: ignore[assignment]
    name: str
    capability: tuple[int, int]
    memory: int  # in bytes
    multiprocessors: int
    shared_memory: int = 48 * 1024  # the most that one block can have, in bytes
    uuid: str = ""  # the same in every process, which the index is not


def api() -> Any:
    """NVIDIA's bindings of the driver."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DriverError("the package cuda-bindings is missing. Install semdyn[cuda].") from None
    return driver


def call(function: str, *arguments: Any) -> Any:
    """The result of one of the driver's functions, if it has one."""
    bound = getattr(api(), function)
    try:
        status, *results = bound(*arguments)
    except RuntimeError as error:  # the bindings found no driver, or one without that function
        raise DriverError(f"no usable NVIDIA driver was found: {error}") from None
    if status == api().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise CardMemoryError(f"{function} gave {status.name}.")
    if status != api().CUresult.CUDA_SUCCESS:
        raise DriverError(f"{function} gave {status.name}.")
    return results[0] if results else None


def driver_version() -> int:
    """The newest CUDA that the driver supports, as 1000·major + 10·minor."""
    return int(call("cuDriverGetVersion"))


def cards() -> list[Card]:
    """The cards that this process may use."""
    call("cuInit", 0)
    return [_card(index) for index in range(call("cuDeviceGetCount"))]


def _card(index: int) -> Card:
    device = call("cuDeviceGet", index)

    def attribute(name: str) -> int:
        which = api().CUdevice_attribute[f"CU_DEVICE_ATTRIBUTE_{name}"]
        return int(call("cuDeviceGetAttribute", which, device))

    return Card(
        index,
        call("cuDeviceGetName", 128, device).partition(b"\0")[0].decode(),
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        call("cuDeviceTotalMem", device),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        str(UUID(bytes=call("cuDeviceGetUuid", device).bytes)),
    )
