"""A table that is located in a file but not yet read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from semdyn.arrays import Array


@dataclass(frozen=True, eq=False)
class Axis:
    """The items or the features of a grid."""

    size: int
    names: list[str] | None
    place: Callable[[int], str]  # where the name at an index stands


@dataclass(frozen=True, eq=False)
class Grid:
    """What every format and layout comes to. Only the part that is asked for need be numbers."""

    source: str
    rows: Axis
    columns: Axis
    # The values at ascending rows and columns, in a new float64 array, with NaN where missing.
    read: Callable[[Array, Array], Array]
    place: Callable[[int, int], str]
    # The indices of the columns that `input_columns` means.
    inputs: tuple[int, ...] = ()

    def transposed(self) -> Self:
        """The grid with its rows as columns."""
        return type(self)(
            self.source,
            self.columns,
            self.rows,
            lambda rows, columns: np.ascontiguousarray(self.read(columns, rows).T),
            lambda row, column: self.place(column, row),
        )
