"""Spectra of hierarchies. Level 0 is the root; with D branchings, level D holds the items."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array
from semdyn.theory.broadcast import floats
from semdyn.theory.dynamics import transition


def diffusion_similarity(levels: int, flip: ArrayLike) -> Array:
    """Overlap q₀ … q_D of items whose last common ancestor is at each level, along a last axis."""
    (flip,) = floats(flip)
    return np.asarray((1 - 2 * flip[..., None]) ** (2 * np.arange(levels, -1, -1)))


def tree_multiplicities(branching: Sequence[int]) -> Array:
    """How many modes belong to each level."""
    return np.diff(np.cumprod([1, *branching]), prepend=0)


def tree_eigenvalues(branching: Sequence[int], similarity: ArrayLike) -> Array:
    """Each level's eigenvalue of the items' similarity, given q₀ … q_D along the last axis."""
    (similarity,) = floats(similarity)
    nodes = np.cumprod([1, *branching])
    steps = similarity.copy()
    steps[..., 1:] -= similarity[..., :-1]
    return np.cumsum((steps * (nodes[-1] // nodes))[..., ::-1], axis=-1)[..., ::-1]


def level_times(
    branching: Sequence[int], similarity: ArrayLike, start: ArrayLike, *, depth: int = 2
) -> Array:
    """Each level's `t_half`, for a table whose squared singular values are the eigenvalues."""
    return transition(depth, np.sqrt(tree_eigenvalues(branching, similarity)), start).t_half


def category_eigenvalue(similarity: Array, members: ArrayLike, sibling: ArrayLike) -> Array:
    """Similarity within a category less similarity to a sibling (Eq. S30), per member on average.

    `similarity` is (…, item, item); `members` and `sibling` index items.
    """
    rows = similarity[..., np.asarray(members), :]
    within = rows[..., np.asarray(members)].sum(-1)
    return np.asarray((within - rows[..., np.asarray(sibling)].sum(-1)).mean(-1))
