"""What every data model offers to the planner, the engine and the measures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from semdyn.arrays import Array
from semdyn.data.table import Table
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A source of tables. A subclass declares its sweep keys as fields made with `key`."""

    name: ClassVar[str]
    # Raise it when the same keys and seed would draw another table: it is part of a point's id.
    version: ClassVar[int] = 1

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

        Spellings of one model (`aspect` or `n_features`) settle to equal keys. Files, named
        relative to `folder`, are read into `attachment`, and the keys that said how to read them
        return to their defaults. All other methods may assume a settled model, which
        `cls(**given(model), attachment=model.attachment)` rebuilds. Raises `InputError`.
        """
        return self

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The table's numbers of items and features."""

    @property
    def n_inputs(self) -> int | None:
        """The length of an input vector, or None where inputs are one-hot."""
        return self.shape[0] if self.input_correlation else None

    @property
    @abstractmethod
    def sampled(self) -> bool:
        """Whether the table depends on the seed."""

    def derived(self) -> dict[str, Any]:
        """Scalar keys that follow from the others, for the summary's coordinates."""
        return {"n_items": self.shape[0], "n_features": self.shape[1]}

    @abstractmethod
    def table(self, seed: int) -> Table:
        """The table as it is trained on: centred, scaled, and with inputs if not one-hot."""

    @abstractmethod
    def spectrum(self) -> Array:
        """Singular values of Σyx that the keys predict, largest first, null modes left out.

        Its length is the rank. The planner asks for it at every point, so it is cheap.
        """

    def spectrum_theory(self) -> Array:
        """`spectrum` with NaN where it is a planning estimate and no closed form."""
        return self.spectrum()

    def input_spectrum(self) -> tuple[Array, float]:
        """Expected vᵀΣx v for each mode of `spectrum`, and the largest eigenvalue of Σx."""
        raise NotImplementedError

    @abstractmethod
    def analyzers(self) -> Array:
        """Expected object analyzers, (item, mode), for the leading modes that have them."""
