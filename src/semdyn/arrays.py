"""Array types, and the random streams that a seed stands for."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Stream(IntEnum):
    """What a run draws. Each has its own stream, so that no draw shifts another."""

    TABLE = 0
    WEIGHTS = 1
    ORDER = 2


def generator(seed: int, stream: Stream) -> np.random.Generator:
    """The generator of one stream. It depends on the seed alone, never on the point."""
    return np.random.Generator(np.random.PCG64([stream, seed]))
