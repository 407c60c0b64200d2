"""A table that is located in a file but not yet read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError

Place = Callable[[int, int], str]  # where the value at a row and a column stands in the file


@dataclass(frozen=True, eq=False)
class Labels:
    """The rows or the columns of a `LazyTable`: their number, and their names if they have any."""

    source: str
    size: int
    names: list[str] | None
    place: Callable[[int], str]  # where the name at an index stands
    noun: str = "item"

    def error(self, at: int, message: str, key: str = "path") -> InputError:
        """An error that starts with the file and the place of a name."""
        return InputError(f"{self.source}, {self.place(at)}: " + message, key=key)


@dataclass(frozen=True, eq=False)
class LazyTable:
    """A table in any format and layout. Only the part that is read need be numbers."""

    rows: Labels
    columns: Labels
    # The values at ascending rows and columns, in a new float64 array, with NaN where missing.
    read: Callable[[Array, Array], Array]
    place: Place
    # The indices of the columns that `input_columns` means.
    inputs: tuple[int, ...] = ()
    # Each column's position in the file, from 0, if the file has such columns.
    positions: tuple[int, ...] = ()

    @property
    def source(self) -> str:
        """The file, and the sheet or the variable, for messages."""
        return self.rows.source

    @property
    def targets(self) -> Array:
        """The columns that are features and not inputs."""
        return np.setdiff1d(np.arange(self.columns.size), self.inputs)

    def transposed(self) -> Self:
        """The table with its rows as columns."""
        return type(self)(
            self.columns,
            self.rows,
            lambda rows, columns: np.ascontiguousarray(self.read(columns, rows).T),
            lambda row, column: self.place(column, row),
        )
