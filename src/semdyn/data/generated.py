"""Keys that set a table's size, shared by the generated models.

Models whose spectrum follows from their keys, without drawing a table.

Models that draw each feature independently, with mean zero and a known covariance over items.
"""

import math
import re
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import MAX_ENTRIES, check_items
from semdyn.data.model import Model
from semdyn.data.modes import RESOLUTION
from semdyn.data.preprocessing import input_gains
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key


def factors(text: str, *, key: str, example: str) -> tuple[int, ...]:
    """The numbers in a size such as `2x3x2`."""
    parts = re.split(r"[xX×]", text)
    if not all(re.fullmatch(r"\s*[0-9]{1,18}\s*", part) for part in parts):
        raise InputError(f"cannot read {text!r}. Join whole numbers with x: {example}.", key=key)
    return tuple(int(part) for part in parts)


def spell(sizes: tuple[int, ...]) -> str:
    """The inverse of `factors`."""
    return "x".join(map(str, sizes))


def squarest(n_items: int) -> tuple[int, int]:
    """The two factors of `n_items` that are closest to each other, smaller first."""
    rows = next(n for n in range(math.isqrt(n_items), 0, -1) if n_items % n == 0)
    return rows, n_items // rows


@dataclass(frozen=True, kw_only=True)
class VariableFeatures(Model):
    """A model that can make any number of features. Settled, it has `n_features` and no `aspect`.

    With infinitely many, the table is a square one with the same similarity between items.
    """

    n_features: int | Literal["inf"] | None = key(
        None,
        "Number of features: 1000 unless `aspect` is given, one per item for `ordering`, and half "
        "that for `teacher`. `inf` gives a fixed table with exactly the expected spectrum.",
        ge=1,
    )
    aspect: float | None = key(None, "Items per feature, in place of `n_features`.", gt=0)

    @property
    @abstractmethod
    def _items(self) -> int:
        """The number of items, once the keys that set it have settled."""

    @property
    def shape(self) -> tuple[int, int]:
        items = self._items
        return items, self.n_features if isinstance(self.n_features, int) else items

    def derived(self) -> dict[str, Any]:
        infinite = {"n_features": math.inf} if self.n_features == "inf" else {}
        return super().derived() | infinite

    def settle(self, folder: Path) -> Self:
        """Settle the number of features. A subclass settles its items and then calls this."""
        settled = replace(self, n_features=self._count_features(), aspect=None)
        if settled.n_features == "inf" and self.scale != "per_feature":
            raise InputError(
                "inf would make the singular values infinite. Add scale: per_feature.",
                key="n_features",
            )
        if settled.n_features == 1 and self.center == "items":
            raise InputError(
                "centring items leaves nothing of a single feature. Use more features.",
                key="center",
            )
        return super(VariableFeatures, settled).settle(folder)

    def _count_features(self) -> int | Literal["inf"]:
        if self.aspect is None:
            return self.n_features or 1000
        if self.n_features is not None:
            raise InputError("give either aspect or n_features, not both.", key="aspect")
        features = self._items / self.aspect
        if not 0.5 < features <= MAX_ENTRIES / self._items:
            raise InputError(
                f"{self.aspect:g} gives {features:.3g} features for {self._items:,} items. A table "
                f"needs at least one feature, and at most {MAX_ENTRIES:,} entries.",
                key="aspect",
            )
        return round(features)


@dataclass(frozen=True, kw_only=True)
class VariableSize(VariableFeatures):
    """A model that can also make different numbers of items. Settled, it has `n_items`."""

    n_items: int | None = key(
        None, "Number of items. Where other keys fix it, it may be left out.", ge=2
    )

    @property
    def _items(self) -> int:
        assert self.n_items is not None, "the model is not settled"
        return self.n_items

    def settle(self, folder: Path) -> Self:
        if self.n_items is not None:
            check_items(self.n_items, key="n_items")
        return super(VariableSize, self._settle_items()).settle(folder)

    def _settle_items(self) -> Self:
        """The model with `n_items`, and the keys tied to it, filled in."""
        return self if self.n_items else replace(self, n_items=8)


class Analytic(Model):
    """A model that knows its centred table's expected modes, from which those of Σyx follow."""

    _outline = Table(np.empty((0, 0)))

    @property
    @abstractmethod
    def _squares(self) -> Array:
        """The centred, unscaled table's expected s², in the model's own order."""

    @abstractmethod
    def _vectors(self, indices: Array) -> Array:
        """The unit analyzers at these places in that order, (item, index)."""

    @property
    def _energy(self) -> float:
        """That table's expected ‖O‖²."""
        return float(self._squares.sum())

    @property
    def _closed_form(self) -> bool:
        """Whether `_squares` and `_vectors` hold. If not, a table is decomposed."""
        blurred = self.holdout and self.input_correlation  # inputs are made without the held-out
        return not (self.weighted or self.autoassociate or blurred)

    @property
    def planned_from_a_table(self) -> bool:
        return not self._closed_form

    @cached_property
    def _order(self) -> Array:
        """The places of the non-null modes, strongest first."""
        rank = min(int(np.count_nonzero(self._squares)), self._max_rank)
        return np.argsort(-self._squares, kind="stable")[:rank]

    def spectrum(self) -> Array:
        if not self._closed_form:
            return super().spectrum()
        return self._as_trained(self._squares[self._order])

    def spectrum_theory(self) -> Array:
        return self.spectrum() if self._closed_form else super().spectrum_theory()

    def input_spectrum(self) -> tuple[Array, float]:
        if not self._closed_form:
            return super().input_spectrum()
        gains = self._gains(self._squares[self._order])
        return gains, float(gains[0])

    def analyzers(self) -> Array:
        return self._vectors(self._order) if self._closed_form else super().analyzers()

    def _gains(self, squares: Array) -> Array:
        return input_gains(squares, self._energy / self.shape[0], self.input_correlation)

    def _as_trained(self, squares: Array) -> Array:
        """Singular values of Σyx = OᵀΣx^½. Σx shares the analyzers, so each grows by √gain."""
        return np.asarray(np.sqrt(squares * self._gains(squares)) / self._divisor(self.shape))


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
