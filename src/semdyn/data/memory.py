"""The memory that this process may use, and the refusal of what would not fit into it."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from semdyn.errors import InputError

# Less than this is not worth asking the system about, for each of 100,000 points.
SMALL_BYTES = 1e7
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_ELSEWHERE = "Or work where there is more, such as in an interactive job on a compute node."


def memory_limit() -> float:
    """The bytes that a process may have here: the least of all limits."""
    return min(limit for limit, _, _ in _limits())


def check_memory(size: float, what: str, mend: str, *, key: str | None = "path") -> None:
    """Refuse to take `size` more bytes if they do not fit. `what` and `mend` go in the message."""
    if size < SMALL_BYTES:
        return
    limit, used, source = min(_limits(), key=lambda entry: entry[0] - entry[1])
    if size > limit - used:
        raise InputError(
            f"{what}. That needs about {size / 1e9:,.1f} GB of memory, and {source} leaves "
            f"{max(limit - used, 0) / 1e9:,.1f}. {mend} {_ELSEWHERE}",
            key=key,
        )


@contextmanager
def refusing_shortage(what: str) -> Iterator[None]:
    """Turn a `MemoryError` into an `InputError`, for where an estimate was too low."""
    try:
        yield
    except MemoryError:
        source = min(_limits(), key=lambda entry: entry[0] - entry[1])[2]
        raise InputError(
            f"{what} needs more memory than {source} leaves. Use a smaller table. {_ELSEWHERE}"
        ) from None


def _limits() -> list[tuple[int, int, str]]:
    """Each limit in bytes, how much of it this process uses, and what sets it."""
    used = psutil.Process().memory_info()
    limits = [(psutil.virtual_memory().total, used.rss, "this machine")]
    limits += [(limit, used.rss, "this session's cgroup") for limit in _cgroup_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append((address_space, used.vms, "the limit of ulimit -v"))
    return limits


@cache
def _cgroup_limits() -> list[int]:
    """The memory limits of this process's cgroup and of all above it, in versions 1 and 2."""
    files = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            if not controllers:
                files.append(_CGROUPS / folder / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(_CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    limits = []
    for file in files:
        try:
            limits.append(int(file.read_text()))
        except (OSError, ValueError):  # it is absent, is hidden from users, or says "max"
            continue
    return limits
