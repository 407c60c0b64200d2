"""A table that is located in a file but not yet read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.names import word_for
from semdyn.errors import InputError, keyed

# Gives the values at ascending rows and columns, in a new float64 array, with NaN where missing.
Reader = Callable[[Array, Array], Array]
Place = Callable[[int, int], str]  # where the value at a row and a column stands in the file


@dataclass(frozen=True, eq=False)
class Labels:
    """The rows or the columns of a `LazyTable`: their number, and their names if they have any."""

    source: str
    size: int
    names: list[str] | None
    place: Callable[[int], str]  # where the name at an index stands
    noun: str = "item"
    leading: int | None = None  # of a file's columns, how many stand before its names
    inputs: tuple[int, ...] = ()  # the indices that `input_columns` means
    hint: str = ""  # a sentence on how else to read the file, for when they make no sense

    @property
    def targets(self) -> Array:
        """The indices of all but the inputs. `keep_features` and its like count these."""
        return np.setdiff1d(np.arange(self.size), self.inputs)

    def omission(self, at: int) -> str:
        """The key and value that leave one of them out, for a message."""
        names = [self.names[index] if self.names else "" for index in self.targets]
        word = word_for(int(np.searchsorted(self.targets, at)), names)
        return keyed("`omit_{noun}s: [{word}]`", noun=self.noun, word=word)

    def error(self, at: int, message: str, key: str = "path") -> InputError:
        """An error that starts with the file and the place of a name."""
        return InputError(f"{self.source}, {self.place(at)}: " + message, key=key)


@dataclass(frozen=True, eq=False)
class LazyTable:
    """A table in any format and layout. Only the part that is read need be numbers."""

    rows: Labels
    columns: Labels
    read: Reader
    place: Place
    # Each column's position in the file, from 0, if the file has such columns.
    positions: tuple[int, ...] = ()

    @property
    def source(self) -> str:
        """The file, and the sheet or the variable, for messages."""
        return self.rows.source

    @property
    def headings(self) -> list[str]:
        """The columns' names at their `positions`, with blanks for the file's other columns."""
        named = dict(zip(self.positions, self.columns.names or (), strict=False))
        return [named.get(at, "") for at in range(self.positions[-1] + 1)]

    def error(self, row: int, column: int, message: str, key: str = "path") -> InputError:
        """An error that starts with the file and the place of a value."""
        return InputError(f"{self.source}, {self.place(row, column)}: " + message, key=key)

    def transposed(self) -> Self:
        """The table with its rows as columns."""
        return type(self)(
            self.columns,
            self.rows,
            lambda rows, columns: np.ascontiguousarray(self.read(columns, rows).T),
            lambda row, column: self.place(column, row),
        )
