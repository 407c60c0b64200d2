"""Eigenvalues of the covariance (L + I/σ²)⁻¹ on graphs with unit edges, kept on the items."""

from collections.abc import Sequence

import numpy as np

from semdyn.arrays import Array


def ring_eigenvalues(n_items: int, sigma: float) -> Array:
    """A ring's eigenvalues, largest first: the constant's, then two at each frequency.

    >>> ring_eigenvalues(8, sigma=4)
    """
    frequency = (np.arange(n_items) + 1) // 2
    return np.asarray(1 / (4 * np.sin(np.pi * frequency / n_items) ** 2 + sigma**-2))


def chain_eigenvalues(shape: Sequence[int], sigma: float) -> Array:
    """The eigenvalues of a product of open chains of these lengths, by frequency along each.

    >>> chain_eigenvalues((3, 3), sigma=4)
    """
    laplacian = np.zeros(())
    for length in shape:
        along = 4 * np.sin(np.pi * np.arange(length) / (2 * length)) ** 2
        laplacian = np.add.outer(laplacian, along)
    return np.asarray(1 / (laplacian + sigma**-2))


def graph_tree_eigenvalues(branching: Sequence[int], sigma: float) -> Array:
    """Each level's eigenvalue, for a tree whose inner nodes are latent.

    Read the precision as a circuit in which every node leaks 1/σ² to ground. A level's mode sums
    to zero over siblings, which grounds their parent; its precision is then the conductance from
    a leaf to ground, with each inner node shared equally among its children.

    >>> graph_tree_eigenvalues((2, 2, 2), sigma=4)
    """
    leak = sigma**-2
    eigenvalues = []
    for level in range(len(branching) + 1):
        conductance = leak + (level > 0)
        for children in branching[level:]:
            conductance = leak + conductance / (children + conductance)
        eigenvalues.append(1 / conductance)
    return np.array(eigenvalues)
