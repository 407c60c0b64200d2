"""Linear attention on in-context regression, after Zhang, Singh, Latham and Saxe (2025).

A sequence has N pairs (x, y) and a query, with x ~ N(0, Λ) for a diagonal Λ, y = w·x, and a fresh
w ~ N(0, I). The prediction is ŷ = βᵀAx for the query x, where β is the mean of y·x over the pairs.
The loss is the expectation ½E(y − ŷ)². A sum over P sequences is about P times as large, and so
its flow is P times as fast.
"""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats


def attention_modes(variances: ArrayLike, n_pairs: float) -> tuple[Array, Array]:
    """Return the singular value and the gain with which attention learns each dimension of x.

    The best A is diag(s/gain). An aligned, balanced head with its own key and query of rank one
    follows `strength` at depth 3. With the two merged and Λ = I, ‖A‖ follows it at depth 2, with
    the singular value √D, from a balanced start that is a multiple of I.

    Args:
        variances: The diagonal λ of Λ, (dimension,).
        n_pairs: N, which may be infinite.

    Returns:
        s = λ², and the gain λ²(λ + (λ + Σλ)/N).

    Example:
        >>> s, gain = attention_modes([1, 0.5], n_pairs=8)
    """
    (variances,) = floats(variances)
    return variances**2, variances**2 * (variances + (variances + variances.sum()) / n_pairs)


def attention_loss(matrix: ArrayLike, variances: ArrayLike, n_pairs: float) -> Array:
    """Return the expected loss of one sequence, for any matrix A.

    Args:
        matrix: A, (…, dimension, dimension), whose rows meet β and whose columns meet the query.
        variances: The diagonal of Λ, (dimension,).
        n_pairs: N, which may be infinite.

    Returns:
        ½E(y − ŷ)², (…).

    Example:
        >>> attention_loss([[0.5, 0.2], [-0.3, 1]], [1, 0.5], n_pairs=8)
    """
    matrix, variances = floats(matrix, variances)
    s, gain = attention_modes(variances, n_pairs)
    squares = matrix**2 @ variances @ (gain / variances)
    return np.asarray((variances.sum() + squares) / 2 - np.diagonal(matrix, 0, -2, -1) @ s)


def attention_plateaus(variances: ArrayLike, n_pairs: float) -> Array:
    """Return the expected loss at the fixed points that separate keys and queries rest on.

    Each head learns one dimension, in order of variance. Merged heads go from the first loss
    straight to the last.

    Args:
        variances: The diagonal of Λ, (dimension,).
        n_pairs: N, which may be infinite.

    Returns:
        The loss once 0, 1, … and all dimensions are learned.

    Example:
        >>> attention_plateaus([1, 0.5], n_pairs=8)
    """
    variances = np.sort(np.asarray(variances, dtype=np.float64))[::-1]
    s, gain = attention_modes(variances, n_pairs)
    return np.asarray((variances.sum() - np.cumsum(np.append(0, s**2 / gain))) / 2)
