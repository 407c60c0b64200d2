"""A random table with the shape of the Rumelhart patterns: 8 items × 4 relations, 36 attributes."""

import numpy as np

from semdyn.data import Table


def patterns() -> Table:
    """Each of the 32 patterns has an item and a relation as its input, and a few attributes."""
    rng = np.random.default_rng(0)
    inputs = np.hstack([np.repeat(np.eye(8), 4, axis=0), np.tile(np.eye(4), (8, 1))])
    return Table((rng.random((32, 36)) < 0.09).astype(float), inputs=inputs)


def echo() -> Table:
    """32 random patterns of 12 inputs, each its own target."""
    inputs = (np.random.default_rng(0).random((32, 12)) < 0.25).astype(float)
    return Table(inputs, inputs=inputs)
