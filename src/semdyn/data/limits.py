"""The largest tables that may be generated or read.

The memory that this process may use, and the refusal of what would not fit into it.
"""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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


MAX_ENTRIES = 2 * 10**9  # 16 GB in float64
MAX_CELLS = 10**9  # in a file
MAX_ITEMS = 10**7
MAX_DENSE_ITEMS = 8192  # where an items × items matrix is diagonalised
# Peak bytes for each entry of a table: to read it, and at the least to train on it or analyse it.
READING_BYTES, WORKING_BYTES = 12, 48
DIAGONALISING_BYTES = 40
PART = "Use part of the data."

_entry_bytes = ContextVar("entry_bytes", default=READING_BYTES)


@contextmanager
def working_here(here: bool = True) -> Iterator[None]:
    """Within it, a table must fit this machine for training or analysis, and not only be read.

    That refuses one before minutes go into its SVD. A login node only reads and plans.
    """
    token = _entry_bytes.set(WORKING_BYTES if here else READING_BYTES)
    try:
        yield
    finally:
        _entry_bytes.reset(token)


def table_bytes(rows: int, columns: int) -> int:
    """The memory that a file's table needs on this machine."""
    return _entry_bytes.get() * rows * columns


def check_table(source: str, rows: int, columns: int) -> None:
    """Refuse to read a table that is over the limit, or too large for this machine."""
    check_cells(source, rows, columns, verb="would make a table of")
    what = f"{source} would make a table of {rows:,} × {columns:,}"
    check_memory(table_bytes(rows, columns), what, PART)


def check_diagonalising(n_items: int, *, key: str) -> None:
    """`check_dense` for a matrix that is diagonalised on this machine."""
    check_dense(n_items, key=key)
    what = f"this diagonalises a matrix of {n_items:,} × {n_items:,}"
    check_memory(DIAGONALISING_BYTES * n_items**2, what, "Use fewer items.", key=key)


def check_items(n_items: int, *, key: str) -> None:
    """Refuse to generate more than `MAX_ITEMS` items."""
    if n_items > MAX_ITEMS:
        raise InputError(f"that is over the limit of {MAX_ITEMS:,} items. Use fewer.", key=key)


def check_dense(n_items: int, *, key: str) -> None:
    """Refuse to diagonalise a matrix over more than `MAX_DENSE_ITEMS` items."""
    if n_items > MAX_DENSE_ITEMS:
        raise InputError(
            f"this diagonalises an items × items matrix, and {n_items:,} items is over the limit "
            f"of {MAX_DENSE_ITEMS:,} for that. Use fewer items.",
            key=key,
        )


def check_cells(source: str, rows: int, columns: int, *, verb: str = "holds") -> None:
    """Refuse a file of more than `MAX_CELLS` cells, before memory is spent on it."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} {verb} {rows:,} × {columns:,} cells, and the limit is {MAX_CELLS:,}. "
            + PART,
            key="path",
        )
