"""The model `spokes`: concepts that have a name, a look and a use, each of which cues the rest."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import format_sizes, parse_sizes
from semdyn.data.model import Model
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key

SPOKES = ("name", "vision", "action")
MAX_CONCEPTS = 1000
# How often a spoke is drawn, at most, until every concept has a pattern of its own.
ATTEMPTS = 1000


@dataclass(frozen=True, kw_only=True)
class Spokes(Model):
    """The leaves of a tree as concepts, with binary features in three spokes of equal width.

    The spoke `name` has a unit for each category and then for each concept. The features of the
    other two diffuse down the tree. Each concept is an item three times: its input is its pattern
    in one spoke, with 0 in the others, and its target its pattern in all. A name's cue is the
    concept's own unit alone.
    """

    name = "spokes"
    sampled = True

    branching: int | str | None = key(None, "Children per node at each level: `4x4` by default.")
    flip: float = key(0.15, "Chance that a feature changes sign along one branch.", ge=0, le=0.5)

    def settle(self, folder: Path) -> Self:
        sizes = self._sizes
        if len(sizes) < 2 or min(sizes) < 2 or math.prod(sizes) > MAX_CONCEPTS:
            raise InputError(
                "give two levels or more, as in 4x4, with at least 2 children at each and at most "
                f"{MAX_CONCEPTS:,} concepts.",
                key="branching",
            )
        return super(Spokes, replace(self, branching=format_sizes(sizes))).settle(folder)

    @cached_property
    def _sizes(self) -> tuple[int, ...]:
        text = "4x4" if self.branching is None else str(self.branching)
        return parse_sizes(text, key="branching", example="4x4")

    @cached_property
    def _lineages(self) -> list[list[str]]:
        """Each concept's name at each level, broad to fine: `c2`, and then `c2.1`."""
        paths = product(*(map(str, range(1, size + 1)) for size in self._sizes))
        return [["c" + ".".join(path[: n + 1]) for n in range(len(path))] for path in paths]

    @cached_property
    def _nodes(self) -> list[str]:
        """The names of the categories, broad to fine, and then of the concepts."""
        levels = zip(*self._lineages, strict=True)
        return list(dict.fromkeys(name for level in levels for name in level))

    @property
    def shape(self) -> tuple[int, int]:
        return len(SPOKES) * len(self._lineages), len(SPOKES) * len(self._nodes)

    def draw(self, rng: np.random.Generator) -> Table:
        nodes, concepts = self._nodes, len(self._lineages)
        names = np.array([np.isin(nodes, lineage) for lineage in self._lineages])
        senses = [self._draw_sense(rng) for _ in SPOKES[1:]]
        cues = [np.eye(len(nodes))[-concepts:], *senses]
        inputs = np.vstack([np.kron(at, cue) for at, cue in zip(np.eye(3), cues, strict=True)])
        features = [f"name {node}" for node in nodes]
        features += [f"{spoke} {n + 1}" for spoke in SPOKES[1:] for n in range(len(nodes))]
        return Table(
            np.tile(np.hstack([names, *senses]).astype(np.float64), (len(SPOKES), 1)),
            tuple(f"{concept} by {spoke}" for spoke in SPOKES for concept in nodes[-concepts:]),
            tuple(features),
            inputs,
            groups=tuple(zip(*self._lineages * len(SPOKES), strict=True)),
        )

    def _draw_sense(self, rng: np.random.Generator) -> Array:
        """Draw a spoke's patterns, none of them empty and no two alike, so that each is a cue."""
        for _ in range(ATTEMPTS):
            patterns = rng.random((1, len(self._nodes))) < 0.5
            for children in self._sizes:
                patterns = patterns.repeat(children, axis=0)
                patterns ^= rng.random(patterns.shape) < self.flip
            if patterns.any(axis=1).all() and len(np.unique(patterns, axis=0)) == len(patterns):
                return patterns
        raise InputError(f"at {self.flip:g} some concepts look alike. Raise it.", key="flip")
