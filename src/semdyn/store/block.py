"""The results of some runs, in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.measures import Variable
from semdyn.sweep.sweep import variable_from_json

# Runs as they are stored: stretches of one point's id and some seeds.
Runs = Sequence[tuple[str, Sequence[int]]]


class Status(IntEnum):
    """The values of the variable `status`."""

    DONE = 0
    MISSING = 1
    DIVERGED = 2
    FAILED = 3
    SKIPPED = 4


def stretches(runs: Iterable[tuple[str, int]]) -> Runs:
    """(point, seed) pairs as `Runs`, in the same order."""
    found: list[tuple[str, list[int]]] = []
    for point, seed in runs:
        if not found or found[-1][0] != point:
            found.append((point, []))
        found[-1][1].append(seed)
    return found


def pairs(runs: Runs) -> list[tuple[str, int]]:
    """The inverse of `stretches`."""
    return [(point, seed) for point, seeds in runs for seed in seeds]


@dataclass(frozen=True, eq=False)
class Header:
    """All of a block but its numbers."""

    runs: Runs
    diverged: Sequence[int]  # rows
    variables: Mapping[str, Variable]
    sizes: Mapping[str, int]  # of each dimension
    labels: Mapping[str, Sequence[str]]  # names along some dimensions

    def to_json(self) -> dict[str, Any]:
        """As plain data."""
        return vars(self) | {"variables": {n: asdict(v) for n, v in self.variables.items()}}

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


def merge(blocks: Iterable[Block]) -> list[Block]:
    """As few blocks as hold the same runs, each sorted by point and seed."""
    kinds = defaultdict(list)
    for block in blocks:
        header = block.header
        labels = tuple((dim, tuple(names)) for dim, names in header.labels.items())
        kinds[tuple(header.variables.items()), tuple(header.sizes.items()), labels].append(block)
    return [_joined(same) for same in kinds.values()]


def _joined(blocks: Sequence[Block]) -> Block:
    runs: list[tuple[str, int]] = []
    diverged: set[int] = set()
    for block in blocks:
        diverged.update(len(runs) + row for row in block.header.diverged)
        runs += pairs(block.header.runs)
    order = sorted(range(len(runs)), key=runs.__getitem__)
    first = blocks[0].header
    header = Header(
        stretches(runs[row] for row in order),
        [place for place, row in enumerate(order) if row in diverged],
        first.variables,
        first.sizes,
        first.labels,
    )
    rows = np.array(order)
    return Block(
        header,
        {name: np.concatenate([b.values[name] for b in blocks])[rows] for name in first.variables},
    )
