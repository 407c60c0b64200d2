"""One decoupled mode of two layers whose squared norms differ by δ: ȧ = √(δ² + 4a²)·(s − a).

With y = a + √(a² + δ²/4), which ends at y*, the sum y + δ²/4y* is logistic at the rate √(δ² + 4s²).
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats


def _lifted(a: Array, half: Array) -> Array:
    return np.asarray(a + np.hypot(a, half))


def _rise(low: Array, high: Array, half: Array) -> Array:
    """The difference of y between two strengths, with all its digits."""
    return np.asarray(
        (high - low) * (1 + (high + low) / (np.hypot(high, half) + np.hypot(low, half)))
    )


@np.errstate(all="ignore")
def imbalanced_strength(
    time: ArrayLike, singular_value: ArrayLike, start: ArrayLike, imbalance: ArrayLike
) -> Array:
    """Strength at depth 2, where the first layer's squared norm exceeds the second's by δ ≠ 0.

    The curve goes from the sigmoid of Eq. 6 to an exponential as |δ| grows.

    Args:
        time, singular_value, start: The time in τ, the mode's s, and its strength at time 0.
        imbalance: δ, whose sign makes no difference.

    Returns:
        The strength, in the shape to which the arguments broadcast.

    Example:
        >>> imbalanced_strength(1, singular_value=1, start=1e-3, imbalance=2)
    """
    t, s, a, imbalance = floats(time, singular_value, start, imbalance)
    half = np.abs(imbalance) / 2
    first, room, rate = _lifted(a, half), _rise(a, s, half), 2 * np.hypot(s, half)
    size = first + half * (half / _lifted(s, half))
    gained = -np.expm1(-rate * t) * room * (size / (size + room * np.exp(-rate * t)))
    return np.asarray(a + gained / 2 * (1 + half / first * (half / (first + gained))))


def imbalanced_time(s: Array, x: Array, y: Array, imbalance: Array) -> Array:
    """The time to rise from strength x to y < s."""
    half = np.abs(imbalance) / 2
    size, rise = _lifted(x, half) + half * (half / _lifted(s, half)), _rise(x, y, half)
    folds = np.log1p(rise / size) + np.log1p(rise / _rise(y, s, half))
    return np.asarray(folds / (2 * np.hypot(s, half)))
