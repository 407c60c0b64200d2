"""Finds the items and features that a measure's options name, and the entries that are known."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from semdyn.arrays import Array, Stream, generator
from semdyn.data import Model, Table
from semdyn.errors import InputError, suggest

Axis = Literal["item", "feature"]


def names(table: Table, axis: Axis) -> tuple[str, ...]:
    """The names along one axis of a table, or else the positions as text."""
    given = table.item_names if axis == "item" else table.feature_names
    return given or tuple(map(str, range(1, table.values.shape[axis == "feature"] + 1)))


def truth(table: Table) -> Array:
    """The table's values, with NaN for a blank: an entry that is neither observed nor tested."""
    if table.observed is None:
        return table.values
    tested = table.test_values is not None and ~np.isnan(table.test_values)
    return np.where(table.observed | tested, table.values, np.nan)


def find(table: Table, axis: Axis, chosen: Sequence[str]) -> Array:
    """The indices that names, or positions from 1, stand for. A name that is a number wins."""
    given = (table.item_names if axis == "item" else table.feature_names) or ()
    count = table.values.shape[axis == "feature"]
    found = []
    for word in chosen:
        if word not in given and not _is_position(word, count):
            mend = f"Use a position from 1 to {count}."
            if given and not word.isdecimal():
                mend = suggest(word, given)
            raise InputError(f"the table has no {axis} {word!r}. {mend}")
        found.append(given.index(word) if word in given else int(word) - 1)
    return np.array(found, dtype=int)


def check(model: Model, axis: Axis, chosen: Sequence[str]) -> Array:
    """`find` while planning. Positions in range need no table, which can be large."""
    count = model.shape[axis == "feature"]
    if all(_is_position(word, count) for word in chosen):
        return np.array([int(word) - 1 for word in chosen], dtype=int)
    return find(model.draw(generator(0, Stream.TABLE)), axis, chosen)


def _is_position(word: str, count: int) -> bool:
    return word.isdecimal() and 1 <= int(word) <= count
