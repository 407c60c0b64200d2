"""Models over the leaves of a regular tree, whose analyzers are wavelets, and the tree's keys."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.analytic import Analytic
from semdyn.data.limits import MAX_ITEMS, check_items
from semdyn.data.model import Layered
from semdyn.data.random_field import RandomField
from semdyn.data.sizes import VariableSize, factors, spell
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.theory import tree_multiplicities


def wavelets(branching: Sequence[int], indices: Array) -> Array:
    """Tree wavelets, (item, index), numbered level by level from the root down.

    Each sets one child against all of its later siblings, and is zero outside their parent.
    """
    items = math.prod(branching)
    vectors = np.zeros((len(indices), items))
    vectors[indices == 0] = items**-0.5
    parents = 1
    for children in branching:
        leaves = items // (parents * children)
        (rows,) = np.nonzero((indices >= parents) & (indices < parents * children))
        parent, child = np.divmod(indices[rows] - parents, children - 1)
        later = (children - 1 - child)[:, None]
        place = np.arange(children) - child[:, None]
        contrast = ((place == 0) * later - (place > 0)) / np.sqrt(later * (later + 1) * leaves)
        blocks = vectors.reshape(len(indices), parents, children, leaves)
        blocks[rows, parent] = contrast[..., None]
        parents *= children
    return vectors.T


def filter_levels(values: Array, branching: Sequence[int], factors: Array) -> Array:
    """Multiply each level's part of the columns of `values`, (item, n), by that level's factor."""
    if not branching:
        return np.asarray(factors[0] * values)
    families = values.reshape(-1, branching[-1], values.shape[1])
    means = families.mean(axis=1)
    result = families - means[:, None]
    result *= factors[len(branching)]
    result += filter_levels(means, branching[:-1], factors)[:, None]
    return np.asarray(result.reshape(values.shape))


class WaveletModel(Analytic, Layered):
    """A model in which two items' similarity depends only on their last common ancestor."""

    @property
    @abstractmethod
    def _branching(self) -> tuple[int, ...]:
        """The number of children of a node at each level."""

    def _multiplicities(self) -> Array:
        return tree_multiplicities(self._branching)

    @cached_property
    def _level_starts(self) -> Array:
        counts = self._multiplicities()
        return np.asarray(np.cumsum(counts) - counts)

    def _vectors(self, indices: Array) -> Array:
        return wavelets(self._branching, indices)

    def level_analyzers(self) -> list[Array]:
        return list(map(self._vectors, np.split(np.arange(self.shape[0]), self._level_starts[1:])))

    def level_spectrum(self) -> Array:
        spectrum = self._as_trained(self._squares[self._level_starts])
        return spectrum if self._closed_form else np.full(len(spectrum), np.nan)


class TreeField(RandomField, WaveletModel):
    """A field whose covariance has one eigenvalue per level."""

    @abstractmethod
    def _level_variances(self) -> Array:
        """The covariance's eigenvalue at each level."""

    def _variances(self) -> Array:
        return np.repeat(self._level_variances(), self._multiplicities())

    def _filter(self, values: Array, factors: Array) -> Array:
        return filter_levels(values, self._branching, factors[self._level_starts])


@dataclass(frozen=True, kw_only=True)
class RegularTree(VariableSize, TreeField):
    """A tree shaped by keys. Settled, it has `branching` spelled out, `levels` and `n_items`."""

    _implied = ("levels",)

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

    def _settle_items(self) -> Self:
        root = math.pow(self.n_items, 1 / self.levels) if self.n_items and self.levels else 2
        branching = (max(2, round(root)),) if self.branching is None else self._branching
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

    def _count_levels(self, children: int) -> int:
        if self.levels is not None:
            return min(self.levels, MAX_ITEMS.bit_length())  # already too many items
        if self.n_items is None:
            return self._default_levels
        levels = next(n for n in count(1) if children**n >= self.n_items)
        if children**levels != self.n_items:
            nearest = " or ".join(str(children**n) for n in (levels - 1, levels) if n)
            raise InputError(
                f"{self.n_items} is not a power of the branching, {children}. Use {nearest} "
                "items, or give branching per level, as 2x3x2.",
                key="n_items",
            )
        return levels
