"""Limits on the size of a table, and checks that refuse one before it exhausts the memory."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from semdyn.errors import InputError

MAX_ENTRIES = 2 * 10**9  # of a table: 16 GB in float64
MAX_CELLS = 10**9  # of a file
MAX_ITEMS = 10**7
MAX_DENSE_ITEMS = 8192  # where an items × items matrix is diagonalised

# Peak bytes for each entry of a matrix.
READING_BYTES = 12
WORKING_BYTES = 48  # the least that training or analysis needs
DIAGONALISING_BYTES = 40
# Smaller requests always pass, since asking the system at each of 100,000 points would be slow.
SMALL_BYTES = 1e7

USE_LESS_DATA = "Use part of the data."
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_ELSEWHERE = "Or work where there is more, such as in an interactive job on a compute node."
_entry_bytes = ContextVar("entry_bytes", default=READING_BYTES)


class _MemoryLimit(NamedTuple):
    total: int  # bytes
    used: int  # by this process
    source: str  # what sets the limit, for messages

    @property
    def free(self) -> int:
        return self.total - self.used


def memory_limit() -> float:
    """Return the most bytes that a process may use on this machine."""
    return min(limit.total for limit in _memory_limits())


def check_memory(size: float, cause: str, fix: str, *, key: str | None = "path") -> None:
    """Raise `InputError`, with `cause` and `fix` in its message, unless `size` more bytes fit."""
    if size < SMALL_BYTES:
        return
    limit = _tightest_limit()
    if size > limit.free:
        raise InputError(
            f"{cause}. That needs about {size / 1e9:,.1f} GB of memory, and {limit.source} leaves "
            f"{max(limit.free, 0) / 1e9:,.1f}. {fix} {_ELSEWHERE}",
            key=key,
        )


@contextmanager
def explain_memory_errors(what: str) -> Iterator[None]:
    """Turn a `MemoryError` into an `InputError`, in case an estimate was too low."""
    try:
        yield
    except MemoryError:
        source = _tightest_limit().source
        raise InputError(
            f"{what} needs more memory than {source} leaves. Use a smaller table. {_ELSEWHERE}"
        ) from None


def _tightest_limit() -> _MemoryLimit:
    return min(_memory_limits(), key=lambda limit: limit.free)


def _memory_limits() -> list[_MemoryLimit]:
    used = psutil.Process().memory_info()
    limits = [_MemoryLimit(psutil.virtual_memory().total, used.rss, "this machine")]
    limits += [_MemoryLimit(total, used.rss, "this session's cgroup") for total in _cgroup_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(_MemoryLimit(address_space, used.vms, "the limit of ulimit -v"))
    return limits


@cache
def _cgroup_limits() -> list[int]:
    """Read the memory limits of this process's cgroup and its ancestors, in versions 1 and 2."""
    if not _MEMBERSHIP.exists():
        return []
    files = []
    for line in _MEMBERSHIP.read_text().splitlines():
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


@contextmanager
def require_training_memory(here: bool = True) -> Iterator[None]:
    """Require tables that are read in this context to leave enough memory for training.

    This refuses a table before minutes go into its SVD. Pass `here=False` on a login node, which
    only reads and plans.
    """
    token = _entry_bytes.set(WORKING_BYTES if here else READING_BYTES)
    try:
        yield
    finally:
        _entry_bytes.reset(token)


def table_bytes(rows: int, columns: int) -> int:
    """Return the memory that a file's table needs on this machine."""
    return _entry_bytes.get() * rows * columns


def check_table(source: str, rows: int, columns: int) -> None:
    """Refuse to read a table that is over the limit, or too large for this machine."""
    check_cells(source, rows, columns, verb="would make a table of")
    what = f"{source} would make a table of {rows:,} × {columns:,}"
    check_memory(table_bytes(rows, columns), what, USE_LESS_DATA)


def check_diagonalising(n_items: int, *, key: str) -> None:
    """Refuse to diagonalise a matrix that is over the limit, or too large for this machine."""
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
            + USE_LESS_DATA,
            key="path",
        )
