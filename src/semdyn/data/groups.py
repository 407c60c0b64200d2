"""Nested groups of items, such as plants and then trees."""

from typing import TypeAlias

import numpy as np

from semdyn.arrays import Array

Groups: TypeAlias = tuple[tuple[str, ...], ...]  # (level, item) labels, broad to fine


def members(groups: Groups) -> dict[str, Array]:
    """Return each group's items by its name: broad levels first, then in order of appearance.

    Raises `ValueError` unless the levels nest and each label means one set of items.
    """
    found: dict[str, Array] = {}
    for depth, level in enumerate(groups):
        for label, items in _items_by_label(level).items():
            if depth > 0:
                _check_one_parent(label, [groups[depth - 1][item] for item in items])
            if not np.array_equal(found.setdefault(label, items), items):
                raise ValueError(
                    f"{label!r} names different groups at two levels. Rename one of them."
                )
    return found


def _check_one_parent(label: str, parents: list[str]) -> None:
    first, *others = dict.fromkeys(parents)
    if others:
        raise ValueError(
            f"the levels do not nest: {label!r} is under both {first!r} and "
            f"{others[0]!r}. Put the broad levels first, and give each group its own name."
        )


def level_bases(groups: Groups, n_items: int) -> list[Array]:
    """Return an orthonormal basis, (item, multiplicity), for the root, each level and the items.

    Each vector contrasts one group with its later siblings, as the wavelets of a regular tree do.
    """
    bases = [np.full((n_items, 1), n_items**-0.5)]
    parents = [np.arange(n_items)]
    single_items = tuple(map(str, range(n_items)))
    for level in (*groups, single_items):
        labels = np.array(level)
        children = list(_items_by_label(level).values())
        basis = np.zeros((n_items, len(children) - len(parents)))
        column = 0
        for remaining in parents:
            while True:
                in_first_child = labels[remaining] == labels[remaining[0]]
                if in_first_child.all():
                    break
                contrast = in_first_child - in_first_child.mean()
                basis[remaining, column] = contrast / np.linalg.norm(contrast)
                remaining = remaining[~in_first_child]
                column += 1
        bases.append(basis)
        parents = children
    return bases


def _items_by_label(level: tuple[str, ...]) -> dict[str, Array]:
    items: dict[str, list[int]] = {}
    for item, label in enumerate(level):
        items.setdefault(label, []).append(item)
    return {label: np.array(found) for label, found in items.items()}
