"""The base classes of data models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.groups import Groups, members
from semdyn.data.limits import MAX_ENTRIES, check_dense, check_memory
from semdyn.data.modes import ExpectedModes, measure_modes
from semdyn.data.preprocessing import (
    choose_test_items,
    correlated_inputs,
    count_held_out,
    count_training_items,
    find_items,
    frequencies_by_position,
    hold_out,
    set_aside,
    standardise,
    untest_trained,
)
from semdyn.data.reading.names import quoted
from semdyn.data.reading.options import SideFile
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed
from semdyn.keys import key
from semdyn.seeding import Stream, generator

# The attachment's entries for what was read from `frequency_from` and `groups_from`.
_FREQUENCIES, _GROUPS = "item_frequencies", "item_groups"


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A source of tables, such as a tree or a file. Its arguments are its sweep keys.

    Call `settle` first: all other members assume a settled model.

    A subclass declares its keys as fields made with `key`, and defines `draw`, `shape` and
    `sampled`. Unless it overrides them, `spectrum` and `analyzers` decompose the table of seed 0.

    Attributes:
        name: The value of `data.model` that selects this model.
        version: Part of a point's id. Raise it when the same keys and seed draw another table.
        shape: The numbers of items and features.
        sampled: Whether the drawn table depends on the seed.

    Methods:
        settle(folder): Check the keys, read any files, and return the model in canonical form.
        table(seed): Return the table that a run trains on.
        draw(rng): Draw a table, before centring, scaling and holding out.
        spectrum(): Return the expected singular values.
        spectrum_theory(): Return the same, with NaN where there is no closed form.
        analyzers(): Return the expected object analyzers.

    Example:
        >>> from semdyn.data import MODELS
        >>> model = MODELS["tree"](branching="2x3", n_features=50).settle(Path())
        >>> model.table(seed=0).values.shape, len(model.spectrum())
        ((6, 50), 6)
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    _derived_keys: ClassVar[tuple[str, ...]] = ()  # filled in by `settle`, reported by `derived`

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
    test_items: float | tuple[str, ...] = key(
        (),
        "Items that are left out of training whole, and tested instead: a list of names, groups, "
        "positions or ranges, or a random share such as 0.2. A list of shares is an axis.",
        ge=0,
        lt=1,
    )
    blocks: tuple[str, ...] | None = key(
        None,
        "Groups, or ranges of positions, that are shown in turn, round and round. An item in none "
        "of them is not shown.",
    )
    block_epochs: int = key(1, "The epochs for which each of `blocks` is shown.", ge=1)
    # Arrays that `settle` read from files. They are hashed into the id and stored with the plan.
    attachment: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)

    # Settling

    def settle(self, folder: Path) -> Self:
        """Check the keys against each other, read any files, and return the canonical model.

        Two ways to describe the same table, such as `aspect` and `n_features`, settle to equal
        keys, and so to the same id. Files are read into `attachment`, and the keys that said how
        to read them return to their defaults. `frequency` is rewritten by item position. A job
        rebuilds the result as `cls(**given(model), attachment=model.attachment)`.

        Args:
            folder: The folder at which relative paths start.

        Returns:
            The settled model.

        Raises:
            InputError: The keys contradict each other, or a file cannot be read.
        """
        self.check_size()
        self._check_inputs()
        settled = self
        if self.frequency_from or self.groups_from:
            settled = self._read_item_files(folder)
        if self.frequency is not None:
            groups = members(settled.groups or ())
            positions: Any = frequencies_by_position(self.frequency, self._item_names, groups)
            settled = replace(settled, frequency=positions if positions else None)
        if self.zipf and _FREQUENCIES in settled.attachment:
            raise InputError(keyed("give either `zipf` or `frequency_from`, not both."), key="zipf")
        settled = settled._settle_item_lists()
        settled._check_items()
        return settled

    def _settle_item_lists(self) -> Self:
        """Give `test_items` and `blocks` one spelling."""
        if self.blocks is None and self.block_epochs != 1:
            raise InputError(
                keyed("it needs `blocks`. Add them, or remove it."), key="block_epochs"
            )
        settled = self
        if self.blocks == ():  # as a phase says that its items are interleaved again
            settled = replace(settled, blocks=None, block_epochs=1)
        if self.test_items != () and not self.tests_a_share:
            labels = () if isinstance(self.test_items, float | int) else self.test_items
            settled = replace(settled, test_items=tuple(sorted(set(labels))))
        return settled

    def _check_items(self) -> None:
        """Refuse keys that name no item of the table, or leave nothing to train on."""
        template, (items, features) = self._template, self.shape
        frequencies = self._frequencies(template.frequencies, items)
        if frequencies is not None and not frequencies.any():
            culprit = "frequency" if self.frequency else "frequency_from"
            raise InputError("every item has frequency 0. Give one of them more.", key=culprit)
        if not (self.holdout or self.test_items or self.blocks):
            return
        tested = self._choose_test_items(template, items, seed=0)
        training = np.ones(items, dtype=bool) if tested is None else ~tested
        shown = training if frequencies is None else training & (frequencies > 0)
        if not shown.any():
            raise InputError("no item is left to train on. Test fewer.", key="test_items")
        if self.blocks:
            for label, block in zip(self.blocks, self._blocks(template, items), strict=True):
                if not (block & shown).any():
                    fault = f"{quoted(label)} has only test items, or items of frequency 0."
                    raise InputError(f"{fault} Leave it out.", key="blocks")
        if self.holdout:
            count, observed = int(training.sum()), template.observed
            entries = count * features if observed is None else int(observed[training].sum())
            count_held_out(self.holdout, entries, count)

    def _check_inputs(self) -> None:
        """Refuse keys that would set the input patterns in two ways."""
        if self._template.inputs is not None:
            cause = "this table brings its own inputs."
            if self.input_correlation:
                raise InputError(f"{cause} Leave input_correlation at 0.", key="input_correlation")
            if self.autoassociate:
                raise InputError(f"{cause} Remove autoassociate.", key="autoassociate")
        if self.autoassociate and self.input_correlation:
            message = keyed("it and `input_correlation` both set the inputs. Keep one.")
            raise InputError(message, key="autoassociate")

    def _read_item_files(self, folder: Path) -> Self:
        from semdyn.data.reading.item_files import read_frequencies, read_groups

        attachment, names = dict(self.attachment), self._item_names
        if self.frequency_from:
            attachment[_FREQUENCIES] = read_frequencies(self.frequency_from, folder, names)
        if self.groups_from:
            attachment[_GROUPS] = read_groups(self.groups_from, folder, names)
        return replace(self, frequency_from=None, groups_from=None, attachment=attachment)

    def check_size(self) -> None:
        """Refuse a table that is over the size limit, without allocating it."""
        items, features = self.shape
        if items * features > MAX_ENTRIES:
            raise InputError(
                f"a table of {items:,} items × {features:,} features is over the limit of "
                f"{MAX_ENTRIES:,} entries. Use fewer items or features.",
                key="n_features" if features > items else "n_items",
            )
        if self.input_correlation:
            check_dense(items, key="input_correlation")

    # Drawing tables

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of items and features."""

    @property
    @abstractmethod
    def sampled(self) -> bool:
        """Whether the drawn table depends on the seed."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Table:
        """Draw a table, before centring, scaling and holding out. Nothing writes to its arrays."""

    def table(self, seed: int) -> Table:
        """Return the table that a run trains on.

        Args:
            seed: The run's seed, or the sweep's `data_seed`.

        Returns:
            The drawn table, centred and scaled, with its inputs, frequencies, groups, test items
            and held-out entries.
        """
        return table_of(self, seed, generator(seed, Stream.TABLE))

    def _preprocess(self, drawn: Table, seed: int) -> Table:
        # The split comes first, so that training sees no mean and no input made from what it tests.
        table, (items, features) = self._split(drawn, seed), drawn.values.shape
        divisor = self._divisor((count_training_items(table), features))
        table = standardise(table, self.center, divisor)
        inputs = table.inputs
        if self.autoassociate or self.input_correlation:
            inputs = replace(table, test_items=None).training_values  # test items need inputs too
            if self.input_correlation:
                inputs = correlated_inputs(inputs, self.input_correlation, table.test_items)
        frequencies = self._frequencies(table.frequencies, items)
        blocks = self._blocks(table, items) if self.blocks else None
        if table.test_items is not None or blocks is not None:
            frequencies = np.ones(items) if frequencies is None else frequencies
            if table.test_items is not None:
                frequencies = frequencies * ~table.test_items
            if blocks is not None:
                frequencies = frequencies * blocks.any(axis=0)
                table = replace(table, block_epochs=self.block_epochs)
        groups = self._groups(table)
        return replace(table, inputs=inputs, frequencies=frequencies, groups=groups, blocks=blocks)

    def _split(self, drawn: Table, seed: int) -> Table:
        """Set the test items aside, and hold out entries of the others."""
        table, chosen = drawn, self._choose_test_items(drawn, len(drawn.values), seed)
        if chosen is not None:
            table = set_aside(table, chosen)
        if self.test_items:
            table = untest_trained(table)
        if self.holdout:
            table = hold_out(table, self.holdout, generator(seed, Stream.HOLDOUT))
        return table

    def _choose_test_items(self, drawn: Table, n_items: int, seed: int) -> Array | None:
        """Return a mask of a drawn table's own test items and those of the key, or None."""
        if not self.test_items:
            return drawn.test_items
        chosen = np.zeros(n_items, bool) if drawn.test_items is None else drawn.test_items.copy()
        if isinstance(self.test_items, float | int):
            rng = generator(seed, Stream.TEST_ITEMS)
            chosen[choose_test_items(self.test_items, np.flatnonzero(~chosen), rng)] = True
        else:
            chosen[np.concatenate(self._find("test_items", drawn, n_items))] = True
        return chosen

    def _blocks(self, drawn: Table, n_items: int) -> Array:
        found = self._find("blocks", drawn, n_items)
        return np.array([np.isin(np.arange(n_items), items) for items in found])

    def _find(self, name: str, drawn: Table, n_items: int) -> list[Array]:
        """Look up a key's labels in each table anew, since a user's groups may vary by seed."""
        names, groups = drawn.item_names or ("",) * n_items, members(self._groups(drawn) or ())
        return find_items(getattr(self, name), names, groups, key=name)

    def _divisor(self, shape: tuple[int, ...]) -> float:
        return float({"none": 1, "per_item": shape[0], "per_feature": shape[1] ** 0.5}[self.scale])

    def _frequencies(self, drawn: Array | None, n_items: int) -> Array | None:
        """Multiply a drawn table's frequencies by those of the keys. Return None if all are 1."""
        if drawn is None and not (self.frequency or self.zipf or _FREQUENCIES in self.attachment):
            return None
        product = np.arange(1.0, n_items + 1) ** -self.zipf * self.attachment.get(_FREQUENCIES, 1)
        if self.frequency:
            for position, factor in self.frequency.items():
                product[int(position) - 1] *= factor
        if drawn is not None:
            product *= drawn
        return None if (product == 1).all() else product

    def _groups(self, drawn: Table) -> Groups | None:
        """Return the groups of `groups_from`, or else those of the drawn table."""
        return self._groups_from_file if self._groups_from_file else drawn.groups

    @cached_property
    def _groups_from_file(self) -> Groups | None:
        labels = self.attachment.get(_GROUPS)
        return None if labels is None else tuple(map(tuple, labels.tolist()))

    # Expected modes

    def spectrum(self) -> Array:
        """Return the expected singular values of Σyx, largest first, without null modes.

        The result's length is the rank. The planner calls this at every point, so keep it cheap.
        """
        return self._modes.spectrum

    def spectrum_theory(self) -> Array:
        """Return `spectrum`, with NaN where it is only an estimate for planning."""
        known = self.spectrum().copy()
        exact = 0 if self.seeded or self.masked else self._modes.analyzers.shape[1]
        known[exact:] = np.nan
        return known

    def input_spectrum(self) -> tuple[Array, float]:
        """Return the expected vᵀΣx v of each mode, and the largest eigenvalue of Σx."""
        return self._modes.gains, self._modes.largest_gain

    def analyzers(self) -> Array:
        """Return the expected object analyzers, (item, mode), of the modes that have them."""
        return self._modes.analyzers

    @cached_property
    def _modes(self) -> ExpectedModes:
        return measure_modes(self._planning_table, max_rank=self._max_rank)

    @property
    def _planning_table(self) -> Table:
        return self.table(0)

    @property
    def _max_rank(self) -> int:
        """The highest rank that the table can have. Centring removes one dimension."""
        items, features = self.shape
        if self.center == "features":
            items -= 1
        if self.center == "items":
            features -= 1
        return min(items, features)

    # What the planner needs to know about the tables without drawing each one. None is public.

    @cached_property
    def _template(self) -> Table:
        """A table with the same names and optional parts as every drawn one.

        Only those are read from it, so a subclass may give a template with empty arrays.
        """
        return self.draw(generator(0, Stream.TABLE))

    @property
    def planned_from_a_table(self) -> bool:
        """Whether `spectrum` decomposes a table. If not, only the jobs need memory for one."""
        return True

    def check_fits_in_memory(self) -> None:
        """Refuse to draw and decompose a table that does not fit in this machine's memory."""
        # The counts are the copies of the table that were measured at the peak.
        if self.masked:
            copies = 7
        elif self.has_frequencies or self.n_inputs or not self._template.values.size:
            copies = 4
        elif self.center != "none" or self.scale != "none":
            copies = 2
        else:
            copies = 0
        items, features = self.shape
        cause = f"a table of {items:,} items × {features:,} features must be decomposed here"
        check_memory(8 * copies * items * features, cause, "Use a smaller one.", key=None)

    @property
    def n_inputs(self) -> int | None:
        """The length of an input pattern, or None if inputs are one-hot."""
        items, features = self.shape
        if self.autoassociate:
            return features
        if self.input_correlation:
            return items
        inputs = self._template.inputs
        return None if inputs is None else int(inputs.shape[1])

    @property
    def n_context(self) -> int:
        """The number of inputs that enter at the second hidden layer."""
        context = self._template.context
        return 0 if context is None else int(context.shape[1])

    @property
    def seeded(self) -> bool:
        """Whether the table, or the choice of what is tested, depends on the seed."""
        return self.sampled or bool(self.holdout) or self.tests_a_share

    @property
    def tests_a_share(self) -> bool:
        """Whether each seed draws its own test items."""
        return isinstance(self.test_items, float | int) and self.test_items > 0

    @property
    def has_test_items(self) -> bool:
        return bool(self.test_items) or self._template.test_items is not None

    @cached_property
    def has_frequencies(self) -> bool:
        """Whether the tables have `frequencies`, as all with test items or blocks do."""
        if self.has_test_items or self.blocks:
            return True
        return self._frequencies(self._template.frequencies, self.shape[0]) is not None

    @property
    def has_entry_weights(self) -> bool:
        return self._template.entry_weights is not None

    @property
    def masked(self) -> bool:
        """Whether the tables have entries that are left out of the loss."""
        return bool(self.holdout) or self._template.observed is not None

    @property
    def tested(self) -> bool:
        """Whether the tables have `test_values`."""
        return bool(self.holdout) or self.has_test_items or self._template.test_values is not None

    @cached_property
    def groups(self) -> Groups | None:
        return self._groups(self._template)

    @property
    def group_levels(self) -> int:
        """The number of levels of groups, not counting the root and the single items."""
        return len(self.groups or ())

    @cached_property
    def group_names(self) -> tuple[str, ...]:
        """The names of the groups of all levels, in the order of `Table.group_members`."""
        return tuple(members(self.groups or ()))

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the items and of the features. Either may be empty."""
        return self._template.item_names or (), self._template.feature_names or ()

    @property
    def _item_names(self) -> tuple[str, ...]:
        """One name for each item, which is blank if the items have no names."""
        return self._template.item_names or ("",) * self.shape[0]

    def derived(self) -> dict[str, Any]:
        """Return the scalar keys that follow from the others, for the summary's coordinates."""
        own = {name: getattr(self, name) for name in self._derived_keys}
        return {"n_items": self.shape[0], "n_features": self.shape[1]} | own


def table_of(model: Model, seed: int, rng: np.random.Generator) -> Table:
    """Return `model.table(seed)`, for a caller that already has the seed's table generator."""
    return model._preprocess(model.draw(rng), seed)


class Layered(Model):
    """A model whose modes come in levels, each with one singular value. Level 0 is the root.

    Methods:
        level_analyzers(): Return an orthonormal basis for each level.
        level_spectrum(): Return each level's expected singular value.

    Example:
        >>> from semdyn.data import MODELS
        >>> [basis.shape for basis in MODELS["four_items"]().level_analyzers()]
        [(4, 1), (4, 1), (4, 2)]
    """

    @abstractmethod
    def level_analyzers(self) -> list[Array]:
        """Return an orthonormal basis, (item, multiplicity), for each level.

        Together the bases span all items.
        """

    @abstractmethod
    def level_spectrum(self) -> Array:
        """Return each level's expected singular value of Σyx.

        It is 0 where centring removes the level, and NaN where it is unknown.
        """
