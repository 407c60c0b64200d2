"""The steps between a drawn table and the one that is trained on."""

import numpy as np

from semdyn.arrays import Array

_MEAN_OVER = {"features": 0, "items": 1, "grand": None}


def centred(values: Array, center: str) -> Array:
    """`values`, (item, feature), less each feature's mean, each item's, or the grand mean."""
    if center == "none":
        return values
    mean = values.mean(axis=_MEAN_OVER[center], keepdims=True)
    result: Array = values - mean
    # A second pass removes the first one's rounding, which a large mean would leave as a mode.
    result -= result.mean(axis=_MEAN_OVER[center], keepdims=True)
    return result


def correlated_inputs(values: Array, correlation: float) -> Array:
    """The symmetric root of Σx = (1 − ρ)I + ρK, with K = OOᵀ scaled to a mean diagonal of 1."""
    similarity = values @ values.T
    if not (energy := np.trace(similarity)):
        return np.eye(len(values))
    eigenvalues, vectors = np.linalg.eigh(similarity)
    gains = input_gains(np.maximum(eigenvalues, 0), energy / len(values), correlation)
    half = vectors * gains**0.25
    return np.asarray(half @ half.T)


def input_gains(squares: Array, mean_square: float, correlation: float) -> Array:
    """Eigenvalues of that Σx, from the table's squared singular values and ‖O‖² per item."""
    return 1 - correlation + correlation * squares / mean_square
