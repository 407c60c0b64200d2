"""The template of a results dataset: its shapes, coordinates and attributes."""

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.engine.training.damage import count_removed
from semdyn.engine.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys
from semdyn.keys import declared
from semdyn.measures import Variable
from semdyn.store.block import Header, Status
from semdyn.store.files import FORMAT
from semdyn.store.trainings import KEPT
from semdyn.summary.names import BLANK, ILLUSION_NAMES
from semdyn.summary.provenance import provenance
from semdyn.summary.seed_means import FLAG, MEASURE_FAILED, range_attrs
from semdyn.sweep.grid import flatten, phase_readings
from semdyn.sweep.point import Point
from semdyn.sweep.registry import model_class
from semdyn.sweep.schema import DataKeys
from semdyn.sweep.sweep import SKIPPED, Sweep


class Template:
    """A dataset but its numbers, padded to the largest point. Skipped cells get an empty one."""

    def __init__(self, sweep: Sweep, headers: Iterable[Header]) -> None:
        self.sweep = sweep
        self.variables: dict[str, Variable] = dict(sweep.variables)
        self.sizes = dict(sweep.sizes)
        self._labels: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)
        self._seen: dict[str, set[str]] = defaultdict(set)
        unstable, unlike = set(), set()
        self._failed = {}  # the measures that have raised, by the variables that such runs have
        for header in headers:
            if header.failed:
                self._failed[frozenset(header.variables)] = list(header.failed)
            for name, variable in header.variables.items():
                if (
                    name not in KEPT
                    and self.variables.setdefault(name, variable).dims != variable.dims
                ):
                    unstable.add(name)
            for dim, size in header.sizes.items():
                self.sizes[dim] = max(size, self.sizes.get(dim, 0))
                self._seen[dim].update(point for point, _ in header.runs)
            for dim, names in header.labels.items():
                if not any(names):
                    continue
                names = tuple(name or BLANK for name in names)
                for point, _ in header.runs:
                    if self._labels[dim].setdefault(point, names) != names:
                        unlike.add((dim, point))
        for dim, point in unlike:  # a user's model gave its seeds other names, so none fits all
            del self._labels[dim][point]
        for name in unstable:  # a user's measure; it must not cost the others
            del self.variables[name]
            warnings.warn(f"{name} is left out: its dimensions differ between runs.", stacklevel=2)
        self.cells = np.array(sweep.cells).reshape(sweep.shape)
        models = [model_class(name) for name in dict.fromkeys(p.data.name for p in sweep.points)]
        sections = [*models, DataKeys, NetworkKeys, TrainKeys, RecordKeys, DamageKeys]
        self._declared = [declared(own) for own in sections]
        # Those of a user's model, which may be called as any key is.
        self._parameters = {n for p in sweep.points for n in p.data.keys.get("arguments") or ()}

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of a variable for one run."""
        return tuple(self.sizes[dim] for dim in self.variables[name].dims)

    def blank(self, name: str) -> Array:
        """A variable with no result yet, (run, …), with runs in the order (point, seed)."""
        runs = (len(self.sweep.points) + 1) * len(self.sweep.seeds)
        return np.full((runs, *self.shape(name)), np.nan)

    def spread(self, array: Array) -> Array:
        """An array like `blank` on the grid, (axes…, seed, …)."""
        by_point = array.reshape(-1, len(self.sweep.seeds), *array.shape[1:])
        return np.take(by_point, self.cells, axis=0)

    def dataset(self, arrays: Mapping[str, Any], status: Array) -> xr.Dataset:
        """The dataset of variables that are on the grid. `status` is (point, seed)."""
        sweep = self.sweep
        outer = (*sweep.dims, "seed")
        skipped = np.full(len(sweep.seeds), Status.SKIPPED, dtype=np.int8)
        flags = {
            "long_name": "status of the run",
            "units": "1",
            "flag_values": np.array(list(Status), dtype=np.int8),
            "flag_meanings": " ".join(flag.name.lower() for flag in Status),
        }
        data: dict[str, Any] = {"status": (outer, self.spread(np.append(status, skipped)), flags)}
        inner = {dim: None for name in arrays for dim in self.variables[name].dims}
        coords = self._keys() | self._positions(inner) | self._illusion_names(arrays)
        for name, array in arrays.items():
            variable = self.variables[name]
            attrs = {"long_name": variable.long_name, "units": variable.units}
            attrs |= self._range(name, array)
            if failed := {m for had, own in self._failed.items() if name not in had for m in own}:
                attrs[MEASURE_FAILED] = ", ".join(sorted(failed))
            # A user's function `t` that returns {"max": …} meets the key t_max.
            key = f"{name}_measure" if name in coords else name
            data[key] = (outer + variable.dims, array == 1 if name == "converged" else array, attrs)
        about: dict[str, Any] = {
            "title": sweep.name,
            "sweep": json.dumps(sweep.document),
            "format_version": FORMAT,
            "versions": json.dumps(sweep.versions_in_full),
        }
        if state := sweep.refinement:
            about["refine_outcome"] = state["outcome"] or "unfinished"
            about["refine_rounds"] = state["round"]
            about["refine_error"] = math.nan if state["error"] is None else state["error"]
        dataset = xr.Dataset(data, coords, about | provenance())
        single = dataset.sizes.get("category") == 1
        return dataset.squeeze("category", drop=True) if single else dataset

    def _range(self, name: str, array: Any) -> dict[str, Any]:
        """The attributes that say which values a variable can take.

        A user's own measure declares nothing. It is a flag if all that it gave is 0 or 1.
        """
        variable = self.variables[name]
        if variable == self.sweep.variables.get(name):
            return range_attrs(name, variable)
        if variable.in_summary and np.isin(array[~np.isnan(array)], (0, 1)).all():
            return FLAG
        return {}

    def _keys(self) -> dict[str, Any]:
        """Axes, and every other key that was given or resolved, along the axes where it varies."""
        sweep = self.sweep
        coords = {
            name: (dim, _array(values), self._described(name))
            for dim, keys in zip(sweep.dims, sweep.dimensions, strict=True)
            for name, values in keys.items()
        }
        coords["seed"] = ("seed", np.array(sweep.seeds), {"long_name": "seed", "units": "1"})
        settled = [point.coordinates for point in sweep.points]
        result: dict[str, Any] = {}
        fixed = flatten(sweep.fixed)
        if sweep.phased:
            of_train = [name for name in fixed if name in declared(TrainKeys)]
            settled = [_of_phase(point, of_train) for point in sweep.points]
            given = {key for keys in sweep.document["phases"].values() for key in keys}
            replaced = flatten({n: v for n, v in sweep.document["data"].items() if n in given})
            fixed = {
                n: v
                for n, v in fixed.items()
                if n not in {*replaced, *sweep.document.get("train", ())}
            }
        if any(point.settings.damage.removes for point in sweep.points if point.damage):
            settled = [{**r, **k} for r, k in zip(_removed(sweep.points), settled, strict=True)]
        for name, value in fixed.items():
            if value != "auto":
                text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
                result[name] = ((), _array([text])[0], self._described(name))
        for name in {name: None for keys in settled for name in keys}:
            if name not in coords and name not in result:
                along, array = self._by_point([keys.get(name) for keys in settled])
                result[name] = (along, array, self._described(name))
        return coords | result

    def _described(self, name: str) -> dict[str, str]:
        """A key's attributes. Those of a key of `data` are as this sweep's models declare it."""
        if name == "phase_start":
            return {"long_name": "time at which the phase begins", "units": "tau"}
        phases = self.sweep.document.get("phases", ())
        keys = [name, *(key for _, key in phase_readings(name, phases))]
        keys += [key.rpartition("_")[0] for key in keys]  # for an entry of a vector
        if name in self._parameters:
            keys = []
        found = ([own[key].metadata for own in self._declared if key in own] for key in keys)
        if not (entries := next(filter(None, found), None)):
            return {"long_name": name, "units": "1"}
        description = " Or: ".join(dict.fromkeys(entry["doc"] for entry in entries))
        return {"long_name": name, "units": entries[0]["units"], "description": description}

    def _by_point(self, values: Sequence[Any]) -> tuple[tuple[str, ...], Array]:
        """One value for each point, or None, as an array over the axes along which it varies."""
        distinct = list(dict.fromkeys(value for value in values if value is not None))
        code = {value: index for index, value in enumerate(distinct)}
        codes = np.array([code.get(value, -1) for value in values] + [-1])[self.cells]
        dims = list(self.sweep.dims)
        for axis in reversed(range(codes.ndim)):
            common = codes.max(axis=axis, keepdims=True)
            if ((codes == common) | (codes < 0)).all():
                codes = common.squeeze(axis)
                del dims[axis]
        if (codes < 0).any():
            distinct.append(_blank_like(distinct[0]))
        return tuple(dims), _array(distinct)[codes]

    def _positions(self, dims: Iterable[str]) -> dict[str, Any]:
        coords: dict[str, Any] = {}
        for dim in dims:
            size, first = self.sizes[dim], int(dim not in ("snapshot", "level"))
            attrs = {"long_name": dim.replace("_", " "), "units": "1"}
            coords[dim] = (dim, np.arange(first, first + size), attrs)
            if named := self._labels[dim]:
                # A table without names gets blank ones; a point without results gets no say.
                rows = [
                    (*named.get(point.id, ()), *[""] * size)[:size]
                    if point.id in self._seen[dim]
                    else None
                    for point in self.sweep.points
                ]
                along, array = self._by_point(rows)
                attrs = {"long_name": f"name of the {dim}", "units": "1"}
                coords[f"{dim}_name"] = ((*along, dim), array, attrs)
                if dim == "group" and not along:  # where all points share them, they are its labels
                    coords[dim] = coords.pop("group_name")
        return coords

    def _illusion_names(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """The name of each illusion's item and feature, where tables have names."""
        coords = {}
        for name, dim in ILLUSION_NAMES.items():
            positions = arrays.get(name.removesuffix("_name"))
            if positions is None or not self._labels[dim]:
                continue
            found = np.full(positions.shape, "", dtype=object)
            for cell, row in np.ndenumerate(self.cells):
                if row != SKIPPED and (names := self._labels[dim].get(self.sweep.points[row].id)):
                    known = np.array(["", *names], dtype=object)  # positions count from 1
                    found[cell] = known[np.nan_to_num(positions[cell]).astype(int)]
            attrs = {"long_name": f"name of the illusion's {dim}", "units": "1"}
            coords[name] = ((*self.sweep.dims, "seed", "illusion"), found, attrs)
        return coords


def _of_phase(point: Point, fixed: Iterable[str]) -> dict[str, Any]:
    """A phase's coordinates, with its own value of each key of `train` that the sweep fixes."""
    settings = point.settings
    own = vars(settings.train) | {"frozen": ", ".join(map(str, settings.train.frozen))}
    own["epochs"] = None if settings.train.algorithm == "flow" else int(settings.end)
    keys = {name: own[name] for name in fixed if own.get(name) not in (None, "auto")}
    return {**keys, **point.coordinates, "phase_start": point.phase_start}


def _removed(points: Iterable[Point]) -> Iterator[dict[str, Any]]:
    """What lesions have removed by each phase. In one layer, a share includes any smaller one."""
    by_layer: dict[str, dict[int, Array]] = {}  # by the id of the point
    for point in points:
        for phase in point.phases_after(lambda phase: phase.id in by_layer):
            most = by_layer[phase.id] = dict(by_layer[phase.previous.id]) if phase.previous else {}
            damage = phase.settings.damage
            earlier = most.get(damage.lesion_layer, 0)
            most[damage.lesion_layer] = np.maximum(earlier, count_removed(damage, phase.layout))
        units, weights = np.sum([*by_layer[point.id].values()], axis=0).tolist()
        yield {"units_removed": units, "weights_removed": weights}


def _blank_like(value: Any) -> Any:
    if isinstance(value, tuple):
        return ("",) * len(value)
    return "" if isinstance(value, str) else math.nan


def _array(values: Sequence[Any]) -> Array:
    """Values of one key as one type: numbers where all are numbers or `inf`, and else text."""
    numbers = [math.inf if value == "inf" else value for value in values]
    if all(isinstance(value, int | float) for value in numbers):
        return np.array(numbers)
    return np.array(values, dtype=str)


def selectable(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with an index on each list of names that all points share."""
    for name, coordinate in list(dataset.coords.items()):
        if coordinate.dims == (str(name).removesuffix("_name"),) and name not in dataset.xindexes:
            dataset = dataset.set_xindex([name])
    return dataset


def place(target: Array, places: Array, values: Array) -> None:
    """Put (run, …) values into the corner of their rows of a padded array."""
    corner = tuple(slice(size) for size in (len(target), *values.shape[1:]))
    target[corner][places] = values
