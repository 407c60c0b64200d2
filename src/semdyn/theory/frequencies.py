"""What is known where items have frequencies p, so that the loss is ½Σ pᵢ·errorᵢ.

Beyond depth 1 a time course is known only if OᵀO commutes with diag(p). It is then that of
`strength`, with the modes of O·diag(p) and each mode's p as its `gain`.
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory.dynamics import shallow_strength


def shallow_predictions(
    time: ArrayLike,
    table: ArrayLike,
    start: ArrayLike = 0.0,
    *,
    frequencies: ArrayLike = 1.0,
    decay: float = 0.0,
) -> Array:
    """A shallow network's predictions from any start: item i's error fades as e^(−pᵢt).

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
    """The predictions of least loss that fit through `rank` linear units: [O√D]ₖ·D^(−½).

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
