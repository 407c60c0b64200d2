"""What a decoupled, balanced network predicts and represents, given its modes' strengths.

`analyzers` are (…, item, mode), `synthesizers` (…, feature, mode) and `strengths` (…, mode).
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array
from semdyn.theory.broadcast import floats


def predictions(analyzers: Array, strengths: Array, synthesizers: Array) -> Array:
    """The predicted table, (…, item, feature)."""
    return np.asarray((analyzers * strengths[..., None, :]) @ synthesizers.swapaxes(-1, -2))


def hidden_similarity(analyzers: Array, strengths: Array) -> Array:
    """Inner products of the items' hidden vectors at depth 2, V A Vᵀ."""
    return predictions(analyzers, strengths, analyzers)


def behavioural_similarity(analyzers: Array, strengths: Array) -> Array:
    """Inner products of the items' predictions: the matrix square of `hidden_similarity`."""
    return predictions(analyzers, strengths**2, analyzers)


def induction(vectors: Array, strengths: Array) -> Array:
    """Inductive projection (Eqs. 16–17), as (…, taught, probed).

    With analyzers: how far a new feature taught for one item spreads to another. With
    synthesizers: how far a new item taught one feature takes on another.
    """
    similarity = hidden_similarity(vectors, strengths)
    with np.errstate(all="ignore"):
        return np.asarray(similarity / np.diagonal(similarity, axis1=-2, axis2=-1)[..., None])


def illusion_duration(singular_value: ArrayLike, gap: ArrayLike, cutoff: ArrayLike) -> Array:
    """How much later a mode at s − gap finishes than one at s, to first order in the gap.

    Both rise from the absolute strength `cutoff` to within `cutoff` of their ends.
    """
    s, gap, cutoff = floats(singular_value, gap, cutoff)
    return np.asarray(gap / s**2 * (np.log(s) - np.log(cutoff)))


def minimum_norm(singular_values: ArrayLike, *, depth: int = 2) -> Array:
    """The least Σ‖Wₗ‖² of a network whose map has these singular values, along the last axis."""
    (s,) = floats(singular_values)
    return np.asarray(depth * np.sum(s ** (2 / depth), axis=-1))
