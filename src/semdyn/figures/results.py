"""A sweep's datasets, and the questions that every figure asks of them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.figures.labels import setting
from semdyn.figures.plot import Plot
from semdyn.figures.scales import is_numeric, spread
from semdyn.measures.core import VARIABLES
from semdyn.store.block import Status
from semdyn.sweep.schema import HOMES, SECTIONS
from semdyn.wording import value_text, value_texts

# Positions along some of the sweep's axes, as `isel` takes them.
Place = Mapping[str, int]

OVERLAPS = ("item_overlap", "feature_overlap")
# The measures that say most about a run, in order.
MAIN = (*OVERLAPS, "t_half", "transition_ratio", "singular_value", "final_strength", "final_loss")
# These name something, so their mean over seeds has no meaning.
IDENTIFIERS = ("illusion_item", "illusion_feature", "other_item_position", "table_fingerprint")
_KNOWN = {"status", *VARIABLES, *(f"{name}{end}" for name in OVERLAPS for end in ("", "_svd"))}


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
        for phase, keys in self.document.get("phases", {}).items():
            if any(f"{axis}_".startswith(f"{phase}_{key}_") for key in keys):
                return phase, axis.removeprefix(f"{phase}_")
        return "", axis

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
        groups = [[key.rpartition(".")[2] for key in keys] for keys in self.document.get("zip", [])]
        return [key for first, *rest in groups if first == dim for key in rest]

    def inner(self, name: str) -> list[str]:
        """A summary variable's dimensions within one run, such as `mode`."""
        return [str(dim) for dim in self.summary[name].dims if dim not in (*self.axes, "seed")]

    @property
    def further(self) -> list[str]:
        """The numeric variables of further measures and of users' own, without their twins."""
        variables = {str(name): array for name, array in self.summary.data_vars.items()}
        left_out = {*_KNOWN, *IDENTIFIERS, *(f"{name}_theory" for name in variables)}
        return [
            name
            for name, array in variables.items()
            if name not in left_out and array.dtype.kind in "biuf"
            if array.size and "snapshot" not in array.dims
        ]

    def shown(self, name: str, dims: Iterable[str]) -> bool:
        """Whether a figure has already shown a variable along all of these dimensions."""
        wanted = set(dims)
        return any(name in plot.shows and wanted <= set(plot.along) for plot in self.drawn)

    def order(self, dim: str) -> Array:
        """A dimension's positions: numbers in ascending order, and text as it was written."""
        values = self.summary[dim].values
        return np.argsort(values, kind="stable") if is_numeric(values) else np.arange(len(values))

    def some(self, dim: str, most: int) -> Array:
        """At most `most` of those positions, spread over the whole range."""
        return np.asarray(self.order(dim)[spread(self.summary.sizes[dim], most)])

    def centre(self, free: Sequence[str] = (), variables: Sequence[str] = ()) -> dict[str, int]:
        """Where to hold the axes that a figure does not show.

        It is the slice with the most points that have results, for `variables` if some are named.
        Among equals it is the nearest to each key's default value, or else to the axis's middle.
        """
        status = self.summary["status"]
        done = (status.values == Status.DONE).any(axis=-1)
        filled = sum((self._has(name) for name in variables), done.astype(int))
        score = filled + 0.5 * (status.values == Status.DIVERGED).any(axis=-1) * ~done
        score = score.sum(axis=tuple(i for i, axis in enumerate(self.axes) if axis in free))
        held = [axis for axis in self.axes if axis not in free]
        distance = sum(np.ix_(*map(self._distance, held)), np.zeros(np.shape(score)))
        best = np.argmin(np.where(score == np.max(score), distance, np.inf))
        return dict(zip(held, map(int, np.unravel_index(best, distance.shape)), strict=True))

    def _has(self, name: str) -> Array:
        """Whether each point has a value."""
        array = self.summary[name].variable.isel(dict.fromkeys(self.inner(name), 0))
        has = array.notnull().any([dim for dim in array.dims if dim == "seed"])
        return np.asarray(has.set_dims({a: self.summary.sizes[a] for a in self.axes}).values)

    def _distance(self, axis: str) -> Array:
        values, ranks = self.summary[axis].values, np.argsort(self.order(axis))
        entry = SECTIONS.get(HOMES.get(axis, ""), {}).get(axis)
        default = entry.default if entry else None
        if not is_numeric(values):
            rank = values.tolist().index(default) if default in values.tolist() else 0
        elif isinstance(default, int | float) and default:  # 0 would switch the key off
            rank = max(0, int((values <= default).sum()) - 1)
        else:
            rank = len(values) // 2
        return np.asarray(np.abs(ranks - rank) / len(values))

    def names(self, dim: str) -> xr.DataArray:
        """What to call a dimension's positions: their names if all points share them."""
        named = self.summary.coords.get(f"{dim}_name")
        if named is not None and named.dims == (dim,) and len(set(named.values)) == named.size:
            return self.summary[f"{dim}_name"]
        return self.summary[dim]

    def settings(self, dim: str, positions: Sequence[int] | Array) -> list[str]:
        """Positions along one dimension in words, with the keys that are zipped to it."""
        names = self.names(dim)
        if names.name != dim:
            return value_texts(names.values[positions])
        columns, last = [], ""
        for key in (dim, *self.zipped(dim)):
            phase, bare = self.split(key)
            lead, last = f"{phase}: " * (phase not in ("", last)), phase
            texts = value_texts(self.summary[key].values[positions])
            columns.append([lead + setting(bare, text) for text in texts])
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
        status = self.summary["status"].isel(place).values
        chosen = np.flatnonzero(status == Status.DONE)
        if not len(chosen):
            chosen = np.flatnonzero(status == Status.DIVERGED)[:1]
        names = [name for name in variables if name in self.trajectories]
        runs = self.trajectories[names].isel(place, missing_dims="ignore")
        runs = runs.isel({"seed": chosen[:seeds], **within}, missing_dims="ignore")
        # A few small reads: threads would only queue for the netCDF library's lock.
        return runs.compute(scheduler="synchronous")
