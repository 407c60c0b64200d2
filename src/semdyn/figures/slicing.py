"""The part of a sweep that one panel shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError, keyed
from semdyn.figures.labels import words
from semdyn.figures.marks import mean_of
from semdyn.figures.means import Means
from semdyn.figures.results import Place, Results
from semdyn.figures.style import PALETTE
from semdyn.store.block import Status
from semdyn.summary.names import unpadded
from semdyn.summary.seed_means import usable
from semdyn.sweep.figure_list import TIME, VARIABLE

# What an automatic figure shows at most, so that a sweep of any size is drawn in seconds.
MAX_POINTS, MAX_SIDE, MAX_SEEDS = 1000, 400, 64
MAX_BYTES = 2e9
ROUNDING = 1e-12
# Along `seed`, each run stands for itself and there is nothing to average.
_DIMS = {TIME: "snapshot", "seed": "_run"}


@dataclass(frozen=True)
class View:
    """The dimensions that a chart shows.

    Args:
        x: The one along the horizontal axis, or `time`.
        hue: One that is told apart by colour.
        fill: One with two values, drawn filled and hollow.
        y: The vertical axis of a heat map, in place of `hue` and `fill`.

    Example:
        >>> View("eps0", hue="depth")
    """

    x: str
    hue: str | None = None
    fill: str | None = None
    y: str | None = None

    @classmethod
    def choose(cls, results: Results, x: str, others: Sequence[str]) -> Self:
        """Colour goes to the first of `others`, and fill to the next that has two values."""
        others = [dim for dim in others if dim != x]
        pairs = [dim for dim in others[1:] if results.dataset.sizes[dim] == 2]
        roomy = pairs and results.dataset.sizes[others[0]] <= 4
        return cls(x, others[0] if others else None, pairs[0] if roomy else None)

    @property
    def dims(self) -> tuple[str, ...]:
        """Those that are in use."""
        dims = (self.x, self.hue, self.fill, self.y)
        return tuple("snapshot" if dim == TIME else dim for dim in dims if dim)


class Slice:
    """Some variables along a view's dimensions, with all other dimensions held.

    Axes are held where the variables have most values, dimensions within a run at their first
    position, and time at its end, unless `at` says otherwise. Unless it is `whole` or has other
    `positions`, it shows at most 1,000 values along x, 6 colours, and 64 seeds of a time series.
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
    ) -> None:
        self.results, self.view, self.variables, at = results, view, list(variables), at or {}
        dims = {dim for name in variables for dim in results.dataset.variables[name].dims}
        held = "phase" in (*view.dims, *at) or len(results.phases) < 2
        # Time then runs on through all phases.
        self.phased = view.x == TIME and "phase" in dims and not held
        self._shown = (*view.dims, *["phase"] * self.phased)
        self.place: Place = results.centre([*self._shown, *at], variables) | dict(at)
        self.positions = {dim: self._default(dim, whole=whole) for dim in view.dims}
        if "snapshot" in dims and not whole:
            self.positions["seed"] = np.arange(min(results.dataset.sizes["seed"], MAX_SEEDS))
        self.positions |= positions or {}
        for dim in view.dims:  # without the padding up to the largest table
            self.positions[dim] = self.positions[dim][self.positions[dim] < self._size(dim)]
        # In words, where it lies: what panels share goes above them, and the rest in their titles.
        self.settings = [results.describe({d: p}) for d, p in self.place.items() if d in dims]
        self.sweep = ""  # its sweep's name, where several are compared
        self._means: dict[str, Means] = {}

    def _names(self, dim: str) -> xr.DataArray | None:
        names = self.results.dataset.coords.get(f"{dim}_name")
        return None if names is None else names.isel(self.place, missing_dims="ignore")

    def mixes(self, name: str) -> bool:
        """Whether a variable's positions mean other items or groups at the points that it shows."""
        found = map(self._names, self.results.inner(name))
        return any(names is not None and names.ndim > 1 for names in found)

    def _default(self, dim: str, *, whole: bool) -> Array:
        if whole:
            return self.results.order(dim)
        if dim not in (self.view.hue, self.view.fill):
            return self.results.some(dim, MAX_SIDE if self.view.y else MAX_POINTS)
        if dim in self.results.axes:
            return self.results.some(dim, len(PALETTE))
        return self.results.order(dim)[: len(PALETTE) if self.view.x == TIME else 4]

    @cached_property
    def data(self) -> xr.Dataset:
        """The sweep's variables, in memory, with only the view's dimensions and `seed`."""
        wanted = {TIME} if self.view.x == TIME else set()
        names = [own for name in self.variables for own in self._stacked(name) or [name]]
        wanted |= {*names, *(f"{name}_theory" for name in names)}
        data = self.results.dataset
        data = data.drop_vars(self.results.bulky - {*wanted, *self.variables})
        free = [dim for dim, size in data.sizes.items() if size and dim != "seed"]
        held = {dim: -(dim == "snapshot") for dim in free if dim not in self._shown}
        data = data.isel(held | dict(self.place), missing_dims="ignore")
        data = data.isel(self.positions, missing_dims="ignore")
        if (size := sum(data[name].nbytes for name in wanted if name in data)) > MAX_BYTES:
            mend = keyed("Choose less, as with `where: seed=0..15`.")
            raise InputError(f"that is {size / 1e9:,.0f} GB, and a panel takes up to 2. " + mend)
        # A few small reads: threads would only queue for the netCDF library's lock.
        data = data.compute(scheduler="synchronous")
        return data.rename_dims(seed="_run") if "seed" in self.view.dims else data

    @property
    def along(self) -> tuple[str, ...]:
        """x, and the other dimensions of the view that it shows in full."""
        return tuple(dim for dim in self.view.dims if dim == self.view.dims[0] or self._all(dim))

    def _size(self, dim: str) -> int:
        names = self._names(dim)
        named = 0 if names is None or names.ndim > 1 else len(unpadded(names.values))
        return named or self.results.dataset.sizes[dim]

    def _all(self, dim: str) -> bool:
        return len(self.positions[dim]) == self._size(dim)

    def omissions(self) -> list[str]:
        """A caption's sentences on the positions that it leaves out."""
        dataset = self.results.dataset
        return [
            f"It shows {len(some):,} of the {self._size(dim):,} "
            + (f"values of {words(dataset[dim])}." if dim in self.results.axes else f"{dim}s.")
            for dim, some in self.positions.items()
            if not self._all(dim)
        ]

    def has(self, name: str) -> bool:
        """Whether a variable has any value in the slice."""
        return name in self.data and bool(np.isfinite(self.shown(name)).any())

    def shown(self, name: str) -> Array:
        """All the values that are drawn of a variable, in a row."""
        means = self.means(name)
        return (means.course if self.view.x == TIME and not self.view.y else means.mean).ravel()

    def varies(self, name: str, share: float = 1e-6) -> bool:
        """Whether a variable changes along the sweep's axes by more than a share of its size."""
        mean = mean_of(usable(self.data[name], self.data["status"]))
        dims = [dim for dim in mean.dims if dim in self.results.axes]
        least = max(share * float(abs(mean).max()), ROUNDING)
        return bool((mean.max(dims) - mean.min(dims) > least).any())

    def within(self, name: str) -> str:
        """In words, where a variable is held within a run: `mode 1`."""
        held = [dim for dim in self.results.inner(name) if dim not in (*self._shown, *self.place)]
        return self.results.describe({dim: -(dim == "snapshot") for dim in held})

    def ticks(self, dim: str) -> Array:
        """The values, or the names, of the positions shown along a dimension."""
        names = self.data.coords.get(f"{dim}_name")
        if names is not None and names.dims == (dim,) and len({*names.values} - {""}) == names.size:
            return np.asarray(names.values)
        return np.asarray(self.data[dim].values)

    def series(self, hue: int, fill: int) -> xr.Dataset:
        """The data of one colour and fill."""
        pairs = ((self.view.hue, hue), (self.view.fill, fill))
        return self.data.isel({_DIMS.get(dim, dim): position for dim, position in pairs if dim})

    @cached_property
    def diverged(self) -> bool:
        """Whether some point has only runs that diverged."""
        status = self.data["status"]
        seeds = [dim for dim in status.dims if dim == "seed"]
        return bool(((status == Status.DIVERGED) & ~(status == Status.DONE).any(seeds)).any())

    def means(self, name: str) -> Means:
        """A variable along (hue or y, fill, x). `x` holds times, or else positions from 0."""
        if name not in self._means:
            self._means[name] = self._average(name)
        return self._means[name]

    def _stacked(self, name: str) -> list[str]:
        """The variables that `by: variable` has joined into this one, if it is such."""
        return list(self.results.dataset.variables[name].attrs.get("stacked", ()))

    def _average(self, name: str) -> Means:
        data, view = self.data.reset_coords(drop=True), self.view
        if names := self._stacked(name):  # each has its own kind of mean
            axis = (view.hue, view.fill).index(VARIABLE)
            return Means.joined([self.means(names[at]) for at in self.positions[VARIABLE]], axis)
        values, theory, status = data[name], data.get(f"{name}_theory"), data["status"]
        seeds = [dim for dim in status.dims if dim == "seed"]
        roles = (view.hue or view.y or "_hue", view.fill or "_fill", view.x)
        dims = [_DIMS.get(dim, dim) for dim in roles]
        if view.x != TIME:
            x = xr.DataArray(np.arange(data.sizes[dims[-1]]), dims=dims[-1])
            return Means.of(values, dims, x, theory, status)
        x = data[TIME].max(seeds)
        # A phase of no length has one moment.
        x = x.where((x.max("snapshot") > 0) | (x["snapshot"] == x["snapshot"][-1]))
        if not self.phased:
            return Means.of(values, dims, x, theory, status)
        x = x + self.data["phase_start"].variable
        parts = Means.of(values, [*dims[:2], "phase", "snapshot"], x, theory, status)
        return Means(*(part.reshape(*part.shape[:2], -1) for part in vars(parts).values()))


def slices(
    results: Results,
    view: View,
    variables: Sequence[str],
    places: Sequence[Place],
    positions: Mapping[str, Array] | None = None,
    *,
    whole: bool = False,
) -> list[Slice]:
    """A slice at each of some places, with all other axes held alike."""
    free = [*view.dims, *(dim for place in places for dim in place)]
    centre = results.centre(
        [*free, *["phase"] * (view.x == TIME and bool(results.phases))], variables
    )
    return [
        Slice(results, view, variables, at={**place, **centre}, positions=positions, whole=whole)
        for place in places
    ]
