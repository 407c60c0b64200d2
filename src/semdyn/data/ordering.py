"""A linear order, in which each item has all the features of the items below it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import Analytic, VariableSize
from semdyn.data.modes import signed
from semdyn.data.table import Table
from semdyn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Ordering(VariableSize, Analytic):
    """A fixed staircase of zeros and ones, its steps as even as the number of features allows.

    It has a closed form if its steps are equal and it is not centred. Otherwise it is decomposed.
    """

    name = "ordering"
    sampled = False

    def settle(self, folder: Path) -> Self:
        settled = super().settle(folder)
        if settled.n_features == 1 and self.center != "none":
            raise InputError(
                "all items share the one feature, so centring leaves nothing. Use more features.",
                key="center",
            )
        return settled

    def _count_features(self) -> int | Literal["inf"]:
        return super()._count_features() if self.aspect or self.n_features else self._item_count

    def draw(self, rng: np.random.Generator) -> Table:
        items, features = self.shape
        lowest = np.arange(features) * items // features
        return Table(np.asarray(np.arange(items)[:, None] >= lowest, dtype=np.float64))

    @property
    def _has_closed_form(self) -> bool:
        return (
            super()._has_closed_form
            and self.center == "none"
            and self.shape[1] % self._item_count == 0
        )

    @property
    def _wave_numbers(self) -> Array:
        """Each mode's wave number. The similarity min(i, j) has sines with a free end as modes."""
        return np.pi * (2 * np.arange(self._item_count) + 1) / (2 * self._item_count + 1)

    @property
    def _squared_spectrum(self) -> Array:
        return np.asarray(
            self.shape[1] / self._item_count / (2 * np.sin(self._wave_numbers / 2)) ** 2
        )

    def _analyzers_at(self, indices: Array) -> Array:
        waves = np.sin(np.outer(np.arange(1, self._item_count + 1), self._wave_numbers[indices]))
        return signed(waves / np.linalg.norm(waves, axis=0))
