"""Blocks: the results of some runs, in memory or in a job's scratch file.

`SpillFile` holds a job's blocks until the job writes its shard.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import IO, Any, NamedTuple, Self

import numpy as np

from semdyn.arrays import Array, taken
from semdyn.measures import Variable
from semdyn.store.files import Deferred
from semdyn.sweep.names import VARIABLES, is_own_variable
from semdyn.sweep.sweep import variable_from_json

# Runs as they are stored: pairs of a point's id and some of its seeds.
Runs = Sequence[tuple[str, Sequence[int]]]
# Variables that older shards lack, each with the time series whose last value it is.
LAST_VALUES = {"final_test_loss": "test_loss", "final_test_loss_theory": "test_loss_theory"}


class Status(IntEnum):
    """The values of the variable `status`."""

    DONE = 0
    MISSING = 1
    DIVERGED = 2
    FAILED = 3
    SKIPPED = 4


def group_by_point(runs: Iterable[tuple[str, int]]) -> Runs:
    """Convert (point, seed) pairs to `Runs`, keeping their order."""
    return [(point, [seed for _, seed in own]) for point, own in groupby(runs, itemgetter(0))]


def pairs(runs: Runs) -> list[tuple[str, int]]:
    """Convert `Runs` to (point, seed) pairs."""
    return [(point, seed) for point, seeds in runs for seed in seeds]


@dataclass(frozen=True, eq=False)
class Header:
    """A block's metadata: its runs, variables and dimensions."""

    runs: Runs
    diverged: Sequence[int]  # the rows of the runs that diverged
    variables: Mapping[str, Variable]
    sizes: Mapping[str, int]  # of each dimension
    labels: Mapping[str, Sequence[str]]  # names along some dimensions
    # The measures that raised for all runs of the block, each with the runs of each error.
    failed: Mapping[str, Mapping[str, Runs]] = field(default_factory=dict)

    @property
    def readable(self) -> dict[str, Variable]:
        """The stored variables, and those of `LAST_VALUES` that can be read off them."""
        variables = dict(self.variables)
        for name, series in LAST_VALUES.items():
            if series in variables and not is_own_variable(series, variables[series]):
                variables.setdefault(name, VARIABLES[name])
        return variables

    def to_json(self) -> dict[str, Any]:
        """Return the header as plain data. An empty `failed` is left out."""
        data = {name: value for name, value in vars(self).items() if value or name != "failed"}
        return data | {"variables": {n: asdict(v) for n, v in self.variables.items()}}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        variables = {name: variable_from_json(v) for name, v in data["variables"].items()}
        return cls(**{**data, "variables": variables})


@dataclass(frozen=True, eq=False)
class Block:
    """The results of runs whose variables have the same shapes, so that nothing is padded."""

    header: Header
    values: Mapping[str, Array]  # each (run, …)


class _Rows(NamedTuple):
    """Some rows of a block, and their places among the runs that are read."""

    block: Block
    rows: Array
    places: Array


class Group:
    """Blocks with the same variables, read as one block that is sorted by point and seed."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        runs: list[tuple[str, int]] = []
        diverged: set[int] = set()
        starts = []
        for block in blocks:
            starts.append(len(runs))
            diverged.update(len(runs) + row for row in block.header.diverged)
            runs += pairs(block.header.runs)
        order = sorted(range(len(runs)), key=runs.__getitem__)
        self.header = replace(
            blocks[0].header,
            runs=group_by_point(runs[row] for row in order),
            diverged=[place for place, row in enumerate(order) if row in diverged],
            failed={name: _merged_errors(blocks, name) for name in blocks[0].header.failed},
        )
        self._blocks = blocks
        self._sources = np.searchsorted(starts, order, side="right") - 1
        self._rows = np.array(order) - np.array(starts)[self._sources]

    def read(self, name: str, window: slice | None = None) -> Array:
        """Return a variable for all runs or a window of them, reading only the blocks needed."""
        pieces = self._pieces(window) if window else self._all_pieces
        parts = [taken(block.values[name], rows) for block, rows, _ in pieces]
        if len(parts) == 1:
            return parts[0]
        whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*parts))
        for part, piece in zip(parts, pieces, strict=True):
            whole[piece.places] = part
        return whole

    @cached_property
    def _all_pieces(self) -> list[_Rows]:
        return self._pieces(slice(None))

    def _pieces(self, window: slice) -> list[_Rows]:
        sources, rows = self._sources[window], self._rows[window]
        places = np.argsort(sources, kind="stable")
        numbers, firsts = np.unique(sources[places], return_index=True)
        return [
            _Rows(self._blocks[number], rows[some], some)
            for number, some in zip(numbers.tolist(), np.split(places, firsts[1:]), strict=True)
        ]


def _merged_errors(blocks: Iterable[Block], measure: str) -> dict[str, Runs]:
    errors: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for block in blocks:
        for line, runs in block.header.failed[measure].items():
            errors[line] += pairs(runs)
    return {line: group_by_point(sorted(runs)) for line, runs in errors.items()}


def grouped(blocks: Iterable[Block]) -> list[Group]:
    """Sort blocks into as few groups as possible."""
    kinds = defaultdict(list)
    for block in blocks:
        header = block.header
        labels = tuple((dim, tuple(names)) for dim, names in header.labels.items())
        form = tuple(header.variables.items()), tuple(header.sizes.items()), labels
        kinds[form, tuple(header.failed)].append(block)
    return [Group(same) for same in kinds.values()]


def merge(blocks: Iterable[Block]) -> list[Block]:
    """Join blocks into as few as possible, and read them into memory."""
    return [
        Block(group.header, {name: group.read(name) for name in group.header.variables})
        for group in grouped(blocks)
    ]


# The most bytes of results that a job holds in memory at a time, beside those of its batch.
HELD_BYTES = 4e6


class SpillFile:
    """Collects blocks, and moves them to a scratch file, if given, to bound a job's memory."""

    def __init__(self, scratch: IO[bytes] | None = None) -> None:
        self._scratch = scratch
        self._spilled: list[Block] = []
        self._held: list[Block] = []
        self._held_bytes = 0

    def add(self, blocks: Iterable[Block]) -> None:
        """Add blocks, and spill all that are in memory once they exceed `HELD_BYTES`."""
        for block in blocks:
            values = dict(block.values)
            self._held.append(Block(block.header, values))
            self._held_bytes += sum(array.nbytes for array in values.values())
            if self._scratch and self._held_bytes >= HELD_BYTES:
                self._spilled += [_spill(self._scratch, joined) for joined in merge(self._held)]
                self._held, self._held_bytes = [], 0

    def blocks(self) -> list[Block]:
        """Return all blocks. Their values can be read as long as the scratch file is open."""
        self._held = merge(self._held)
        return [*self._spilled, *self._held]


def _spill(scratch: IO[bytes], block: Block) -> Block:
    """Append a block's values to the scratch file, and return a block that reads them there."""
    readers: dict[str, Callable[[], Array]] = {}
    for name, array in block.values.items():
        start = scratch.seek(0, os.SEEK_END)
        scratch.write(np.ascontiguousarray(array).data)
        readers[name] = partial(_read, scratch, start, array.dtype, array.shape)
    return Block(block.header, Deferred(readers))


def _read(scratch: IO[bytes], start: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
    scratch.seek(start)
    return np.frombuffer(scratch.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)
