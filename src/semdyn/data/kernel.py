"""The model `kernel`: a symmetric table whose entries fade with the distance between items."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data.generated import Analytic
from semdyn.data.lattice import ring_waves
from semdyn.data.table import Table
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class Kernel(Analytic):
    """The table ρ^distance between items on a ring or a chain, like months or years.

    Its modes are known exactly unless it is centred.
    """

    name = "kernel"
    sampled = False

    n_items: int | None = key(
        None, "Number of items. Where other keys fix it, it may be left out.", ge=2
    )
    topology: Literal["ring", "chain"] = key("ring", "Whether the last item is next to the first.")
    rho: float = key(0.5, "The entry of two neighbours, ρ.", gt=0, lt=1)

    def settle(self, folder: Path) -> Self:
        return super(Kernel, replace(self, n_items=self.n_items or 8)).settle(folder)

    @property
    def shape(self) -> tuple[int, int]:
        assert self.n_items is not None, "the model is not settled"
        return self.n_items, self.n_items

    def draw(self, rng: np.random.Generator) -> Table:
        places = np.arange(self.shape[0])
        distances = np.abs(places[:, None] - places)
        if self.topology == "ring":
            distances = np.minimum(distances, len(places) - distances)
        return Table((self.rho**places)[distances])

    @property
    def _has_closed_form(self) -> bool:
        return super()._has_closed_form and self.center == "none"

    @property
    def _squared_spectrum(self) -> Array:
        if self.topology == "ring":
            return theory.ring_kernel_eigenvalues(self.shape[0], self.rho) ** 2
        return theory.chain_kernel_modes(self.shape[0], self.rho)[0] ** 2

    def _analyzers_at(self, indices: Array) -> Array:
        n_items = self.shape[0]
        if self.topology == "ring":
            return ring_waves(n_items, indices)
        angles = theory.chain_kernel_modes(n_items, self.rho)[1][indices]
        places = np.arange(n_items) - (n_items - 1) / 2
        waves = np.cos(np.outer(places, angles) + indices * np.pi / 2)
        return np.asarray(waves / np.linalg.norm(waves, axis=0))
