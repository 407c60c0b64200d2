"""What every data model offers to the planner, the engine and the measures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from semdyn.arrays import Array, Stream, generator
from semdyn.data.limits import MAX_ENTRIES, check_dense
from semdyn.data.modes import ExpectedModes, measure_modes
from semdyn.data.preprocessing import centred, correlated_inputs
from semdyn.data.table import Table
from semdyn.errors import InputError
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A source of tables. Its arguments are its sweep keys, by keyword.

    A subclass declares its keys as fields made with `key`, and gives `draw`, `shape` and `sampled`.
    Unless it knows better, its spectrum and analyzers are those of seed 0's table.

    Example:
        >>> from semdyn.data import MODELS
        >>> model = MODELS["tree"](branching="2x3", n_features=50).settle(Path())
        >>> model.table(seed=0).values.shape, len(model.spectrum())
        ((6, 50), 6)
    """

    name: ClassVar[str]
    # Raise it when the same keys and seed would draw another table: it is part of a point's id.
    version: ClassVar[int] = 1
    _implied: ClassVar[tuple[str, ...]] = ()  # further keys that `settle` fills in

    center: Literal["none", "features", "items", "grand"] = key(
        "none", "Subtract each feature's mean, each item's mean, or the mean of the whole table."
    )
    scale: Literal["none", "per_item", "per_feature"] = key(
        "none", "Divide the table by the number of items, or by the root of the number of features."
    )
    input_correlation: float = key(
        0.0,
        "Make items' inputs overlap as their features do: Σx = (1 − ρ)I + ρK, with K the items' "
        "similarity scaled to a mean diagonal of 1. At 0, inputs are one-hot.",
        ge=0,
        lt=1,
    )
    # What `settle` read from files. It is hashed into the point's id and frozen with the plan.
    attachment: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)

    def settle(self, folder: Path) -> Self:
        """Check the keys against each other and return the model in its canonical form.

        All other methods assume that form, which `cls(**given(model), attachment=model.attachment)`
        rebuilds. Raises `InputError`.

        Args:
            folder: Where relative paths start.

        Returns:
            A model in which spellings of one table (`aspect` or `n_features`) are equal keys. Files
            are read into `attachment`, and the keys that said how return to their defaults.
        """
        self.check_size()
        return self

    def check_size(self) -> None:
        """Refuse a table too large to hold, without allocating it."""
        items, features = self.shape
        if items * features > MAX_ENTRIES:
            raise InputError(
                f"a table of {items:,} items × {features:,} features is over the limit of "
                f"{MAX_ENTRIES:,} entries. Use fewer items or features.",
                key="n_features" if features > items else "n_items",
            )
        if self.input_correlation:
            check_dense(items, key="input_correlation")

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The table's numbers of items and features."""

    @property
    def n_inputs(self) -> int | None:
        """The length of an input vector, or None where inputs are one-hot."""
        return self.shape[0] if self.input_correlation else self._drawn_inputs

    @property
    @abstractmethod
    def sampled(self) -> bool:
        """Whether the table depends on the seed."""

    def derived(self) -> dict[str, Any]:
        """Scalar keys that follow from the others, for the summary's coordinates."""
        implied = {name: getattr(self, name) for name in self._implied}
        return {"n_items": self.shape[0], "n_features": self.shape[1]} | implied

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Table:
        """The table before centring and scaling. Its arrays are never written to."""

    def table(self, seed: int) -> Table:
        """The table as it is trained on.

        Args:
            seed: The run's seed, or the sweep's `data_seed`.

        Returns:
            The table, centred, scaled, and with inputs if they are not one-hot.
        """
        drawn = self.draw(generator(seed, Stream.TABLE))
        values = centred(np.asarray(drawn.values, dtype=np.float64), self.center)
        if self.scale != "none":
            values = values / self._divisor(values.shape)
        if not self.input_correlation:
            return drawn if values is drawn.values else replace(drawn, values=values)
        if drawn.inputs is not None:
            raise InputError(
                "this table brings its own inputs. Leave input_correlation at 0.",
                key="input_correlation",
            )
        inputs = correlated_inputs(values, self.input_correlation)
        return replace(drawn, values=values, inputs=inputs)

    def spectrum(self) -> Array:
        """Singular values of Σyx that the keys predict, largest first, null modes left out.

        Its length is the rank. The planner asks for it at every point, so it is cheap.
        """
        return self._modes.spectrum

    def spectrum_theory(self) -> Array:
        """`spectrum` with NaN where it is a planning estimate and no closed form."""
        known = self.spectrum().copy()
        known[0 if self.sampled else self._modes.analyzers.shape[1] :] = np.nan
        return known

    def input_spectrum(self) -> tuple[Array, float]:
        """Expected vᵀΣx v for each mode of `spectrum`, and the largest eigenvalue of Σx."""
        return self._modes.gains, self._modes.largest_gain

    def analyzers(self) -> Array:
        """Expected object analyzers, (item, mode), for the leading modes that have them."""
        return self._modes.analyzers

    def _divisor(self, shape: tuple[int, ...]) -> float:
        return float({"none": 1, "per_item": shape[0], "per_feature": shape[1] ** 0.5}[self.scale])

    @property
    def _example(self) -> Table:
        """A table to plan with."""
        return self.table(0)

    @cached_property
    def _drawn_inputs(self) -> int | None:
        inputs = self._example.inputs
        return None if inputs is None else inputs.shape[1]

    @cached_property
    def _modes(self) -> ExpectedModes:
        return measure_modes(self._example, max_rank=self._max_rank)

    @property
    def _max_rank(self) -> int:
        items, features = self.shape
        return min(items - (self.center == "features"), features - (self.center == "items"))


class Layered(Model):
    """A model whose modes come in levels, each with one singular value. Level 0 is the root.

    Example:
        >>> from semdyn.data import MODELS
        >>> [basis.shape for basis in MODELS["four_items"]().level_analyzers()]
        [(4, 1), (4, 1), (4, 2)]
    """

    @abstractmethod
    def level_analyzers(self) -> list[Array]:
        """An orthonormal basis, (item, multiplicity), for each level. Together they span all."""

    @abstractmethod
    def level_spectrum(self) -> Array:
        """Each level's expected singular value of Σyx; 0 where centring removes the level."""
