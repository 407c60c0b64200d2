"""An embedding WWᵀ that learns a symmetric table M, with the loss ½‖M − WWᵀ‖²."""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats

# Up to this condition number, the normal equations keep 12 digits.
_WELL_CONDITIONED = 1e4


def tied_weights(time: ArrayLike, eigenvalues: ArrayLike, start: ArrayLike) -> Array:
    """Return a tied embedding under the flow Ẇ = 2(M − WWᵀ)W, from any start.

    It works in the basis of M's eigenvectors U. A mode's strength is the squared norm of its row,
    and from an aligned start that is `deep_strength(2 * time, eigenvalue, start)`. So a mode with
    a negative eigenvalue fades. The cost does not depend on how late the time is.

    Args:
        time: Finite times in units of τ.
        eigenvalues: M's eigenvalues, (mode,).
        start: UᵀW at time 0, (mode, unit).

    Returns:
        UᵀW, (…time, mode, unit), up to a rotation of the units that can differ from time to time.

    Example:
        >>> weights = tied_weights([0, 1, 5], [2, 1, -1], [[0.01], [0.01], [0.01]])
        >>> strengths = (weights**2).sum(axis=-1)
    """
    time, eigenvalues, start = floats(time, eigenvalues, start)
    weights = [_weights_at(2 * t, eigenvalues, start) for t in time.ravel()]
    return np.reshape(weights, time.shape + start.shape)


@np.errstate(divide="ignore", invalid="ignore")
def _weights_at(time: float, eigenvalues: Array, start: Array) -> Array:
    """Solve Ẇ = (M − WWᵀ)W for a diagonal M.

    The solution is e^(Mt)·W₀·R⁻¹, where R comes from the QR decomposition of the stack [√G·W₀; I],
    with G = (e^(2Mt) − I)/M. Over a short time, Cholesky's method gives R much sooner.

    Later, the stack's rows differ in size by more than a float can hold. So their sizes are kept
    apart, as logarithms. Elimination with complete pivoting, which does not change the result, then
    gives each column a pivot of 1 and no larger entry.
    """
    modes, units = start.shape
    rate = np.abs(eigenvalues)
    bounded = np.where(rate > 0, -np.expm1(-2 * rate * time) / rate, 2 * time)
    if eigenvalues.max() * time < 100:
        weighted = np.sqrt(bounded * np.exp(2 * np.maximum(eigenvalues, 0) * time))[:, None] * start
        if np.vdot(weighted, weighted) < _WELL_CONDITIONED:
            r = np.linalg.cholesky(np.eye(units) + weighted.T @ weighted).T
            return np.asarray(np.exp(eigenvalues * time)[:, None] * (start @ np.linalg.inv(r)))

    # A row's size is e^(growth + offset). The two stay apart, since growth can swamp any offset.
    growth = np.append(np.maximum(eigenvalues, 0) * time, np.zeros(units))
    offset = np.append(np.log(bounded) / 2, np.zeros(units))
    columns, pivots = np.hstack([start.T, np.eye(units)]), np.zeros(units, dtype=int)
    for n in range(units):
        row = pivots[n] = np.argmax(growth + offset + np.log(np.abs(columns[n:]).max(axis=0)))
        largest = n + np.abs(columns[n:, row]).argmax()
        columns[[n, largest]] = columns[[largest, n]]
        columns[n + 1 :] -= np.outer(columns[n + 1 :, row] / columns[n, row], columns[n])
        columns[n + 1 :, row] = 0

    logs = np.log(np.abs(columns))
    logs -= (logs[np.arange(units), pivots] + offset[pivots])[:, None]
    logs += growth - growth[pivots, None]
    stack = np.sign(columns) * np.exp(logs + offset)
    grown = np.sign(columns[:, :modes]) * np.exp(
        logs[:, :modes] + np.minimum(eigenvalues, 0) * time
    )
    return np.asarray(grown.T @ np.linalg.inv(np.linalg.qr(stack.T, mode="r")))
