"""A linear order, in which each item has all the features of the items below it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.analytic import Analytic
from semdyn.data.modes import ExpectedModes, measure_modes, signed
from semdyn.data.preprocessing import centred
from semdyn.data.sizes import VariableSize
from semdyn.data.table import Table
from semdyn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Ordering(VariableSize, Analytic):
    """A fixed staircase of zeros and ones, its steps as even as the number of features allows.

    Equal steps, uncentred, have a closed form. Otherwise the staircase itself is decomposed.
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

    @property
    def _default_features(self) -> int:
        return self._items

    def draw(self, rng: np.random.Generator) -> Table:
        return Table(_staircase(*self.shape))

    def spectrum_theory(self) -> Array:
        known = self.spectrum()
        if not self._even:
            known[self._measured[0].analyzers.shape[1] :] = np.nan
        return known

    def analyzers(self) -> Array:
        if not self._even:
            return self._measured[0].analyzers
        waves = np.sin(np.outer(np.arange(1, self._items + 1), self._frequencies))
        return signed(waves / np.linalg.norm(waves, axis=0))

    def _squares(self) -> tuple[Array, float]:
        if not self._even:
            modes, energy = self._measured
            return modes.spectrum**2, energy
        squares = self.shape[1] / self._items / (2 * np.sin(self._frequencies / 2)) ** 2
        return squares, float(squares.sum())

    @property
    def _even(self) -> bool:
        return self.center == "none" and self.shape[1] % self._items == 0

    @property
    def _frequencies(self) -> Array:
        """Frequencies of the modes: similarity is min(i, j), so they are sines with a free end."""
        return np.pi * (2 * np.arange(self._items) + 1) / (2 * self._items + 1)

    @property
    def _measured(self) -> tuple[ExpectedModes, float]:
        return _measure(*self.shape, self.center, self._max_rank)


def _staircase(items: int, features: int) -> Array:
    lowest = np.arange(features) * items // features
    return np.asarray(np.arange(items)[:, None] >= lowest, dtype=np.float64)


@lru_cache(maxsize=16)
def _measure(items: int, features: int, center: str, max_rank: int) -> tuple[ExpectedModes, float]:
    values = centred(_staircase(items, features), center)
    return measure_modes(Table(values), max_rank=max_rank), float(np.vdot(values, values))
