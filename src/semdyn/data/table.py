"""What a network is trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.groups import Groups, analyzers, members


@dataclass(frozen=True, eq=False)
class Table:
    """Items and their features, as a network is trained on them.

    Args:
        values: The features of each item, (item, feature).
        item_names: A name for each row.
        feature_names: A name for each column.
        inputs: Each item's input pattern, (item, input). Without them, inputs are one-hot.
        frequencies: Each item's weight in the loss, or its showings in an epoch of `sgd`, (item,).
            Without them, all are 1.
        observed: Which entries are in the loss, (item, feature). Of the others, those that are
            held out keep their value in `values`, and blank ones are 0 there.
        test_values: What predictions are tested against, (item, feature); NaN where they are not.
        groups: For each level, broad to fine, a label for each item. The levels nest.
        context: Further inputs, (item, context), which enter at the second hidden layer.

    Example:
        >>> Table(np.eye(2), item_names=("oak", "rose")).values.shape
        (2, 2)
    """

    values: Array  # (item, feature), float64
    item_names: tuple[str, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    inputs: Array | None = None  # (item, input), float64
    frequencies: Array | None = None  # (item,), float64
    observed: Array | None = None  # (item, feature), bool
    test_values: Array | None = None  # (item, feature), float64
    groups: Groups | None = None
    context: Array | None = None  # (item, context), float64

    @property
    def training_values(self) -> Array:
        """`values` with 0 wherever an entry is not observed. Training may see no others."""
        return self.values if self.observed is None else np.where(self.observed, self.values, 0.0)

    @property
    def correlation(self) -> Array:
        """Σyx = Oᵀ·diag(p)·X, of the `training_values`, (feature, input)."""
        targets = self.training_values.T
        targets = targets if self.frequencies is None else targets * self.frequencies
        return targets if self.inputs is None else targets @ self.inputs

    def group_members(self) -> dict[str, Array]:
        """The items of each group, by its name, with the broad levels first.

        Example:
            >>> Table(np.eye(3), groups=(("bird", "bird", "tree"),)).group_members()
            {'bird': array([0, 1]), 'tree': array([2])}
        """
        return members(self.groups or ())

    def level_analyzers(self) -> list[Array]:
        """An orthonormal basis, (item, multiplicity), for the root, each level, and single items.

        A level's basis tells its groups apart from their siblings. It has no columns if the level
        splits nothing. Together the bases span all items.

        Example:
            >>> table = Table(np.eye(4), groups=(("bird", "bird", "tree", "tree"),))
            >>> [basis.shape for basis in table.level_analyzers()]
            [(4, 1), (4, 1), (4, 2)]
        """
        return analyzers(self.groups or (), len(self.values))

    def to_arrays(self) -> dict[str, Array]:
        """The table as arrays that NumPy saves without pickle."""
        return {name: np.asarray(part) for name, part in vars(self).items() if part is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`."""
        parts: dict[str, Any] = {f.name: arrays[f.name] for f in fields(cls) if f.name in arrays}
        for name in parts.keys() & {"item_names", "feature_names"}:
            parts[name] = tuple(parts[name].tolist())
        if "groups" in parts:
            parts["groups"] = tuple(map(tuple, parts["groups"].tolist()))
        return cls(**parts)
