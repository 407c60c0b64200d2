"""Tree wavelets: the analyzers of any similarity that depends only on the common ancestor.

They are numbered from the root down, so that level l takes the indices from M_(l−1) up to M_l,
the numbers of nodes at those levels.
"""

import math
from collections.abc import Sequence

import numpy as np

from semdyn.arrays import Array


def wavelets(branching: Sequence[int], indices: Array) -> Array:
    """The wavelets with these indices, (item, index).

    Each sets one child against all of its later siblings, and is zero outside their parent.
    """
    items = math.prod(branching)
    vectors = np.zeros((len(indices), items))
    vectors[indices == 0] = items**-0.5
    parents = 1
    for children in branching:
        leaves = items // (parents * children)
        (rows,) = np.nonzero((indices >= parents) & (indices < parents * children))
        parent, child = np.divmod(indices[rows] - parents, children - 1)
        later = (children - 1 - child)[:, None]
        place = np.arange(children) - child[:, None]
        contrast = ((place == 0) * later - (place > 0)) / np.sqrt(later * (later + 1) * leaves)
        blocks = vectors.reshape(len(indices), parents, children, leaves)
        blocks[rows, parent] = contrast[..., None]
        parents *= children
    return vectors.T


def filter_levels(values: Array, branching: Sequence[int], factors: Array) -> Array:
    """Multiply each level's part of the columns of `values`, (item, n), by that level's factor."""
    if not branching:
        return np.asarray(factors[0] * values)
    families = values.reshape(-1, branching[-1], values.shape[1])
    means = families.mean(axis=1)
    result = families - means[:, None]
    result *= factors[len(branching)]
    result += filter_levels(means, branching[:-1], factors)[:, None]
    return np.asarray(result.reshape(values.shape))
