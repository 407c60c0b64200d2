"""The expansion of a sweep file into a `Sweep`, with every cell checked on the way."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.errors import InputError
from semdyn.sweep import sampling
from semdyn.sweep.builder import Builder
from semdyn.sweep.candidates import FEWEST_SEEDS, RefineKeys, candidates, logarithmic
from semdyn.sweep.grid import Grid, exclusion, flatten, unflatten
from semdyn.sweep.point import Point, digest
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES, SECTIONS, declaration
from semdyn.sweep.sweep import MAX_SUMMARY_BYTES, SKIPPED, Sweep
from semdyn.sweep.sweep_file import SweepFile
from semdyn.sweep.values import Axis, Reader
from semdyn.sweep.yaml_file import overridden, read_yaml
from semdyn.usercode import names_function

# A fault in these keys is no fault of one corner of the grid.
_NO_CORNER = (None, "model", "path", "extra")


def load(path: Path, settings: Sequence[str] = ()) -> Sweep:
    """Read and check a sweep file. `settings` are `key=value` overrides."""
    document = overridden({"name": path.stem} | read_yaml(path), settings)
    try:
        return expand(document, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def expand(document: Mapping[str, Any], folder: Path) -> Sweep:
    """Check every cell of a sweep. Paths in it are relative to `folder`."""
    registry, homes = Registry(folder), dict(HOMES)
    try:
        file = SweepFile.read(document, registry)
        homes |= {key: name for name in SECTIONS for key in flatten(getattr(file, name))}
        return _expand(file, registry)
    except InputError as error:
        key = f"{homes[error.key]}.{error.key}" if error.key in homes else error.key
        raise InputError(error.message, key=key) from None


def _expand(file: SweepFile, registry: Registry) -> Sweep:
    keys = flatten(file.data | file.settings) | file.swept_options
    zips, refine = list(file.zip), file.refine
    if draws := sampling.drawn(keys, file.sample):
        keys, zips = keys | draws, [tuple(draws), *zips]
    if refine is None:
        sweep = _build(file, registry, keys, zips)
        size = sweep.summary_bytes_per_run * len(sweep.cells) * len(file.seeds)
        if size > MAX_SUMMARY_BYTES:
            raise InputError(
                f"the summary would take {size / 1e9:.0f} GB, and the limit is "
                f"{MAX_SUMMARY_BYTES / 1e9:.0f} GB. Split the sweep, or record fewer modes or "
                "measures."
            )
        return sweep

    refine.check()
    if any(refine.axis == name.rpartition(".")[2] for group in zips for name in group):
        raise InputError("it moves with other keys. Refine an axis of its own.", key="refine.axis")
    axis = candidates(keys, refine, whole=_is_whole(refine.axis, keys))
    sweep = _build(file, registry, keys | {refine.axis: axis}, zips)
    own = [name.rpartition(":")[2] for name in file.extras if names_function(name)]
    refine.check_measure(sweep.variables, sweep.sizes, own)
    return _first_round(sweep, refine, keys[refine.axis])


def _is_whole(name: str, keys: Mapping[str, Any]) -> bool:
    if entry := declaration(name):
        return Reader.of(entry).whole
    return isinstance(keys.get(name), Axis) and all(isinstance(value, int) for value in keys[name])


def _first_round(sweep: Sweep, refine: RefineKeys, given: Axis) -> Sweep:
    """The candidates, narrowed to the values that the file gives."""
    count = max(len(sweep.seeds), FEWEST_SEEDS)
    axis = sweep.dims.index(refine.axis)
    values = sweep.dimensions[axis][refine.axis]
    places = np.indices(sweep.shape)[axis].ravel()
    seeds = (count * (np.isin(values, given)[places] & (np.array(sweep.cells) != SKIPPED))).tolist()
    state = {
        "of": digest([sweep.document, sweep.dims, [point.id for point in sweep.points]]),
        "logarithmic": logarithmic([*set(given)]),
        "round": 1,
        "seeds": seeds,
        "error": None,
        "outcome": None,
    }
    first = sweep.narrowed(state)
    if not first.points or not sweep.affords(seeds, refine.max_runs):
        raise InputError(
            f"the first round alone has {first.n_runs:,} runs, with {count} seeds. Raise max_runs "
            "if it is less, or else start from fewer values.",
            key="refine.max_runs",
        )
    return first


def _build(
    file: SweepFile, registry: Registry, keys: dict[str, Any], zips: Sequence[Sequence[str]]
) -> Sweep:
    data, others, builder = file.data, file.settings, Builder(registry)
    grid = Grid.of(keys, zips, len(file.seeds))
    excluded = exclusion(file.exclude, keys)

    points: list[Point] = []
    places: dict[str, int] = {}
    cells = []
    for cell in grid.cells():
        if excluded(cell):
            cells.append(SKIPPED)
            continue
        extras = file.options_at(cell)
        try:
            point = builder.point(unflatten(data, cell), unflatten(others, cell), extras)
        except InputError as error:
            offer = "" if error.key in _NO_CORNER else grid.corner(cell, error.key)
            raise InputError(error.message + offer, key=error.key) from None
        cells.append(places.setdefault(point.id, len(points)))
        if len(places) > len(points):
            points.append(point)
    if not points:
        raise InputError("skips every point. Narrow its rules.", key="exclude")
    builder.check_all_used(data | others, file.extras)

    return Sweep(
        name=file.name,
        document=file.understood(),
        dimensions=grid.dimensions,
        fixed=grid.fixed,
        seeds=file.seeds,
        cells=cells,
        points=points,
        variables=builder.variables,
        sizes=builder.sizes,
    )
