"""Eigenvalues of the similarity between items, for trees, graphs and kernels.

In a tree, level 0 is the root, and with D branchings level D holds the items. On a graph with unit
edges and the Laplacian L, the similarity is the covariance (L + I/σ²)⁻¹, restricted to the items.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory.dynamics import transition


def diffusion_similarity(levels: int, flip: ArrayLike) -> Array:
    """Return the overlaps of items whose features diffuse down a tree.

    Args:
        levels: The number D of branchings.
        flip: The chance that a feature changes sign along one branch.

    Returns:
        The overlaps q₀ … q_D of two items by the level of their last common ancestor, (…, level).

    Example:
        >>> diffusion_similarity(3, flip=0.15)
    """
    (flip,) = floats(flip)
    return np.asarray((1 - 2 * flip[..., None]) ** (2 * np.arange(levels, -1, -1)))


def tree_multiplicities(branching: Sequence[int]) -> Array:
    """Return the number of modes at each level of a regular tree.

    Args:
        branching: The children per node at each level, from the root down.

    Returns:
        The counts, (level,).

    Example:
        >>> tree_multiplicities((2, 2, 2))
    """
    return np.diff(np.cumprod([1, *branching]), prepend=0)


def tree_eigenvalues(branching: Sequence[int], similarity: ArrayLike) -> Array:
    """Return the eigenvalue of the items' similarity at each level of a regular tree.

    Args:
        branching: The children per node at each level, from the root down.
        similarity: The overlaps q₀ … q_D of two items by the level of their last common ancestor,
            (…, level).

    Returns:
        The eigenvalues, (…, level).

    Example:
        >>> tree_eigenvalues((2, 2, 2), [0.3, 0.1, 0.6, 1])
    """
    nodes, steps = np.cumprod([1, *branching]), np.diff(np.asarray(similarity), prepend=0.0)
    return np.cumsum((steps * (nodes[-1] // nodes))[..., ::-1], axis=-1)[..., ::-1]


def level_times(
    branching: Sequence[int], similarity: ArrayLike, start: ArrayLike, *, depth: int = 2
) -> Array:
    """Return the time at which each level of a regular tree is half learned.

    Args:
        branching: The children per node at each level, from the root down.
        similarity: The overlaps q₀ … q_D of two items by the level of their last common ancestor,
            (…, level).
        start: The strength ε₀ at time 0.
        depth: The number L of weight matrices.

    Returns:
        Each level's `t_half`, for a table whose squared singular values are `tree_eigenvalues`.

    Example:
        >>> level_times((2, 2, 2), [0.3, 0.1, 0.6, 1], start=1e-6)
    """
    return transition(depth, np.sqrt(tree_eigenvalues(branching, similarity)), start).t_half


def category_eigenvalue(similarity: Array, members: ArrayLike, sibling: ArrayLike) -> Array:
    """Return the similarity within a category less the similarity to a sibling (Eq. S30).

    Args:
        similarity: The items' similarities, (…, item, item).
        members: The indices of the category's items.
        sibling: The indices of a sibling category's items.

    Returns:
        The difference, summed over the other items and averaged over the members.

    Example:
        >>> category_eigenvalue(np.eye(4) + 0.5, members=[0, 1], sibling=[2, 3])
    """
    rows = similarity[..., np.asarray(members), :]
    within = rows[..., np.asarray(members)].sum(-1)
    return np.asarray((within - rows[..., np.asarray(sibling)].sum(-1)).mean(-1))


def ring_eigenvalues(n_items: int, sigma: float) -> Array:
    """Return the eigenvalues of the covariance on a ring.

    Args:
        n_items: The number of items on the ring.
        sigma: The σ of the covariance (Laplacian + I/σ²)⁻¹.

    Returns:
        The eigenvalues, largest first: the constant mode's, and then two for each frequency.

    Example:
        >>> ring_eigenvalues(8, sigma=4)
    """
    frequency = (np.arange(n_items) + 1) // 2
    return np.asarray(1 / (4 * np.sin(np.pi * frequency / n_items) ** 2 + sigma**-2))


def chain_eigenvalues(shape: Sequence[int], sigma: float) -> Array:
    """Return the eigenvalues of the covariance on a chain or a grid.

    Args:
        shape: The length of each side: one for a chain, and two for a grid.
        sigma: The σ of the covariance (Laplacian + I/σ²)⁻¹.

    Returns:
        An array of that shape, indexed by the frequency along each side.

    Example:
        >>> chain_eigenvalues((3, 3), sigma=4)
    """
    laplacian = np.zeros(())
    for length in shape:
        along = 4 * np.sin(np.pi * np.arange(length) / (2 * length)) ** 2
        laplacian = np.add.outer(laplacian, along)
    return np.asarray(1 / (laplacian + sigma**-2))


def ring_kernel_eigenvalues(n_items: int, rho: float) -> Array:
    """Return the eigenvalues of the table ρ^distance on a ring, whose modes are sinusoids.

    Args:
        n_items: The number of items on the ring.
        rho: The entry of two neighbours, between 0 and 1.

    Returns:
        The eigenvalues: the constant mode's, and then two for each frequency.

    Example:
        >>> ring_kernel_eigenvalues(12, rho=0.5)
    """
    frequency = (np.arange(n_items) + 1) // 2
    angles, cut_off = 2 * np.pi * frequency / n_items, (-1.0) ** frequency * rho ** (n_items / 2)
    if n_items % 2:
        cut_off *= 2 * np.sqrt(rho) * np.cos(angles / 2) / (1 + rho)
    return np.asarray(_endless_kernel(angles, rho) * (1 - cut_off))


def chain_kernel_modes(n_items: int, rho: float) -> tuple[Array, Array]:
    """Return the eigenvalues of the table ρ^distance on a chain, and its modes' wave numbers.

    The k-th wave number θ solves (n + 1)θ + 2·atan(ρ sin θ/(1 − ρ cos θ)) = kπ, and the mode is
    cos(θ(j − (n + 1)/2) + (k − 1)π/2), for the items j = 1 … n.

    Args:
        n_items: The number n of items in the chain.
        rho: The entry of two neighbours, between 0 and 1.

    Returns:
        The eigenvalues, largest first and without ties, and each one's θ.

    Example:
        >>> eigenvalues, angles = chain_kernel_modes(12, rho=0.5)
    """
    goals, width = np.pi * np.arange(1, n_items + 1), np.pi / (n_items + 1)
    angles = width * np.arange(n_items)
    for _ in range(80):  # bisection, within each θ's own interval
        width /= 2
        trial = angles + width
        phase = np.arctan2(rho * np.sin(trial), 1 - rho + 2 * rho * np.sin(trial / 2) ** 2)
        angles = np.where((n_items + 1) * trial + 2 * phase < goals, trial, angles)
    return _endless_kernel(angles, rho), angles


def _endless_kernel(angles: Array, rho: float) -> Array:
    """Return (1 − ρ²)/(1 − 2ρ cos θ + ρ²), a wave's eigenvalue on an infinite chain."""
    return np.asarray((1 - rho) * (1 + rho) / ((1 - rho) ** 2 + 4 * rho * np.sin(angles / 2) ** 2))


def graph_tree_eigenvalues(branching: Sequence[int], sigma: float) -> Array:
    """Return the eigenvalues of the covariance on a tree whose inner nodes are latent.

    Read the precision as a circuit in which every node leaks 1/σ² to ground. A level's mode sums to
    zero over siblings, which grounds their parent. Its precision is then the conductance from a
    leaf to ground, with each inner node shared equally among its children.

    Args:
        branching: The children per node at each level, from the root down.
        sigma: The σ of the covariance (Laplacian + I/σ²)⁻¹.

    Returns:
        The eigenvalues, (level,).

    Example:
        >>> graph_tree_eigenvalues((2, 2, 2), sigma=4)
    """
    leak = sigma**-2
    eigenvalues = []
    for level in range(len(branching) + 1):
        conductance = leak if level == 0 else leak + 1
        for children in branching[level:]:
            conductance = leak + conductance / (children + conductance)
        eigenvalues.append(1 / conductance)
    return np.array(eigenvalues)
