"""What a decoupled, balanced network predicts and represents, given its modes' strengths."""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats


def predictions(analyzers: Array, strengths: Array, synthesizers: Array) -> Array:
    """The predicted table, (…, item, feature).

    >>> predictions(np.eye(2), np.array([3, 1]), np.eye(2))
    """
    return np.asarray((analyzers * strengths[..., None, :]) @ synthesizers.swapaxes(-1, -2))


def hidden_similarity(analyzers: Array, strengths: Array) -> Array:
    """Inner products of the items' hidden vectors at depth 2, V A Vᵀ.

    >>> hidden_similarity(np.eye(2), np.array([3, 1]))
    """
    return predictions(analyzers, strengths, analyzers)


def behavioural_similarity(analyzers: Array, strengths: Array) -> Array:
    """Inner products of the items' predictions: the matrix square of `hidden_similarity`.

    >>> behavioural_similarity(np.eye(2), np.array([3, 1]))
    """
    return predictions(analyzers, strengths**2, analyzers)


def induction(vectors: Array, strengths: Array) -> Array:
    """Inductive projection (Eqs. 16–17), as (…, taught, probed).

    With analyzers: how far a new feature taught for one item spreads to another. With
    synthesizers: how far a new item taught one feature takes on another.

    >>> induction(np.array([[0.6], [0.8]]), np.array([3]))
    """
    similarity = hidden_similarity(vectors, strengths)
    with np.errstate(all="ignore"):
        return np.asarray(similarity / np.diagonal(similarity, axis1=-2, axis2=-1)[..., None])


def illusion_duration(singular_value: ArrayLike, gap: ArrayLike, cutoff: ArrayLike) -> Array:
    """How much later a mode at s − gap finishes than one at s, to first order in the gap.

    Both rise from the absolute strength `cutoff` to within `cutoff` of their ends.

    >>> illusion_duration(2.0, gap=0.1, cutoff=1e-6)
    """
    s, gap, cutoff = floats(singular_value, gap, cutoff)
    return np.asarray(gap / s**2 * (np.log(s) - np.log(cutoff)))


def minimum_norm(singular_values: ArrayLike, *, depth: int = 2) -> Array:
    """The least Σ‖Wₗ‖² of a network whose map has these singular values, along the last axis.

    >>> minimum_norm([3, 1], depth=2)
    """
    (s,) = floats(singular_values)
    return np.asarray(depth * np.sum(s ** (2 / depth), axis=-1))
