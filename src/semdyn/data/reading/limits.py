"""How large a table may be."""

from semdyn.errors import InputError

MAX_CELLS = 10**9


def check_size(source: str, rows: int, columns: int, *, verb: str = "holds") -> None:
    """Refuse a table beyond the limit, before memory is spent on it."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} {verb} {rows:,} × {columns:,} cells, and the limit is {MAX_CELLS:,}. "
            "Use part of the data.",
            key="path",
        )
