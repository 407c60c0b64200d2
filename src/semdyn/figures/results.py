"""A sweep's datasets, and the questions that every figure asks of them."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.figures.labels import NAMES, setting
from semdyn.figures.marks import laid_out
from semdyn.figures.plot import Plot
from semdyn.figures.scales import is_numeric, spread
from semdyn.measures.core import VARIABLES
from semdyn.store.block import Status
from semdyn.summary.seed_means import finished
from semdyn.sweep.grid import phase_readings
from semdyn.sweep.schema import HOMES, SECTIONS, bare
from semdyn.wording import value_text, value_texts

# Positions along some of the sweep's axes, as `isel` takes them.
Place = Mapping[str, int]

OVERLAPS = ("item_overlap", "feature_overlap")
TIMING = ("t_half", "t_trans", "t_tot", "transition_ratio")
# The measures that say most about a run, in order.
MAIN = (*OVERLAPS, "t_half", "transition_ratio", "singular_value", "final_strength", "final_loss")
# A mean over seeds of these has no meaning: they name something, or lie along a dimension whose
# positions are other pairs or directions in each run.
IDENTIFIERS, RANKED = ("other_item_position", "table_fingerprint"), {"illusion", "mds_axis"}
MAX_PHASES = 3
_KNOWN = {"status", *VARIABLES, *(f"{name}{end}" for name in OVERLAPS for end in ("", "_svd"))}


def unindexed(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset without the indexes of `item_name` and the like, which xarray cannot align."""
    return dataset.drop_indexes([name for name in dataset.xindexes if name not in dataset.dims])


@dataclass(frozen=True, eq=False)
class Results:
    """A sweep's datasets, and the questions that every figure asks of them.

    Args:
        summary: The summary, in memory.
        trajectories: The trajectories, which are lazy and can be huge: read them through `runs`.
        drawn: The plots so far.

    Example:
        >>> Results(summary, trajectories).centre()
    """

    summary: xr.Dataset
    trajectories: xr.Dataset
    drawn: list[Plot] = field(default_factory=list)

    @cached_property
    def document(self) -> dict[str, Any]:
        """The sweep as run."""
        return dict(json.loads(self.summary.attrs["sweep"]))

    @cached_property
    def dataset(self) -> xr.Dataset:
        """Both datasets in one, with each axis of a phase labelled as its key is."""
        both = unindexed(self.summary).copy()
        if self.trajectories is not self.summary:
            parts, same = (
                [both, unindexed(self.trajectories)],
                {"compat": "override", "join": "override"},
            )
            both = xr.merge(parts, combine_attrs="override", **same)  # type: ignore[call-overload]
        for axis in both.coords:
            phase, key = self.split(str(axis))
            if phase:
                text = NAMES[key].words if key in NAMES else f"{key} in {phase}"
                variable = both.variables[axis]
                variable.attrs = variable.attrs | {"long_name": text.replace("_", " ")}
        return both

    @cached_property
    def bulky(self) -> frozenset[str]:
        """The variables that are time series, or not yet in memory."""
        variables = self.dataset.data_vars.variables
        return frozenset(str(n) for n, v in variables.items() if v.chunks or "snapshot" in v.dims)

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The sweep's axes, in the order of the dimensions."""
        return tuple(map(str, self.summary["status"].dims[:-1]))

    @cached_property
    def phases(self) -> tuple[str, ...]:
        """The names of the phases, or none. A user's own key may also be called `phase`."""
        phased = "phase" in self.axes and "phases" in self.document
        return tuple(map(str, self.summary["phase"].values)) if phased else ()

    def split(self, axis: str) -> tuple[str, str]:
        """The phase that an axis lies in, or no text, and the axis's name within it."""
        phases = self.document.get("phases", {})
        for phase, name in phase_readings(axis, phases):
            if any(f"{name}_".startswith(f"{key}_") for key in phases[phase]):
                return phase, name
        return "", axis

    def first_phase(self, axis: str) -> int:
        """The position of the first phase in which an axis makes a difference."""
        homes = {self.split(name)[0] for name in (axis, *self.zipped(axis))}
        return min(self.phases.index(home) if home in self.phases else 0 for home in homes)

    def phase_places(self, axis: str) -> list[Place]:
        """A few of the phases in which an axis makes a difference, or one place with no phase."""
        later = np.arange(self.first_phase(axis), len(self.phases))
        return [{"phase": int(at)} for at in later[spread(len(later), MAX_PHASES)]] or [{}]

    def is_phase(self, axis: str) -> bool:
        """Whether an axis is that of the phases."""
        return axis == "phase" and bool(self.phases)

    @cached_property
    def varied(self) -> tuple[str, ...]:
        """The axes with several values, best first for a plot's x: numbers, and many of them."""

        def merit(axis: str) -> tuple[bool, int]:
            values = self.summary[axis].values
            return is_numeric(values) and len(values) > 2, len(values)

        # The order of samples means nothing; they are drawn against their own keys.
        axes = [axis for axis in self.axes if self.summary.sizes[axis] > 1 and axis != "sample"]
        axes = [axis for axis in axes if not self.is_phase(axis)]
        return tuple(sorted(axes, key=merit, reverse=True))

    def zipped(self, dim: str) -> list[str]:
        """The keys that move together with an axis."""
        keys = [bare(key) for group in self.document.get("zip", []) for key in group]
        along = [key for key in keys if key in self.summary and self.summary[key].dims == (dim,)]
        return [key for key in along if key != dim]

    def inner(self, name: str) -> list[str]:
        """A variable's dimensions within one run, such as `mode`."""
        dims = self.dataset.variables[name].dims
        return [str(dim) for dim in dims if dim not in (*self.axes, "seed")]

    @cached_property
    def _extra(self) -> list[str]:
        variables = {str(name): array for name, array in self.dataset.data_vars.variables.items()}
        left_out = {*_KNOWN, *IDENTIFIERS, *(f"{name}_theory" for name in variables)}
        numeric = [name for name, v in variables.items() if v.size and v.dtype.kind in "biuf"]
        left_out |= {name for name, v in variables.items() if RANKED & {*v.dims}}
        return sorted((n for n in numeric if n not in left_out), key=lambda n: not self._is_own(n))

    def _is_own(self, name: str) -> bool:
        extra = self.document.get("record", {}).get("extra", [])
        return any(f"{name}_".startswith(f"{e.rpartition(':')[2]}_") for e in extra if ":" in e)

    @property
    def further(self) -> list[str]:
        """The summary's variables of users' own measures and of further ones, without twins."""
        return [name for name in self._extra if name not in self.bulky]

    @property
    def own(self) -> list[str]:
        """Those of `further` that come from the user's own functions."""
        return list(filter(self._is_own, self.further))

    @property
    def series(self) -> list[str]:
        """The time series of users' own measures and of further ones, without twins."""
        return [name for name in self._extra if "snapshot" in self.inner(name)]

    def add(self, plots: Iterable[Plot]) -> None:
        """Keep some plots in `drawn`, each under a name of its own."""
        for plot in plots:
            taken = plot.stem in {other.stem for other in self.drawn}
            self.drawn.append(replace(plot, name=f"{plot.name}-automatic") if taken else plot)

    def shown(self, name: str, dims: Iterable[str]) -> bool:
        """Whether a figure has already shown a variable along all of these dimensions."""
        wanted = set(dims)
        return any(name in plot.shows and wanted <= set(plot.along) for plot in self.drawn)

    def order(self, dim: str) -> Array:
        """A dimension's positions: numbers in ascending order, and text as it was written."""
        values = self.dataset[dim].values
        return np.argsort(values, kind="stable") if is_numeric(values) else np.arange(len(values))

    def some(self, dim: str, most: int) -> Array:
        """At most `most` of those positions, spread over the whole range."""
        return np.asarray(self.order(dim)[spread(self.dataset.sizes[dim], most)])

    def places(self, dims: Sequence[str], most: int = 10**6) -> list[Place]:
        """At most `most` combinations of positions, spread over those at which some run ended."""
        ran = finished(self.summary["status"]).variable
        ran = ran.any([dim for dim in ran.dims if dim not in dims])
        ended = laid_out(ran, {dim: self.dataset.sizes[dim] for dim in dims})
        cells = itertools.product(*(self.order(dim).tolist() for dim in dims))
        found = [dict(zip(dims, cell, strict=True)) for cell in cells if ended[cell]]
        return [found[at] for at in spread(len(found), most)]

    def centre(self, free: Sequence[str] = (), variables: Sequence[str] = ()) -> dict[str, int]:
        """Where to hold the axes that a figure does not show.

        It is the slice with the most points that have results, for `variables` if some are named.
        Among equals it is the nearest to each key's default value, or else to the axis's middle,
        and the last phase.
        """
        status = self.summary["status"]
        done = (status.values == Status.DONE).any(axis=-1)
        filled = sum((self._has(n) for n in variables if n not in self.bulky), done.astype(int))
        score = filled + 0.5 * (status.values == Status.DIVERGED).any(axis=-1) * ~done
        score = score.sum(axis=tuple(i for i, axis in enumerate(self.axes) if axis in free))
        held = [axis for axis in self.axes if axis not in free]
        distance = sum(np.ix_(*map(self._distance, held)), np.zeros(np.shape(score)))
        best = np.argmin(np.where(score == np.max(score), distance, np.inf))
        return dict(zip(held, map(int, np.unravel_index(best, distance.shape)), strict=True))

    def _has(self, name: str) -> Array:
        """Whether each point has a value."""
        array = self.dataset.variables[name].isel(dict.fromkeys(self.inner(name), 0))
        has = array.notnull().any([dim for dim in array.dims if dim == "seed"])
        return laid_out(has, {axis: self.summary.sizes[axis] for axis in self.axes})

    def _distance(self, axis: str) -> Array:
        values, ranks = self.summary[axis].values, np.argsort(self.order(axis))
        entry = SECTIONS.get(HOMES.get(axis, ""), {}).get(axis)
        default = entry.default if entry else None
        if self.is_phase(axis):
            rank = len(values) - 1
        elif not is_numeric(values):
            rank = values.tolist().index(default) if default in values.tolist() else 0
        elif isinstance(default, int | float) and default:  # 0 would switch the key off
            rank = max(0, int((values <= default).sum()) - 1)
        else:
            rank = len(values) // 2
        return np.asarray(np.abs(ranks - rank) / len(values))

    def names(self, dim: str) -> xr.DataArray:
        """What to call a dimension's positions: their names if all points share them."""
        named = self.dataset.coords.get(f"{dim}_name")
        if named is not None and named.dims == (dim,) and len(set(named.values)) == named.size:
            return self.dataset[f"{dim}_name"]
        return self.dataset[dim]

    def settings(self, dim: str, positions: Sequence[int] | Array) -> list[str]:
        """Positions along one dimension in words, with the keys that are zipped to it."""
        if dim == "snapshot" and list(positions) == [-1] and self.dataset.sizes[dim] > 1:
            return ["at the end"]
        names = self.names(dim)
        if names.name != dim:
            texts = value_texts(names.values[positions])
            return [f"the {dim} named {text}" if text.isdigit() else text for text in texts]
        columns, last = [], ""
        for key in (dim, *self.zipped(dim)):
            phase, name = self.split(key)
            lead, last = f"{phase}: " * (phase not in ("", last)), phase
            texts = value_texts(self.dataset[key].values[positions])
            vector, entry = name.rpartition("_")[::2]  # its entries need its name only once
            if key != dim and vector in HOMES and dim.startswith(key.removesuffix(entry)):
                name = entry
            columns.append([lead + setting(name, text) for text in texts])
        return [", ".join(parts) for parts in zip(*columns, strict=True)]

    def describe(self, place: Place) -> str:
        """A place in words: `200 items, ε₀ = 10⁻⁶`."""
        return ", ".join(self.settings(dim, [position])[0] for dim, position in place.items())

    def values_text(self, key: str, most: int = 8) -> str:
        """An axis's values in a line."""
        values = self.summary[key].values
        if len(values) <= most:
            return ", ".join(value_texts(values))
        return ", ".join([*value_texts(values[:3]), "…", value_text(values[-1])])

    def runs(
        self, place: Place, variables: Sequence[str], seeds: int = 16, **within: Array
    ) -> xr.Dataset:
        """Trajectories at one point, in memory, for its first `seeds` runs that are done.

        Where none is, it gives one run that diverged; where none did either, no seed at all.
        Keywords select positions before anything is loaded: `mode=np.arange(4)`.
        """
        status = self.summary["status"].isel(place, missing_dims="ignore").values
        chosen = np.flatnonzero(status == Status.DONE)
        if not len(chosen):
            chosen = np.flatnonzero(status == Status.DIVERGED)[:1]
        names = [name for name in variables if name in self.trajectories]
        runs = self.trajectories[names].isel(place, missing_dims="ignore")
        runs = runs.isel({"seed": chosen[:seeds], **within}, missing_dims="ignore")
        # A few small reads: threads would only queue for the netCDF library's lock.
        return runs.compute(scheduler="synchronous")
