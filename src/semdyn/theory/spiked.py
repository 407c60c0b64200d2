"""Tables of low rank plus noise: a planted category, and a noisy teacher.

A planted table is standardised, so that its noise has the variance 1/features. A teacher's table is
T plus noise, and a network's test loss is ½‖W − T‖² (Lampinen and Ganguli 2019).
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory.dynamics import deep_strength


def planted_coherence(
    p: ArrayLike, q: ArrayLike, category: tuple[int, int], shape: tuple[int, int]
) -> Array:
    """Return the coherence of a Bernoulli(p) block in a Bernoulli(q) table (Eq. 15).

    Args:
        p: The chance that one of the category's items has one of its features.
        q: The chance of a feature outside the category.
        category: The category's numbers of items and features.
        shape: The table's numbers of items and features.

    Returns:
        The coherence C. In a large table the category can be recovered if C > 1.

    Example:
        >>> planted_coherence(0.5, 0.1, category=(40, 40), shape=(1000, 1600))
    """
    p, q = floats(p, q)
    size = category[0] * category[1] / (shape[0] * shape[1]) ** 0.5
    return np.asarray((p - q) ** 2 / (q * (1 - q)) * size)


def planted_probability(
    coherence: ArrayLike, q: ArrayLike, category: tuple[int, int], shape: tuple[int, int]
) -> Array:
    """Return the p ≥ q at which a planted category has a given coherence.

    Args:
        coherence: The category's coherence C (Eq. 15).
        q: The chance of a feature outside the category.
        category: The category's numbers of items and features.
        shape: The table's numbers of items and features.

    Returns:
        The probability p. It exceeds 1 if the category is too small for that coherence.

    Example:
        >>> planted_probability(2, 0.1, category=(40, 40), shape=(1000, 1600))
    """
    coherence, q = floats(coherence, q)
    return np.asarray(q + (1 - q) * np.sqrt(coherence / planted_coherence(1, q, category, shape)))


def planted_overlaps(coherence: ArrayLike, aspect: ArrayLike) -> tuple[Array, Array]:
    """Return how well the top mode recovers a planted category (Eqs. S25–S26).

    Args:
        coherence: The category's coherence C (Eq. 15).
        aspect: The table's items per feature.

    Returns:
        The mode's squared overlaps with the category's items and with its features.

    Example:
        >>> items, features = planted_overlaps(3, aspect=0.625)
    """
    coherence, aspect = floats(coherence, aspect)
    c, root = np.maximum(coherence, 1), np.sqrt(aspect)
    return (c - 1 / c) / (c + root), (c - 1 / c) / (c + 1 / root)


def planted_singular_value(coherence: ArrayLike, aspect: ArrayLike) -> Array:
    """Return the top singular value of a table with a planted category.

    Args:
        coherence: The category's coherence C (Eq. 15).
        aspect: The table's items per feature.

    Returns:
        The singular value. Up to coherence 1 it stays at the noise's edge, 1 + √aspect.

    Example:
        >>> planted_singular_value([0.5, 3], aspect=0.625)
    """
    coherence, aspect = floats(coherence, aspect)
    signal = np.maximum(coherence, 1) * np.sqrt(aspect)
    return np.asarray(np.sqrt((1 + signal) * (aspect + signal) / signal))


def _share_above(angle: Array, r: float) -> Array:
    """Return the share of noise eigenvalues above 1 + r² + 2r·cos(angle), at the ratio r² ≤ 1."""
    sine = np.sin(angle)
    phase = np.arctan2(r * sine, 1 + r * np.cos(angle))
    return np.asarray((angle - sine / r + (1 / r**2 - 1) * phase) / np.pi)


def marchenko_pastur_quantiles(share: ArrayLike, aspect: float) -> Array:
    """Return quantiles of the singular values of pure noise.

    Args:
        share: The share of the nonzero singular values that exceed the result.
        aspect: The table's items per feature.

    Returns:
        The singular values. Share 0 gives the upper edge, 1 + √aspect, and share 1 the lower edge,
        |1 − √aspect|.

    Example:
        >>> marchenko_pastur_quantiles([0, 0.5, 1], aspect=0.625)
    """
    (share,) = floats(share)
    r = min(aspect, 1 / aspect) ** 0.5
    grid = np.linspace(0, np.pi, 257)
    shares = _share_above(grid, r)

    def linearise(x: Array) -> Array:
        """Make the share, which is cubic in the angle at both edges, nearly linear in it."""
        return np.asarray(np.cbrt(x) - np.cbrt(1 - x))

    shares[-1] = 1
    angle = np.asarray(np.interp(linearise(share), linearise(shares), grid))

    def eigenvalue() -> Array:
        return np.asarray((1 - r) ** 2 + 4 * r * np.cos(angle / 2) ** 2)

    for _ in range(3):  # Newton's method, from the interpolated angle
        density = 2 / np.pi * np.sin(angle) ** 2 / eigenvalue()
        step = (_share_above(angle, r) - share) / np.maximum(density, 1e-9)
        angle = np.where((share > 0) & (share < 1), np.clip(angle - step, 0, np.pi), angle)
    return np.asarray(np.sqrt(max(aspect, 1) * eigenvalue()))


# The number of quadrature nodes for integrals over the noise's spectrum.
NODES = 1024


def teacher_loss(
    analyzers: Array, strengths: ArrayLike, synthesizers: Array, teacher: Array
) -> Array:
    """Return the exact test loss of a decoupled network on one noisy table.

    Args:
        analyzers, synthesizers: The noisy table's modes, (item, mode) and (feature, mode).
        strengths: Those modes' strengths, (…, mode).
        teacher: The table without its noise, (item, feature).

    Returns:
        ½‖T‖² + Σ a(a/2 − uᵀTv), along the leading axes of `strengths`.

    Example:
        >>> teacher_loss(np.eye(2), [[0, 0], [3, 1]], np.eye(2), np.diag([3, 0]))
    """
    (a,) = floats(strengths)
    shared = np.sum(analyzers * (teacher @ synthesizers), axis=0)
    return np.asarray(np.maximum(np.sum(teacher**2) / 2 + np.sum(a * (a / 2 - shared), -1), 0))


def expected_teacher_loss(
    time: ArrayLike, signal: ArrayLike, shape: tuple[int, int], start: float, *, noise: float = 1.0
) -> Array:
    """Return the test loss over time for the `teacher` model, in the limit of large tables.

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
