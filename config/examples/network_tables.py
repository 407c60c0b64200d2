"""The tables of gated.yaml and softmax.yaml."""

import numpy as np

from semdyn.data import Table


def two_contexts(first: float = 3, second: float = 1) -> Table:
    """One input, which asks for another answer in each of two contexts."""
    targets = np.array([[first], [second]], dtype=float)
    return Table(targets, inputs=np.ones((2, 1)), context=np.eye(2))


def identity(n_classes: int = 4) -> Table:
    """Each item is a class of its own."""
    return Table(np.eye(n_classes))
