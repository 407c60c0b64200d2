"""Gaussian fields on rings, chains and grids, whose analyzers are sinusoids."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.generated import (
    GraphField,
    VariableSize,
    format_sizes,
    parse_sizes,
    squarest_factors,
)
from semdyn.data.limits import check_items
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.theory import chain_eigenvalues, ring_eigenvalues


def ring_waves(n_items: int, indices: Array) -> Array:
    """Return unit waves, (item, index): the constant, then each frequency's cosine and sine."""
    angle = 2 * np.pi / n_items * np.outer(np.arange(n_items), (indices + 1) // 2)
    waves = np.where((indices % 2 == 0) & (indices > 0), np.sin(angle), np.cos(angle))
    return np.asarray(waves / np.linalg.norm(waves, axis=0))


@dataclass(frozen=True, kw_only=True)
class Ring(VariableSize, GraphField):
    """Items on a circle, each joined to its two neighbours."""

    name = "ring"

    def _settle_items(self) -> Self:
        if self.n_items is not None and self.n_items < 3:
            raise InputError("a ring needs at least 3 items.", key="n_items")
        return super()._settle_items()

    def _variances(self) -> Array:
        return ring_eigenvalues(self._item_count, self.graph_sigma)

    def _analyzers_at(self, indices: Array) -> Array:
        return ring_waves(self._item_count, indices)

    def _scale_modes(self, values: Array, factors: Array) -> Array:
        by_frequency = np.append(factors[0], factors[1::2])[:, None]
        return np.fft.irfft(by_frequency * np.fft.rfft(values, axis=0), self._item_count, axis=0)


@dataclass(frozen=True, kw_only=True)
class Chain(VariableSize, GraphField):
    """Items in a line, each joined to the next."""

    name = "chain"

    @property
    def _sides(self) -> tuple[int, ...]:
        """The sides of a grid, which is a product of chains. The last side runs fastest."""
        return (self._item_count,)

    def _variances(self) -> Array:
        return chain_eigenvalues(self._sides, self.graph_sigma).ravel()

    def _analyzers_at(self, indices: Array) -> Array:
        waves = np.ones((1, len(indices)))
        for side, k in zip(self._sides, np.unravel_index(indices, self._sides), strict=True):
            along = np.cos(np.pi / side * np.outer(np.arange(side) + 0.5, k))
            waves = (waves[:, None] * along).reshape(-1, len(indices))
        return np.asarray(waves / np.linalg.norm(waves, axis=0))

    def _scale_modes(self, values: Array, factors: Array) -> Array:
        from scipy.fft import dctn, idctn

        shape, axes = (*self._sides, -1), tuple(range(len(self._sides)))
        waves = dctn(values.reshape(shape), axes=axes) * factors.reshape(shape)
        return np.asarray(idctn(waves, axes=axes)).reshape(values.shape)


@dataclass(frozen=True, kw_only=True)
class RectangularGrid(Chain):
    """Items in rows and columns, each joined to its nearest neighbours."""

    name = "grid"

    grid_shape: str | None = key(
        None, "Rows and columns: `4x6`, or the squarest grid of `n_items` if that is given."
    )

    @property
    def _sides(self) -> tuple[int, ...]:
        if self.grid_shape is None:
            return squarest_factors(self.n_items) if self.n_items else (4, 6)
        return parse_sizes(self.grid_shape, key="grid_shape", example="4x6")

    def _settle_items(self) -> Self:
        sides = self._sides
        if len(sides) < 2 or min(sides) < 2:
            raise InputError(
                f"{format_sizes(sides)} is no grid. Use at least 2 rows and 2 columns, "
                "or model: chain.",
                key="n_items" if self.grid_shape is None else "grid_shape",
            )
        items = math.prod(sides)
        check_items(items, key="grid_shape")
        if self.n_items not in (None, items):
            raise InputError(
                f"grid_shape {format_sizes(sides)} has {items} items, not {self.n_items}. "
                "Leave one of the two out.",
                key="n_items",
            )
        return replace(self, grid_shape=format_sizes(sides), n_items=items)
