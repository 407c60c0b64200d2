"""A category planted in noise: when it can be recovered, and how well.

The table is standardised, so that its noise has variance 1/features.
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats


def planted_coherence(
    p: ArrayLike, q: ArrayLike, category: tuple[int, int], shape: tuple[int, int]
) -> Array:
    """Coherence (Eq. 15) of a Bernoulli(p) block of size `category` in a Bernoulli(q) table.

    >>> planted_coherence(0.5, 0.1, category=(40, 40), shape=(1000, 1600))
    """
    p, q = floats(p, q)
    size = category[0] * category[1] / (shape[0] * shape[1]) ** 0.5
    return np.asarray((p - q) ** 2 / (q * (1 - q)) * size)


def planted_probability(
    coherence: ArrayLike, q: ArrayLike, category: tuple[int, int], shape: tuple[int, int]
) -> Array:
    """The p ≥ q that gives a coherence. It exceeds 1 where the block is too small for it.

    >>> planted_probability(2, 0.1, category=(40, 40), shape=(1000, 1600))
    """
    coherence, q = floats(coherence, q)
    return np.asarray(q + (1 - q) * np.sqrt(coherence / planted_coherence(1, q, category, shape)))


def planted_overlaps(coherence: ArrayLike, aspect: ArrayLike) -> tuple[Array, Array]:
    """Squared overlaps of the top mode with the category's items and features (Eqs. S25–S26).

    >>> items, features = planted_overlaps(3, aspect=0.625)
    """
    coherence, aspect = floats(coherence, aspect)
    c, root = np.maximum(coherence, 1), np.sqrt(aspect)
    return (c - 1 / c) / (c + root), (c - 1 / c) / (c + 1 / root)


def planted_singular_value(coherence: ArrayLike, aspect: ArrayLike) -> Array:
    """The top singular value. Up to coherence 1 it stays at the noise's edge, 1 + √aspect.

    >>> planted_singular_value([0.5, 3], aspect=0.625)
    """
    coherence, aspect = floats(coherence, aspect)
    signal = np.maximum(coherence, 1) * np.sqrt(aspect)
    return np.asarray(np.sqrt((1 + signal) * (aspect + signal) / signal))


def _share_above(angle: Array, r: float) -> Array:
    """The share of Marchenko–Pastur eigenvalues, at ratio r² ≤ 1, above 1 + r² + 2r·cos(angle)."""
    sine = np.sin(angle)
    phase = np.arctan2(r * sine, 1 + r * np.cos(angle))
    return np.asarray((angle - sine / r + (1 / r**2 - 1) * phase) / np.pi)


def marchenko_pastur_quantiles(share: ArrayLike, aspect: float) -> Array:
    """The singular value of pure noise that a given share of its nonzero singular values exceed.

    Share 0 is the upper edge, 1 + √aspect, and share 1 the lower, |1 − √aspect|.

    >>> marchenko_pastur_quantiles([0, 0.5, 1], aspect=0.625)
    """
    (share,) = floats(share)
    r = min(aspect, 1 / aspect) ** 0.5
    grid = np.linspace(0, np.pi, 257)
    shares = _share_above(grid, r)

    def unbend(x: Array) -> Array:
        """The share is cubic in the angle at both edges; this makes it nearly linear."""
        return np.asarray(np.cbrt(x) - np.cbrt(1 - x))

    shares[-1] = 1
    angle = np.asarray(np.interp(unbend(share), unbend(shares), grid))

    def eigenvalue() -> Array:
        return np.asarray((1 - r) ** 2 + 4 * r * np.cos(angle / 2) ** 2)

    for _ in range(3):
        density = 2 / np.pi * np.sin(angle) ** 2 / eigenvalue()
        step = (_share_above(angle, r) - share) / np.maximum(density, 1e-9)
        angle = np.where((share > 0) & (share < 1), np.clip(angle - step, 0, np.pi), angle)
    return np.asarray(np.sqrt(max(aspect, 1) * eigenvalue()))
