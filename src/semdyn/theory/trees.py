"""Spectra of hierarchies. Level 0 is the root; with D branchings, level D holds the items."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory.dynamics import transition


def diffusion_similarity(levels: int, flip: ArrayLike) -> Array:
    """Overlap q₀ … q_D of items whose last common ancestor is at each level, along a last axis.

    >>> diffusion_similarity(3, flip=0.15)  # D = 3, and a feature flips on 15% of the edges
    """
    (flip,) = floats(flip)
    return np.asarray((1 - 2 * flip[..., None]) ** (2 * np.arange(levels, -1, -1)))


def tree_multiplicities(branching: Sequence[int]) -> Array:
    """The number of modes at each level.

    >>> tree_multiplicities((2, 2, 2))
    """
    return np.diff(np.cumprod([1, *branching]), prepend=0)


def tree_eigenvalues(branching: Sequence[int], similarity: ArrayLike) -> Array:
    """Each level's eigenvalue of the items' similarity, given q₀ … q_D along the last axis.

    >>> tree_eigenvalues((2, 2, 2), [0.3, 0.1, 0.6, 1])
    """
    nodes, steps = np.cumprod([1, *branching]), np.diff(np.asarray(similarity), prepend=0.0)
    return np.cumsum((steps * (nodes[-1] // nodes))[..., ::-1], axis=-1)[..., ::-1]


def level_times(
    branching: Sequence[int], similarity: ArrayLike, start: ArrayLike, *, depth: int = 2
) -> Array:
    """Each level's `t_half`, for a table whose squared singular values are the eigenvalues.

    >>> level_times((2, 2, 2), [0.3, 0.1, 0.6, 1], start=1e-6)
    """
    return transition(depth, np.sqrt(tree_eigenvalues(branching, similarity)), start).t_half


def category_eigenvalue(similarity: Array, members: ArrayLike, sibling: ArrayLike) -> Array:
    """Similarity within a category less similarity to a sibling (Eq. S30), per member on average.

    `similarity` is (…, item, item); `members` and `sibling` index items.

    >>> category_eigenvalue(np.eye(4) + 0.5, members=[0, 1], sibling=[2, 3])
    """
    rows = similarity[..., np.asarray(members), :]
    within = rows[..., np.asarray(members)].sum(-1)
    return np.asarray((within - rows[..., np.asarray(sibling)].sum(-1)).mean(-1))
