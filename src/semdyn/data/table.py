"""The table of items × features that a network is trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.groups import Groups, level_bases, members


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
        observed: Which entries are in the loss, (item, feature). A held-out entry keeps its
            value in `values`, and a blank one is 0 there.
        test_values: What predictions are tested against, (item, feature); NaN where they are not.
        groups: For each level, broad to fine, a label for each item. The levels nest.
        context: Further inputs, (item, context), which enter at the second hidden layer.
        test_items: Which items are left out of training whole, (item,). They are tested against
            their `test_values` or, if they have none, their `values`.
        entry_weights: Each entry's weight in the loss, (item, feature), which multiplies its
            item's frequency. The table's modes do not depend on it.
        blocks: The items of each block, (block, item), if blocks are shown in turn. The key
            `blocks` sets it.
        block_epochs: The epochs for which each block is shown, as its key says.

    Attributes:
        training_values: `values`, with 0 for test items and for entries that are not observed.
        correlation: The input-output correlation Σyx, (feature, input).

    Methods:
        group_members(): Return the items of each group.
        level_analyzers(): Return an orthonormal basis for each level of the groups.
        to_arrays(): Return the table as arrays that NumPy can save.
        from_arrays(arrays): Rebuild a table from such arrays.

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
    test_items: Array | None = None  # (item,), bool
    entry_weights: Array | None = None  # (item, feature), float64
    blocks: Array | None = None  # (block, item), bool
    block_epochs: int | None = None

    @property
    def trained(self) -> Array | None:
        """Which entries training may see, (item, feature), or None if it may see all."""
        if self.test_items is None:
            return self.observed
        observed = np.ones(self.values.shape, bool) if self.observed is None else self.observed
        return np.asarray(observed & ~self.test_items[:, None])

    @cached_property
    def training_values(self) -> Array:
        """`values`, with 0 wherever an entry is not `trained`. Training never reads `values`."""
        trained = self.trained
        return self.values if trained is None else np.where(trained, self.values, 0.0)

    @property
    def correlation(self) -> Array:
        """Σyx = Oᵀ·diag(p)·X, (feature, input), where O is `training_values`."""
        targets = self.training_values.T
        if self.frequencies is not None:
            targets = targets * self.frequencies
        return targets if self.inputs is None else targets @ self.inputs

    def group_members(self) -> dict[str, Array]:
        """Return the positions of each group's items, by group name, broad levels first.

        Example:
            >>> Table(np.eye(3), groups=(("bird", "bird", "tree"),)).group_members()
            {'bird': array([0, 1]), 'tree': array([2])}
        """
        return members(self.groups or ())

    def level_analyzers(self) -> list[Array]:
        """Return an orthonormal basis, (item, multiplicity), for each level of the groups.

        The root comes first, and the single items last. A level's basis tells its groups apart from
        their siblings, and has no columns if the level splits nothing. The bases span all items.

        Example:
            >>> table = Table(np.eye(4), groups=(("bird", "bird", "tree", "tree"),))
            >>> [basis.shape for basis in table.level_analyzers()]
            [(4, 1), (4, 1), (4, 2)]
        """
        return level_bases(self.groups or (), len(self.values))

    def parts(self) -> dict[str, Any]:
        """Return the fields that are not None. Unlike `vars`, this leaves out cached values."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: part for name, part in parts.items() if part is not None}

    def to_arrays(self) -> dict[str, Array]:
        """Return the table as arrays that NumPy can save without pickle."""
        return {name: np.asarray(part) for name, part in self.parts().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Rebuild a table from the result of `to_arrays`."""
        parts: dict[str, Any] = {f.name: arrays[f.name] for f in fields(cls) if f.name in arrays}
        for name in parts.keys() & {"item_names", "feature_names"}:
            parts[name] = tuple(parts[name].tolist())
        if "groups" in parts:
            parts["groups"] = tuple(map(tuple, parts["groups"].tolist()))
        if "block_epochs" in parts:
            parts["block_epochs"] = int(parts["block_epochs"])
        return cls(**parts)
