"""The largest tables that may be generated or read."""

from semdyn.errors import InputError

MAX_ENTRIES = 2 * 10**9  # 16 GB in float64
MAX_CELLS = 10**9  # in a file
MAX_ITEMS = 10**7
MAX_DENSE_ITEMS = 8192  # where an items × items matrix is diagonalised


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
            "Use part of the data.",
            key="path",
        )
