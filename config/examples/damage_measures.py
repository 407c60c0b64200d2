"""The measures of damage.yaml, for eight items in the order of a binary tree."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def _means(rows: Array, size: int) -> Array:
    """Each row replaced by the mean of its block of `size` neighbours."""
    return np.repeat(rows.reshape(-1, size, rows.shape[1]).mean(axis=1), size, axis=0)


def relative_error(table: Array, predictions: Array) -> dict[str, float]:
    """The squared error in what sets siblings apart at each level, over its size in the table."""

    def size(rows: Array, block: int) -> float:
        return float(np.sum((_means(rows, block) - _means(rows, 2 * block)) ** 2))

    blocks = {"domain": 4, "kind": 2, "item": 1}
    return {level: size(predictions - table, n) / size(table, n) for level, n in blocks.items()}


def typical_intrusion(table: Array, predictions: Array) -> float:
    """The mean prediction for features that an item lacks and half of its domain has."""
    return float(predictions[(table == 0) & (_means(table, 4) >= 0.5)].mean())
