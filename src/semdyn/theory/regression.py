"""Double descent in linear regression, after Advani, Saxe and Sompolinsky (2020)."""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats

# The trapezoid rule's nodes in ln tan(φ/2), for the eigenvalue 1 + α − 2√α·cos φ. They crowd
# towards the smallest eigenvalues, which decide the error at late times.
_STEP = 0.1
_NODES = np.arange(-35, 15, _STEP)


def regression_test_error(time: ArrayLike, alpha: ArrayLike, noise: ArrayLike) -> Array:
    """Return the mean squared error on fresh examples that a large linear regression tends to.

    It has P examples of y = w·x + noise, with x ~ N(0, I/N) and w ~ N(0, I). One layer learns them
    from 0, with the loss ½Σ error². The error is ⟨e^(−2λt) + η(1 − e^(−λt))²/λ⟩ + η, with η =
    noise² and λ from Marchenko and Pastur's law. A `test_loss` over n items is n/2 times that.

    Args:
        time: Times in units of τ, which may be infinite.
        alpha: P/N, the examples for each dimension.
        noise: The standard deviation of the noise.

    Returns:
        The error, in the shape to which the arguments broadcast. It ends at 1 − α + η/(1 − α) below
        α = 1 and at ηα/(α − 1) above. At α = 1 it grows without bound.

    Example:
        >>> regression_test_error(np.inf, alpha=[0.5, 0.9, 2], noise=0.5)
    """
    time, alpha, noise = floats(time, alpha, noise)
    root, tangent = np.sqrt(alpha)[..., None], np.exp(_NODES)
    eigenvalues = (1 - root) ** 2 + 4 * root / (1 + tangent**-2)
    shares = 2 / np.pi * root**2 * _STEP / (np.cosh(_NODES) ** 3 * eigenvalues)
    learned = -np.expm1(-eigenvalues * time[..., None])
    unlearned = np.maximum(1 - alpha, 0) + np.sum(shares * (1 - learned) ** 2, axis=-1)
    error = unlearned + noise**2 * (1 + np.sum(shares * learned**2 / eigenvalues, axis=-1))
    return np.where((alpha == 1) & np.isinf(time) & (noise != 0), np.inf, error)
