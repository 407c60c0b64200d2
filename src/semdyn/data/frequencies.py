"""The key `frequency`: which items each of its entries means."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.names import locate_all, quoted, tidy
from semdyn.errors import InputError, suggest
from semdyn.keys import rounded


def by_position(
    entries: Mapping[Any, float], names: Sequence[str], groups: Mapping[str, Array]
) -> dict[int, float]:
    """The frequencies that are not 1, by the item's position from 1.

    An item beats a range of positions, which beats a fine group, which beats a broad one. Unnamed
    items have blank `names`, and `groups` has the members of each, broad groups first.
    """
    frequencies = np.ones(len(names))
    seen: dict[tuple[float, int], str | int] = {}
    meanings = {word: _meaning(word, names, groups) for word in entries}
    for word, (rank, items) in sorted(meanings.items(), key=lambda pair: pair[1][0]):
        if not 0 <= (value := entries[word]) < math.inf:
            raise InputError(f"{word} has {value:g}. Give a number, 0 or more.", key="frequency")
        if (other := seen.setdefault((rank, items[0]), word)) != word:
            raise InputError(f"{other} and {word} mean the same. Keep one.", key="frequency")
        frequencies[items] = rounded(value)
    return {int(at) + 1: float(frequencies[at]) for at in np.flatnonzero(frequencies != 1)}


def _meaning(
    word: str | int, names: Sequence[str], groups: Mapping[str, Array]
) -> tuple[float, Array]:
    """An entry's precedence and its items. Text is a name if it can be; a number is a position."""
    text = tidy(str(word))
    for spell in (str, str.casefold) if isinstance(word, str) and text else ():
        items = [at for at, name in enumerate(names) if spell(tidy(name)) == spell(text)]
        found = [(math.inf, np.array(items))] if items else []
        found += [(n, groups[name]) for n, name in enumerate(groups) if spell(name) == spell(text)]
        if any(not np.array_equal(found[0][1], other) for _, other in found):
            raise InputError(
                f"{quoted(text)} names both a group and an item, or two groups. Rename the group.",
                key="frequency",
            )
        if found:
            return found[0]
    if not re.fullmatch(r"[\d –-]+", text):
        known = [*filter(None, names), *groups]
        mend = suggest(text, known) if known else f"Give positions, from 1 to {len(names)}."
        raise InputError(f"the table has no item or group {quoted(text)}. {mend}", key="frequency")
    positions = locate_all([text], [""] * len(names), "item", "the table", key="frequency")
    return math.inf if len(positions) == 1 else len(groups) + 1 / len(positions), positions
