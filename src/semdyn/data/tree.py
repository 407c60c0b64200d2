"""Models whose items are the leaves of a regular tree, so that their analyzers are wavelets.

In `Tree`, bits diffuse down the branches. In `Hierarchy`, features are Gaussian with chosen
similarities. The base classes also serve `four_items` and the graphs with latent nodes.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import Analytic, RandomField, VariableSize, format_sizes, parse_sizes
from semdyn.data.limits import MAX_ITEMS, check_items
from semdyn.data.model import Layered
from semdyn.errors import InputError
from semdyn.keys import key, rounded
from semdyn.seeding import bernoulli, uniform_words
from semdyn.theory import diffusion_similarity, tree_eigenvalues, tree_multiplicities


def wavelets(branching: Sequence[int], indices: Array) -> Array:
    """Return tree wavelets, (item, index), numbered level by level from the root down.

    Each contrasts one child with all of its later siblings, and is zero outside their parent.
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

    def _analyzers_at(self, indices: Array) -> Array:
        return wavelets(self._branching, indices)

    def level_analyzers(self) -> list[Array]:
        return list(
            map(self._analyzers_at, np.split(np.arange(self.shape[0]), self._level_starts[1:]))
        )

    def level_spectrum(self) -> Array:
        spectrum = self._trained_spectrum(self._squared_spectrum[self._level_starts])
        return spectrum if self._has_closed_form else np.full(len(spectrum), np.nan)


class TreeField(RandomField, WaveletModel):
    """A field whose covariance has one eigenvalue per level."""

    @abstractmethod
    def _level_variances(self) -> Array:
        """Return the covariance's eigenvalue at each level."""

    def _variances(self) -> Array:
        return np.repeat(self._level_variances(), self._multiplicities())

    def _scale_modes(self, values: Array, factors: Array) -> Array:
        return filter_levels(values, self._branching, factors[self._level_starts])


@dataclass(frozen=True, kw_only=True)
class RegularTree(VariableSize, TreeField):
    """A tree shaped by keys. `settle` fills in `branching` per level, `levels` and `n_items`."""

    _derived_keys = ("levels",)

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
        return parse_sizes(str(self.branching), key="branching", example="2x3x2")

    @property
    def _default_levels(self) -> int:
        return 3

    def _settle_items(self) -> Self:
        if self.branching is not None:
            branching = self._branching
        elif self.n_items and self.levels:
            branching = (max(2, round(math.pow(self.n_items, 1 / self.levels))),)
        else:
            branching = (2,)
        if min(branching) < 2:
            raise InputError("a node needs at least 2 children.", key="branching")
        if len(branching) == 1:
            branching *= self._count_levels(branching[0])
        items = math.prod(branching)
        check_items(items, key="branching" if self.levels is None else "levels")
        for name, value in ("levels", len(branching)), ("n_items", items):
            stated = getattr(self, name)
            if stated not in (None, value):
                raise InputError(
                    f"branching {format_sizes(branching)} gives {name} = {value}, not {stated}. "
                    f"Leave {name} out, or change branching.",
                    key=name,
                )
        return replace(
            self, branching=format_sizes(branching), levels=len(branching), n_items=items
        )

    def _count_levels(self, children: int) -> int:
        if self.levels is not None:
            return min(
                self.levels, MAX_ITEMS.bit_length()
            )  # more would only overflow the limit further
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


@dataclass(frozen=True, kw_only=True)
class Tree(RegularTree):
    """Each feature is ±1 at the root, and may change sign on every branch down to the items."""

    name = "tree"

    flip: float = key(0.15, "Chance that a feature changes sign along one branch.", ge=0, le=0.5)

    def settle(self, folder: Path) -> Self:
        if self.flip < 1e-15 and self.center == "features":
            raise InputError(
                f"at {self.flip:g} all items are alike, and centring features leaves nothing. "
                "Raise flip, or use center: none.",
                key="flip",
            )
        return super().settle(folder)

    def _level_variances(self) -> Array:
        similarity = diffusion_similarity(len(self._branching), self.flip)
        return tree_eigenvalues(self._branching, similarity)

    def _sample(self, rng: np.random.Generator) -> Array:
        features = self.shape[1]
        negative = bernoulli(uniform_words(rng, 1, features), 0.5)
        for children in self._branching:
            flipped = bernoulli(uniform_words(rng, len(negative) * children, features), self.flip)
            families = flipped.reshape(-1, children, features)
            families ^= negative[:, None]
            negative = flipped
        return np.asarray(1 - 2 * negative.view(np.int8), dtype=np.float64)


@dataclass(frozen=True, kw_only=True)
class Hierarchy(RegularTree):
    """Gaussian features whose covariance is q_k for items that last share an ancestor at level k.

    `settle` gives `similarity` an entry for every level.
    """

    name = "hierarchy"

    similarity: dict[int, float] | None = key(
        None,
        "Overlap of two items, by the level of their last common ancestor; 0 is the root. The "
        "last level, an item with itself, is 1 if left out. By default it rises in equal steps.",
    )

    @property
    def _entries(self) -> dict[int, float]:
        return {int(level): q for level, q in (self.similarity or {}).items()}  # JSON has text keys

    @property
    def _default_levels(self) -> int:
        entries = self._entries
        if not entries:
            return super()._default_levels
        if entries[max(entries)] >= 1:  # the last entry is then that of an item with itself
            return max(1, len(entries) - 1)
        return len(entries)

    def settle(self, folder: Path) -> Self:
        shaped = super().settle(folder)
        last = len(shaped._branching)
        entries = {last: 1.0} | self._entries
        if self.similarity is None:
            entries = {level: (level + 1) / (last + 1) for level in range(last + 1)}
        if sorted(entries) != list(range(last + 1)):
            raise InputError(
                f"it names levels {sorted(self._entries)}, but branching {shaped.branching} needs "
                f"each of 0 to {last - 1}, and optionally {last}.",
                key="similarity",
            )
        settled = replace(shaped, similarity={k: rounded(entries[k]) for k in range(last + 1)})
        settled._check_covariance()
        return settled

    def _check_covariance(self) -> None:
        if not all(abs(q) < 1e100 for q in self._entries.values()):
            raise InputError("every entry must be a finite number.", key="similarity")
        variances = self._level_variances()
        if (variances < 0).any():
            level = int(np.flatnonzero(variances < 0)[-1])
            fix = f"Lower entry {level - 1}, or raise entry {level}" if level else "Raise entry 0"
            raise InputError(
                f"no table has these overlaps: level {level} would have the negative variance "
                f"{variances[level]:.3g}. {fix}.",
                key="similarity",
            )
        if self.center == "features":
            variances = variances[1:]  # centring removes the root
        if not variances.any():
            raise InputError(
                "these overlaps leave nothing to learn. Make the last entry the largest.",
                key="similarity",
            )

    def _level_variances(self) -> Array:
        similarity = [q for _, q in sorted(self._entries.items())]
        variances = tree_eigenvalues(self._branching, similarity)
        # A level that cancels to rounding is null; its root would pass for a weak mode.
        return np.where(np.abs(variances) > 1e-14 * np.abs(variances).max(), variances, 0.0)
