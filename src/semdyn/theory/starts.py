"""The strength at which a randomly started network in effect begins."""

import numpy as np

from semdyn.arrays import Array


def effective_start(reading: Array, writing: Array) -> Array:
    """Each mode's start in Eq. 6, from `reading` = W₁V and `writing` = W₂ᵀU, both (…, unit, mode).

    Only the mean of the two grows, and of it only what stronger modes leave free. Modes come
    strongest first; those beyond the number of hidden units get 0.
    """
    growing = (reading + writing) / 2
    free = np.diagonal(np.linalg.qr(growing, mode="r"), axis1=-2, axis2=-1) ** 2
    start = np.zeros(growing.shape[:-2] + growing.shape[-1:])
    start[..., : free.shape[-1]] = free
    return start
