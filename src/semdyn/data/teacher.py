"""A noisy teacher: a random table of low rank, which a network sees only through noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data.generated import Analytic, VariableSize, by_number
from semdyn.data.planted import noise_spectrum
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class Teacher(VariableSize, Analytic):
    """A table with random analyzers and chosen singular values, plus Gaussian noise.

    A run is tested against the table without the noise.
    """

    name = "teacher"
    sampled = True
    _template = Table(np.empty((0, 0)), test_values=np.empty((0, 0)))

    signal: float | dict[int, float] = key(
        3.0, "The teacher's singular value, or one for each of its modes, numbered from 1.", ge=0
    )
    noise: float = key(1.0, "The noise in each entry has the variance noise²/n_items.", ge=0)

    def settle(self, folder: Path) -> Self:
        if self.n_features == "inf":
            raise InputError("inf would drown the teacher. Give a number.", key="n_features")
        sized, modes = super().settle(folder), self._signal.tolist()
        if len(modes) > min(sized.shape):
            raise InputError(
                f"{len(modes)} modes do not fit in {sized.shape[0]} items × {sized.shape[1]} "
                "features. Give fewer, or a larger table.",
                key="signal",
            )
        if not (self.noise or any(modes)):
            raise InputError("without noise, 0 leaves nothing to learn. Raise it.", key="signal")
        return replace(sized, signal=dict(enumerate(modes, 1)) if len(modes) > 1 else modes[0])

    def _settle_items(self) -> Self:
        return self if self.n_items else replace(self, n_items=100)

    def _count_features(self) -> int | Literal["inf"]:
        return (
            super()._count_features() if self.aspect or self.n_features else self._item_count // 2
        )

    @cached_property
    def _signal(self) -> Array:
        return np.array(by_number(self.signal, key="signal"))

    def draw(self, rng: np.random.Generator) -> Table:
        # Drawing in this order gives a seed the same noise and leading modes for any `signal`.
        noise = rng.standard_normal(self.shape)
        directions = rng.standard_normal((len(self._signal), sum(self.shape))).T
        items, features = map(_orthonormal, np.split(directions, [self._item_count]))
        clean = (items * self._signal) @ features.T
        return Table(clean + self.noise / math.sqrt(self._item_count) * noise, test_values=clean)

    @property
    def _has_closed_form(self) -> bool:
        return super()._has_closed_form and self.center == "none"

    @cached_property
    def _spikes(self) -> Array:
        """Each teacher mode's singular value in the noisy table; at least the noise's edge."""
        signal, aspect = np.sort(self._signal)[::-1], self.shape[0] / self.shape[1]
        if not self.noise:
            return signal
        coherences = (signal / self.noise) ** 2 * math.sqrt(aspect)
        return self.noise / math.sqrt(aspect) * theory.planted_singular_value(coherences, aspect)

    @cached_property
    def _squared_spectrum(self) -> Array:
        aspect = self.shape[0] / self.shape[1]
        spikes = self._spikes[: np.count_nonzero(self._signal**4 * aspect > self.noise**4)]
        noise = noise_spectrum(self._max_rank - len(spikes), aspect)
        return np.append(spikes**2, (self.noise * noise) ** 2 / aspect)

    @property
    def _squared_norm(self) -> float:
        return float(self._signal @ self._signal + self.noise**2 * self.shape[1])

    def _analyzers_at(self, indices: Array) -> Array:
        """Return no analyzers, since each seed draws its own."""
        return np.empty((self._item_count, 0))

    def spectrum_theory(self) -> Array:
        """Return the large-table limit for each of the teacher's modes, and NaN for the noise."""
        known = super().spectrum_theory()
        if self._has_closed_form and self.noise:
            known[:] = np.nan
            known[: len(self._spikes)] = self._trained_spectrum(self._spikes**2)
        return known


def _orthonormal(columns: Array) -> Array:
    """Orthonormalise the columns with the signs of Gram–Schmidt, whatever LAPACK chooses."""
    basis, triangle = np.linalg.qr(columns)
    return np.asarray(basis * np.sign(np.diag(triangle)))
