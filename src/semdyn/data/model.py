"""What every data model offers to the planner, the engine and the measures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from semdyn.arrays import Array, Stream, generator
from semdyn.data.frequencies import by_position
from semdyn.data.groups import Groups, members
from semdyn.data.limits import MAX_ENTRIES, check_dense, check_memory
from semdyn.data.modes import ExpectedModes, measure_modes
from semdyn.data.preprocessing import correlated_inputs, count_held_out, held_out, standardised
from semdyn.data.reading.side_file import SideFile
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed
from semdyn.keys import key

# In the attachment: what `frequency_from` and `groups_from` held for the table's items.
_FREQUENCIES, _GROUPS = "item_frequencies", "item_groups"
_OWN_INPUTS = "this table brings its own inputs. "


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
    autoassociate: bool = key(False, "Whether an item's input is its own row of the table.")
    frequency: dict[str, float] | None = key(
        None,
        "How much each item counts in the loss, or with `sgd` how often an epoch shows it: by its "
        "name, its position or a group, as "
        "`{robin: 3, plants: 0}`. The rest are 1. It multiplies `zipf` or `frequency_from`.",
        ge=0,
    )
    zipf: float = key(0.0, "The i-th item has the frequency 1/i to this power.", ge=0)
    frequency_from: str | SideFile | None = key(
        None,
        "A file of item names and frequencies: its path, or a mapping with the keys of a table's "
        "file, as `{path: subtlex.txt, item_column: Word, value_column: FREQcount}`.",
    )
    groups_from: str | SideFile | None = key(
        None,
        "A file of item names and their labels at each level, broad to fine: its path, or a "
        "mapping, as `{path: kinds.csv, group_columns: [domain, kind]}`.",
    )
    holdout: float = key(
        0.0, "The share of entries that are left out of the loss, and tested instead.", ge=0, lt=1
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
            `frequency` is by position.
        """
        self.check_size()
        self._check_inputs()
        if self.holdout:
            observed, (items, features) = self._outline.observed, self.shape
            entries = items * features if observed is None else int(observed.sum())
            count_held_out(self.holdout, entries, items)
        settled = self._with_item_files(folder) if self.frequency_from or self.groups_from else self
        if self.frequency is not None:
            positions: Any = by_position(self.frequency, self._names, members(settled.groups or ()))
            settled = replace(settled, frequency=positions or None)
        if self.zipf and _FREQUENCIES in settled.attachment:
            raise InputError(keyed("give either `zipf` or `frequency_from`, not both."), key="zipf")
        frequencies = settled._frequencies(self._outline.frequencies, self.shape[0])
        if frequencies is not None and not frequencies.any():
            fault = "frequency" if self.frequency else "frequency_from"
            raise InputError("every item has frequency 0. Give one of them more.", key=fault)
        return settled

    def _check_inputs(self) -> None:
        if self._outline.inputs is not None and self.input_correlation:
            raise InputError(_OWN_INPUTS + "Leave input_correlation at 0.", key="input_correlation")
        if self.autoassociate and self._outline.inputs is not None:
            raise InputError(_OWN_INPUTS + "Remove autoassociate.", key="autoassociate")
        if self.autoassociate and self.input_correlation:
            message = keyed("it and `input_correlation` both set the inputs. Keep one.")
            raise InputError(message, key="autoassociate")

    def _with_item_files(self, folder: Path) -> Self:
        from semdyn.data.reading.item_files import read_frequencies, read_groups

        attachment = dict(self.attachment)
        if self.frequency_from:
            attachment[_FREQUENCIES] = read_frequencies(self.frequency_from, folder, self._names)
        if self.groups_from:
            attachment[_GROUPS] = read_groups(self.groups_from, folder, self._names)
        return replace(self, frequency_from=None, groups_from=None, attachment=attachment)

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
    def planned_from_a_table(self) -> bool:
        """Whether `spectrum` needs a table. If not, only the jobs need the memory for one."""
        return True

    def check_room(self) -> None:
        """Refuse to draw and decompose a table that this machine's memory cannot hold."""
        items, features = self.shape
        copies = 0 if self.center == self.scale == "none" else 2  # at the peak, as measured
        if self.masked:
            copies = 7
        elif self.weighted or self.n_inputs or not self._outline.values.size:
            copies = 4
        what = f"a table of {items:,} items × {features:,} features must be decomposed here"
        check_memory(8 * copies * items * features, what, "Use a smaller one.", key=None)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The table's numbers of items and features."""

    @property
    def n_inputs(self) -> int | None:
        """The length of an input vector, or None where inputs are one-hot."""
        if self.autoassociate or self.input_correlation:
            return self.shape[1 if self.autoassociate else 0]
        return None if self._outline.inputs is None else int(self._outline.inputs.shape[1])

    @property
    def n_context(self) -> int:
        """The number of inputs that enter at the second hidden layer."""
        return 0 if self._outline.context is None else int(self._outline.context.shape[1])

    @property
    @abstractmethod
    def sampled(self) -> bool:
        """Whether the table depends on the seed."""

    @property
    def seeded(self) -> bool:
        """Whether the table, or the choice of its held-out entries, depends on the seed."""
        return self.sampled or bool(self.holdout)

    @cached_property
    def weighted(self) -> bool:
        """Whether its tables have `frequencies`."""
        return self._frequencies(self._outline.frequencies, self.shape[0]) is not None

    @property
    def masked(self) -> bool:
        """Whether its tables have `observed`."""
        return bool(self.holdout) or self._outline.observed is not None

    @property
    def tested(self) -> bool:
        """Whether its tables have `test_values`."""
        return bool(self.holdout) or self._outline.test_values is not None

    @cached_property
    def groups(self) -> Groups | None:
        """Its tables' `groups`."""
        return self._groups_read or self._outline.groups

    @property
    def group_levels(self) -> int:
        """The number of levels of groups, not counting the root and the single items."""
        return len(self.groups or ())

    @cached_property
    def group_names(self) -> tuple[str, ...]:
        """The names of the groups of all levels, in the order of `Table.group_members`."""
        return tuple(members(self.groups or ()))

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
            The table, centred and scaled, with all that the shared keys add to it.
        """
        return table_of(self, seed, generator(seed, Stream.TABLE))

    def _prepared(self, drawn: Table, seed: int) -> Table:
        table = self._split(drawn, seed) if self.holdout else drawn
        table = standardised(table, self.center, self._divisor(drawn.values.shape))
        inputs = table.inputs
        if self.autoassociate:
            inputs = table.training_values
        elif self.input_correlation:
            inputs = correlated_inputs(table.training_values, self.input_correlation)
        frequencies = self._frequencies(table.frequencies, len(table.values))
        groups = self._groups_read or table.groups
        return replace(table, inputs=inputs, frequencies=frequencies, groups=groups)

    def _split(self, drawn: Table, seed: int) -> Table:
        """The table with its entries held out. That comes before all that is computed from it."""
        return held_out(drawn, self.holdout, generator(seed, Stream.HOLDOUT))

    def _frequencies(self, own: Array | None, n_items: int) -> Array | None:
        """The product of a drawn table's frequencies and those of the keys; None if all are 1."""
        if own is None and not (self.frequency or self.zipf or _FREQUENCIES in self.attachment):
            return None
        product = np.arange(1.0, n_items + 1) ** -self.zipf * self.attachment.get(_FREQUENCIES, 1)
        for position, factor in (self.frequency or {}).items():
            product[int(position) - 1] *= factor
        product *= 1 if own is None else own
        return None if (product == 1).all() else product

    def spectrum(self) -> Array:
        """Singular values of Σyx that the keys predict, largest first, null modes left out.

        Its length is the rank. The planner asks for it at every point, so it is cheap.
        """
        return self._modes.spectrum

    def spectrum_theory(self) -> Array:
        """`spectrum` with NaN where it is a planning estimate and no closed form."""
        known = self.spectrum().copy()
        known[0 if self.sampled or self.masked else self._modes.analyzers.shape[1] :] = np.nan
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
    def _outline(self) -> Table:
        """A table with the names and the optional parts of those drawn. Its values may be empty."""
        return self.draw(generator(0, Stream.TABLE))

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of its tables' items and of their features. Either may be empty."""
        return self._outline.item_names or (), self._outline.feature_names or ()

    @property
    def _names(self) -> tuple[str, ...]:
        return self._outline.item_names or ("",) * self.shape[0]

    @cached_property
    def _groups_read(self) -> Groups | None:
        labels = self.attachment.get(_GROUPS)
        return None if labels is None else tuple(map(tuple, labels.tolist()))

    @cached_property
    def _modes(self) -> ExpectedModes:
        return measure_modes(self._example, max_rank=self._max_rank)

    @property
    def _max_rank(self) -> int:
        items, features = self.shape
        return min(items - (self.center == "features"), features - (self.center == "items"))


def table_of(model: Model, seed: int, rng: np.random.Generator) -> Table:
    """`model.table(seed)`, for a caller that has made the seed's generator."""
    return model._prepared(model.draw(rng), seed)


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
        """Each level's expected singular value of Σyx; 0 if centring removes it, NaN if unknown."""
