"""A sweep's datasets as figures read them: its axes, its variables, and words for its points."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures.labels import NAMES, setting, tick_names
from semdyn.figures.means import broadcast
from semdyn.figures.plot import Plot
from semdyn.figures.scales import evenly_spaced, is_numeric
from semdyn.figures.style import GREY, PALETTE
from semdyn.measures import EXTRAS
from semdyn.measures.core import VARIABLES
from semdyn.store.block import Status
from semdyn.summary.boundary import refine_keys
from semdyn.summary.seed_means import finished
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.figure_list import EPOCH, TIME
from semdyn.sweep.grid import phase_readings
from semdyn.sweep.schema import HOMES, SECTIONS, bare
from semdyn.wording import value_texts

# Positions along some of the sweep's axes, as `isel` takes them.
Place = Mapping[str, int]

OVERLAPS = ("item_overlap", "feature_overlap")
# The measures that say most about a run, in order.
MAIN = (*OVERLAPS, "t_half", "transition_ratio", "singular_value", "final_strength", "final_loss")
# All other variables are "further" ones, which come from `record.extra`.
_CORE = {"status", "epoch", *VARIABLES, *OVERLAPS, *(f"{name}_svd" for name in OVERLAPS)}
# A mean over seeds has no meaning for a variable that identifies something, or that lies along a
# dimension whose positions stand for other pairs or directions in each run.
_IDENTIFIERS = {"other_item_position", "table_fingerprint", "item_coordinate"}
_RANKED_DIMS = {"illusion", "mds_axis"}
_MAX_PHASES = 3


def unindexed(dataset: xr.Dataset) -> xr.Dataset:
    """Drop the indexes of `item_name` and the like, which xarray cannot align."""
    return dataset.drop_indexes([name for name in dataset.xindexes if name not in dataset.dims])


@dataclass(frozen=True, eq=False)
class Results:
    """A sweep's datasets, as every figure's function gets them.

    A place is a mapping from some of the sweep's axes to positions along them, as `isel` takes it.

    Args:
        summary: The summary, in memory.
        trajectories: The trajectories. They are lazy and can be huge, so read them through `runs`.

    Attributes:
        varied: The axes that have several values, in the order in which they suit a plot's x.

    Methods:
        centre(free, variables): Return the place at which to hold the axes that are not `free`.
        describe(place): Return a place in words.
        runs(place, variables, seeds): Load the trajectories of one point.

    Example:
        >>> results = Results(summary, trajectories)
        >>> results.runs(results.centre(), ["time", "loss"])
    """

    summary: xr.Dataset
    trajectories: xr.Dataset
    drawn: list[Plot] = field(default_factory=list, init=False)

    @cached_property
    def document(self) -> dict[str, Any]:
        """The content of the sweep file, as it was run."""
        return dict(json.loads(self.summary.attrs["sweep"]))

    @cached_property
    def refine(self) -> RefineKeys | None:
        """The sweep's `refine` section, if it has one."""
        return refine_keys(self.summary)

    @cached_property
    def dataset(self) -> xr.Dataset:
        """Both datasets in one. An axis within a phase is labelled as its key is."""
        dataset = unindexed(self.summary).copy()
        if self.trajectories is not self.summary:
            both = [dataset, unindexed(self.trajectories)]
            dataset = xr.merge(both, compat="override", join="override", combine_attrs="override")
        for axis in dataset.coords:
            phase, key = self._phase_and_key(str(axis))
            if phase:
                text = NAMES[key].words if key in NAMES else f"{key} in {phase}"
                variable = dataset.variables[axis]
                variable.attrs = variable.attrs | {"long_name": text.replace("_", " ")}
        return dataset

    # Axes and phases

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The sweep's axes, in the order of the dimensions and without `seed`."""
        return tuple(map(str, self.summary["status"].dims[:-1]))

    @cached_property
    def varied(self) -> tuple[str, ...]:
        """The axes with several values. Numeric and long ones come first, as they suit x best."""

        def suitability(axis: str) -> tuple[bool, int]:
            values = self.summary[axis].values
            return is_numeric(values) and len(values) > 2, len(values)

        # The order of samples means nothing, so they are drawn against their own keys instead.
        axes = [axis for axis in self.axes if axis != "sample" and not self._is_phase(axis)]
        axes = [axis for axis in axes if self.summary.sizes[axis] > 1]
        return tuple(sorted(axes, key=suitability, reverse=True))

    def scale_of(self, dim: str, asked: str = "auto") -> str:
        """Return the scale that was `asked` for, or for a refined axis the one of its steps."""
        if asked == "auto" and self.refine and dim == self.refine.axis:
            return str(self.summary.attrs.get("refine_scale", "linear"))
        return asked

    def zipped(self, dim: str) -> list[str]:
        """Return the other keys that move together with an axis."""
        keys = [bare(key) for group in self.document.get("zip", []) for key in group]
        keys = [key for key in keys if key != dim and key in self.summary]
        return [key for key in keys if self.summary[key].dims == (dim,)]

    @cached_property
    def phases(self) -> tuple[str, ...]:
        """The names of the phases, if there are any. A user's own key may be called `phase` too."""
        if "phase" not in self.axes or "phases" not in self.document:
            return ()
        return tuple(map(str, self.summary["phase"].values))

    def first_phase(self, axis: str) -> int:
        """Return the position of the first phase in which an axis makes a difference."""
        phases = {self._phase_and_key(name)[0] for name in (axis, *self.zipped(axis))}
        return min(self.phases.index(phase) if phase in self.phases else 0 for phase in phases)

    def phase_places(self, axis: str) -> list[Place]:
        """Return a few phases in which an axis makes a difference, or else one empty place."""
        if not self.phases:
            return [{}]
        later = np.arange(self.first_phase(axis), len(self.phases))
        return [{"phase": int(phase)} for phase in later[evenly_spaced(len(later), _MAX_PHASES)]]

    def _is_phase(self, axis: str) -> bool:
        return axis == "phase" and bool(self.phases)

    def _phase_and_key(self, axis: str) -> tuple[str, str]:
        """Split `cut_lesion_units` into `cut` and `lesion_units`. Other axes have the phase ''."""
        phases = self.document.get("phases", {})
        for phase, name in phase_readings(axis, phases):
            if any(_is_or_extends(name, key) for key in phases[phase]):
                return phase, name
        return "", axis

    # The network

    @cached_property
    def of_modules(self) -> bool:
        """Whether the sweep trains torch modules, and no dense networks."""
        named = "module" in self.document.get("network", {}) and "module" in self.summary.coords
        return named and "dense" not in self.summary["module"].values

    @cached_property
    def clock(self) -> str:
        """What automatic figures are drawn against: the theory's time, or for modules the epoch."""
        algorithms = [
            v.values for name, v in self.summary.coords.items() if str(name).endswith("algorithm")
        ]
        has_flow = any("flow" in values for values in algorithms)
        has_epochs = EPOCH in self.trajectories.data_vars and "snapshot" in self.inner_dims(EPOCH)
        return EPOCH if self.of_modules and has_epochs and not has_flow else TIME

    # Variables

    @cached_property
    def parameters(self) -> list[str]:
        """The variables that hold a module's parameters, if the measure `parameters` kept them."""
        if "parameters" not in self.document.get("record", {}).get("extra", []):
            return []
        ours = {name for measure in EXTRAS.values() for name in measure.variables}
        return [name for name in self.further_series if name not in ours and not self._is_own(name)]

    def inner_dims(self, name: str) -> list[str]:
        """Return a variable's dimensions within one run, such as `mode`."""
        dims = self.dataset.variables[name].dims
        return [str(dim) for dim in dims if dim not in (*self.axes, "seed")]

    @cached_property
    def large_variables(self) -> frozenset[str]:
        """The variables that are time series, or are not yet in memory."""
        return frozenset(
            str(name)
            for name, variable in self.dataset.data_vars.variables.items()
            if variable.chunks or "snapshot" in variable.dims
        )

    @property
    def further_variables(self) -> list[str]:
        """The summary's variables that come from `record.extra`, with the user's own first."""
        return [name for name in self._further if name not in self.large_variables]

    @property
    def further_series(self) -> list[str]:
        """The time series that come from `record.extra`, with the user's own first."""
        return [name for name in self._further if "snapshot" in self.inner_dims(name)]

    @property
    def own_variables(self) -> list[str]:
        """The summary's variables that come from the user's own functions."""
        return [name for name in self.further_variables if self._is_own(name)]

    @cached_property
    def _further(self) -> list[str]:
        """The further variables that have a mean over seeds, without their `_theory` twins."""
        variables = self.dataset.data_vars.variables
        left_out = {*_CORE, *_IDENTIFIERS, *(f"{name}_theory" for name in variables)}
        names = [
            str(name)
            for name, variable in variables.items()
            if name not in left_out
            and variable.size
            and variable.dtype.kind in "biuf"
            and _RANKED_DIMS.isdisjoint(variable.dims)
        ]
        return sorted(names, key=lambda name: not self._is_own(name))

    def _is_own(self, name: str) -> bool:
        extra = self.document.get("record", {}).get("extra", [])
        functions = [entry.rpartition(":")[2] for entry in extra if ":" in entry]
        return any(_is_or_extends(name, function) for function in functions)

    # What has been drawn

    def add(self, plots: Iterable[Plot]) -> None:
        """Append plots to `drawn`. One whose name is taken gets the suffix `-automatic`."""
        for plot in plots:
            if any(plot.stem == other.stem for other in self.drawn):
                plot = replace(plot, name=f"{plot.name}-automatic")
            self.drawn.append(plot)

    def already_shown(self, name: str, dims: Iterable[str]) -> bool:
        """Return whether a figure has shown a variable along all of these dimensions."""
        wanted = set(dims)
        return any(name in plot.shows and wanted <= set(plot.along) for plot in self.drawn)

    # Choosing places

    def order(self, dim: str) -> Array:
        """Return a dimension's positions: numbers ascending, and text as it was written."""
        values = self.dataset[dim].values
        return np.argsort(values, kind="stable") if is_numeric(values) else np.arange(len(values))

    def thinned(self, dim: str, most: int) -> Array:
        """Return at most `most` of a dimension's positions in order, from over its whole range."""
        return np.asarray(self.order(dim)[evenly_spaced(self.dataset.sizes[dim], most)])

    def places(self, dims: Sequence[str], most: int = 10**6) -> list[Place]:
        """Return at most `most` places along `dims`, spread over those with a finished run."""
        runs = finished(self.summary["status"]).variable
        any_run = runs.any([dim for dim in runs.dims if dim not in dims])
        has_run = broadcast(any_run, {dim: self.dataset.sizes[dim] for dim in dims})
        cells = itertools.product(*(self.order(dim).tolist() for dim in dims))
        places = [dict(zip(dims, cell, strict=True)) for cell in cells if has_run[cell]]
        return [places[index] for index in evenly_spaced(len(places), most)]

    def centre(self, free: Sequence[str] = (), variables: Sequence[str] = ()) -> dict[str, int]:
        """Return the place at which to hold the axes that a figure does not show.

        Each point scores 1 if a run is done, ½ if its runs only diverged, and 1 for each of
        `variables` that has a value. The slice along the `free` axes with the highest sum wins.
        Among equals, it is the nearest to each axis's preferred value.
        """
        status = self.summary["status"].values
        done = (status == Status.DONE).any(axis=-1)
        diverged = (status == Status.DIVERGED).any(axis=-1)
        score = np.where(done, 1.0, np.where(diverged, 0.5, 0.0))
        for name in variables:
            if name not in self.large_variables:
                score = score + self._has_value(name)
        score = score.sum(axis=tuple(i for i, axis in enumerate(self.axes) if axis in free))

        held = [axis for axis in self.axes if axis not in free]
        distances = np.ix_(*map(self._distance_from_preferred, held))
        distance = sum(distances, np.zeros(np.shape(score)))
        best = np.argmin(np.where(score == np.max(score), distance, np.inf))
        return dict(zip(held, map(int, np.unravel_index(best, distance.shape)), strict=True))

    def _has_value(self, name: str) -> Array:
        """Return, for each point, whether some seed has a value of a variable."""
        variable = self.dataset.variables[name].isel(dict.fromkeys(self.inner_dims(name), 0))
        has_value = variable.notnull()
        if "seed" in variable.dims:
            has_value = has_value.any("seed")
        return broadcast(has_value, {axis: self.summary.sizes[axis] for axis in self.axes})

    def _distance_from_preferred(self, axis: str) -> Array:
        """Return how far each position is from the preferred one, as a share of the axis.

        That is the last phase, the key's default or the next value below it, or else the middle.
        """
        values = self.summary[axis].values
        entry = SECTIONS.get(HOMES.get(axis, ""), {}).get(axis)
        default = entry.default if entry else None
        if self._is_phase(axis):
            preferred = len(values) - 1
        elif not is_numeric(values):
            preferred = values.tolist().index(default) if default in values.tolist() else 0
        elif isinstance(default, int | float) and default != 0:  # 0 would switch the key off
            preferred = max(0, int((values <= default).sum()) - 1)
        else:
            preferred = len(values) // 2
        ranks = np.argsort(self.order(axis))
        return np.asarray(np.abs(ranks - preferred) / len(values))

    # Places in words

    def describe(self, place: Place) -> str:
        """Return a place in words, such as `200 items, ε₀ = 10⁻⁶`."""
        return ", ".join(self.settings(dim, [position])[0] for dim, position in place.items())

    def settings(self, dim: str, positions: Sequence[int] | Array) -> list[str]:
        """Return some positions along a dimension in words, with the keys that are zipped to it."""
        if dim == "snapshot" and list(positions) == [-1] and self.dataset.sizes[dim] > 1:
            return ["at the end"]
        names = self.dataset.coords.get(f"{dim}_name")
        if names is not None and names.dims == (dim,) and len(set(names.values)) == names.size:
            texts = value_texts(names.values[positions])
            return [f"the {dim} named {text}" if text.isdigit() else text for text in texts]

        columns = []
        previous_phase = ""
        for key in (dim, *self.zipped(dim)):
            phase, name = self._phase_and_key(key)
            prefix = f"{phase}: " if phase and phase != previous_phase else ""
            previous_phase = phase
            # Zipped entries of one vector need its name only once: `similarity_0 = 0.3, 1 = 0.8`.
            vector, _, entry = name.rpartition("_")
            if key != dim and vector in HOMES and dim.startswith(key.removesuffix(entry)):
                name = entry
            texts = value_texts(self.dataset[key].values[positions])
            columns.append([prefix + setting(name, text) for text in texts])
        return [", ".join(row) for row in zip(*columns, strict=True)]

    # Loading

    def runs(
        self, place: Place, variables: Sequence[str], seeds: int = 16, **within: Array
    ) -> xr.Dataset:
        """Load the trajectories of one point, for its first `seeds` runs that are done.

        If none is done, it loads one run that diverged, or else no seed at all. Keywords such as
        `mode=np.arange(4)` select positions before anything is loaded.
        """
        status = self.summary["status"].isel(place, missing_dims="ignore").values
        chosen = np.flatnonzero(status == Status.DONE)
        if not len(chosen):
            chosen = np.flatnonzero(status == Status.DIVERGED)[:1]
        names = [name for name in variables if name in self.trajectories]
        runs = self.trajectories[names].isel(place, missing_dims="ignore")
        runs = runs.isel({"seed": chosen[:seeds], **within}, missing_dims="ignore")
        # These are a few small reads, and threads would only queue for the netCDF library's lock.
        return runs.compute(scheduler="synchronous")


def _is_or_extends(name: str, stem: str) -> bool:
    return name == stem or name.startswith(f"{stem}_")


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups by which a figure colours items.

    Groups can have several levels, such as domain and kind. This is the finest level for which the
    palette has enough colours, or else the broadest.
    """

    positions: Array  # of the groups that have a colour, along the dimension `group`
    names: list[str]  # of those groups
    group_of_item: Array  # each item's position along `group`

    @classmethod
    def at(cls, results: Results, place: Place) -> Self | None:
        """Return the grouping of a point's first run, if the measure `errors` recorded one."""
        if "item_group" not in results.trajectories or "group_error" not in results.trajectories:
            return None
        runs = results.runs(place, ["item_group", "group_error"], seeds=1, snapshot=np.arange(1))
        if not runs["item_group"].count():
            return None
        run = runs.isel(seed=0)
        rows = run["item_group"].dropna("group_level", how="all").values - 1  # it counts from 1
        levels = [(np.unique(row[row >= 0]), row) for row in rows]
        fitting = [(groups, row) for groups, row in levels if len(groups) <= len(PALETTE)]
        groups, group_of_item = fitting[-1] if fitting else levels[0]
        positions = groups[: len(PALETTE)].astype(int)
        names = tick_names(run["group_error"], "group")
        return cls(positions, [names[position] for position in positions], group_of_item)

    def labels(self, items: Array) -> list[str]:
        """Return the group's name for the items at these positions."""
        names = dict(zip(self.positions.tolist(), self.names, strict=True))
        return [names.get(group, "other groups") for group in self.group_of_item[items].tolist()]

    def colours(self, items: Array) -> list[str]:
        """Return the group's colour for the items at these positions. Further groups are grey."""
        colours = dict(zip(self.positions.tolist(), PALETTE, strict=False))
        return [colours.get(group, GREY) for group in self.group_of_item[items].tolist()]

    def handles(self) -> list[Line2D]:
        """Return the legend's entries."""
        pairs = zip(self.names, PALETTE, strict=False)
        return [Line2D([], [], color=colour, label=name) for name, colour in pairs]
