"""Options that choose items, features or a hidden layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from semdyn.arrays import Array, Stream, generator
from semdyn.data import Model, Table
from semdyn.errors import InputError, suggest
from semdyn.keys import key
from semdyn.measures.measure import Measure
from semdyn.training.settings import Settings

Side = Literal["item", "feature"]


def names(table: Table, side: Side) -> tuple[str, ...]:
    """The names along one side of a table, or else the positions as text."""
    given = table.item_names if side == "item" else table.feature_names
    return given or tuple(map(str, range(1, table.values.shape[side == "feature"] + 1)))


def find(table: Table, side: Side, chosen: Sequence[str]) -> Array:
    """The indices that names, or positions from 1, stand for. A name that is a number wins."""
    given = (table.item_names if side == "item" else table.feature_names) or ()
    count = table.values.shape[side == "feature"]
    found = []
    for word in chosen:
        if word not in given and not _is_position(word, count):
            mend = f"Use a position from 1 to {count}."
            if given and not word.isdecimal():
                mend = suggest(word, given)
            raise InputError(f"the table has no {side} {word!r}. {mend}")
        found.append(given.index(word) if word in given else int(word) - 1)
    return np.array(found, dtype=int)


def check(model: Model, side: Side, chosen: Sequence[str]) -> Array:
    """`find` while planning. Positions in range need no table, which can be large."""
    count = model.shape[side == "feature"]
    if all(_is_position(word, count) for word in chosen):
        return np.array([int(word) - 1 for word in chosen], dtype=int)
    return find(model.draw(generator(0, Stream.TABLE)), side, chosen)


def _is_position(word: str, count: int) -> bool:
    return word.isdecimal() and 1 <= int(word) <= count


@dataclass(frozen=True, kw_only=True)
class OnLayer(Measure):
    """A measure of one hidden layer's activity."""

    needs: ClassVar[str] = "a hidden layer, and a depth above its option `layer`"

    layer: int = key(1, "The hidden layer to read, counted from the input.", ge=1)

    def applies(self, model: Model, settings: Settings) -> bool:
        return self.layer < settings.network.depth
