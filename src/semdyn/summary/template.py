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
from semdyn.measures import Variable, core
from semdyn.store.block import Header, Status
from semdyn.store.files import FORMAT
from semdyn.store.trainings import KEPT, own_stem
from semdyn.summary.provenance import provenance
from semdyn.summary.seed_means import FLAG, MEASURE_FAILED, range_attrs
from semdyn.summary.select import BLANK, ILLUSION_NAMES
from semdyn.sweep.grid import flatten, phase_readings
from semdyn.sweep.names import RESERVED, VARIABLES, is_own_variable
from semdyn.sweep.networks import DENSE_COORDINATES
from semdyn.sweep.point import Point
from semdyn.sweep.registry import model_class
from semdyn.sweep.schema import HOMES, SECTIONS, DataKeys
from semdyn.sweep.sweep import SKIPPED, Sweep


class Template:
    """The layout of a sweep's dataset: its variables, shapes, coordinates and attributes.

    Results are first collected in `blank` arrays, which have a row for each (point, seed) and are
    padded to the largest point. `spread` then copies each point's rows to its cells of the grid.
    One more point at the end stays empty, and fills the skipped cells, whose index is −1.
    """

    def __init__(self, sweep: Sweep, headers: Iterable[Header]) -> None:
        headers = list(headers)
        self.sweep = sweep
        self.cells = np.array(sweep.cells).reshape(sweep.shape)
        # The variables of the user's measures, which replace any of ours with the same name.
        self.own = {own_stem(measure) for point in sweep.points for measure in point.extra}
        for header in headers:
            self.own.update(n for n, v in header.variables.items() if is_own_variable(n, v))
        self.own -= RESERVED.keys()
        # Whether it has `epoch`, which comes from the plan and not from the results.
        self.counts_epochs = "epoch" not in self.own and any(map(_takes_epochs, sweep.points))
        self.variables = self._all_variables(headers)
        self._labels = _labels(headers)
        self.sizes = dict(sweep.sizes)
        self._seen: dict[str, set[str]] = defaultdict(set)  # the points with results, by dimension
        self._failed = {}  # the measures that have raised, by the variables that such runs have
        for header in headers:
            if header.failed:
                self._failed[frozenset(self.names_in(header))] = list(header.failed)
            for dim, size in header.sizes.items():
                self.sizes[dim] = max(size, self.sizes.get(dim, 0))
                self._seen[dim].update(point for point, _ in header.runs)
        models = [model_class(name) for name in dict.fromkeys(p.data.name for p in sweep.points)]
        sections = [*models, DataKeys, NetworkKeys, TrainKeys, RecordKeys, DamageKeys]
        self._declared = [declared(section) for section in sections]
        self._parameters = _own_parameters(sweep)

    def names_in(self, header: Header) -> list[str]:
        """Return the variables of a block that belong in the dataset.

        Where a user's measure has failed, the block may hold our variable of the same name. That
        must not pass for theirs.
        """
        failed = {label.rpartition(":")[2] for label in header.failed if ":" in label}

        def belongs(name: str, variable: Variable) -> bool:
            if name in self.own:
                return name not in failed and variable.long_name == name.replace("_", " ")
            return name not in KEPT

        return [name for name, variable in header.readable.items() if belongs(name, variable)]

    def _all_variables(self, headers: Sequence[Header]) -> dict[str, Variable]:
        """Return the variables that the sweep declares, and those that only its results show."""
        variables = {n: v for n, v in self.sweep.variables.items() if n not in self.own}
        if self.counts_epochs:
            variables["epoch"] = core.EPOCH
        unstable = set()
        for header in headers:
            readable = header.readable
            for name in self.names_in(header):
                variable = readable[name]
                if variables.setdefault(name, variable).dims != variable.dims:
                    unstable.add(name)
        for name in unstable:  # a fault of one user's measure must not cost the other results
            del variables[name]
            warnings.warn(f"{name} is left out: its dimensions differ between runs.", stacklevel=3)
        return variables

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of a variable for one run."""
        return tuple(self.sizes[dim] for dim in self.variables[name].dims)

    def blank(self, name: str) -> Array:
        """Return an array of NaN for a variable, (run, …), with runs in the order (point, seed)."""
        runs = (len(self.sweep.points) + 1) * len(self.sweep.seeds)
        return np.full((runs, *self.shape(name)), np.nan)

    def epochs(self, runs: Array) -> Array:
        """Return the epoch of each snapshot, (…, snapshot), for some rows of a `blank` array.

        The row −1 stands for a run without a result, and gets NaN.
        """
        points, places = np.unique(runs // len(self.sweep.seeds), return_inverse=True)
        epochs = np.full((len(points), self.sizes["snapshot"]), np.nan)
        for row, number in zip(epochs, points.tolist(), strict=True):
            if number >= 0 and _takes_epochs(self.sweep.points[number]):
                clocks = self.sweep.points[number].settings.snapshot_clocks()
                row[: len(clocks)] = clocks
        return epochs[places.reshape(runs.shape)]

    def spread(self, array: Array) -> Array:
        """Lay an array like `blank` out on the grid, (axes…, seed, …)."""
        by_point = array.reshape(-1, len(self.sweep.seeds), *array.shape[1:])
        return np.take(by_point, self.cells, axis=0)

    def dataset(self, arrays: Mapping[str, Any], status: Array) -> xr.Dataset:
        """Build the dataset from arrays that are on the grid. `status` is (point, seed)."""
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
        coords = self._keys()
        for name, coordinate in (self._positions(inner) | self._illusion_names(arrays)).items():
            coords.setdefault(name, coordinate)
        # A user's variable wins over a coordinate that we have only derived.
        given = {*sweep.fixed, *(name for keys in sweep.dimensions for name in keys), *inner}
        for name in self.own - given:
            if name in self.variables:
                coords.pop(name, None)
        for name, array in arrays.items():
            variable = self.variables[name]
            values = array == 1 if name == "converged" else array
            # For example, a user's function `t` that returns {"max": …} meets the key t_max.
            shown = f"{name}_measure" if name in coords else name
            data[shown] = (outer + variable.dims, values, self._attrs(name, array))
        about: dict[str, Any] = {
            "title": sweep.name,
            "sweep": json.dumps(sweep.document),
            "format_version": FORMAT,
            "versions": json.dumps(sweep.versions_in_full),
        }
        state = sweep.refinement
        if state:
            about["refine_outcome"] = state["outcome"] or "unfinished"
            about["refine_scale"] = "log" if state["logarithmic"] else "linear"
            about["refine_rounds"] = state["round"]
            about["refine_error"] = math.nan if state["error"] is None else state["error"]
        dataset = xr.Dataset(data, coords, about | provenance())
        if "category" in inner and self.sizes["category"] == 1:
            return dataset.squeeze("category", drop=True)
        return dataset

    def _attrs(self, name: str, array: Any) -> dict[str, Any]:
        variable = self.variables[name]
        attrs = {"long_name": variable.long_name, "units": variable.units}
        attrs |= self._range(name, array)
        failed = {m for had, measures in self._failed.items() if name not in had for m in measures}
        if failed:
            attrs[MEASURE_FAILED] = ", ".join(sorted(failed))
        return attrs

    def _range(self, name: str, array: Any) -> dict[str, Any]:
        """Return the attributes that say which values a variable can take.

        A user's measure declares no range. It counts as a flag if all of its values are 0 or 1.
        """
        variable = self.variables[name]
        if name in ("loss", "final_loss") and any(map(_has_own_objective, self.sweep.points)):
            return {}
        declarations = self.sweep.variables.get(name), VARIABLES.get(name)
        if name not in self.own and variable in declarations:
            return range_attrs(name, variable)
        if variable.in_summary and np.isin(array[~np.isnan(array)], (0, 1)).all():
            return FLAG
        return {}

    def _keys(self) -> dict[str, Any]:
        """Return a coordinate for each key that was given or resolved, along the axes it varies."""
        sweep = self.sweep
        coords = {
            name: (dim, _array(values), self._key_attrs(name))
            for dim, keys in zip(sweep.dims, sweep.dimensions, strict=True)
            for name, values in keys.items()
        }
        coords["seed"] = ("seed", np.array(sweep.seeds), {"long_name": "seed", "units": "1"})
        settled = [point.coordinates for point in sweep.points]
        result: dict[str, Any] = {}
        fixed = flatten(sweep.fixed)
        if sweep.phased:
            train = sweep.document.get("train", ())
            of_train = [name for name in fixed if name in train]
            settled = [_phase_coordinates(point, of_train) for point in sweep.points]
            if self.counts_epochs:
                starts = zip(settled, _epochs_before(sweep.points), strict=True)
                settled = [{"phase_start_epoch": start, **keys} for keys, start in starts]
            given = {key for keys in sweep.document["phases"].values() for key in keys}
            replaced = flatten({n: v for n, v in sweep.document["data"].items() if n in given})
            fixed = {n: v for n, v in fixed.items() if n not in replaced and n not in train}
        if any(point.settings.damage.removes for point in sweep.points if point.damage):
            settled = [
                {**r, **k} for r, k in zip(_lesion_counts(sweep.points), settled, strict=True)
            ]
        for name, value in fixed.items():
            if value != "auto":
                text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
                result[name] = ((), _array([text])[0], self._key_attrs(name))
        for name in {name: None for keys in settled for name in keys}:
            if name not in coords and name not in result:
                values = [keys.get(name) for keys in settled]
                if name in DENSE_COORDINATES:  # which must not seem to hold for a module too
                    blank = "" if name == "init" else math.nan
                    pairs = zip(sweep.points, values, strict=True)
                    values = [blank if "module" in point.network else v for point, v in pairs]
                along, array = self._by_point(values)
                result[name] = (along, array, self._key_attrs(name))
        return coords | result

    def _key_attrs(self, name: str) -> dict[str, str]:
        """Return a key's attributes. A key of `data` is described by this sweep's models."""
        if name == "phase_start" and self.sweep.phased:
            return {"long_name": "time at which the phase begins", "units": "tau"}
        if name == "phase_start_epoch" and self.sweep.phased:
            return {"long_name": "epochs of the earlier phases", "units": "1"}
        phases = self.sweep.document.get("phases", ())
        keys = [name, *(key for _, key in phase_readings(name, phases))]
        keys += [key.rpartition("_")[0] for key in keys]  # for an entry of a vector
        if name in self._parameters:
            keys = []
        found = ([own[key].metadata for own in self._declared if key in own] for key in keys)
        entries = next(filter(None, found), None)
        if not entries:
            return {"long_name": name, "units": "1"}
        description = " Or: ".join(dict.fromkeys(entry["doc"] for entry in entries))
        return {"long_name": name, "units": entries[0]["units"], "description": description}

    def _by_point(self, values: Sequence[Any]) -> tuple[tuple[str, ...], Array]:
        """Turn a value or None for each point into an array along the axes on which it varies."""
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
            size, first = self.sizes[dim], 0 if dim in ("snapshot", "level") else 1
            attrs = {"long_name": dim.replace("_", " "), "units": "1"}
            coords[dim] = (dim, np.arange(first, first + size), attrs)
            named = self._labels[dim]
            if named:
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
        """Return the coordinates that name each illusion's item and feature, if they have names."""
        coords = {}
        for name, dim in ILLUSION_NAMES.items():
            variable = name.removesuffix("_name")
            if variable not in arrays or variable in self.own or not self._labels[dim]:
                continue
            positions = arrays[variable]
            found = np.full(positions.shape, "", dtype=object)
            for cell, row in np.ndenumerate(self.cells):
                names = None if row == SKIPPED else self._labels[dim].get(self.sweep.points[row].id)
                if names:
                    known = np.array(["", *names], dtype=object)  # positions count from 1
                    found[cell] = known[np.nan_to_num(positions[cell]).astype(int)]
            attrs = {"long_name": f"name of the illusion's {dim}", "units": "1"}
            coords[name] = ((*self.sweep.dims, "seed", "illusion"), found, attrs)
        return coords


def _labels(headers: Iterable[Header]) -> dict[str, dict[str, Sequence[str]]]:
    """Return the names of items, features and the like, by dimension and then by point."""
    labels: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)
    conflicts = set()
    for header in headers:
        for dim, given in header.labels.items():
            if not any(given):
                continue
            names = tuple(name if name else BLANK for name in given)
            for point, _ in header.runs:
                if labels[dim].setdefault(point, names) != names:
                    conflicts.add((dim, point))
    for dim, point in conflicts:  # a user's model gave its seeds other names, so none fits all
        del labels[dim][point]
    return labels


def _own_parameters(sweep: Sweep) -> set[str]:
    """Return the keys that are a user's parameters, which must not get our key's description."""
    parts = (part for point in sweep.points for part in (point.data, point.start) if part)
    arguments = {name for part in parts for name in part.keys.get("arguments") or ()}
    arguments -= RESERVED.keys()
    for point in sweep.points:
        arguments.update(*(part.keys["arguments"] for part in (point.code or {}).values()))
    given = {name: section for section in SECTIONS for name in sweep.document.get(section, ())}
    # A parameter at its default is no argument, but may stand outside our key's section.
    foreign = {name for name, section in given.items() if HOMES.get(name, section) != section}
    extra = sweep.document.get("record", {}).get("extra", {})
    options = {name for measure in extra if ":" in measure for name in extra[measure]}
    swept_options = (options - given.keys()) & {name for keys in sweep.dimensions for name in keys}
    return arguments | foreign | swept_options


def _phase_coordinates(point: Point, fixed: Iterable[str]) -> dict[str, Any]:
    """Return a phase's coordinates, with its value of each `fixed` key of `train`."""
    settings = point.settings
    own = vars(settings.train) | {"frozen": ", ".join(map(str, settings.train.frozen))}
    own["epochs"] = None if settings.train.algorithm == "flow" else int(settings.end)
    own |= settings.facts.get("given", {})
    keys = {name: own[name] for name in fixed if own.get(name) not in (None, "auto")}
    return {**keys, **point.coordinates, "phase_start": point.phase_start}


def _has_own_objective(point: Point) -> bool:
    return "objective" in point.code if point.code else False


def _takes_epochs(point: Point) -> bool:
    return bool(point.train.get("algorithm", "flow") != "flow")


def _epochs_before(points: Iterable[Point]) -> Iterator[int]:
    """Yield the epochs of all phases before each point's. The flow takes none."""
    after: dict[str, int] = {}  # by the id of the point
    for point in points:
        for phase in point.phases_after(lambda phase: phase.id in after):
            after[phase.id] = after[phase.previous.id] if phase.previous else 0
            if _takes_epochs(phase):
                after[phase.id] += int(phase.settings.end)
        yield after[point.previous.id] if point.previous else 0


def _lesion_counts(points: Iterable[Point]) -> Iterator[dict[str, Any]]:
    """Yield how many units and weights have been removed by each point's phase.

    Within one layer, a larger lesion includes any smaller one.
    """
    by_layer: dict[str, dict[int | str, Array]] = {}  # by the id of the point
    for point in points:
        for phase in point.phases_after(lambda phase: phase.id in by_layer):
            most = dict(by_layer[phase.previous.id]) if phase.previous else {}
            by_layer[phase.id] = most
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
    """Return one key's values as an array of numbers if all are numbers or `inf`, else of text."""
    numbers = [math.inf if value == "inf" else value for value in values]
    if all(isinstance(value, int | float) for value in numbers):
        return np.array(numbers)
    return np.array(values, dtype=str)


def selectable(dataset: xr.Dataset) -> xr.Dataset:
    """Index each list of names that all points share, so that `.sel(item_name=…)` works."""
    for name, coordinate in list(dataset.coords.items()):
        if coordinate.dims == (str(name).removesuffix("_name"),) and name not in dataset.xindexes:
            dataset = dataset.set_xindex([name])
    return dataset


def place(target: Array, places: Array, values: Array) -> None:
    """Write (run, …) values into the leading corner of their rows of a padded array."""
    corner = tuple(slice(size) for size in (len(target), *values.shape[1:]))
    target[corner][places] = values
