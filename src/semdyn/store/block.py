"""The results of some runs, in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from semdyn.arrays import Array, taken
from semdyn.measures import Variable
from semdyn.sweep.sweep import variable_from_json

# Runs as they are stored: pairs of a point's id and some of its seeds.
Runs = Sequence[tuple[str, Sequence[int]]]


class Status(IntEnum):
    """The values of the variable `status`."""

    DONE = 0
    MISSING = 1
    DIVERGED = 2
    FAILED = 3
    SKIPPED = 4


def group_by_point(runs: Iterable[tuple[str, int]]) -> Runs:
    """(point, seed) pairs as `Runs`, in the same order."""
    return [(point, [seed for _, seed in own]) for point, own in groupby(runs, itemgetter(0))]


def pairs(runs: Runs) -> list[tuple[str, int]]:
    """`Runs` as (point, seed) pairs."""
    return [(point, seed) for point, seeds in runs for seed in seeds]


@dataclass(frozen=True, eq=False)
class Header:
    """A block's metadata: its runs, variables and dimensions."""

    runs: Runs
    diverged: Sequence[int]  # rows
    variables: Mapping[str, Variable]
    sizes: Mapping[str, int]  # of each dimension
    labels: Mapping[str, Sequence[str]]  # names along some dimensions
    # The measures that have raised for all of its runs, with the runs of each error.
    failed: Mapping[str, Mapping[str, Runs]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """The header as plain data."""
        data = {name: value for name, value in vars(self).items() if value or name != "failed"}
        return data | {"variables": {n: asdict(v) for n, v in self.variables.items()}}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        variables = {name: variable_from_json(v) for name, v in data["variables"].items()}
        return cls(**{**data, "variables": variables})


@dataclass(frozen=True, eq=False)
class Block:
    """Runs whose variables have the same shapes, so that nothing is padded."""

    header: Header
    values: Mapping[str, Array]  # each (run, …)


class _Piece(NamedTuple):
    """Some rows of a block, and their places among the runs that are read."""

    block: Block
    rows: Array
    places: Array


class Group:
    """Blocks of one kind, read as one that is sorted by point and seed."""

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
            failed={name: _errors(blocks, name) for name in blocks[0].header.failed},
        )
        self._blocks = blocks
        self._sources = np.searchsorted(starts, order, side="right") - 1
        self._rows = np.array(order) - np.array(starts)[self._sources]

    def read(self, name: str, window: slice | None = None) -> Array:
        """One variable's values, or some runs'. Only the blocks that hold them are read."""
        pieces = self._pieces(window) if window else self._all_pieces
        parts = [taken(block.values[name], rows) for block, rows, _ in pieces]
        if len(parts) == 1:
            return parts[0]
        whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*parts))
        for part, piece in zip(parts, pieces, strict=True):
            whole[piece.places] = part
        return whole

    @cached_property
    def _all_pieces(self) -> list[_Piece]:
        return self._pieces(slice(None))

    def _pieces(self, window: slice) -> list[_Piece]:
        sources, rows = self._sources[window], self._rows[window]
        places = np.argsort(sources, kind="stable")
        numbers, firsts = np.unique(sources[places], return_index=True)
        return [
            _Piece(self._blocks[number], rows[some], some)
            for number, some in zip(numbers.tolist(), np.split(places, firsts[1:]), strict=True)
        ]


def _errors(blocks: Iterable[Block], measure: str) -> dict[str, Runs]:
    errors: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for block in blocks:
        for line, runs in block.header.failed[measure].items():
            errors[line] += pairs(runs)
    return {line: group_by_point(sorted(runs)) for line, runs in errors.items()}


def grouped(blocks: Iterable[Block]) -> list[Group]:
    """As few groups as hold the same runs."""
    kinds = defaultdict(list)
    for block in blocks:
        header = block.header
        labels = tuple((dim, tuple(names)) for dim, names in header.labels.items())
        form = tuple(header.variables.items()), tuple(header.sizes.items()), labels
        kinds[form, tuple(header.failed)].append(block)
    return [Group(same) for same in kinds.values()]


def merge(blocks: Iterable[Block]) -> list[Block]:
    """As few blocks as hold the same runs, read into memory."""
    return [
        Block(group.header, {name: group.read(name) for name in group.header.variables})
        for group in grouped(blocks)
    ]
