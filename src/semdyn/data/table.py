"""What a network is trained on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from semdyn.arrays import Array


@dataclass(frozen=True, eq=False)
class Table:
    """Items and their features, as a network is trained on them.

    Args:
        values: The features of each item, (item, feature).
        item_names: A name for each row.
        feature_names: A name for each column.
        inputs: Each item's input pattern, (item, input). Without them, inputs are one-hot.

    Example:
        >>> Table(np.eye(2), item_names=("oak", "rose")).values.shape
        (2, 2)
    """

    values: Array  # (item, feature), float64
    item_names: tuple[str, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    inputs: Array | None = None  # (item, input), float64

    @property
    def correlation(self) -> Array:
        """Σyx, the input–output correlation whose modes a network learns, (feature, input)."""
        return self.values.T if self.inputs is None else self.values.T @ self.inputs

    def to_arrays(self) -> dict[str, Array]:
        """The table as arrays that NumPy saves without pickle."""
        return {name: np.asarray(part) for name, part in vars(self).items() if part is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`."""

        def names(which: str) -> tuple[str, ...] | None:
            return tuple(arrays[which].tolist()) if which in arrays else None

        return cls(
            arrays["values"], names("item_names"), names("feature_names"), arrays.get("inputs")
        )
