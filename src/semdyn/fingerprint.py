"""Fingerprints: a digest of some arrays that, unlike a hash, bears differences in the last bits."""

import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from semdyn.arrays import Array

# Rounding, in float32 too, moves a fingerprint by less. Changing an entry by a share of its array's
# norm moves it by about that share.
TOLERANCE = 1e-6


def fingerprint(parts: Mapping[str, Any]) -> float:
    """One number for some named arrays. Other parts, such as names, count by their text."""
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
    """A number in [0, 1) that any change of a text changes."""
    return zlib.crc32(text.encode(errors="replace")) / 2**32


def agree(one: float, other: float) -> bool:
    """Whether two fingerprints differ by no more than rounding explains."""
    return abs(one - other) <= TOLERANCE


def _of_array(array: Array) -> float:
    """The logarithm of its norm, plus its direction along a fixed, irregular one."""
    matrix = np.asarray(array, dtype=np.float64).reshape(len(array), -1)
    norm = math.sqrt(np.vdot(matrix, matrix))
    if not 0 < norm < math.inf:
        gaps = ~np.isfinite(matrix)
        if gaps.any():
            return _of_array(np.where(gaps, 0, matrix)) + _of_array(gaps) / 3
        largest = float(np.abs(matrix).max(initial=0))  # its square overflows or vanishes
        return _of_array(matrix / largest) + math.log(largest) if largest else -1000.0
    rows, columns = matrix.shape
    weights = _weights(rows + columns)
    return float(weights[:rows].dot(matrix).dot(weights[rows:])) / norm + math.log(norm)


@lru_cache(maxsize=16)
def _weights(count: int) -> Array:
    """Numbers of either sign and of a size near 1. A root has the same bits on every machine."""
    centred = np.sqrt(np.arange(count) + math.pi) * 1e5 % 1 * 2 - 1
    return np.asarray(centred + np.copysign(0.5, centred))
