"""The base class of all measures, their variables, and the look-up of items and features."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.engine.training.settings import Settings
from semdyn.errors import InputError, suggest
from semdyn.keys import key
from semdyn.measures.net import find_submodule
from semdyn.measures.run import Run
from semdyn.seeding import Stream, generator

if TYPE_CHECKING:
    import xarray as xr

Dims = tuple[str, ...]
Axis = Literal["item", "feature"]
POSITION = {"item": 0, "feature": 1}  # of each axis in a table's shape


@dataclass(frozen=True)
class Variable:
    """The declaration of one float64 result of each run.

    Args:
        dims: Its dimensions within a run. All but `snapshot` are positions from 1.
        long_name, units: Its attributes in a dataset. A name that begins with "position of" marks
            an identifier, which is never averaged over seeds.
        bulky: Whether it is too large for the summary.

    Attributes:
        in_summary: Whether the summary holds it.

    Example:
        >>> t_peak = Variable(("mode",), "time of the peak", "tau")
    """

    dims: Dims
    long_name: str
    units: str = "1"
    bulky: bool = False

    @property
    def in_summary(self) -> bool:
        """Whether the summary holds it. Time series and bulky variables go to the trajectories."""
        return not (self.bulky or "snapshot" in self.dims)


def with_theory(name: str, dims: Dims, what: str, units: str = "1") -> dict[str, Variable]:
    """Declare a variable and its twin, `<name>_theory`."""
    twin = Variable(dims, f"{what}, theory", units)
    return {name: Variable(dims, what, units), f"{name}_theory": twin}


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """The base of all measures, each of which turns a trained `Run` into named arrays.

    A subclass with options is a frozen dataclass whose fields are made with `key`.

    Attributes:
        name: The name by which `record.extra` asks for the measure.
        version: Raise it when the same run would be measured differently. Stored runs are then
            measured again.
        variables: The declaration of each result.
        occasional: Further results, which only some runs or `across_seeds` give. A summary lacks
            them until then, where it would have NaN for one of `variables`.
        any_network: Whether it reads only what every network has: `predictions`, and parameters.
            Without this it is taken only of dense networks.
        needs: Completes "it needs …" in the error for a measure that applies to no point.

    Methods:
        measure(run): Return the variables of one run.
        applies(model, settings): Return whether the measure has a meaning at a point.
        settle(model, settings, folder): Check the options while the sweep is planned.
        sizes(model, settings): Return the lengths of the measure's own dimensions.
        labels(run): Return the names along those dimensions.
        describe(name, value): Return the declaration of a result.
        across_seeds(summary): Return variables that compare the runs of a point.

    Example:
        >>> class Rank(Measure):
        ...     name = "rank"
        ...     variables = {"rank": Variable((), "rank of the predictions")}
        ...     def measure(self, run):
        ...         return {"rank": np.linalg.matrix_rank(run.predictions, tol=0.01)}
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    variables: ClassVar[Mapping[str, Variable]]
    occasional: ClassVar[Mapping[str, Variable]] = {}
    any_network: ClassVar[bool] = False
    instead: ClassVar[str] = "a measure of your own that takes network"  # in the error, if not
    needs: ClassVar[str] = "nothing"
    # Whether it reads the weights at every snapshot, and not only at the end.
    needs_states: ClassVar[bool] = False
    # Whether it reads all the modes that the network can hold, and not only the recorded ones.
    whole_table: ClassVar[bool] = False

    # What `settle` read from files. It is hashed into the point's id and frozen with the plan.
    attachment: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)

    @property
    def reads(self) -> str:
        """The weights that a run must keep to be measured later: `none`, `final` or `snapshots`."""
        return "snapshots" if self.needs_states else "final"

    def applies(self, model: Model, settings: Settings) -> bool:
        """Return whether the measure has a meaning at a point. Elsewhere its variables are NaN."""
        return True

    def misfit(self, settings: Settings) -> str | None:
        """Return why the measure cannot read a point's network, or None if it can."""
        if self.any_network or settings.network.dense:
            return None
        fault = f"it reads a stack of dense layers, which {settings.network.module} is not"
        return f"{fault}. For a module, use {self.instead}."

    def fits(self, model: Model, settings: Settings) -> bool:
        """Return whether the measure is taken at a point."""
        return self.applies(model, settings) and not self.misfit(settings)

    def variables_at(self, model: Model, settings: Settings) -> Mapping[str, Variable]:
        """Return `variables`, for a measure whose results depend on the point."""
        return self.variables

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        """Return the measure with its options checked against a point, or raise `InputError`."""
        return self

    def settles_for(self, model: Model) -> Hashable:
        """Return all that `settle` depends on, if that reads files. Points then share its work."""
        return None

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        """Return the lengths of the measure's own dimensions.

        Every point already has `snapshot`, `mode`, `item`, `feature`, `input` and `unit`.
        """
        return {}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        """Return the names along its own dimensions. Those of `pair` become `pair_name`."""
        return {}

    def describe(self, name: str, value: Array) -> Variable:
        """Return the declaration of a variable that `measure` returned."""
        return self.variables[name] if name in self.variables else self.occasional[name]

    @abstractmethod
    def measure(self, run: Run) -> Mapping[str, Array]:
        """Return some or all of `variables` for one run. Those left out are NaN."""

    @classmethod
    def across_seeds(cls, summary: "xr.Dataset") -> Mapping[str, "xr.DataArray"]:
        """Return variables that compare the runs of a point, to be added to the summary."""
        return {}


@dataclass(frozen=True, kw_only=True)
class LayerMeasure(Measure):
    """A measure of one hidden layer's activity, or of a submodule's."""

    needs = "a hidden layer, and a depth above its option `layer`"

    layer: int | str = key(
        1, "The hidden layer to read, counted from the input, or a submodule by name.", ge=1
    )

    def applies(self, model: Model, settings: Settings) -> bool:
        network = settings.network
        return not network.dense or isinstance(self.layer, str) or self.layer < network.depth

    def misfit(self, settings: Settings) -> str | None:
        if settings.module is None:
            if isinstance(self.layer, int):
                return None
            return f"a dense network has no layer {self.layer!r}. Count its hidden layers from 1."
        try:
            find_submodule(settings.module, self.layer)
        except InputError as error:
            return str(error)
        return None


def axis_names(table: Table, axis: Axis) -> tuple[str, ...]:
    """Return the names along one axis of a table. Without names, return positions as text."""
    given = _given_names(table, axis)
    if given:
        return given
    return tuple(str(index + 1) for index in range(table.values.shape[POSITION[axis]]))


def known_values(table: Table) -> Array:
    """Return the table's values, with NaN for each entry that is neither observed nor tested."""
    if table.observed is None:
        return table.values
    known = table.observed
    if table.test_values is not None:
        known = known | ~np.isnan(table.test_values)
    return np.where(known, table.values, np.nan)


def find_indices(table: Table, axis: Axis, chosen: Sequence[str]) -> Array:
    """Return the indices of some names, or positions from 1. A name that is a number wins."""
    given, count = _given_names(table, axis), table.values.shape[POSITION[axis]]
    index_of = {name: index for index, name in reversed(list(enumerate(given)))}
    found = []
    for word in chosen:
        if word in index_of:
            found.append(index_of[word])
        elif _is_position(word, count):
            found.append(int(word) - 1)
        else:
            fix = f"Use a position from 1 to {count}."
            if given and not word.isdecimal():
                fix = suggest(word, given)
            raise InputError(f"the table has no {axis} {word!r}. {fix}")
    return np.array(found, dtype=int)


def check_indices(model: Model, axis: Axis, chosen: Sequence[str]) -> Array:
    """Do `find_indices` while planning. The table is drawn only if names must be looked up."""
    count = model.shape[POSITION[axis]]
    if all(_is_position(word, count) for word in chosen):
        return np.array([int(word) - 1 for word in chosen], dtype=int)
    return find_indices(model.draw(generator(0, Stream.TABLE)), axis, chosen)


def _given_names(table: Table, axis: Axis) -> tuple[str, ...]:
    given = table.item_names if axis == "item" else table.feature_names
    return () if given is None else given


def _is_position(word: str, count: int) -> bool:
    return word.isdecimal() and 1 <= int(word) <= count
