"""Nested groups of items, such as plants and then trees: their members, and their analyzers."""

from typing import TypeAlias

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.names import quoted

Groups: TypeAlias = tuple[tuple[str, ...], ...]  # (level, item) labels, broad to fine


def members(groups: Groups) -> dict[str, Array]:
    """Each group's items by its name: broad levels first, then in order of appearance.

    Raises `ValueError` unless the levels nest and each label means one set of items.
    """
    found: dict[str, Array] = {}
    for depth, level in enumerate(groups):
        for label, items in _split(level).items():
            if depth and len(parents := [*dict.fromkeys(groups[depth - 1][i] for i in items)]) > 1:
                raise ValueError(
                    f"the levels do not nest: {quoted(label)} is under both {quoted(parents[0])} "
                    f"and {quoted(parents[1])}. Put the broad levels first, and give each group "
                    "its own name."
                )
            if not np.array_equal(found.setdefault(label, items), items):
                raise ValueError(
                    f"{quoted(label)} names different groups at two levels. Rename one of them."
                )
    return found


def analyzers(groups: Groups, n_items: int) -> list[Array]:
    """An orthonormal basis, (item, multiplicity), for the root, each level, and single items.

    Each vector sets one group against its later siblings, as the wavelets of a regular tree do.
    """
    bases, parents = [np.full((n_items, 1), n_items**-0.5)], [np.arange(n_items)]
    for level in (*groups, tuple(map(str, range(n_items)))):
        children = list(_split(level).values())
        basis, column = np.zeros((n_items, len(children) - len(parents))), 0
        labels = np.array(level)
        for later in parents:
            while not (first := labels[later] == labels[later[0]]).all():
                contrast = first - first.mean()
                basis[later, column] = contrast / np.linalg.norm(contrast)
                later, column = later[~first], column + 1
        bases.append(basis)
        parents = children
    return bases


def _split(level: tuple[str, ...]) -> dict[str, Array]:
    items: dict[str, list[int]] = {}
    for item, label in enumerate(level):
        items.setdefault(label, []).append(item)
    return {label: np.array(found) for label, found in items.items()}
