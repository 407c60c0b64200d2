"""Fingerprints: one number that summarises some arrays and, unlike a hash, tolerates rounding.

They detect that a table or a start has changed since it was planned, on machines whose BLAS differ
in the last bits. Fingerprints are stored with results, so their values must never change.
"""

import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from semdyn.arrays import Array

# Rounding, even in float32, moves a fingerprint by less than this. Changing an entry by a fraction
# of its array's norm moves the fingerprint by about that fraction.
TOLERANCE = 1e-6


def fingerprint(parts: Mapping[str, Any]) -> float:
    """Return the fingerprint of named arrays.

    Shapes, and parts that are not arrays, are hashed exactly by their `repr`. None is skipped.
    """
    total, exact = 0.0, []
    for name, part in sorted(parts.items()):
        if isinstance(part, np.ndarray):
            exact.append((name, part.shape))
            total += (1 + of_text(name)) * _of_array(part)
        elif part is not None:
            exact.append((name, part))
    return round(total + of_text(repr(exact)), 8)


@lru_cache(maxsize=64)
def of_text(text: str) -> float:
    """Hash a text to a number in [0, 1)."""
    return zlib.crc32(text.encode(errors="replace")) / 2**32


def agree(one: float, other: float) -> bool:
    """Return whether two fingerprints differ by no more than rounding explains."""
    return abs(one - other) <= TOLERANCE


def _of_array(array: Array) -> float:
    """Return the log of an array's norm, plus the unit array's projection on fixed weights."""
    matrix = np.asarray(array, dtype=np.float64).reshape(len(array), -1)
    norm = math.sqrt(np.vdot(matrix, matrix))
    if not 0 < norm < math.inf:
        gaps = ~np.isfinite(matrix)
        if gaps.any():
            return _of_array(np.where(gaps, 0, matrix)) + _of_array(gaps) / 3
        largest = float(np.abs(matrix).max(initial=0))
        if largest == 0:
            return -1000.0
        # The squares overflowed or underflowed, so rescale first.
        return _of_array(matrix / largest) + math.log(largest)
    rows, columns = matrix.shape
    weights = _weights(rows + columns)
    return float(weights[:rows].dot(matrix).dot(weights[rows:])) / norm + math.log(norm)


@lru_cache(maxsize=16)
def _weights(count: int) -> Array:
    """Return pseudo-random weights of either sign, with magnitudes between ½ and 1½.

    They are made from square roots, which have the same bits on every machine.
    """
    centred = np.sqrt(np.arange(count) + math.pi) * 1e5 % 1 * 2 - 1
    return np.asarray(centred + np.copysign(0.5, centred))
