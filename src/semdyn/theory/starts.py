"""The strength at which a randomly started network in effect begins."""

from collections.abc import Iterable

import numpy as np

from semdyn.arrays import Array


def effective_start(reading: Array, writing: Array, ties: Iterable[tuple[int, int]] = ()) -> Array:
    """Each mode's start in Eq. 6, from `reading` = W₁V and `writing` = W₂ᵀU, both (…, unit, mode).

    Only the mean of the two grows, and of it only what stronger modes leave free. Modes come
    strongest first; those beyond the number of hidden units get 0. `ties` are the start and stop
    of each block of tied modes, which grow along their own principal axes.
    """
    growing = (reading + writing) / 2
    r = np.asarray(np.linalg.qr(growing, mode="r"))
    free = np.diagonal(r, axis1=-2, axis2=-1) ** 2
    start = np.zeros(growing.shape[:-2] + growing.shape[-1:])
    start[..., : free.shape[-1]] = free
    for low, high in ties:
        if low < free.shape[-1]:
            values = np.linalg.svd(r[..., low:high, low:high], compute_uv=False)
            start[..., low : low + values.shape[-1]] = values**2
    return start
