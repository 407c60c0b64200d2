"""Random fields over the leaves of a regular tree, and the keys that shape the tree."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import MAX_ITEMS, check_items
from semdyn.data.model import Layered
from semdyn.data.random_field import RandomField
from semdyn.data.sizes import VariableSize, factors, spell
from semdyn.data.wavelets import filter_levels, wavelets
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.theory import tree_multiplicities


class TreeField(RandomField, Layered):
    """A field whose eigenvectors are tree wavelets, with one eigenvalue per level."""

    @property
    @abstractmethod
    def _branching(self) -> tuple[int, ...]:
        """The number of children of a node at each level."""

    @abstractmethod
    def _level_variances(self) -> Array:
        """The covariance's eigenvalue at each level."""

    def _multiplicities(self) -> Array:
        return tree_multiplicities(self._branching)

    @cached_property
    def _level_starts(self) -> Array:
        counts = self._multiplicities()
        return np.asarray(np.cumsum(counts) - counts)

    def _variances(self) -> Array:
        return np.repeat(self._level_variances(), self._multiplicities())

    def _vectors(self, indices: Array) -> Array:
        return wavelets(self._branching, indices)

    def _filter(self, values: Array, factors: Array) -> Array:
        return filter_levels(values, self._branching, factors[self._level_starts])

    def level_analyzers(self) -> list[Array]:
        levels = np.split(np.arange(self.shape[0]), self._level_starts[1:])
        return [self._vectors(indices) for indices in levels]

    def level_spectrum(self) -> Array:
        squares = self._expected_squares
        return self._as_trained(squares[self._level_starts], float(squares.sum()))


@dataclass(frozen=True, kw_only=True)
class RegularTree(VariableSize, TreeField):
    """A tree shaped by keys. Settled, it has `branching` spelled out, `levels` and `n_items`."""

    branching: int | str | None = key(
        None,
        "Children per node: one number for all levels, or one per level from the root down, as "
        "`2x3x2`. It is 2 unless `levels` and `n_items` together say otherwise.",
    )
    levels: int | None = key(
        None, "Branchings between the root and an item: 3 unless other keys fix it.", ge=1
    )

    @cached_property
    def _branching(self) -> tuple[int, ...]:
        return factors(str(self.branching), key="branching", example="2x3x2")

    @property
    def _default_levels(self) -> int:
        return 3

    def derived(self) -> dict[str, Any]:
        return super().derived() | {"levels": self.levels}

    def _settle_items(self) -> Self:
        branching = (self._implied_children(),) if self.branching is None else self._branching
        if min(branching) < 2:
            raise InputError("a node needs at least 2 children.", key="branching")
        if len(branching) == 1:
            branching *= self._count_levels(branching[0])
        items = math.prod(branching)
        check_items(items, key="branching" if self.levels is None else "levels")
        for name, value in ("levels", len(branching)), ("n_items", items):
            if (stated := getattr(self, name)) not in (None, value):
                raise InputError(
                    f"branching {spell(branching)} gives {name} = {value}, not {stated}. "
                    f"Leave {name} out, or change branching.",
                    key=name,
                )
        return replace(self, branching=spell(branching), levels=len(branching), n_items=items)

    def _implied_children(self) -> int:
        if self.levels is None or self.n_items is None:
            return 2
        return max(2, round(math.pow(self.n_items, 1 / self.levels)))

    def _count_levels(self, children: int) -> int:
        if self.levels is not None:
            return min(self.levels, MAX_ITEMS.bit_length())  # already too many items
        if self.n_items is None:
            return self._default_levels
        levels = 1
        while children**levels < self.n_items:
            levels += 1
        if children**levels != self.n_items:
            nearest = " or ".join(str(children**n) for n in (levels - 1, levels) if n)
            raise InputError(
                f"{self.n_items} is not a power of the branching, {children}. Use {nearest} "
                "items, or give branching per level, as 2x3x2.",
                key="n_items",
            )
        return levels
