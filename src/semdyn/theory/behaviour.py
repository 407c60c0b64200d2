"""What a network predicts and represents.

The first functions take the strengths of a decoupled, balanced network's modes.

The last two allow items to have frequencies p, so that the loss is ½Σ pᵢ·errorᵢ. Beyond depth 1 the
time course is then known only if OᵀO commutes with diag(p). It is that of `strength`, with the
modes of O·diag(p) and each mode's p as its `gain`.
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory.dynamics import shallow_strength


def predictions(analyzers: Array, strengths: Array, synthesizers: Array) -> Array:
    """Return the table that a network predicts, V·diag(a)·Uᵀ.

    Args:
        analyzers: The modes' object analyzers V, (…, item, mode).
        strengths: The modes' strengths, (…, mode).
        synthesizers: The modes' feature synthesizers U, (…, feature, mode).

    Returns:
        The predictions, (…, item, feature).

    Example:
        >>> predictions(np.eye(2), np.array([3, 1]), np.eye(2))
    """
    return np.asarray((analyzers * strengths[..., None, :]) @ synthesizers.swapaxes(-1, -2))


def hidden_similarity(analyzers: Array, strengths: Array) -> Array:
    """Return the inner products of the items' hidden vectors at depth 2, V·diag(a)·Vᵀ.

    Args:
        analyzers: The modes' object analyzers V, (…, item, mode).
        strengths: The modes' strengths, (…, mode).

    Returns:
        The similarities, (…, item, item).

    Example:
        >>> hidden_similarity(np.eye(2), np.array([3, 1]))
    """
    return predictions(analyzers, strengths, analyzers)


def behavioural_similarity(analyzers: Array, strengths: Array) -> Array:
    """Return the inner products of the items' predictions, V·diag(a²)·Vᵀ.

    Args:
        analyzers: The modes' object analyzers V, (…, item, mode).
        strengths: The modes' strengths, (…, mode).

    Returns:
        The similarities, (…, item, item): the matrix square of `hidden_similarity`.

    Example:
        >>> behavioural_similarity(np.eye(2), np.array([3, 1]))
    """
    return predictions(analyzers, strengths**2, analyzers)


def induction(vectors: Array, strengths: Array) -> Array:
    """Return how far something that is newly taught generalises (Eqs. 16–17).

    Args:
        vectors: The analyzers, for how far a new feature that is taught for one item spreads to
            another. Or the synthesizers, for how far a new item that is taught one feature takes on
            another.
        strengths: The modes' strengths, (…, mode).

    Returns:
        The inductive projection, (…, taught, probed).

    Example:
        >>> induction(np.array([[0.6], [0.8]]), np.array([3]))
    """
    similarity = hidden_similarity(vectors, strengths)
    with np.errstate(all="ignore"):
        return np.asarray(similarity / np.diagonal(similarity, axis1=-2, axis2=-1)[..., None])


def illusion_duration(singular_value: ArrayLike, gap: ArrayLike, cutoff: ArrayLike) -> Array:
    """Return how much later a mode at s − gap is learned than one at s.

    Args:
        singular_value: The mode's singular value s.
        gap: The difference of the two singular values.
        cutoff: Both modes rise from this absolute strength to within it of their final one.

    Returns:
        The delay in τ, to first order in the gap.

    Example:
        >>> illusion_duration(2.0, gap=0.1, cutoff=1e-6)
    """
    s, gap, cutoff = floats(singular_value, gap, cutoff)
    return np.asarray(gap / s**2 * (np.log(s) - np.log(cutoff)))


def minimum_norm(singular_values: ArrayLike, *, depth: int = 2) -> Array:
    """Return the least Σ‖Wₗ‖² of any network whose map has the given singular values.

    Args:
        singular_values: The map's singular values, (…, mode).
        depth: The number L of weight matrices.

    Returns:
        The summed squared norm of the layers, without the last axis.

    Example:
        >>> minimum_norm([3, 1], depth=2)
    """
    (s,) = floats(singular_values)
    return np.asarray(depth * np.sum(s ** (2 / depth), axis=-1))


def shallow_predictions(
    time: ArrayLike,
    table: ArrayLike,
    start: ArrayLike = 0.0,
    *,
    frequencies: ArrayLike = 1.0,
    decay: float = 0.0,
) -> Array:
    """Return a shallow network's predictions from any start: item i's error fades as e^(−pᵢt).

    Args:
        time: Times in τ, in any shape.
        table, start: What is to be learned and what is predicted at time 0, (item, feature).
        frequencies: Each item's pᵢ.
        decay: The weight decay.

    Returns:
        The predictions, (…, item, feature), after the axes of `time`.

    Example:
        >>> shallow_predictions([0, 1], np.eye(2), frequencies=[1, 0.1])
    """
    time, table, frequencies = floats(time, table, np.reshape(frequencies, (-1, 1)))
    drive = frequencies * table
    return shallow_strength(time[..., None, None], drive, start, gain=frequencies, decay=decay)


def best_predictions(table: ArrayLike, rank: int, *, frequencies: ArrayLike = 1.0) -> Array:
    """Return the predictions of least loss that fit through `rank` linear units: [O√D]ₖ·D^(−½).

    Args:
        table: (item, feature).
        rank: The number of units.
        frequencies: Each item's pᵢ, the diagonal of D. An item of frequency 0 is predicted as 0.

    Returns:
        The predictions, (item, feature).

    Example:
        >>> best_predictions(np.diag([2, 1]), 1, frequencies=[1, 9])
    """
    table, frequencies = floats(table, np.reshape(frequencies, (-1, 1)))
    kept = np.linalg.svd(np.sqrt(frequencies) * table, full_matrices=False)[2][:rank]
    return np.asarray((frequencies > 0) * table @ kept.T @ kept)
