"""The largest tables that may be generated or read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from semdyn.data.memory import check_memory
from semdyn.errors import InputError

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
