"""Base classes of the models that generate their tables.

`VariableFeatures` and `VariableSize` add the keys that set a table's size. `Analytic` is for a
model whose spectrum follows from its keys, so that planning need not draw a table. `RandomField`
and `GraphField` are analytic models that draw each feature independently, with mean zero and a
known covariance over the items.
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
from semdyn.keys import key, rounded


def parse_sizes(text: str, *, key: str, example: str) -> tuple[int, ...]:
    """Parse a size such as `2x3x2`. `key` and `example` go into the error message."""
    parts = re.split(r"[xX×]", text)
    if not all(re.fullmatch(r"\s*[0-9]{1,18}\s*", part) for part in parts):
        raise InputError(f"cannot read {text!r}. Join whole numbers with x: {example}.", key=key)
    return tuple(int(part) for part in parts)


def format_sizes(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))


def by_number(vector: float | dict[int, float], *, key: str) -> list[float]:
    """Return the entries of a key that is one number, or a vector numbered from 1."""
    given = vector if isinstance(vector, dict) else {1: vector}
    entries = {int(number): value for number, value in given.items()}  # JSON's keys are text
    if not entries or sorted(entries) != list(range(1, len(entries) + 1)):
        fix = "Number them from 1, without gaps."
        raise InputError(f"it names the entries {sorted(entries)}. {fix}", key=key)
    return [rounded(entries[number]) for number in sorted(entries)]


def squarest_factors(n_items: int) -> tuple[int, int]:
    """Return the two factors of `n_items` that are closest to each other, smaller first."""
    rows = next(n for n in range(math.isqrt(n_items), 0, -1) if n_items % n == 0)
    return rows, n_items // rows


@dataclass(frozen=True, kw_only=True)
class VariableFeatures(Model):
    """A model that can make any number of features. `settle` turns `aspect` into `n_features`.

    Infinitely many features are represented by a square table with the same item similarities.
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
    def _item_count(self) -> int:
        """The number of items. It is valid once the keys that set it have been settled."""

    @property
    def shape(self) -> tuple[int, int]:
        items = self._item_count
        return items, self.n_features if isinstance(self.n_features, int) else items

    def derived(self) -> dict[str, Any]:
        derived = super().derived()
        if self.n_features == "inf":
            derived["n_features"] = math.inf
        return derived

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
            return 1000 if self.n_features is None else self.n_features
        if self.n_features is not None:
            raise InputError("give either aspect or n_features, not both.", key="aspect")
        features = self._item_count / self.aspect
        if not 0.5 < features <= MAX_ENTRIES / self._item_count:
            raise InputError(
                f"{self.aspect:g} gives {features:.3g} features for {self._item_count:,} items. "
                f"A table needs at least one feature, and at most {MAX_ENTRIES:,} entries.",
                key="aspect",
            )
        return round(features)


@dataclass(frozen=True, kw_only=True)
class VariableSize(VariableFeatures):
    """A model that can also make any number of items. `settle` fills in `n_items`."""

    n_items: int | None = key(
        None, "Number of items. Where other keys fix it, it may be left out.", ge=2
    )

    @property
    def _item_count(self) -> int:
        assert self.n_items is not None, "the model is not settled"
        return self.n_items

    def settle(self, folder: Path) -> Self:
        if self.n_items is not None:
            check_items(self.n_items, key="n_items")
        return super(VariableSize, self._settle_items()).settle(folder)

    def _settle_items(self) -> Self:
        """Return the model with `n_items`, and the keys that depend on it, filled in."""
        return self if self.n_items else replace(self, n_items=8)


class Analytic(Model):
    """A model that has a closed form for the expected modes of its centred table.

    A subclass lists its modes in whatever order is natural to it, such as by frequency or by level.
    This class sorts them, and applies `scale` and `input_correlation` to get the modes of Σyx.
    """

    _template = Table(np.empty((0, 0)))

    @property
    @abstractmethod
    def _squared_spectrum(self) -> Array:
        """The expected s² of the centred, unscaled table, in the model's natural order."""

    @abstractmethod
    def _analyzers_at(self, indices: Array) -> Array:
        """Return the unit analyzers, (item, index), of some modes of the natural order."""

    @property
    def _squared_norm(self) -> float:
        """The expected ‖O‖² of the centred, unscaled table."""
        return float(self._squared_spectrum.sum())

    @property
    def _has_closed_form(self) -> bool:
        """Whether the closed form holds for these keys. If not, a table is decomposed."""
        if self.holdout and self.input_correlation:
            return False  # the inputs are then made from an incomplete table
        return not (self.has_frequencies or self.autoassociate)

    @property
    def planned_from_a_table(self) -> bool:
        return not self._has_closed_form

    @cached_property
    def _mode_order(self) -> Array:
        """The indices of the non-null modes in the natural order, strongest first."""
        rank = min(int(np.count_nonzero(self._squared_spectrum)), self._max_rank)
        return np.argsort(-self._squared_spectrum, kind="stable")[:rank]

    def spectrum(self) -> Array:
        if not self._has_closed_form:
            return super().spectrum()
        return self._trained_spectrum(self._squared_spectrum[self._mode_order])

    def spectrum_theory(self) -> Array:
        return self.spectrum() if self._has_closed_form else super().spectrum_theory()

    def input_spectrum(self) -> tuple[Array, float]:
        if not self._has_closed_form:
            return super().input_spectrum()
        gains = self._gains(self._squared_spectrum[self._mode_order])
        return gains, float(gains[0])

    def analyzers(self) -> Array:
        return (
            self._analyzers_at(self._mode_order) if self._has_closed_form else super().analyzers()
        )

    def _gains(self, squares: Array) -> Array:
        return input_gains(squares, self._squared_norm / self.shape[0], self.input_correlation)

    def _trained_spectrum(self, squares: Array) -> Array:
        """Convert the table's s² to singular values of Σyx = OᵀΣx^½.

        Σx has the same analyzers as the table, so each value grows by the root of its gain.
        """
        return np.asarray(np.sqrt(squares * self._gains(squares)) / self._divisor(self.shape))


class RandomField(VariableFeatures, Analytic):
    """A model defined by the eigenvalues and eigenvectors of its features' covariance over items.

    The first eigenvector is constant. Features are Gaussian unless a subclass overrides `_sample`.
    """

    @abstractmethod
    def _variances(self) -> Array:
        """Return the covariance's eigenvalues, one per item, in the natural order."""

    @abstractmethod
    def _scale_modes(self, values: Array, factors: Array) -> Array:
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
        return Table(self._scale_modes(np.eye(self.shape[0]), np.sqrt(self._squared_spectrum)))

    def _sample(self, rng: np.random.Generator) -> Array:
        return self._scale_modes(rng.standard_normal(self.shape), np.sqrt(self._variances()))

    @cached_property
    def _squared_spectrum(self) -> Array:
        """The eigenvalues of the expected OOᵀ after centring."""
        features, variances = self.shape[1], self._variances()
        # Each mean that is subtracted takes away one feature's worth of variance.
        squares = variances * (features - 1 if self.center == "items" else features)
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
