"""The test loss of a network that learns a noisy teacher (Lampinen and Ganguli 2019).

The table is a teacher T plus noise, and the test loss is ½‖W − T‖².
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory.dynamics import deep_strength
from semdyn.theory.planted import planted_overlaps, planted_singular_value

# Angles at which the noise's spectrum is summed.
NODES = 1024


def teacher_loss(
    analyzers: Array, strengths: ArrayLike, synthesizers: Array, teacher: Array
) -> Array:
    """The test loss of a decoupled network on one table, exactly.

    Args:
        analyzers, synthesizers: The noisy table's modes, (item, mode) and (feature, mode).
        strengths: Those modes' strengths, (…, mode).
        teacher: The table without its noise, (item, feature).

    Returns:
        ½‖T‖² + Σ a(a/2 − uᵀTv), along the leading axes of `strengths`.

    Example:
        >>> teacher_loss(np.eye(2), [[0, 0], [3, 1]], np.eye(2), np.diag([3, 0]))
    """
    (a,), shared = floats(strengths), np.sum(analyzers * (teacher @ synthesizers), axis=0)
    return np.asarray(np.maximum(np.sum(teacher**2) / 2 + np.sum(a * (a / 2 - shared), -1), 0))


def expected_teacher_loss(
    time: ArrayLike, signal: ArrayLike, shape: tuple[int, int], start: float, *, noise: float = 1.0
) -> Array:
    """The test loss over time that large tables tend to, as the `teacher` model draws them.

    The network has two layers, a unit for every mode and a decoupled start. Its loss falls while
    it learns the teacher's modes, and rises when it learns the noise.

    Args:
        time: Times in τ, in any shape.
        signal: The teacher's singular value, or all of them.
        shape: The table's items and features.
        start: Every mode's strength at time 0.
        noise: Each entry's noise has the variance noise²/items. It must be above 0.

    Returns:
        The test loss, in the shape of `time`.

    Example:
        >>> expected_teacher_loss([0, 2.5, 15], signal=3, shape=(100, 50), start=1e-5)
    """
    time, signal = floats(time, np.ravel(signal))
    time, ratio = time[..., None], shape[1] / shape[0]
    coherence = (signal / noise) ** 2 / np.sqrt(ratio)
    learned = deep_strength(time, noise * planted_singular_value(coherence, ratio), start)
    items, features = planted_overlaps(coherence, ratio)
    of_teacher = learned**2 - 2 * learned * signal * np.sqrt(items * features) + signal**2

    # Each of the teacher's modes takes one row and one column from the noise.
    rows, columns = (size - len(signal) for size in shape)
    angle = (np.arange(NODES) + 0.5) * np.pi / NODES
    squares = (rows + columns + 2 * np.sqrt(rows * columns) * np.cos(angle)) / shape[0]
    density = np.sin(angle) ** 2 / np.where(squares > 0, squares, 1)  # of Marchenko and Pastur
    of_noise = deep_strength(time, noise * np.sqrt(squares), start) ** 2 @ density / density.sum()
    return np.asarray((of_teacher.sum(axis=-1) + min(rows, columns) * of_noise) / 2)
