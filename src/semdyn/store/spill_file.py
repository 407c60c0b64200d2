"""Where a job keeps its results until it writes its shard."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO

import numpy as np

from semdyn.arrays import Array
from semdyn.store.block import Block, merge
from semdyn.store.files import Deferred

# The most results that a job holds in memory at a time, beside those of its batch.
HELD_BYTES = 4e6


class SpillFile:
    """Blocks move to the scratch file, if any, so that memory does not grow with the runs."""

    def __init__(self, scratch: IO[bytes] | None = None) -> None:
        self._scratch = scratch
        self._parked: list[Block] = []
        self._held: list[Block] = []
        self._held_bytes = 0

    def add(self, blocks: Iterable[Block]) -> None:
        """Take some more."""
        for block in blocks:
            values = dict(block.values)
            self._held.append(Block(block.header, values))
            self._held_bytes += sum(array.nbytes for array in values.values())
            if self._scratch and self._held_bytes >= HELD_BYTES:
                self._parked += [_parked(self._scratch, joined) for joined in merge(self._held)]
                self._held, self._held_bytes = [], 0

    def blocks(self) -> list[Block]:
        """All of them. Their values can be read while the scratch file is open."""
        self._held = merge(self._held)
        return [*self._parked, *self._held]


def _parked(scratch: IO[bytes], block: Block) -> Block:
    readers: dict[str, Callable[[], Array]] = {}
    for name, array in block.values.items():
        start = scratch.seek(0, os.SEEK_END)
        scratch.write(np.ascontiguousarray(array).data)
        readers[name] = partial(_read, scratch, start, array.dtype, array.shape)
    return Block(block.header, Deferred(readers))


def _read(scratch: IO[bytes], start: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
    scratch.seek(start)
    return np.frombuffer(scratch.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)
