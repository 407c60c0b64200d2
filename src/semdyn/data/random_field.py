"""Models that draw each feature independently, with mean zero and a known covariance over items."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.analytic import Analytic
from semdyn.data.modes import RESOLUTION
from semdyn.data.sizes import VariableFeatures
from semdyn.data.table import Table
from semdyn.keys import key


class RandomField(VariableFeatures, Analytic):
    """A model given by its covariance's eigenvalues and eigenvectors, the first one constant.

    Features are Gaussian unless a subclass overrides `_sample`.
    """

    @abstractmethod
    def _variances(self) -> Array:
        """The covariance's eigenvalues, one per item, in the model's own order."""

    @abstractmethod
    def _filter(self, values: Array, factors: Array) -> Array:
        """Multiply the columns of `values` by V diag(`factors`) Vᵀ, for the eigenvectors V."""

    @property
    def sampled(self) -> bool:
        return self.n_features != "inf"

    def settle(self, folder: Path) -> Self:
        settled = super().settle(folder)
        if not settled.sampled and settled.center in ("items", "grand"):
            return replace(settled, center="none")  # infinitely many features have mean zero
        return settled

    def draw(self, rng: np.random.Generator) -> Table:
        if self.sampled:
            return Table(self._sample(rng))
        return Table(self._filter(np.eye(self.shape[0]), np.sqrt(self._squares)))

    def _sample(self, rng: np.random.Generator) -> Array:
        return self._filter(rng.standard_normal(self.shape), np.sqrt(self._variances()))

    @cached_property
    def _squares(self) -> Array:
        """Eigenvalues of the mean of OOᵀ after centring, in the model's own order."""
        features, variances = self.shape[1], self._variances()
        # Each mean that is subtracted takes away one feature's worth of variance.
        squares = variances * (features - (self.center == "items"))
        if self.center == "grand":
            squares[0] = variances[0] * (features - 1)
        elif self.center == "features":
            squares[0] = 0
        return np.where(squares > RESOLUTION**2 * squares.max(), squares, 0.0)


@dataclass(frozen=True, kw_only=True)
class GraphField(RandomField):
    """A Gaussian field with covariance (L + I/σ²)⁻¹, for a graph's Laplacian L."""

    graph_sigma: float = key(
        2.0,
        "σ in the covariance (L + I/σ²)⁻¹. The larger it is, the smoother the features.",
        ge=1e-6,
        le=1e6,
    )
