"""Binary features that diffuse down a tree."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.bernoulli import bernoulli, uniform_words
from semdyn.data.tree_field import RegularTree
from semdyn.errors import InputError
from semdyn.keys import key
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
