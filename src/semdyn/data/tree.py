"""Features of a tree's leaves: bits that diffuse down it, or Gaussian with chosen similarities."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array, bernoulli, uniform_words
from semdyn.data.tree_field import RegularTree
from semdyn.errors import InputError
from semdyn.keys import key, rounded
from semdyn.theory import diffusion_similarity, tree_eigenvalues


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

    Settled, `similarity` has an entry for every level.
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
        if not (entries := self._entries):
            return super()._default_levels
        return max(1, len(entries) - (entries[max(entries)] >= 1))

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
            mend = f"Lower entry {level - 1}, or raise entry {level}" if level else "Raise entry 0"
            raise InputError(
                f"no table has these overlaps: level {level} would have the negative variance "
                f"{variances[level]:.3g}. {mend}.",
                key="similarity",
            )
        if not variances[self.center == "features" :].any():
            raise InputError(
                "these overlaps leave nothing to learn. Make the last entry the largest.",
                key="similarity",
            )

    def _level_variances(self) -> Array:
        similarity = [q for _, q in sorted(self._entries.items())]
        variances = tree_eigenvalues(self._branching, similarity)
        # A level that cancels to rounding is null; its root would pass for a weak mode.
        return np.where(np.abs(variances) > 1e-14 * np.abs(variances).max(), variances, 0.0)
