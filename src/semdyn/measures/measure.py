"""What a measure offers to the rest. Measures import their methods' types from here too."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.run import Run

if TYPE_CHECKING:
    import xarray as xr

Dims = tuple[str, ...]


@dataclass(frozen=True)
class Variable:
    """The declaration of a float64 result of each run.

    Args:
        dims: Its dimensions within a run. All but `snapshot` are positions from 1.
        long_name, units: Its attributes in a dataset. A name that begins with "position of" marks
            an identifier, which is never averaged over seeds.
        bulky: Whether it is too large for the summary.

    Example:
        >>> t_peak = Variable(("mode",), "time of the peak", "tau")
    """

    dims: Dims
    long_name: str
    units: str = "1"
    bulky: bool = False

    @property
    def in_summary(self) -> bool:
        """Whether the summary holds it. Time series and bulky ones are read as trajectories."""
        return not (self.bulky or "snapshot" in self.dims)


def with_theory(name: str, dims: Dims, what: str, units: str = "1") -> dict[str, Variable]:
    """A variable and its closed-form twin."""
    twin = Variable(dims, f"{what}, theory", units)
    return {name: Variable(dims, what, units), f"{name}_theory": twin}


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """The base of all measures, each of which turns a trained `Run` into named arrays.

    A subclass with options is a frozen dataclass whose fields are made with `key`.

    Example:
        >>> class Rank(Measure):
        ...     name, variables = "rank", {"rank": Variable((), "rank of the predictions")}
        ...     def measure(self, run):
        ...         return {"rank": (run.final.svd[1] > 0.01).sum()}
    """

    name: ClassVar[str]
    # Raise it when the same run would be measured differently. Stored runs are then measured again.
    version: ClassVar[int] = 1
    variables: ClassVar[Mapping[str, Variable]]
    # Those that only some runs or `across_seeds` give, and that no summary gets as a blank.
    occasional: ClassVar[Mapping[str, Variable]] = {}
    # Whether it reads the weights at every snapshot, and not only at the end.
    needs_states: ClassVar[bool] = False
    # Whether it reads all the modes that the network can hold, and not only the recorded ones.
    whole_table: ClassVar[bool] = False
    # Completes "it needs …" in the error for a measure that applies to no point of a sweep.
    needs: ClassVar[str] = "nothing"

    # What `settle` read from files. It is hashed into the point's id and frozen with the plan.
    attachment: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)

    @property
    def reads(self) -> str:
        """The weights to keep for it to be taken later: `none`, `final` or `snapshots`."""
        return "snapshots" if self.needs_states else "final"

    def applies(self, model: Model, settings: Settings) -> bool:
        """Whether the measure has a meaning at a point. Elsewhere its variables are NaN."""
        return True

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        """Check the options against a point before any job starts. Raises `InputError`."""
        return self

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        """The length of each of its dimensions but those that every point has.

        Those are `snapshot`, `mode`, `item`, `feature`, `input` and `unit`.
        """
        return {}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        """Names along its own dimensions. Those of `pair` become the coordinate `pair_name`."""
        return {}

    def describe(self, name: str, value: Array) -> Variable:
        """The declaration of a variable that `measure` returned."""
        return self.variables.get(name) or self.occasional[name]

    @abstractmethod
    def measure(self, run: Run) -> Mapping[str, Array]:
        """Some or all of `variables` for one run. Those left out are NaN."""

    @classmethod
    def across_seeds(cls, summary: "xr.Dataset") -> Mapping[str, "xr.DataArray"]:
        """Variables that compare the runs of a point, to be added to the summary."""
        return {}


@dataclass(frozen=True, kw_only=True)
class LayerMeasure(Measure):
    """A measure of one hidden layer's activity."""

    needs = "a hidden layer, and a depth above its option `layer`"

    layer: int = key(1, "The hidden layer to read, counted from the input.", ge=1)

    def applies(self, model: Model, settings: Settings) -> bool:
        return self.layer < settings.network.depth
