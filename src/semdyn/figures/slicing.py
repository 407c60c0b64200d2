"""The part of a sweep that one panel shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError, keyed
from semdyn.figures.labels import is_entry, words
from semdyn.figures.means import Means, broadcast, mean_over_seeds
from semdyn.figures.results import Place, Results
from semdyn.figures.style import PALETTE
from semdyn.store.block import Status
from semdyn.summary.seed_means import finished, usable
from semdyn.summary.select import unpadded
from semdyn.sweep.figure_list import EPOCH, TIME, VARIABLE

# An automatic figure shows at most this much, so that a sweep of any size is drawn in seconds.
MAX_SIDE = 400  # cells along a side of a heat map
_MAX_POINTS = 1000
_MAX_SEEDS = 64  # of a time series
# Any figure loads at most this much for one panel.
_MAX_BYTES = 2e9
_ROUNDING = 1e-12
# For each clock, the coordinate that says where on it a phase begins.
PHASE_STARTS = {TIME: "phase_start", EPOCH: "phase_start_epoch"}
# A view's dimensions that have another name in a slice's data. Where `seed` is shown, it is renamed
# so that nothing averages over it.
_DATA_DIMS = {TIME: "snapshot", "seed": "_run"}


@dataclass(frozen=True)
class View:
    """The dimensions that a figure shows, as in `View("eps0", hue="depth")`."""

    x: str  # along the horizontal axis; it may be `time`
    hue: str | None = None  # told apart by colour
    fill: str | None = None  # has two values, which are drawn filled and hollow
    y: str | None = None  # the vertical axis of a heat map, which has no `hue` or `fill`
    clock: str = TIME  # what measures time along x: `time` or `epoch`

    @classmethod
    def choose(cls, results: Results, x: str, others: Sequence[str]) -> Self:
        """Give colour to the first of `others`, and fill to the next one that has two values.

        With more than four colours there is no fill, since the panel would be too crowded.
        """
        others = [dim for dim in others if dim != x]
        if not others:
            return cls(x)
        sizes = results.dataset.sizes
        pairs = [dim for dim in others[1:] if sizes[dim] == 2]
        if pairs and sizes[others[0]] <= 4:
            return cls(x, hue=others[0], fill=pairs[0])
        return cls(x, hue=others[0])

    @property
    def x_name(self) -> str:
        """The coordinate or variable that lies along x."""
        return self.clock if self.x == TIME else self.x

    @property
    def dims(self) -> tuple[str, ...]:
        """The dimensions in use, as the dataset names them."""
        dims = (self.x, self.hue, self.fill, self.y)
        return tuple("snapshot" if dim == TIME else dim for dim in dims if dim)


class Slice:
    """Some variables along a view's dimensions, with all other dimensions held at one position.

    Axes are held where the variables have most values, dimensions within a run at their first
    position, and time at its end. By default a slice shows at most 1,000 values along x, 6 colours,
    and 64 seeds of a time series.

    Args:
        results: The sweep's datasets.
        view: The dimensions to show.
        variables: The variables to show.
        at: Positions at which to hold some dimensions, in place of the default.
        positions: Positions to show along some of the view's dimensions, in place of the default.
        whole: Whether to show all positions and all seeds.
        sweep: The sweep's name, where several are compared.
    """

    def __init__(
        self,
        results: Results,
        view: View,
        variables: Sequence[str],
        *,
        at: Place | None = None,
        positions: Mapping[str, Array] | None = None,
        whole: bool = False,
        sweep: str = "",
    ) -> None:
        self.results = results
        self.view = view
        self.variables = list(variables)
        self.sweep = sweep
        at = dict(at or {})
        dims = {dim for name in variables for dim in results.dataset.variables[name].dims}

        # Time runs on through all phases, unless the phase is held or shown in some other way.
        self.spans_phases = (
            view.x == TIME
            and len(results.phases) > 1
            and "phase" in dims
            and "phase" not in (*view.dims, *at)
        )
        self._shown_dims = (*view.dims, "phase") if self.spans_phases else view.dims
        self.place: Place = results.centre([*self._shown_dims, *at], variables) | at

        self.positions = {dim: self._default_positions(dim, whole=whole) for dim in view.dims}
        if "snapshot" in dims and not whole:
            self.positions["seed"] = np.arange(min(results.dataset.sizes["seed"], _MAX_SEEDS))
        self.positions.update(positions or {})
        for dim in view.dims:  # without the padding up to the sweep's largest table
            self.positions[dim] = self.positions[dim][self.positions[dim] < self._size(dim)]

        # The place in words, for titles and captions.
        self.settings = [sweep] if sweep else []
        for dim, position in self.place.items():
            if dim in dims:
                self.settings.append(results.describe({dim: position}))
        self._means: dict[str, Means] = {}

    def _default_positions(self, dim: str, *, whole: bool) -> Array:
        if whole:
            return self.results.order(dim)
        if dim not in (self.view.hue, self.view.fill):
            return self.results.thinned(dim, MAX_SIDE if self.view.y else _MAX_POINTS)
        if dim in self.results.axes:
            return self.results.thinned(dim, len(PALETTE))
        return self.results.order(dim)[: len(PALETTE) if self.view.x == TIME else 4]

    def _names(self, dim: str) -> xr.DataArray | None:
        """Return the names along a dimension such as `item`. They may differ between points."""
        names = self.results.dataset.coords.get(f"{dim}_name")
        return None if names is None else names.isel(self.place, missing_dims="ignore")

    def _size(self, dim: str) -> int:
        """Return a dimension's length at this place, without padding."""
        names = self._names(dim)
        if names is not None and names.ndim <= 1:
            named = len(unpadded(names.values))
            if named:
                return named
        return self.results.dataset.sizes[dim]

    def _shows_all(self, dim: str) -> bool:
        return len(self.positions[dim]) == self._size(dim)

    # The numbers

    @cached_property
    def data(self) -> xr.Dataset:
        """The slice of the dataset, in memory. It has only the view's dimensions and `seed`."""
        wanted = {self.view.clock} if self.view.x == TIME else set()
        for variable in self.variables:
            for name in self._members(variable) or [variable]:
                wanted |= {name, f"{name}_theory"}
        data = self.results.dataset
        data = data.drop_vars(self.results.large_variables - {*wanted, *self.variables})

        free = (*self._shown_dims, "seed")
        held = _default_place([str(d) for d, size in data.sizes.items() if size and d not in free])
        data = data.isel({**held, **self.place}, missing_dims="ignore")
        data = data.isel(self.positions, missing_dims="ignore")
        size = sum(data[name].nbytes for name in wanted if name in data)
        if size > _MAX_BYTES:
            fix = keyed("Choose less, as with `where: seed=0..15`.")
            raise InputError(f"that is {size / 1e9:,.0f} GB, and a panel takes up to 2. " + fix)

        # These are a few small reads, and threads would only queue for the netCDF library's lock.
        data = data.compute(scheduler="synchronous")
        if "seed" in self.view.dims:
            return data.rename_dims(seed=_DATA_DIMS["seed"])
        return data

    def means(self, name: str) -> Means:
        """Return a variable's means along (hue or y, fill, x).

        Their `x` holds the times if the view is over time, and else positions from 0.
        """
        if name not in self._means:
            self._means[name] = self._average(name)
        return self._means[name]

    def _members(self, name: str) -> list[str]:
        """Return the variables that `by: variable` has stacked into this one, if any."""
        return list(self.results.dataset.variables[name].attrs.get("stacked", ()))

    def _average(self, name: str) -> Means:
        view = self.view
        members = self._members(name)
        if members:  # averaged one by one, since a boolean has another kind of interval
            means = [self.means(members[position]) for position in self.positions[VARIABLE]]
            return Means.concatenate(means, axis=(view.hue, view.fill).index(VARIABLE))

        data = self.data.drop_vars(self.data.coords)  # or xarray would align them in every step
        values, theory, status = data[name], data.get(f"{name}_theory"), data["status"]
        # No variable has the dimensions `_hue` and `_fill`, so they get length 1.
        shown = (view.hue or view.y or "_hue", view.fill or "_fill", view.x)
        hue, fill, x = (_DATA_DIMS.get(dim, dim) for dim in shown)
        if view.x != TIME:
            positions = xr.DataArray(np.arange(data.sizes[x]), dims=x)
            return Means.of(values, [hue, fill, x], positions, theory, status)

        time = data[view.clock].max("seed") if "seed" in status.dims else data[view.clock]
        if view.clock == EPOCH and (finished(status) & time.isnull().all(x)).any():
            fix = keyed("Use `x: time`, or choose the others with `where`.")
            raise InputError(
                "some of these runs follow the flow, and have no epochs. " + fix, key="x"
            )
        # A phase of no length is one moment, so only its last snapshot is kept.
        time = time.where((time.max(x) > 0) | (time[x] == time[x][-1]))
        if not self.spans_phases:
            return Means.of(values, [hue, fill, x], time, theory, status)
        time = time + self.data[PHASE_STARTS[view.clock]].variable
        by_phase = Means.of(values, [hue, fill, "phase", x], time, theory, status)
        return by_phase.reshape(*by_phase.mean.shape[:2], -1)

    def values(self, name: str) -> Array:
        """Return all the values that are drawn of a variable, as a flat array."""
        means = self.means(name)
        as_curves = self.view.x == TIME and not self.view.y
        return (means.curve if as_curves else means.mean).ravel()

    def ticks(self, dim: str) -> Array:
        """Return the names of the positions shown along a dimension, or else their values."""
        names = self.data.coords.get(f"{dim}_name")
        if names is not None and names.dims == (dim,) and len({*names.values} - {""}) == names.size:
            return np.asarray(names.values)
        return np.asarray(self.data[dim].values)

    def series(self, hue: int, fill: int) -> xr.Dataset:
        """Return the data of one colour and fill."""
        pairs = ((self.view.hue, hue), (self.view.fill, fill))
        return self.data.isel({_DATA_DIMS.get(dim, dim): index for dim, index in pairs if dim})

    # What is worth drawing

    def has(self, name: str) -> bool:
        """Return whether a variable has any value in the slice."""
        return name in self.data and bool(np.isfinite(self.values(name)).any())

    def varies(self, name: str, share: float = 1e-6) -> bool:
        """Return whether a variable changes along the axes by more than a `share` of its size."""
        mean = mean_over_seeds(usable(self.data[name], self.data["status"]))
        dims = [dim for dim in mean.dims if dim in self.results.axes]
        tolerance = max(share * float(abs(mean).max()), _ROUNDING)
        return bool((mean.max(dims) - mean.min(dims) > tolerance).any())

    def mixes_names(self, name: str) -> bool:
        """Return whether a variable's positions stand for other items or groups at each point."""
        all_names = map(self._names, self.results.inner_dims(name))
        return any(names is not None and names.ndim > 1 for names in all_names)

    @cached_property
    def diverged(self) -> bool:
        """Whether some point has a run that diverged, and none that is done."""
        status = self.data["status"]
        done = status == Status.DONE
        if "seed" in status.dims:
            done = done.any("seed")
        return bool(((status == Status.DIVERGED) & ~done).any())

    @property
    def skipped(self) -> Array:
        """Which (y, x) cells of a heat map have no run, as the sweep leaves them out."""
        dims = [_DATA_DIMS.get(dim, dim) for dim in (self.view.y or "_hue", self.view.x)]
        skipped = self.data["status"] == Status.SKIPPED
        skipped = skipped.all([dim for dim in skipped.dims if dim not in dims])
        return broadcast(skipped.variable, {dim: self.data.sizes.get(dim, 1) for dim in dims})

    # What to say about it

    @property
    def along(self) -> tuple[str, ...]:
        """The dimension x, and the view's other dimensions that are shown in full."""
        x, *others = self.view.dims
        return (x, *(dim for dim in others if self._shows_all(dim)))

    def held_within_run(self, name: str) -> str:
        """Return in words where a variable's own dimensions are held, such as `mode 1`."""
        placed = (*self._shown_dims, *self.place)
        dims = [dim for dim in self.results.inner_dims(name) if dim not in placed]
        return self.results.describe(_default_place(dims))

    def omissions(self) -> list[str]:
        """Return a caption's sentences on the positions that are left out."""
        sentences = []
        for dim, positions in self.positions.items():
            if self._shows_all(dim):
                continue
            noun = "entries" if is_entry(dim) else f"{dim}s"
            if dim in self.results.axes:
                noun = f"values of {words(self.results.dataset[dim])}"
            sentences.append(f"It shows {len(positions):,} of the {self._size(dim):,} {noun}.")
        return sentences


def _default_place(dims: Sequence[str]) -> Place:
    """Hold time at its end, and any other dimension at its first position."""
    return {dim: -1 if dim == "snapshot" else 0 for dim in dims}


def slices(
    results: Results,
    view: View,
    variables: Sequence[str],
    places: Sequence[Place],
    positions: Mapping[str, Array] | None = None,
    *,
    whole: bool = False,
    sweep: str = "",
) -> list[Slice]:
    """Return a slice at each of some places, with all other axes held at the same positions."""
    free = [*view.dims, *(dim for place in places for dim in place)]
    if view.x == TIME and results.phases:
        free.append("phase")
    centre = results.centre(free, variables)
    return [
        Slice(results, view, variables, at=at, positions=positions, whole=whole, sweep=sweep)
        for at in ({**place, **centre} for place in places)
    ]
