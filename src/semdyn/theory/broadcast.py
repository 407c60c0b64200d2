"""How the closed forms take their arguments."""

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array


def floats(*values: ArrayLike) -> tuple[Array, ...]:
    """Each value as a float64 array. Shapes stay as they are, so small operands stay cheap."""
    return tuple(np.asarray(value, dtype=np.float64) for value in values)
